// What the simulated parts of cuDNN's graph API share.
#pragma once

#include <cstring>
#include <map>

#include "cuda/simulation/cudnn.h"

namespace rushlight::cuda::simulation {

using Name = cudnnBackendAttributeName_t;

/// A descriptor.
struct Part {
  template <class T>
  std::vector<T> all(Name name) const {
    const std::vector<std::byte>& bytes = attributes.at(name);
    std::vector<T> values(bytes.size() / sizeof(T));  // NOLINT(bugprone-sizeof-expression)
    std::memcpy(static_cast<void*>(values.data()), bytes.data(), bytes.size());
    return values;
  }
  template <class T>
  T one(Name name) const {
    return all<T>(name).at(0);
  }
  Dims ints(Name name) const {
    const std::vector<int64_t> values = all<int64_t>(name);
    return Ints(values.data(), std::ssize(values));
  }
  const Part& part(Name name) const { return *parts.at(name).at(0); }

  cudnnBackendDescriptorType_t kind;
  cudnnBackendDescriptor_t real = nullptr;
  bool is_final = false;
  int64_t engine = 0;
  std::map<Name, std::vector<std::byte>> attributes{};
  std::map<Name, std::vector<std::shared_ptr<const Part>>> parts{};
};

inline DType dtype_of_tensor(const Part& tensor) {
  return dtype_for(tensor.one<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE));
}

/// The tensor at the address that an execution gives it.
Array array_in(const Part& pack, const Part& tensor);

// For graphs of several operations.
/// Whether the installed library has an engine for it on both sm_80 and sm_90. A test can make it say no, with
/// `RUSHLIGHT_CUDA_REFUSE_FUSION`.
bool can_fuse(const Part& graph, cudnnBackendHeurMode_t mode);
Work fused_work(const Part& graph, const Part& pack);

}  // namespace rushlight::cuda::simulation
