// What every function of the C API does on the way in and out.
#pragma once

#include <rushlight/c_api.h>

#include "api/handle.h"
#include "api/initialize.h"
#include "core/function_ref.h"

namespace rushlight::api::c {

/// Keeps the message of the exception that is being handled, and returns its code.
rl_status report_exception(const char* function) noexcept;

/// Runs the body of `function`. No exception gets past this.
template <class Body>
rl_status guarded(const char* function, const Body& body) noexcept {
  try {
    initialize();
    body();
    return RL_OK;
  } catch (...) {
    return report_exception(function);
  }
}

/// Runs outside code, and raises what it reported. `what` is for the message.
void call_outside(std::string_view what, FunctionRef<rl_status()> body);

template <class T>
T& required(T* pointer, const char* name) {
  check<ErrorKind::Value>(pointer != nullptr, name, " is NULL");
  return *pointer;
}

inline std::string_view required_text(const char* pointer, const char* name) { return &required(pointer, name); }

template <class T>
List<T> required_list(const T* entries, int64_t count, const char* name) {
  check<ErrorKind::Value>(count >= 0, name, " cannot have ", count, " entries");
  check<ErrorKind::Value>(entries != nullptr || count == 0, name, " is NULL, but should have ", count, " entries");
  return {entries, count};
}

inline Tensor required_tensor(const rl_tensor* handle, const char* name = "tensor") {
  check<ErrorKind::Value>(handle != nullptr, name, " is NULL");
  return from_handle(handle);
}

DType dtype_with_code(int64_t code);
rl_dtype code_of(DType dtype);

}  // namespace rushlight::api::c
