// Tensors as plain arrays on the current device, for kernels that need one order. Each copies only if it must.
#pragma once

#include "cuda/loop.h"
#include "cuda/runtime/memory.h"

namespace rushlight::cuda {

enum class Order : uint8_t {
  RowMajor,
  ChannelsLast,  ///< dimension 1 innermost
};

Dims strides_in(Ints sizes, Order order);
/// Whether the tensor's elements now lie in memory in this order, with no gaps.
bool lies_in(const Tensor& tensor, Order order);

/// The array is aligned to its elements, but a view may leave it no more than that.
class DenseInput {
 public:
  /// An undefined tensor gives a null pointer.
  DenseInput(const Tensor& tensor, DType dtype, Order order = Order::RowMajor);
  /// In the order of any dense strides.
  DenseInput(const Tensor& tensor, DType dtype, Ints strides);

  template <class T = std::byte>
  const T* data() const {
    return reinterpret_cast<const T*>(data_);
  }

 private:
  std::optional<Access> access_;
  Scratch copy_;
  const std::byte* data_ = nullptr;
};

/// Open it after the inputs, and call `finish` once the work that writes it is queued.
class DenseOutput {
 public:
  /// An undefined tensor gives a null pointer. The array starts with the tensor's values only if `keeps_values`.
  DenseOutput(const Tensor& tensor, DType dtype, Order order = Order::RowMajor, bool keeps_values = false);
  DenseOutput(const Tensor& tensor, DType dtype, Ints strides, bool keeps_values = false);

  template <class T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(data_);
  }
  void finish() const;

 private:
  Tensor tensor_;
  DType dtype_;
  Dims strides_;
  std::optional<Access> access_;
  Scratch copy_;
  std::byte* data_ = nullptr;
};

}  // namespace rushlight::cuda
