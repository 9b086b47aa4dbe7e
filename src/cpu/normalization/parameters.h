// The weight and the bias of a normalisation, and their gradients.
#pragma once

#include <algorithm>

#include "cpu/dense.h"

namespace rushlight::cpu {

/// The values of a weight or a bias, or `count` copies of `fallback` in place of one that is absent.
template <class T>
class ParameterValues {
 public:
  ParameterValues(const Tensor& tensor, int64_t count, T fallback)
      : given_(tensor, dtype_of<T>), data_(given_.data<T>()) {
    if (tensor.defined()) return;
    filler_ = Allocation::of<T>(count);
    std::fill_n(filler_.data<T>(), count, fallback);
    data_ = filler_.data<T>();
  }

  const T* data() const { return data_; }
  double operator[](int64_t index) const { return data_[index]; }

 private:
  DenseInput given_;
  Allocation filler_;
  const T* data_;
};

/// Rounds `totals` into a new parameter gradient, if that is wanted.
template <class T>
void store_gradient(const Tensor& gradient, const double* totals) {
  if (gradient.defined()) std::copy_n(totals, gradient.numel(), gradient.data<T>());
}

}  // namespace rushlight::cpu
