// Running totals along a dimension.
#include "ops/cumulative.h"

#include "ops/precision.h"
#include "ops/sum.h"

namespace rushlight::ops {

const Op cumsum{{
    .signature = "cumsum(Tensor input, int dim, *, dtype? dtype=None)",
    .doc = "The sum of each element and those before it along dim. Integers and bools add up in int64.",
    .traits = InPlace,
    .composite =
        [](const Tensor& input, int64_t dim, std::optional<DType> dtype) {
          return running_sum(in_dtype(input, total_dtype(input, dtype)), dim, false);
        },
}};

const Op running_sum{{
    .signature = "_running_sum(Tensor input, int dim, bool from_end)",
    .traits = Internal,
    .shape =
        [](const Tensor& input, int64_t dim) {
          wrap_dim(dim, input.dim());
          return Tensor::empty(input.sizes(), input.dtype(), input.device());
        },
    .gradient = [](const Tensor& grad, const Tensor& /*input*/, int64_t dim,
                   bool from_end) { return running_sum(grad, dim, !from_end); },
}};

}  // namespace rushlight::ops
