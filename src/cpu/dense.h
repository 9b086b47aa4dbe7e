// Tensors as plain arrays of a compute type, for kernels that need one order. Each copies only if it must.
#pragma once

#include "core/access.h"

namespace rushlight::cpu {

enum class Order : uint8_t {
  RowMajor,
  ChannelsLast,  ///< dimension 1 innermost
};

/// Whether the tensor's elements now lie in memory in this order, with no gaps.
bool lies_in(const Tensor& tensor, Order order);

class DenseInput {
 public:
  /// An undefined tensor gives a null pointer.
  DenseInput(const Tensor& tensor, DType dtype, Order order = Order::RowMajor);

  template <class T>
  const T* data() const {
    return reinterpret_cast<const T*>(data_);
  }

 private:
  std::optional<Access> access_;
  Allocation copy_;
  const std::byte* data_ = nullptr;
};

/// Open it after the inputs, and call `finish` once it is written.
class DenseOutput {
 public:
  /// An undefined tensor gives a null pointer. The array starts with the tensor's values only if `keeps_values`.
  DenseOutput(const Tensor& tensor, DType dtype, Order order = Order::RowMajor, bool keeps_values = false);

  template <class T>
  T* data() const {
    return reinterpret_cast<T*>(data_);
  }
  void finish() const;

 private:
  Tensor tensor_;
  DType dtype_;
  Dims strides_;
  std::optional<Access> access_;
  Allocation copy_;
  std::byte* data_ = nullptr;
};

}  // namespace rushlight::cpu
