#include "ops/searching.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>

#include "core/threads.h"
#include "cpu/backend.h"
#include "cpu/dense.h"

namespace rushlight::cpu {
namespace {

// Each probe waits for the one before, so this many searches advance together.
constexpr int64_t kSearchesAtOnce = 8;

/// Searches for `Count` values among `length` elements. As in a sort, NaN ranks above every number.
template <int64_t Count, class T, class Precedes>
void search(int64_t* places, const T* values, const T* sorted, int64_t length, Precedes precedes) {
  // The answer is among `left` + 1 places from `first` on. Their number does not depend on the values.
  std::array<int64_t, Count> first{};
  for (int64_t left = length; left > 0; left /= 2) {
    const int64_t step = left - left / 2;
    for (int64_t i = 0; i < Count; ++i) {
      first[i] += step * static_cast<int64_t>(precedes(sorted[first[i] + step - 1], values[i]));
    }
  }
  for (int64_t i = 0; i < Count; ++i) places[i] = std::isnan(values[i]) ? length : first[i];
}

template <class T, class Precedes>
void bisect(const Tensor& out, const Tensor& sorted, const Tensor& values, Precedes precedes) {
  const DenseInput rows(sorted, dtype_of<T>);
  const DenseInput wanted(values, dtype_of<T>);
  const int64_t length = sorted.size(-1);
  const int64_t per_row = sorted.dim() == 1 ? values.numel() : values.size(-1);
  const int64_t grain = grain_for(4 * static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(length))));
  parallel_for(values.numel(), grain, [&, places = out.data<int64_t>()](int64_t i, int64_t end) {
    while (i < end) {
      const T* row = rows.data<T>() + i / per_row * length;
      const int64_t stop = std::min(end, round_up(i + 1, per_row));
      for (; i + kSearchesAtOnce <= stop; i += kSearchesAtOnce) {
        search<kSearchesAtOnce>(places + i, wanted.data<T>() + i, row, length, precedes);
      }
      for (; i < stop; ++i) search<1>(places + i, wanted.data<T>() + i, row, length, precedes);
    }
  });
}

const KernelFamily family([] {
  implement(ops::bisect, [](const Tensor& out, const Tensor& sorted, const Tensor& values, bool right) {
    visit_compute(sorted.dtype(), [&]<class T>() {
      if (right) {
        bisect<T>(out, sorted, values, std::less_equal());
      } else {
        bisect<T>(out, sorted, values, std::less());
      }
    });
  });
});

}  // namespace
}  // namespace rushlight::cpu
