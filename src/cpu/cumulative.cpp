#include "ops/cumulative.h"

#include <algorithm>

#include "core/threads.h"
#include "cpu/backend.h"
#include "cpu/dense.h"

namespace rushlight::cpu {
namespace {

// Lines that lie side by side advance together, this many at most.
constexpr int64_t kStrip = 512;

/// Sums `width` neighbouring lines, each of `length` elements that are `step` apart.
template <class T>
void sum_strip(T* out, const T* x, int64_t width, int64_t length, int64_t step) {
  // Unsigned, so that overflow wraps.
  using Total = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
  if (width == 1) {
    Total total = 0;
    for (int64_t i = 0; i < length; ++i) out[i * step] = static_cast<T>(total += x[i * step]);
    return;
  }
  std::array<Total, kStrip> totals;
  std::fill_n(totals.begin(), width, 0);
  for (int64_t i = 0; i < length; ++i) {
    for (int64_t line = 0; line < width; ++line) {
      out[i * step + line] = static_cast<T>(totals[line] += x[i * step + line]);
    }
  }
}

void running_sum(const Tensor& out, const Tensor& input, int64_t dim, bool from_end) {
  const int64_t length = out.size(dim);
  const int64_t inner = out.stride(dim);
  const int64_t across = ceil_div(inner, kStrip);
  visit_compute(out.dtype(), [&]<class T>() {
    const DenseInput values(input, dtype_of<T>);
    const DenseOutput sums(out, dtype_of<T>);
    const int64_t strips = out.numel() / (length * inner) * across;
    parallel_for(strips, grain_for(length * std::min(inner, kStrip)), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t line = i % across * kStrip;
        const int64_t first = (i / across * length + (from_end ? length - 1 : 0)) * inner + line;
        sum_strip(sums.data<T>() + first, values.data<T>() + first, std::min(kStrip, inner - line), length,
                  from_end ? -inner : inner);
      }
    });
    sums.finish();
  });
}

const KernelFamily family([] { implement(ops::running_sum, running_sum); });

}  // namespace
}  // namespace rushlight::cpu
