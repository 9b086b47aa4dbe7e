#pragma once

namespace rushlight::cuda {

/// How many of the sorted elements are below `value`, or with `is_right` not above it.
template <class T>
int64_t count_preceding(const T* sorted, int64_t length, Wide<T> value, bool is_right) {
  int64_t first = 0;
  for (int64_t left = length; left > 0; left /= 2) {
    const int64_t step = left - left / 2;
    const Wide<T> probe = widen(sorted[first + step - 1]);
    first += probe < value || (is_right && probe == value) ? step : 0;
  }
  return first;
}

/// As in a sort, NaN ranks above every number.
template <class T>
void bisect(int64_t& place, auto wanted, int64_t row_start, const T* rows, int64_t length, int64_t is_right) {
  const auto value = cast<Wide<T>>(wanted);
  place = value != value ? length : count_preceding(rows + row_start, length, value, is_right != 0);
}

}  // namespace rushlight::cuda
