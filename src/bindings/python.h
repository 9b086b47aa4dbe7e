// What every part of the extension shares: crossing between C++ exceptions and Python's, and the list of parts.
#pragma once

#include <nanobind/nanobind.h>

#include "core/error.h"

namespace rushlight::python {

namespace nb = nanobind;

/// Sets Python's error from the exception being handled. `culprit`, if given, starts the message.
void raise_in_python(std::string_view culprit = {});

/// Runs the body of a function that CPython calls directly. An exception becomes a Python error and null or -1.
template <class Body>
auto guarded(const Body& body, std::string_view culprit = {}) -> decltype(body()) {
  try {
    return body();
  } catch (...) {
    raise_in_python(culprit);
    if constexpr (std::is_pointer_v<decltype(body())>)
      return nullptr;
    else
      return -1;
  }
}

/// Owns the result of a CPython call, or throws its error.
inline nb::object owned(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

inline const char* class_name(nb::handle object) { return Py_TYPE(object.ptr())->tp_name; }

/// Drops a reference from any thread, at any time up to and after the interpreter's end.
void release_anywhere(PyObject* object);

// The parts of the extension that others build on, in the order in which they are bound.
void bind_host(nb::module_& module);
void bind_size(nb::module_& module);
void bind_descriptors(nb::module_& module);
void bind_tensor(nb::module_& module);
void bind_operators(nb::module_& module);

/// Every other file defines one of these, with the function that binds it. They run last, in no particular order.
struct Part {
  explicit Part(void (*bind)(nb::module_& module));
};

}  // namespace rushlight::python
