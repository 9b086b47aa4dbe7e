// Reductions over runs of neighbouring slices.
#include <limits>

#include "ops/arithmetic.h"
#include "ops/cumulative.h"
#include "ops/elementwise.h"
#include "ops/joining.h"
#include "ops/logic.h"
#include "ops/precision.h"
#include "ops/ranges.h"
#include "ops/reshape.h"
#include "ops/scatter_reductions.h"
#include "ops/searching.h"
#include "ops/sum.h"
#include "ops/views.h"

namespace rushlight::ops {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Where each segment starts, and then where the last one ends, along the last dimension.
Tensor boundaries_of(const Tensor& data, const Tensor& given, bool are_lengths, int64_t axis) {
  const char* name = are_lengths ? "lengths" : "offsets";
  check(given.dtype() == DType::Int64 || given.dtype() == DType::Int32, name, " must be int32 or int64, but got ",
        given.dtype());
  check(given.dim() == axis + 1 && given.sizes().first(axis) == data.sizes().first(axis), name, " must have the sizes ",
        data.sizes().first(axis), " that come before axis ", axis, " in data, and one more, but got ", given.sizes());
  check(are_lengths || given.size(-1) > 0, "offsets must hold at least one position");
  if (!are_lengths) return in_dtype(given, DType::Int64);
  Dims shape(given.sizes());
  shape.back() = 1;
  return cumsum(cat(Tensors{zeros(shape, given.dtype(), given.device()), given}, -1), -1);
}

void check_boundaries(const Tensor& boundaries, const Tensor& lengths, int64_t size, bool must_cover) {
  if (boundaries.device().type == DeviceType::Meta) return;
  const auto count = [](const Tensor& flags) { return sum(flags).item().to<int64_t>(); };
  const int64_t negative = count(lengths < 0);
  check(negative == 0, negative, " of the segments have a negative length");
  check(count(logical_or(boundaries<0, boundaries> size)) == 0, "the segments reach outside the ", size,
        " slices of data");
  check(!must_cover || count(select(boundaries, -1, -1) < size) == 0, "the lengths must add up to the ", size,
        " slices of data");
}

/// The tensor with dimensions of size 1 after its own.
Tensor with_rank(Tensor tensor, int64_t rank) {
  while (tensor.dim() < rank) tensor = unsqueeze(tensor, -1);
  return tensor;
}

Tensor reduce_segments(const Tensor& data, std::string_view reduce, const Tensor& boundaries, const Tensor& lengths,
                       const Value& initial) {
  const int64_t axis = boundaries.dim() - 1;
  const int64_t segments = lengths.size(-1);
  const Tensor positions = arange(0, data.size(axis), 1, DType::Int64, data.device());
  const Tensor places = bisect(boundaries, expand(positions, data.sizes().first(axis + 1)), true);
  // The first and the last place take the slices that are in no segment.
  Dims shape(data.sizes());
  shape[axis] = segments + 2;
  const auto fold = [&](std::string_view how, const Value& start) {
    const Tensor index = expand(with_rank(places, data.dim()), data.sizes());
    return narrow(scatter_reduce(full(shape, start, data.dtype(), data.device()), axis, index, data, how), axis, 1,
                  segments);
  };
  if (reduce == "sum" || reduce == "prod")
    return fold(reduce, initial.is_none() ? Value(reduce == "sum" ? 0 : 1) : initial);
  if (reduce == "mean") {
    const Tensor counts = with_rank(lengths, data.dim());
    return initial.is_none() ? fold("sum", 0) / counts : fold("sum", initial) / clamp_min(counts, 1);
  }
  const bool is_least = reduce == "min" || reduce == "amin";
  check(is_least || reduce == "max" || reduce == "amax",
        "expected reduce to be 'sum', 'prod', 'mean', 'max' or 'min', but got '", reduce, "'");
  // The initial value joins afterwards, so that it takes no share of the gradient in a tie.
  const Tensor extreme = fold(reduce, is_least ? kInfinity : -kInfinity);
  return initial.is_none() ? extreme : masked_fill(extreme, is_least ? extreme > initial : extreme < initial, initial);
}

}  // namespace

const Op segment_reduce{{
    .signature = "segment_reduce(Tensor data, str reduce, *, Tensor? lengths=None, Tensor? indices=None, "
                 "Tensor? offsets=None, int axis=0, bool unsafe=False, Scalar? initial=None)",
    .doc = "The 'sum', 'prod', 'mean', 'max' or 'min' of each run of slices along axis, starting from initial. The "
           "runs have these lengths, or lie between these offsets. With unsafe, the lengths may leave slices over.",
    .aliases = "_segment_reduce",
    .traits = FunctionOnly,
    .check = check_floating_input,
    .composite =
        [](const Tensor& data, std::string_view reduce, const Value& given_lengths, const Value& indices,
           const Value& offsets, int64_t axis, bool unsafe, const Value& initial) {
          check(indices.is_none(), "indices are not supported: pass lengths or offsets");
          check(!given_lengths.is_none() || !offsets.is_none(), "expected lengths or offsets");
          check(data.dim() > 0, "data must have at least 1 dimension");
          const bool has_lengths = offsets.is_none();
          axis = wrap_dim(axis, data.dim());
          const Tensor boundaries =
              boundaries_of(data, (has_lengths ? given_lengths : offsets).tensor(), has_lengths, axis);
          const int64_t segments = boundaries.size(-1) - 1;
          const Tensor lengths = narrow(boundaries, -1, 1, segments) - narrow(boundaries, -1, 0, segments);
          check_boundaries(boundaries, lengths, data.size(axis), has_lengths && !unsafe);
          const Tensor result = reduce_segments(widened(data), reduce, boundaries, lengths, initial);
          return to_copy(result, data.dtype(), Value(), MemoryFormat::Contiguous);
        },
}};

}  // namespace rushlight::ops
