#pragma once

#include "core/allocator.h"
#include "cpu/gemm/tiles.h"
#include "cpu/recurrent/crew.h"

namespace rushlight::cpu {

/// The fewest steps that repay packing.
inline constexpr int64_t kFewestPackedSteps = 3;

/// How many threads a product of `rows` rows by this many weights can keep busy.
int64_t threads_for_step(int64_t rows, int64_t weights);

/// A right factor that every step of a sequence multiplies by, packed once for all of them. For float and double.
template <class T>
class StepWeight {
 public:
  /// `matrix` has `depth` rows, and must outlive this. If `steps` are too few to repay packing, it is read in place.
  StepWeight(Matrix<T> matrix, int64_t depth, int64_t columns, int64_t steps);

  /// c = a matrix + bias, or c += a matrix, where a is dense. The crew shares the columns, and in
  /// the same way at each step, so that each thread finds its part in its own cache.
  void multiply(const Crew& crew, int64_t step, int64_t rows, const T* a, T* c, int64_t c_stride,
                const T* bias = nullptr, bool accumulates = false) const;

 private:
  /// The panels from number `first` on, of the block that starts at row `k`.
  Panels<T> panels_at(int64_t k, int64_t first) const;
  void multiply_panels(const Product<T>& product, int64_t begin, int64_t end, bool backwards) const;

  const TileKernels<T>& tiles_ = tile_kernels<T>();
  Matrix<T> matrix_;
  int64_t depth_;
  int64_t columns_;
  int64_t panels_;
  int64_t block_depth_ = 0;  ///< 0 if nothing is packed
  Allocation memory_;
};

}  // namespace rushlight::cpu
