// Attention's tensors as the matrices of its products. 16-bit floats are converted a few rows at a time, in the cache.
#pragma once

#include <algorithm>
#include <array>

#include "core/tensor.h"
#include "cpu/convert.h"
#include "cpu/gemm/thin.h"
#include "cpu/gemm/tiles.h"

namespace rushlight::cpu::attention {

inline constexpr int64_t kLineBytes = 64;

/// A row of one head, for one entry of the batch.
struct Place {
  int64_t entry;
  int64_t head;
  int64_t row;
};

/// A four-dimensional tensor as one matrix for each entry of the batch and each head.
class Heads {
 public:
  explicit Heads(const Tensor& tensor) {
    if (!tensor.defined()) return;
    data_ = tensor.data();
    dtype_ = tensor.dtype();
    heads_ = tensor.size(1);
    rows_ = tensor.size(2);
    columns_ = tensor.size(3);
    std::ranges::transform(tensor.strides(), steps_.begin(), [&](int64_t stride) { return stride * itemsize(dtype_); });
    has_runs_ = tensor.stride(3) == 1 || columns_ == 1;
  }

  bool defined() const { return data_ != nullptr; }
  DType dtype() const { return dtype_; }
  int64_t heads() const { return heads_; }
  int64_t columns() const { return columns_; }
  Plane from(Place at) const {
    return {data_ + at.entry * steps_[0] + at.head * steps_[1] + at.row * steps_[2], steps_[3], steps_[2]};
  }
  /// Whether each row is a plain array of `T`.
  template <class T>
  bool has_rows_of() const {
    return dtype_ == dtype_of<T> && has_runs_;
  }
  /// Starts to bring those of the rows that there are into the L2 cache.
  void prefetch(Place first, int64_t rows) const {
    for (int64_t row = 0; has_runs_ && row < std::min(rows, rows_ - first.row); ++row) {
      const std::byte* start = from(first).from(row, 0).data;
      for (int64_t i = 0; i < columns_ * steps_[3]; i += kLineBytes) __builtin_prefetch(start + i, 0, 2);
      // GCC takes a function that only prefetches for one without effects, and drops the call.
      asm volatile("");
    }
  }

 private:
  std::byte* data_ = nullptr;
  DType dtype_ = DType::Float32;
  int64_t heads_ = 0;
  int64_t rows_ = 0;
  int64_t columns_ = 0;
  std::array<int64_t, 4> steps_{};  ///< in bytes
  bool has_runs_ = false;
};

template <class T>
struct Rows {
  T* data;
  int64_t stride;

  T* operator[](int64_t row) const { return data + row * stride; }
  Matrix<T> from(int64_t row) const { return {(*this)[row], stride}; }
};

/// Some rows of a tensor as arrays of `T`: the tensor's own if they are such, and otherwise a copy.
template <class T>
class Window {
 public:
  Window(const Heads& heads, int64_t most_rows)
      : heads_(heads), copy_(heads.has_rows_of<T>() ? Allocation() : Allocation::of<T>(most_rows * heads.columns())) {}

  /// Their values are unspecified. `spare` rows of the copy are left for others.
  Rows<T> open(Place at, int64_t spare = 0) const {
    if (!heads_.has_rows_of<T>()) return {copy_.data<T>() + spare * heads_.columns(), heads_.columns()};
    const Plane own = heads_.from(at);
    return {reinterpret_cast<T*>(own.data), own.row_step / kUnit};
  }
  Rows<T> read(Place at, int64_t rows) const {
    if (!heads_.has_rows_of<T>())
      converter(dtype_of<T>, heads_.dtype())(copy_from(0), heads_.from(at), rows, heads_.columns());
    return open(at);
  }
  /// Completes a write to what `open` gave.
  void close(Place at, int64_t rows, int64_t spare = 0) const {
    if (!heads_.has_rows_of<T>())
      converter(heads_.dtype(), dtype_of<T>)(heads_.from(at), copy_from(spare), rows, heads_.columns());
  }

 private:
  static constexpr int64_t kUnit = sizeof(T);

  Plane copy_from(int64_t row) const { return Plane{copy_.data(), kUnit, heads_.columns() * kUnit}.from(row, 0); }

  const Heads& heads_;
  Allocation copy_;
};

/// The right factor of several products. It is packed, unless those have too few rows to repay that.
template <class T>
class Factor {
 public:
  Factor(int64_t most_rows, int64_t most_depth, int64_t most_columns)
      : is_packed_(most_rows > kThinSide),
        memory_(is_packed_
                    ? Allocation::of<T>(ceil_div(most_columns, kernels_.width) * kernels_.panel_stride(most_depth))
                    : Allocation()),
        panels_{memory_.data<T>(), kernels_.panel_stride(most_depth)} {}

  void set(Matrix<T> matrix, int64_t depth, int64_t columns) {
    matrix_ = matrix;
    if (is_packed_) kernels_.pack(panels_, matrix, depth, columns);
  }

  /// c = a b, or c += a b, where b has `depth` of the factor's rows from `first` on, and its first `columns` columns.
  void multiply(Matrix<T> a, int64_t rows, int64_t first, int64_t depth, int64_t columns, T* c, int64_t c_stride,
                bool accumulates) const {
    const Product<T> product{rows, columns, depth, a, matrix_.from(first, 0), c, c_stride, nullptr, accumulates};
    if (is_packed_) {
      kernels_.multiply(product, {panels_.data + first * kernels_.width, panels_.stride});
    } else {
      cpu::multiply(product);
    }
  }

  /// As many columns or a few more, which take less time because they leave no partial vector.
  int64_t padded(int64_t columns) const {
    return is_packed_ ? round_up(columns, std::min<int64_t>(kernels_.width, kLineBytes / sizeof(T))) : columns;
  }

 private:
  const TileKernels<T>& kernels_ = tile_kernels<T>();
  bool is_packed_;
  Allocation memory_;
  Panels<T> panels_;
  Matrix<T> matrix_;
};

}  // namespace rushlight::cpu::attention
