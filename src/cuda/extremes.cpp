#include "ops/extremes.h"

#include "cuda/backend.h"
#include "cuda/reduction.h"

namespace rushlight::cuda {
namespace {

void find_values(bool is_greatest, const Tensor& out, const Tensor& input, DimSet dims) {
  const Opened elements = Opened::read(input);
  const char* fold = specialization("Extreme", {compute_dtype(input.dtype()), is_greatest});
  reduce(kAssign, input.sizes(), dims, {}, {{fold, {ReducedResult(out, input.sizes(), dims)}}}, {elements});
}

/// `values` may be undefined.
void find_places(bool is_greatest, const Tensor& values, const Tensor& indices, const Tensor& input, DimSet dims) {
  const Ints shape = input.sizes();
  Dims steps(shape.size(), 0);
  for (int64_t dim = shape.size() - 1, step = 1; dim >= 0; --dim) {
    if (dims.contains(dim)) steps[dim] = std::exchange(step, step * shape[dim]);
  }
  const Opened elements = Opened::read(input);
  Total total{specialization("PlacedExtreme", {compute_dtype(input.dtype()), is_greatest}), {}};
  std::optional<ReducedResult> extremes;
  if (values.defined()) total.results.push_back(extremes.emplace(values, shape, dims));
  const ReducedResult positions(indices, shape, dims);
  total.results.push_back(positions);
  reduce({"with_position", ""}, shape, dims, {}, {total}, {elements, Input::positions(shape, steps)});
}

template <bool IsGreatest>
void implement_extreme(const Op& over_dims, const Op& overall, const Op& position, const Op& both) {
  implement(over_dims, [](const Tensor& out, const Tensor& input, Ints dim) {
    find_values(IsGreatest, out, input, DimSet::or_all(dim, input.dim()));
  });
  implement(overall, [](const Tensor& out, const Tensor& input) {
    find_values(IsGreatest, out, input, DimSet::or_all({}, input.dim()));
  });
  implement(position, [](const Tensor& out, const Tensor& input, std::optional<int64_t> dim) {
    find_places(IsGreatest, {}, out, input, ops::one_or_all(dim, input.dim()));
  });
  implement(both, [](const Launch& launch, const Tensor& input, int64_t dim) {
    find_places(IsGreatest, launch.results[0], launch.results[1], input, DimSet({dim}, input.dim()));
  });
}

const KernelFamily family([] {
  implement_extreme<true>(ops::amax, ops::max, ops::argmax, ops::max_along);
  implement_extreme<false>(ops::amin, ops::min, ops::argmin, ops::min_along);
});

}  // namespace
}  // namespace rushlight::cuda
