#pragma once

#include <algorithm>

#include "core/shape.h"
#include "cpu/gemm/gemm.h"

namespace rushlight::cpu {

/// Memory that will be needed soon, which is brought into the L2 cache a piece at a time between other work.
class Upcoming {
 public:
  Upcoming() = default;
  Upcoming(const float* first, int64_t runs, int64_t length, int64_t stride)
      : run_(reinterpret_cast<const std::byte*>(first)),
        stride_(stride * int64_t{sizeof(float)}),
        length_(length * int64_t{sizeof(float)}),
        pieces_(runs * ceil_div(length_, kPieceBytes)) {}

  /// A block of a matrix. Nothing, unless its rows or its columns are runs in memory.
  static Upcoming of(const Matrix<float>& matrix, int64_t row, int64_t rows, int64_t column, int64_t columns) {
    if (matrix.gathered != nullptr || rows <= 0 || columns <= 0) return {};
    const float* first = matrix.from(row, column).data;
    if (matrix.column_stride == 1) return {first, rows, columns, matrix.row_stride};
    return matrix.row_stride == 1 ? Upcoming(first, columns, rows, matrix.column_stride) : Upcoming();
  }

  int64_t pieces() const { return pieces_; }
  const std::byte* take_piece() {
    // The last piece of a run overlaps the one before it.
    const std::byte* piece = run_ + std::min(at_, std::max<int64_t>(length_ - kPieceBytes, 0));
    --pieces_;
    at_ += kPieceBytes;
    if (at_ >= length_) {
      at_ = 0;
      run_ += stride_;
    }
    return piece;
  }

  [[gnu::always_inline]] static void fetch(const std::byte* piece) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < kPieceBytes; i += 64) __builtin_prefetch(piece + i, 0, 2);
  }

 private:
  static constexpr int64_t kPieceBytes = 256;

  const std::byte* run_ = nullptr;
  int64_t at_ = 0;
  int64_t stride_ = 0;
  int64_t length_ = 0;
  int64_t pieces_ = 0;
};

}  // namespace rushlight::cpu
