// The part of cuDNN's C API that the back end uses.
#pragma once

#include <cudnn.h>

#include <memory>
#include <mutex>

#include "core/shape.h"
#include "cuda/library.h"

namespace rushlight::cuda {

template <>
[[noreturn]] void fail_call(cudnnStatus_t status, const char* function);

struct Cudnn {
  Library library{"cuDNN", {text("libcudnn.so.", CUDNN_MAJOR)}};

  RUSHLIGHT_CUDA_ENTRY(cudnnGetVersion);
  RUSHLIGHT_CUDA_ENTRY(cudnnGetErrorString);
  RUSHLIGHT_CUDA_ENTRY(cudnnGetLastErrorString);
  RUSHLIGHT_CUDA_ENTRY(cudnnCreate);
  RUSHLIGHT_CUDA_ENTRY(cudnnSetStream);

  RUSHLIGHT_CUDA_ENTRY(cudnnBackendCreateDescriptor);
  RUSHLIGHT_CUDA_ENTRY(cudnnBackendDestroyDescriptor);
  RUSHLIGHT_CUDA_ENTRY(cudnnBackendSetAttribute);
  RUSHLIGHT_CUDA_ENTRY(cudnnBackendGetAttribute);
  RUSHLIGHT_CUDA_ENTRY(cudnnBackendFinalize);
  RUSHLIGHT_CUDA_ENTRY(cudnnBackendExecute);

  RUSHLIGHT_CUDA_ENTRY(cudnnCreateTensorDescriptor);
  RUSHLIGHT_CUDA_ENTRY(cudnnDestroyTensorDescriptor);
  RUSHLIGHT_CUDA_ENTRY(cudnnSetTensorNdDescriptor);
  RUSHLIGHT_CUDA_ENTRY(cudnnBatchNormalizationForwardTraining);
  RUSHLIGHT_CUDA_ENTRY(cudnnBatchNormalizationBackward);

  RUSHLIGHT_CUDA_ENTRY(cudnnCreatePoolingDescriptor);
  RUSHLIGHT_CUDA_ENTRY(cudnnDestroyPoolingDescriptor);
  RUSHLIGHT_CUDA_ENTRY(cudnnSetPoolingNdDescriptor);
  RUSHLIGHT_CUDA_ENTRY(cudnnPoolingForward);
  RUSHLIGHT_CUDA_ENTRY(cudnnPoolingBackward);

  RUSHLIGHT_CUDA_ENTRY(cudnnCreateDropoutDescriptor);
  RUSHLIGHT_CUDA_ENTRY(cudnnDestroyDropoutDescriptor);
  RUSHLIGHT_CUDA_ENTRY(cudnnSetDropoutDescriptor);
  RUSHLIGHT_CUDA_ENTRY(cudnnCreateRNNDescriptor);
  RUSHLIGHT_CUDA_ENTRY(cudnnDestroyRNNDescriptor);
  RUSHLIGHT_CUDA_ENTRY(cudnnSetRNNDescriptor_v8);
  RUSHLIGHT_CUDA_ENTRY(cudnnCreateRNNDataDescriptor);
  RUSHLIGHT_CUDA_ENTRY(cudnnDestroyRNNDataDescriptor);
  RUSHLIGHT_CUDA_ENTRY(cudnnSetRNNDataDescriptor);
  RUSHLIGHT_CUDA_ENTRY(cudnnGetRNNWeightSpaceSize);
  RUSHLIGHT_CUDA_ENTRY(cudnnGetRNNWeightParams);
  RUSHLIGHT_CUDA_ENTRY(cudnnGetRNNTempSpaceSizes);
  RUSHLIGHT_CUDA_ENTRY(cudnnRNNForward);
  RUSHLIGHT_CUDA_ENTRY(cudnnRNNBackwardData_v8);
  RUSHLIGHT_CUDA_ENTRY(cudnnRNNBackwardWeights_v8);
};

/// Raises if it is not installed.
const Cudnn& cudnn();
/// Whether version 9.15.1 or later is installed. Earlier ones are known to give wrong numbers in attention's backward
/// pass, and in 3-d convolutions on tensor cores.
bool has_recent_cudnn();

/// The current device's handle, on the current stream. A handle serves one thread at a time, so this holds a lock, and
/// nothing may give up the host's lock while it lasts.
class Session {
 public:
  Session();
  cudnnHandle_t handle() const { return handle_; }

 private:
  std::unique_lock<std::mutex> lock_;
  cudnnHandle_t handle_;
};

inline bool is_unsupported(cudnnStatus_t status) { return CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED; }

/// For a floating-point dtype, int32 or bool.
cudnnDataType_t cudnn_type(DType dtype);

struct DestroyDescriptor {
  void operator()(cudnnBackendDescriptor_t any) const { cudnn().cudnnBackendDestroyDescriptor.attempt(any); }
  void operator()(cudnnTensorDescriptor_t tensor) const { cudnn().cudnnDestroyTensorDescriptor.attempt(tensor); }
  void operator()(cudnnPoolingDescriptor_t windows) const { cudnn().cudnnDestroyPoolingDescriptor.attempt(windows); }
  void operator()(cudnnDropoutDescriptor_t dropout) const { cudnn().cudnnDestroyDropoutDescriptor.attempt(dropout); }
  void operator()(cudnnRNNDescriptor_t layer) const { cudnn().cudnnDestroyRNNDescriptor.attempt(layer); }
  void operator()(cudnnRNNDataDescriptor_t data) const { cudnn().cudnnDestroyRNNDataDescriptor.attempt(data); }
};
template <class Handle>
using Descriptor = std::unique_ptr<std::remove_pointer_t<Handle>, DestroyDescriptor>;

template <class Handle>
Descriptor<Handle> create(const Entry<cudnnStatus_t(Handle*)>& function) {
  Handle handle = nullptr;
  function(&handle);
  return Descriptor<Handle>(handle);
}

/// For the functions outside the graph API. The tensor must span fewer than 2^31 elements.
Descriptor<cudnnTensorDescriptor_t> describe_tensor(DType dtype, Ints sizes, Ints strides);

}  // namespace rushlight::cuda
