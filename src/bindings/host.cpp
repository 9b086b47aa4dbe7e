// Python as the library's host: the GIL, signals, warnings and exceptions.
#include "core/host.h"

#include <thread>

#include "bindings/python.h"

namespace rushlight::python {
namespace {

PyObject* out_of_memory_error = nullptr;
PyObject* linear_algebra_error = nullptr;

PyObject* exception_type(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::Index: return PyExc_IndexError;
    case ErrorKind::Value: return PyExc_ValueError;
    case ErrorKind::Type: return PyExc_TypeError;
    case ErrorKind::NotImplemented: return PyExc_NotImplementedError;
    case ErrorKind::OutOfMemory: return out_of_memory_error;
    case ErrorKind::Overflow: return PyExc_OverflowError;
    case ErrorKind::Buffer: return PyExc_BufferError;
    case ErrorKind::LinAlg: return linear_algebra_error;
    case ErrorKind::Runtime: break;
  }
  return PyExc_RuntimeError;
}

void take_gil_back(void* thread_state) {
  try {
    PyEval_RestoreThread(static_cast<PyThreadState*>(thread_state));
  } catch (...) {
    // At exit Python ends a daemon thread by unwinding it from here, which would free objects without the GIL.
    while (true) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

}  // namespace

void raise_in_python(std::string_view culprit) {
  try {
    throw;
  } catch (Error& error) {
    if (!culprit.empty()) error.blame(culprit);
    PyErr_SetString(exception_type(error.kind()), error.what());
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_SetString(out_of_memory_error, "out of memory");
  } catch (const nb::cast_error&) {
    PyErr_SetString(PyExc_TypeError,
                    text(culprit, culprit.empty() ? "" : ": ", "an argument has the wrong type").c_str());
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

void release_anywhere(PyObject* object) {
  if (object == nullptr || Py_IsInitialized() == 0) return;
  const PyGILState_STATE state = PyGILState_Ensure();
  Py_DECREF(object);
  PyGILState_Release(state);
}

void bind_host(nb::module_& module) {
  out_of_memory_error = PyErr_NewExceptionWithDoc("rushlight.OutOfMemoryError", "A tensor could not be allocated.",
                                                  PyExc_RuntimeError, nullptr);
  module.attr("OutOfMemoryError") = nb::handle(out_of_memory_error);
  linear_algebra_error = PyErr_NewExceptionWithDoc("rushlight.linalg.LinAlgError",
                                                   "A matrix has no such factors, or they could not be found.",
                                                   PyExc_RuntimeError, nullptr);
  module.attr("_LinAlgError") = nb::handle(linear_algebra_error);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error&) {
      raise_in_python();
    }
  });

  host.unlock = []() -> void* { return PyGILState_Check() != 0 ? PyEval_SaveThread() : nullptr; };
  host.relock = take_gil_back;
  host.poll_interrupt = [] {
    // C code in a Python process may come here without the lock.
    if (PyGILState_Check() != 0 && PyErr_CheckSignals() != 0) throw nb::python_error();
  };
  host.warn = [](const char* message) {
    // A kernel that finds it must go through the CPU may be running without the lock.
    const nb::gil_scoped_acquire lock;
    if (PyErr_WarnEx(PyExc_UserWarning, message, 1) != 0) throw nb::python_error();
  };
}

}  // namespace rushlight::python
