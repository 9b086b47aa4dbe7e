#include "cuda/runtime/driver.h"

#include "core/error.h"

namespace rushlight::cuda {
namespace {

const char* advice_for(CUresult status) {
  switch (status) {
    case CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED:
    case CUDA_ERROR_STREAM_CAPTURE_INVALIDATED:
    case CUDA_ERROR_STREAM_CAPTURE_IMPLICIT:
    case CUDA_ERROR_CAPTURED_EVENT: return ". Nothing may wait for the GPU while a graph is being captured.";
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_LAUNCH_FAILED:
      return ". The cause may be an earlier operator; with CUDA_LAUNCH_BLOCKING=1 each reports its own errors.";
    default: return "";
  }
}

}  // namespace

const Driver& driver() {
  static const auto* const instance = new Driver;
  return *instance;
}

template <>
void fail_call(CUresult status, const char* function) {
  const char* name = nullptr;
  const char* meaning = nullptr;
  driver().cuGetErrorName.attempt(status, &name);
  driver().cuGetErrorString.attempt(status, &meaning);
  raise(status == CUDA_ERROR_OUT_OF_MEMORY ? ErrorKind::OutOfMemory : ErrorKind::Runtime,
        {"CUDA error: ", meaning != nullptr ? meaning : "unknown", " (", name != nullptr ? name : "no name", ", code ",
         static_cast<int>(status), ", from ", function, ")", advice_for(status)});
}

}  // namespace rushlight::cuda
