#include "ops/ranges.h"

#include "core/threads.h"
#include "cpu/backend.h"
#include "cpu/dense.h"

namespace rushlight::cpu {
namespace {

template <class T, class Formula>
void fill_by_position(const Tensor& out, const Formula& value_at) {
  const DenseOutput dense(out, dtype_of<T>);
  parallel_for(out.numel(), kGrain, [&, values = dense.data<T>()](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) values[i] = static_cast<T>(value_at(i));
  });
  dense.finish();
}

// As in PyTorch, a range of integers drops the fractions of its arguments, and not those of its values.
void arange(const Tensor& out, Scalar start, Scalar /*end*/, Scalar step) {
  if (!is_floating(out.dtype())) {
    fill_by_position<int64_t>(out, [from = start.to<uint64_t>(), by = step.to<uint64_t>()](int64_t i) {
      return from + static_cast<uint64_t>(i) * by;
    });
    return;
  }
  visit_floating(out.dtype(), [&]<class T>() {
    fill_by_position<T>(out, [from = start.to<double>(), by = step.to<double>()](int64_t i) {
      return from + static_cast<double>(i) * by;
    });
  });
}

void linspace(const Tensor& out, Scalar start, Scalar end, int64_t steps) {
  const auto bound = [&](Scalar value) {
    return is_floating(out.dtype()) ? value.to<double>() : static_cast<double>(value.to<int64_t>());
  };
  const double from = bound(start);
  const double to = bound(end);
  const double by = steps > 1 ? (to - from) / static_cast<double>(steps - 1) : 0;
  // Each half counts from its own end, so that both ends are exact.
  fill_by_position<double>(out, [=](int64_t i) {
    return i == 0 || i < steps / 2 ? from + static_cast<double>(i) * by : to - static_cast<double>(steps - 1 - i) * by;
  });
}

const KernelFamily family([] {
  implement(ops::arange, arange);
  implement(ops::linspace, linspace);
});

}  // namespace
}  // namespace rushlight::cpu
