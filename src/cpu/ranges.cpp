#include "ops/ranges.h"

#include <algorithm>
#include <cmath>

#include "core/threads.h"
#include "cpu/backend.h"
#include "cpu/convert.h"
#include "cpu/dense.h"

namespace rushlight::cpu {
namespace {

/// Sets each element to `value_at` of its position as a `Position`.
template <class T, class Position, class Formula>
void fill_by_position(const Tensor& out, const Formula& formula) {
  const DenseOutput dense(out, dtype_of<T>);
  parallel_for(out.numel(), kGrain, [&](int64_t begin, int64_t end) {
    const Formula value_at = formula;
    // Vector instructions convert only 32-bit integers to double, so positions count from the start of a block.
    for (int64_t first = begin; first < end; first += kGrain) {
      T* values = dense.data<T>() + first;
      const auto count = static_cast<int32_t>(std::min(kGrain, end - first));
      for (int32_t i = 0; i < count; ++i)
        values[i] = static_cast<T>(value_at(static_cast<Position>(first) + static_cast<Position>(i)));
    }
  });
  dense.finish();
}

// As in PyTorch, a range of integers drops the fractions of its arguments, and not those of its values.
void arange(const Tensor& out, Scalar start, Scalar /*end*/, Scalar step) {
  if (!is_floating(out.dtype())) {
    fill_by_position<int64_t, uint64_t>(
        out, [from = start.to<uint64_t>(), by = step.to<uint64_t>()](uint64_t i) { return from + i * by; });
    return;
  }
  visit_floating(out.dtype(), [&]<class T>() {
    fill_by_position<T, double>(
        out, [from = start.to<double>(), by = step.to<double>()](double i) { return from + i * by; });
  });
}

/// Fills `out` with `transform` of evenly spaced values. Each half counts from its own end, so both ends are exact.
template <class Transform>
void fill_evenly(const Tensor& out, Scalar start, Scalar end, Transform transform) {
  const auto bound = [&](Scalar value) {
    return is_floating(out.dtype()) ? value.to<double>() : static_cast<double>(value.to<int64_t>());
  };
  const double from = bound(start);
  const double to = bound(end);
  const int64_t steps = out.numel();
  const double by = steps > 1 ? (to - from) / static_cast<double>(steps - 1) : 0;
  const auto fill_part = [&](int64_t first, int64_t count, const auto& formula) {
    const Tensor part = out.alias({count}, out.strides(), out.offset() + first * out.stride(0));
    if (out.dtype() == DType::Float32) {
      fill_by_position<float, double>(part, formula);
    } else {
      fill_by_position<double, double>(part, formula);
    }
  };
  const int64_t half = std::max<int64_t>(steps / 2, 1);
  fill_part(0, half, [=](double i) { return transform(from + i * by); });
  fill_part(half, steps - half,
            [=, last = static_cast<double>(steps - half - 1)](double i) { return transform(to - (last - i) * by); });
}

void linspace(const Tensor& out, Scalar start, Scalar end) {
  fill_evenly(out, start, end, [](double value) { return value; });
}

void logspace(const Tensor& out, Scalar start, Scalar end, int64_t steps, double base) {
  if (steps == 1) {
    fill_elements(out, std::pow(base, start.to<double>()));
    return;
  }
  fill_evenly(out, start, end, [base](double exponent) { return std::pow(base, exponent); });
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
