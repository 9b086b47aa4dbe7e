#include "cuda/cudnn/library.h"

#include <array>
#include <vector>

#include "cuda/cublas/gemm.h"
#include "cuda/jit/compiler.h"
#include "cuda/runtime/stream.h"

namespace rushlight::cuda {

const Cudnn& cudnn() {
  static const auto* const instance = new Cudnn;
  return *instance;
}

bool has_recent_cudnn() {
  static const bool answer = [] {
    constexpr size_t kOldestVersion = 91501;
    try {
      return cudnn().cudnnGetVersion.attempt() >= kOldestVersion;
    } catch (const Error&) {
      return false;
    }
  }();
  return answer;
}

template <>
void fail_call(cudnnStatus_t status, const char* function) {
  std::array<char, 512> detail{};
  cudnn().cudnnGetLastErrorString.attempt(detail.data(), detail.size());
  raise(status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED ? ErrorKind::OutOfMemory : ErrorKind::Runtime,
        {"cuDNN error: ", cudnn().cudnnGetErrorString.attempt(status), " (from ", function, ") ",
         std::string_view(detail.data())});
}

Session::Session() {
  struct DeviceState {
    std::mutex mutex;
    cudnnHandle_t handle = nullptr;
  };
  static auto* const states = new std::array<DeviceState, kMostDevices>;
  DeviceState& state = (*states)[current_device()];
  lock_ = std::unique_lock(state.mutex);
  if (state.handle == nullptr) {
    // cuDNN opens these by their bare names, and does not look in all the folders that we do.
    load_cublas();
    load_compiler();
    cudnn().cudnnCreate(&state.handle);
  }
  handle_ = state.handle;
  cudnn().cudnnSetStream(handle_, current_stream().handle);
}

cudnnDataType_t cudnn_type(DType dtype) {
  switch (dtype) {
    case DType::Float16: return CUDNN_DATA_HALF;
    case DType::BFloat16: return CUDNN_DATA_BFLOAT16;
    case DType::Float32: return CUDNN_DATA_FLOAT;
    case DType::Int32: return CUDNN_DATA_INT32;
    case DType::Bool: return CUDNN_DATA_BOOLEAN;
    default: return CUDNN_DATA_DOUBLE;
  }
}

Descriptor<cudnnTensorDescriptor_t> describe_tensor(DType dtype, Ints sizes, Ints strides) {
  Descriptor<cudnnTensorDescriptor_t> tensor = create(cudnn().cudnnCreateTensorDescriptor);
  const std::vector<int> narrow_sizes(sizes.begin(), sizes.end());
  const std::vector<int> narrow_strides(strides.begin(), strides.end());
  cudnn().cudnnSetTensorNdDescriptor(tensor.get(), cudnn_type(dtype), static_cast<int>(sizes.size()),
                                     narrow_sizes.data(), narrow_strides.data());
  return tensor;
}

}  // namespace rushlight::cuda
