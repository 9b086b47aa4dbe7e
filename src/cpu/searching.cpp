#include "ops/searching.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "core/threads.h"
#include "cpu/backend.h"
#include "cpu/dense.h"
#include "cpu/searching.h"

namespace rushlight::cpu {
namespace {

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
      search<T>(places + i, {wanted.data<T>() + i, stop - i}, {row, length}, precedes);
      i = stop;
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
