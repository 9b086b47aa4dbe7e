// The kernels that sort lines and keep a run of ranks, in terms of one function that each device has.
#pragma once

#include "ops/sort.h"
#include "ops/sum.h"

namespace rushlight::ops {

/// `RankLines` sorts the input along `dim`, and writes as many ranks as the results have room for, from `first` on.
template <void (*RankLines)(const Tensor& values, const Tensor& indices, const Tensor& input, int64_t dim,
                            int64_t first, bool descending)>
void implement_ranking(void (*implement)(const Op&, Kernel)) {
  implement(sort, [](const Launch& launch, const Tensor& input, int64_t dim, bool descending) {
    RankLines(launch.results[0], launch.results[1], input, dim, 0, descending);
  });
  implement(topk, [](const Launch& launch, const Tensor& input, int64_t /*k*/, int64_t dim, bool largest) {
    RankLines(launch.results[0], launch.results[1], input, dim, 0, largest);
  });
  implement(kthvalue, [](const Launch& launch, const Tensor& input, int64_t k, int64_t dim) {
    const Dims shape = reduced_shape(input.sizes(), DimSet({dim}, input.dim()), true);
    const auto with_dim = [&](const Tensor& result) { return result.alias(shape, contiguous_strides(shape), 0); };
    RankLines(with_dim(launch.results[0]), with_dim(launch.results[1]), input, dim, k - 1, false);
  });
}

}  // namespace rushlight::ops
