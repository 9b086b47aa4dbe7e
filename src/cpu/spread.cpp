#include "ops/spread.h"

#include <algorithm>
#include <cmath>

#include "cpu/backend.h"
#include "cpu/reduction.h"

namespace rushlight::cpu {
namespace {

constexpr Totals<double> kOrigin{};

/// Equal elements have exactly their value as the mean, so that their variance is 0.
void find_means(const Reduction::Group& group, DType dtype, double length, Totals<double>& means) {
  group.fold(fold_of(FoldKind::Deviation, dtype), means, kOrigin.data());
  for (int64_t i = 0; i < group.size(); ++i) means[i] /= length;
  if (dtype != DType::Float64) return;
  // With no wider type to add up in, a second pass has to find the rounding error.
  Totals<double> excess;
  group.fold(fold_of(FoldKind::Deviation, dtype), excess, means.data());
  for (int64_t i = 0; i < group.size(); ++i) {
    if (std::isfinite(excess[i])) means[i] += excess[i] / length;
  }
}

// The mean comes first: E[x²] − E[x]² cancels when the mean dwarfs the spread.
void moments(const Launch& launch, const Tensor& input, Ints dim, double correction, bool /*keepdim*/,
             bool takes_root) {
  const Reduction reduction(input, DimSet::or_all(dim, input.dim()));
  const auto length = static_cast<double>(reduction.length());
  const double freedom = length > 0 ? std::max(length - correction, 0.0) : 0;
  reduction.for_each_group([&](const Reduction::Group& group) {
    Totals<double> means;
    Totals<double> spreads;
    find_means(group, input.dtype(), length, means);
    group.fold(fold_of(FoldKind::SquaredDeviation, input.dtype()), spreads, means.data());
    for (int64_t i = 0; i < group.size(); ++i) {
      spreads[i] = takes_root ? std::sqrt(spreads[i] / freedom) : spreads[i] / freedom;
    }
    group.store(launch.results[0], spreads);
    group.store(launch.results[1], means);
  });
}

void euclidean_norm(const Tensor& out, const Tensor& input, Ints dim) {
  Reduction(input, DimSet::or_all(dim, input.dim())).for_each_group([&](const Reduction::Group& group) {
    Totals<double> norms;
    group.fold(fold_of(FoldKind::SquaredDeviation, input.dtype()), norms, kOrigin.data());
    for (int64_t i = 0; i < group.size(); ++i) norms[i] = std::sqrt(norms[i]);
    group.store(out, norms);
  });
}

const KernelFamily family([] {
  implement(ops::moments, moments);
  implement(ops::euclidean_norm, euclidean_norm);
});

}  // namespace
}  // namespace rushlight::cpu
