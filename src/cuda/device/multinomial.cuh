#pragma once

#include "cuda/device/random.cuh"
#include "cuda/device/searching.cuh"

namespace rushlight::cuda {

/// Each row's largest becomes 1, so that no sum overflows. A bad weight becomes 1 too, so that the samples are in
/// range.
void relative_weight(double& relative, auto given, double largest, Faults faults) {
  const auto weight = cast<double>(given);
  const bool is_valid = weight >= 0 && weight < infinity<double>();
  if (!is_valid || largest == 0) report(faults, FaultKind::Weight, bit_cast<int64_t>(weight));
  relative = is_valid && largest > 0 && largest < infinity<double>() ? weight / largest : 1;
}

/// Each element has two words of the stream.
inline Words pair_at(RandomStream stream, int64_t position) {
  const Words words = words_at(stream, position / 2);
  return {{words.pick(2 * position), words.pick(2 * position + 1)}};
}

inline void choose_category(int64_t& category, int64_t position, int64_t row_start, const double* sums,
                            int64_t categories, RandomStream stream) {
  sums += row_start;
  // Above 0 and at most the total, so that the first sum to reach it is of a category with some weight.
  const double target = (1 - unit_interval<double>(pair_at(stream, position).of)) * sums[categories - 1];
  category = count_preceding(sums, categories - 1, target, false);
}

/// A race: each category arrives after an exponential time with its weight as the rate, and the first ones win.
inline void race(double& speed, double weight, int64_t position, RandomStream stream) {
  speed = weight / standard_exponential(pair_at(stream, position).of);
}

}  // namespace rushlight::cuda
