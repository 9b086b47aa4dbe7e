#include "ops/extremes.h"

#include "cpu/backend.h"
#include "cpu/lanes.h"
#include "cpu/reduction.h"

namespace rushlight::cpu {
namespace {

/// Either of `values` and `indices` may be undefined.
void find_extremes(FoldKind kind, const Tensor& values, const Tensor& indices, const Tensor& input, DimSet dims) {
  const Reduction reduction(input, dims,
                            indices.defined() ? Reduction::Positions::Tracked : Reduction::Positions::Ignored);
  // The extremes become the centres of the search for their positions, so both folds need one type of element.
  const Fold* search = indices.defined() ? &fold_of(FoldKind::FirstMatch, input.dtype()) : nullptr;
  const Fold& fold = fold_of(kind, search != nullptr ? search->element : input.dtype());
  const auto find = [&]<class T>() {
    reduction.for_each_group([&](const Reduction::Group& group) {
      Totals<T> extremes;
      group.fold(fold, extremes);
      if (values.defined()) group.store(values, extremes);
      if (search == nullptr) return;
      Totals<Wide<T>> positions;
      group.fold(*search, positions, extremes.data());
      group.store(indices, positions);
    });
  };
  visit_lanes(fold.total, find);
}

void find_range(const Launch& launch, const Tensor& input, std::optional<int64_t> dim) {
  const Reduction reduction(input, ops::one_or_all(dim, input.dim()));
  const Fold& least = fold_of(FoldKind::Min, input.dtype());
  visit_lanes(least.total, [&]<class T>() {
    reduction.for_each_group([&](const Reduction::Group& group) {
      Totals<T> lows;
      Totals<T> highs;
      group.fold(least, lows, fold_of(FoldKind::Max, input.dtype()), highs);
      group.store(launch.results[0], lows);
      group.store(launch.results[1], highs);
    });
  });
}

template <FoldKind Kind>
void implement_extreme(const Op& over_dims, const Op& overall, const Op& position, const Op& both) {
  implement(over_dims, [](const Tensor& out, const Tensor& input, Ints dim) {
    find_extremes(Kind, out, {}, input, DimSet::or_all(dim, input.dim()));
  });
  implement(overall, [](const Tensor& out, const Tensor& input) {
    find_extremes(Kind, out, {}, input, DimSet::or_all({}, input.dim()));
  });
  implement(position, [](const Tensor& out, const Tensor& input, std::optional<int64_t> dim) {
    find_extremes(Kind, {}, out, input, ops::one_or_all(dim, input.dim()));
  });
  implement(both, [](const Launch& launch, const Tensor& input, int64_t dim) {
    find_extremes(Kind, launch.results[0], launch.results[1], input, DimSet({dim}, input.dim()));
  });
}

const KernelFamily family([] {
  implement_extreme<FoldKind::Max>(ops::amax, ops::max, ops::argmax, ops::max_along);
  implement_extreme<FoldKind::Min>(ops::amin, ops::min, ops::argmin, ops::min_along);
  implement(ops::aminmax, find_range);
});

}  // namespace
}  // namespace rushlight::cpu
