#pragma once

#include "core/tensor.h"

namespace rushlight {

/// Where a tensor's elements really are, for kernels that can work with any strides. A hidden layout is kept if
/// strides can describe the tensor within it, and converted if they cannot.
///
/// A kernel opens its inputs before its output. An input may share the output's storage and convert it, after which
/// writes through an older `Access` would be lost.
class Access {
 public:
  /// These two raise unless the host can read the memory.
  static Access read(const Tensor& tensor) { return {tensor, false, true}; }
  static Access write(const Tensor& tensor) { return {tensor, true, true}; }
  /// The address is one of the tensor's own device.
  static Access on_device(const Tensor& tensor, bool for_writing) { return {tensor, for_writing, false}; }

  template <class T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(data_);
  }
  /// In elements.
  Ints strides() const { return strides_; }

 private:
  Access(const Tensor& tensor, bool for_writing, bool by_host);
  bool map_onto(const Tensor& tensor, const Storage::Lease& lease);

  std::byte* data_ = nullptr;
  Dims strides_;
  std::optional<Storage::Lease> lease_;
};

}  // namespace rushlight
