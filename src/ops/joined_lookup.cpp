#include "ops/joined_lookup.h"

namespace rushlight::ops {

const Op joined_lookup{{
    .signature = "_joined_lookup(Tensor[] sources, Tensor?[] indices, int[] shape, int dim, dtype dtype)",
    .doc = "Concatenates the sources, after looking up the rows of those that have indices.",
    .traits = Internal | NoGradient,
    .shape =
        [](TensorList sources, TensorList indices, Ints shape, int64_t dim, DType dtype) {
          check(!sources.empty() && sources.size() == indices.size(), "got ", sources.size(), " sources and ",
                indices.size(), " indices");
          check(checked_numel(shape) > 0 && dim >= 0 && dim < shape.size(), "cannot join along dimension ", dim,
                " of the shape ", shape);
          const int64_t rows = product(shape.first(dim));
          int64_t left = product(shape);
          for (int64_t i = 0; i < sources.size() && left >= 0; ++i) {
            const Tensor& source = sources[i];
            const Tensor& index = indices[i];
            check(!index.defined() || (source.dim() == 2 && source.dtype() == dtype && is_integer(index.dtype())),
                  "expected a 2-D table of ", dtype, " and integer indices at position ", i);
            const int64_t count = index.defined() ? index.numel() : source.numel();
            check(count % rows == 0, "the ", count, " entries at position ", i, " do not divide among ", rows, " rows");
            left -= checked_numel({count, index.defined() ? source.size(1) : 1});
          }
          check(left == 0, "the sources do not add up to the shape ", shape);
          return Tensor::empty(shape, dtype, sources[0].device());
        },
}};

}  // namespace rushlight::ops
