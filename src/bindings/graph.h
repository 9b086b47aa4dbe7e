// The nodes of the autograd graph as Python objects.
#pragma once

#include "bindings/python.h"
#include "dispatch/node.h"

namespace rushlight::python {

/// The node's one Python object, of a class that has the node's name. None for no node.
nb::object to_python(const Ref<Node>& node);

}  // namespace rushlight::python
