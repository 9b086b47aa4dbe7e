#pragma once

#include "bindings/python.h"
#include "core/shape.h"

namespace rushlight::python {

/// A `rushlight.Size`.
nb::object make_size(Ints sizes);
nb::object make_int_tuple(Ints values);
bool is_size(nb::handle object);

}  // namespace rushlight::python
