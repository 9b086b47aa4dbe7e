// Reductions, running totals and softmax.
#include <cmath>

#include "onnx/operators.h"
#include "onnx/order.h"
#include "ops/arithmetic.h"
#include "ops/creation.h"
#include "ops/cumulative.h"
#include "ops/exponential.h"
#include "ops/extremes.h"
#include "ops/gather.h"
#include "ops/joining.h"
#include "ops/rearranging.h"
#include "ops/reshape.h"
#include "ops/softmax.h"
#include "ops/spread.h"
#include "ops/sum.h"
#include "ops/views.h"

namespace rushlight::onnx {
namespace {

using namespace ops;

/// Reduces over `dims`, which is not empty, and keeps them.
using Reducer = Tensor (*)(const Tensor& input, Ints dims);

Tensor reduce(const Call& call, Reducer reducer) {
  const Tensor& input = call[0];
  Dims dims = call.integers("axes", 1);
  if (dims.empty() && !call.flag("noop_with_empty_axes")) dims = dims_between(0, input.dim());
  // Without axes, what the operator does to each element still happens.
  if (dims.empty()) return in_dtype(squeeze(reducer(unsqueeze(input, 0), {0}), 0), input.dtype());
  DimSet reduced;
  for (const int64_t dim : dims) reduced.insert(call.wrap(dim));
  dims.clear();
  for (int64_t dim = 0; dim < input.dim(); ++dim) {
    if (reduced.contains(dim)) dims.push_back(dim);
  }
  Tensor result = reducer(input, dims);
  if (!is_floating(input.dtype())) result = in_dtype(result, input.dtype());
  return call.flag("keepdims") ? result : squeeze(result, dims);
}

template <Reducer Function>
Operator reduction(std::string_view name) {
  return {name, [](const Call& call) { return reduce(call, Function); }, {.roles = "-h"}};
}

int64_t reduced_count(const Tensor& input, Ints dims) {
  int64_t count = 1;
  for (const int64_t dim : dims) count *= input.size(dim);
  return count;
}

Tensor as_real(const Tensor& input) { return is_floating(input.dtype()) ? input : in_dtype(input, DType::Float64); }

Tensor total(const Tensor& input, Ints dims) { return sum(input, dims, true); }

Tensor average(const Tensor& input, Ints dims) {
  if (is_floating(input.dtype())) return mean(input, dims, true);
  check<ErrorKind::NotImplemented>(input.dtype() != DType::UInt64, "the mean is not implemented for uint64");
  return trunc_divide(total(input, dims), std::max<int64_t>(reduced_count(input, dims), 1));
}

Tensor multiplied(const Tensor& input, Ints dims) {
  Tensor result = widened(input);
  for (const int64_t dim : dims) result = prod(result, dim, true);
  return in_dtype(result, input.dtype());
}

template <bool IsMax>
Tensor extreme(const Tensor& input, Ints dims) {
  if (reduced_count(input, dims) > 0) return restored((IsMax ? amax : amin)(comparable(input), dims, true), input);
  return full_like(total(input, dims), extreme_of(input.dtype(), !IsMax), input.dtype());
}

Tensor sum_of_magnitudes(const Tensor& input, Ints dims) {
  return total(info(input.dtype()).is_signed ? abs(input) : input, dims);
}
Tensor sum_of_squares(const Tensor& input, Ints dims) { return total(input * input, dims); }
Tensor length(const Tensor& input, Ints dims) { return norm(as_real(input), 2.0, dims, true); }
Tensor log_of_sum(const Tensor& input, Ints dims) { return log(total(as_real(input), dims)); }
/// For an input whose greatest elements are 0. The standard wants the tiny result where one of them dwarfs the others,
/// so its 1 stays out of the sum.
Tensor log_of_shifted_sum(const Tensor& shifted, Ints dims) {
  const Tensor is_peak = eq(shifted, 0);
  return log1p(total(where(is_peak, expm1(shifted), exp(shifted)), dims) + (total(is_peak, dims) - 1));
}

Tensor log_of_sum_of_exp(const Tensor& input, Ints dims) {
  const Tensor wide = widened(as_real(input));
  const Tensor greatest = extreme<true>(detach(wide), dims);
  const Tensor shift = where(isinf(greatest), 0, greatest);
  return in_dtype(log_of_shifted_sum(wide - shift, dims) + shift, input.dtype());
}

Tensor log_probabilities(const Tensor& input, int64_t axis) {
  const Tensor shifted = widened(input) - extreme<true>(detach(input), {axis});
  return in_dtype(shifted - log_of_shifted_sum(shifted, {axis}), input.dtype());
}

template <const Op& Find>
Tensor position(const Call& call) {
  const int64_t axis = call.axis();
  const Tensor input = comparable(call[0]);
  if (!call.flag("select_last_index")) return Find(input, axis, call.flag("keepdims"));
  return input.size(axis) - 1 - Find(flip(input, axis), axis, call.flag("keepdims"));
}

Tensor accumulate(const Call& call, const Op& op, int64_t identity) {
  const int64_t axis = call.wrap(read_integer(call[1]));
  const int64_t size = call[0].size(axis);
  Tensor terms = call.flag("reverse") ? flip(call[0], axis) : call[0];
  if (call.flag("exclusive") && size > 0) {
    terms = cat(Tensors{full_like(narrow(terms, axis, 0, 1), identity), narrow(terms, axis, 0, size - 1)}, axis);
  }
  const Tensor totals = op(terms, axis, terms.dtype());
  return call.flag("reverse") ? flip(totals, axis) : totals;
}

Tensor hardmax(const Tensor& input, int64_t axis) {
  return input.numel() == 0 ? input : scatter_value(zeros_like(input), axis, argmax(input, axis, true), 1);
}

/// Before opset 13, all the dimensions from the axis on count as one.
template <const auto& Function>
Tensor normalize(const Call& call) {
  const int64_t axis = call.axis();
  if (call.version() >= 13 || axis == call[0].dim() - 1) return Function(call[0], axis);
  return reshape(Function(flatten(call[0], axis), axis), call[0].sizes());
}

const Family family{
    reduction<total>("ReduceSum"),
    reduction<average>("ReduceMean"),
    reduction<multiplied>("ReduceProd"),
    reduction<extreme<true>>("ReduceMax"),
    reduction<extreme<false>>("ReduceMin"),
    reduction<sum_of_magnitudes>("ReduceL1"),
    reduction<length>("ReduceL2"),
    reduction<sum_of_squares>("ReduceSumSquare"),
    reduction<log_of_sum>("ReduceLogSum"),
    reduction<log_of_sum_of_exp>("ReduceLogSumExp"),
    {"ArgMax", position<argmax>},
    {"ArgMin", position<argmin>},
    {"CumSum", [](const Call& call) { return accumulate(call, cumsum, 0); }, {.roles = "-h"}},
    {"CumProd",
     [](const Call& call) {
       static const Op& cumprod = find_op("cumprod");
       return accumulate(call, cumprod, 1);
     },
     {.roles = "-h"}},
    {"LogCumSumExp", [](const Call& call) { return logcumsumexp(call[0], call.axis()); }},
    {"Softmax", normalize<softmax>},
    {"LogSoftmax", normalize<log_probabilities>},
    {"Hardmax", normalize<hardmax>},
};

}  // namespace
}  // namespace rushlight::onnx
