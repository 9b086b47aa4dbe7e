#include "ops/sum.h"

#include <functional>

#include "cpu/backend.h"
#include "cpu/reduction.h"

namespace rushlight::cpu {
namespace {

/// Stores `finish(total, length)` for each result. The elements are read as `compute_dtype(dtype)`.
template <class Finish>
void reduce(const Tensor& out, const Tensor& input, DimSet dims, FoldKind kind, DType dtype, const Finish& finish) {
  const Reduction reduction(input, dims);
  const auto run = [&]<class Total>(Total /*tag*/) {
    reduction.for_each_group([&](const Reduction::Group& group) {
      Totals<Total> totals;
      group.fold(fold_of(kind, dtype), totals);
      for (int64_t i = 0; i < group.size(); ++i) totals[i] = finish(totals[i], static_cast<Total>(reduction.length()));
      group.store(out, totals);
    });
  };
  is_floating(dtype) ? run(double{}) : run(int64_t{});
}

/// Totals are doubles, so float64 needs no converting on the way to a narrower float.
DType element_dtype(const Tensor& out, const Tensor& input) {
  return is_floating(out.dtype()) && input.dtype() == DType::Float64 ? DType::Float64 : out.dtype();
}

constexpr auto kUnchanged = [](auto total, auto /*length*/) { return total; };

void sum(const Tensor& out, const Tensor& input, Ints dim) {
  const DimSet dims = DimSet::or_all(dim, input.dim());
  if (out.dtype() == DType::Bool) {
    reduce(out, input, dims, FoldKind::CountNonzero, input.dtype(), kUnchanged);
  } else {
    reduce(out, input, dims, FoldKind::Sum, element_dtype(out, input), kUnchanged);
  }
}

void mean(const Tensor& out, const Tensor& input, Ints dim) {
  reduce(out, input, DimSet::or_all(dim, input.dim()), FoldKind::Sum, element_dtype(out, input), std::divides());
}

void count_nonzero(const Tensor& out, const Tensor& input, Ints dim) {
  reduce(out, input, DimSet::or_all(dim, input.dim()), FoldKind::CountNonzero, input.dtype(), kUnchanged);
}

void any(const Tensor& out, const Tensor& input, std::optional<Ints> dim) {
  reduce(out, input, ops::tested_dims(dim, input.dim()), FoldKind::CountNonzero, input.dtype(),
         [](auto count, auto /*length*/) { return count > 0; });
}

void all(const Tensor& out, const Tensor& input, std::optional<Ints> dim) {
  reduce(out, input, ops::tested_dims(dim, input.dim()), FoldKind::CountNonzero, input.dtype(), std::equal_to());
}

void prod(const Tensor& out, const Tensor& input, Ints dim) {
  const DimSet dims = DimSet::or_all(dim, input.dim());
  if (out.dtype() == DType::Bool) {
    reduce(out, input, dims, FoldKind::CountNonzero, input.dtype(), std::equal_to());
  } else {
    reduce(out, input, dims, FoldKind::Product, element_dtype(out, input), kUnchanged);
  }
}

const KernelFamily family([] {
  implement(ops::sum, sum);
  implement(ops::mean, mean);
  implement(ops::prod, prod);
  implement(ops::count_nonzero, count_nonzero);
  implement(ops::any, any);
  implement(ops::all, all);
});

}  // namespace
}  // namespace rushlight::cpu
