// Binary search without branches, for many values at a time.
#pragma once

#include <array>
#include <cmath>

#include "core/small_vector.h"

namespace rushlight::cpu {

/// Searches for `Count` values together.
template <int64_t Count, class T, class Precedes>
void search_together(int64_t* places, const T* values, List<T> sorted, Precedes precedes) {
  // The answer is among `left` + 1 places from `first` on. Their number does not depend on the values.
  std::array<int64_t, Count> first{};
  for (int64_t left = sorted.size(); left > 0; left /= 2) {
    const int64_t step = left - left / 2;
    for (int64_t i = 0; i < Count; ++i) {
      first[i] += step * static_cast<int64_t>(precedes(sorted.data()[first[i] + step - 1], values[i]));
    }
  }
  for (int64_t i = 0; i < Count; ++i) places[i] = std::isnan(values[i]) ? sorted.size() : first[i];
}

/// For each value, how many of the sorted elements precede it. As in a sort, NaN ranks above every number.
template <class T, class Precedes>
void search(int64_t* places, List<T> values, List<T> sorted, Precedes precedes) {
  // Each probe waits for the one before, so this many searches advance together.
  constexpr int64_t kAtOnce = 8;
  int64_t i = 0;
  for (; i + kAtOnce <= values.size(); i += kAtOnce)
    search_together<kAtOnce>(places + i, values.data() + i, sorted, precedes);
  for (; i < values.size(); ++i) search_together<1>(places + i, values.data() + i, sorted, precedes);
}

}  // namespace rushlight::cpu
