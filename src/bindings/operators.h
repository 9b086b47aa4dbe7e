#pragma once

#include "bindings/arguments.h"

namespace rushlight::python {

/// The operator of this name as a callable of `_C.ops`. It lives as long as the process.
nb::handle python_operator(const char* name);

/// A callable for a record that a user has defined.
nb::object python_function(const Op& op);

/// Calls one of those with positional arguments. Gives an invalid object, and sets no error, if no signature fits.
nb::object try_call(nb::handle callable, std::initializer_list<PyObject*> arguments);

}  // namespace rushlight::python
