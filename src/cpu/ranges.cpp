#include "ops/ranges.h"

#include <algorithm>
#include <cmath>

#include "core/threads.h"
#include "cpu/backend.h"
#include "cpu/convert.h"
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

/// The value at each position. Each half counts from its own end, so that both ends are exact.
auto evenly_spaced(Scalar start, Scalar end, int64_t steps, DType dtype) {
  const auto bound = [&](Scalar value) {
    return is_floating(dtype) ? value.to<double>() : static_cast<double>(value.to<int64_t>());
  };
  const double from = bound(start);
  const double to = bound(end);
  const double by = steps > 1 ? (to - from) / static_cast<double>(steps - 1) : 0;
  return [=](int64_t i) {
    return i == 0 || i < steps / 2 ? from + static_cast<double>(i) * by : to - static_cast<double>(steps - 1 - i) * by;
  };
}

void linspace(const Tensor& out, Scalar start, Scalar end, int64_t steps) {
  fill_by_position<double>(out, evenly_spaced(start, end, steps, out.dtype()));
}

void logspace(const Tensor& out, Scalar start, Scalar end, int64_t steps, double base) {
  if (steps == 1) {
    fill_elements(out, std::pow(base, start.to<double>()));
    return;
  }
  fill_by_position<double>(out, [base, exponent = evenly_spaced(start, end, steps, out.dtype())](int64_t i) {
    return std::pow(base, exponent(i));
  });
}

template <bool IsLower>
void triangle_indices(const Tensor& out, int64_t rows, int64_t columns, int64_t offset) {
  const DenseOutput dense(out, DType::Int64);
  auto* coordinates = dense.data<int64_t>();
  const int64_t count = out.size(1);
  offset = std::clamp(offset, -rows, columns);
  for (int64_t row = IsLower ? std::max<int64_t>(-offset, 0) : 0, next = 0; next < count; ++row) {
    const int64_t end = IsLower ? std::min(row + offset, columns - 1) + 1 : columns;
    for (int64_t column = IsLower ? 0 : std::max<int64_t>(row + offset, 0); column < end; ++column, ++next) {
      coordinates[next] = row;
      coordinates[count + next] = column;
    }
  }
  dense.finish();
}

const KernelFamily family([] {
  implement(ops::arange, arange);
  implement(ops::linspace, linspace);
  implement(ops::logspace, logspace);
  implement(ops::tril_indices, triangle_indices<true>);
  implement(ops::triu_indices, triangle_indices<false>);
});

}  // namespace
}  // namespace rushlight::cpu
