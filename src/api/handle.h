// What a tensor is outside the library, in C and in C++: a pointer that owns one reference, or null for no tensor.
#pragma once

#include "core/tensor.h"

struct rl_tensor;

namespace rushlight::api {

/// The handle keeps its own reference.
inline Tensor from_handle(const rl_tensor* handle) {
  return Tensor(Ref<TensorImpl>::share(reinterpret_cast<TensorImpl*>(const_cast<rl_tensor*>(handle))));
}

/// The caller owns the handle.
inline rl_tensor* to_handle(const Tensor& tensor) {
  return reinterpret_cast<rl_tensor*>(Ref<TensorImpl>::share(tensor.impl()).leak());
}

inline void release_handle(rl_tensor* handle) { Ref<TensorImpl>::adopt(reinterpret_cast<TensorImpl*>(handle)); }

}  // namespace rushlight::api
