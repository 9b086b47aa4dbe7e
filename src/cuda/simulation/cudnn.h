// What the simulated parts of cuDNN share.
#pragma once

#include <cudnn.h>

#include "cuda/simulation/arrays.h"
#include "cuda/simulation/exports.h"
#include "cuda/simulation/machine.h"

namespace rushlight::cuda::simulation {

void* real_cudnn_function(const char* name);

/// Raises unless the handle is the bound device's.
CUstream stream_of(cudnnHandle_t handle);
DType dtype_for(cudnnDataType_t type);
Array array_at(const void* data, cudnnTensorDescriptor_t tensor);

}  // namespace rushlight::cuda::simulation

/// The installed library's own function.
#define RUSHLIGHT_REAL_CUDNN(name) reinterpret_cast<decltype(&::name)>(real_cudnn_function(#name))
