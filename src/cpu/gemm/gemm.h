// The matrix product that linear layers and convolutions share.
#pragma once

#include <cstdint>

namespace rushlight::cpu {

template <class T>
struct Epilogue;

/// A matrix that exists nowhere in memory, such as a convolution's patches. It is made a block at a time.
template <class T>
class Gathered {
 public:
  /// Writes the block that starts at (`row`, `column`) to `to`, in row-major order with `to_stride` between rows.
  virtual void gather(T* to, int64_t to_stride, int64_t row, int64_t rows, int64_t column, int64_t columns) const = 0;

 protected:
  ~Gathered() = default;
};

/// Either `data` with any strides, or `gathered`.
template <class T>
struct Matrix {
  const T* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
  const Gathered<T>* gathered = nullptr;

  Matrix from(int64_t row, int64_t column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
  Matrix transposed() const { return {data, column_stride, row_stride}; }
};

/// c[m, n] = a[m, k] b[k, n] + bias[n], or c += a b.
template <class T>
struct Product {
  int64_t m;
  int64_t n;
  int64_t k;
  Matrix<T> a;
  Matrix<T> b;
  T* c;
  int64_t c_stride;
  const T* bias = nullptr;
  bool accumulates = false;
  /// For float and double: what is done to each element of `c` once it is complete.
  const Epilogue<T>* epilogue = nullptr;
  /// Optional: what `pack_right_factor` made of `b`, which is then not read.
  const T* packed_b = nullptr;
};

/// The multiply-adds of a product, which may be too many for an integer.
constexpr double work_of(int64_t m, int64_t n, int64_t k) {
  return static_cast<double>(m) * static_cast<double>(n) * static_cast<double>(k);
}

/// For float, double and int64_t. It uses the threads that are available, so it is serial inside a parallel region.
template <class T>
void multiply(const Product<T>& product);

}  // namespace rushlight::cpu
