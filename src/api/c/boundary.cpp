#include "api/c/boundary.h"

#include <algorithm>

namespace rushlight::api::c {
namespace {

constexpr auto kStatuses = std::to_array<std::pair<rl_status, ErrorKind>>({
    {RL_ERROR_RUNTIME, ErrorKind::Runtime},
    {RL_ERROR_VALUE, ErrorKind::Value},
    {RL_ERROR_TYPE, ErrorKind::Type},
    {RL_ERROR_INDEX, ErrorKind::Index},
    {RL_ERROR_NOT_IMPLEMENTED, ErrorKind::NotImplemented},
    {RL_ERROR_OUT_OF_MEMORY, ErrorKind::OutOfMemory},
    {RL_ERROR_OVERFLOW, ErrorKind::Overflow},
    {RL_ERROR_BUFFER, ErrorKind::Buffer},
    {RL_ERROR_LINALG, ErrorKind::LinAlg},
});

constexpr auto kDTypeCodes = std::to_array<std::pair<rl_dtype, DType>>({
    {RL_BOOL, DType::Bool},
    {RL_UINT8, DType::UInt8},
    {RL_UINT16, DType::UInt16},
    {RL_UINT32, DType::UInt32},
    {RL_UINT64, DType::UInt64},
    {RL_INT8, DType::Int8},
    {RL_INT16, DType::Int16},
    {RL_INT32, DType::Int32},
    {RL_INT64, DType::Int64},
    {RL_FLOAT16, DType::Float16},
    {RL_BFLOAT16, DType::BFloat16},
    {RL_FLOAT32, DType::Float32},
    {RL_FLOAT64, DType::Float64},
    {RL_COMPLEX32, DType::Complex32},
    {RL_COMPLEX64, DType::Complex64},
    {RL_COMPLEX128, DType::Complex128},
});
static_assert(kDTypeCodes.size() == kDTypeCount);

struct LastError {
  std::string storage;
  const char* message = "";
  uint64_t failures = 0;
};

thread_local LastError last_error;

rl_status status_of(ErrorKind kind) {
  const auto* found = std::ranges::find(kStatuses, kind, [](const auto& entry) { return entry.second; });
  return found != kStatuses.end() ? found->first : RL_ERROR_RUNTIME;
}

}  // namespace

rl_status report_exception(const char* function) noexcept {
  try {
    try {
      throw;
    } catch (Error& error) {
      error.blame(function);
      return rl_fail(status_of(error.kind()), error.what());
    }
  } catch (const std::bad_alloc&) {
    return rl_fail(RL_ERROR_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return rl_fail(RL_ERROR_RUNTIME, error.what());
  } catch (...) {
    return rl_fail(RL_ERROR_RUNTIME, "an exception of an unknown type was thrown");
  }
}

void call_outside(std::string_view what, FunctionRef<rl_status()> body) {
  const uint64_t earlier = last_error.failures;
  const rl_status status = body();
  if (status == RL_OK) return;
  const auto* found = std::ranges::find(kStatuses, status, [](const auto& entry) { return entry.first; });
  const std::string reason = last_error.failures != earlier ? last_error.message : text("its status is ", status);
  raise(found != kStatuses.end() ? found->second : ErrorKind::Runtime, {what, " failed: ", reason});
}

DType dtype_with_code(int64_t code) {
  const auto* found = std::ranges::find(kDTypeCodes, code, [](const auto& entry) { return int64_t{entry.first}; });
  check<ErrorKind::Value>(found != kDTypeCodes.end(), "no dtype has the code ", code);
  return found->second;
}

rl_dtype code_of(DType dtype) {
  return std::ranges::find(kDTypeCodes, dtype, [](const auto& entry) { return entry.second; })->first;
}

}  // namespace rushlight::api::c

using rushlight::api::c::last_error;

const char* rl_last_error() { return last_error.message; }

rl_status rl_fail(rl_status status, const char* message) {
  ++last_error.failures;
  try {
    last_error.storage = message != nullptr ? message : "";
    last_error.message = last_error.storage.c_str();
  } catch (const std::bad_alloc&) {
    last_error.message = "there was no memory left for the message";
  }
  return status;
}
