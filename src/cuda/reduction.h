// The one walk over strided operands that reductions share.
#pragma once

#include "cuda/loop.h"

namespace rushlight::cuda {

/// What is made of one of the device function's results.
struct Total {
  /// A type of cuda/device/folds.cuh, by its lasting name.
  const char* fold;
  /// What the fold writes. They have the loop's rank, with the size 1 where it is reduced.
  SmallVector<Strided, 2> results;
};

/// The function takes the elements of the `outputs`, which have the whole shape, then an element for each total, and
/// then the inputs. Threads follow the memory order of the first input. Every fold is given the `setting`.
void reduce(DeviceFunction function, Ints shape, DimSet dims, List<Strided> outputs, List<Total> totals,
            List<Input> inputs, double setting = 0);

/// A reduction's contiguous result, seen with the reduced dimensions kept.
class ReducedResult {
 public:
  ReducedResult(const Tensor& result, Ints shape, DimSet dims);

  operator Strided() const { return {opened_.data(), sizes_, strides_, dtype_}; }

 private:
  Opened opened_;
  Dims sizes_;
  Dims strides_;
  DType dtype_;
};

/// The type in which elements of `from` add up or multiply to a result of `to`.
DType accumulation_dtype(DType to, DType from);

}  // namespace rushlight::cuda
