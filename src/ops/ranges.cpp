// New tensors whose values follow from their positions.
#include "ops/ranges.h"

#include <algorithm>
#include <cmath>

#include "dispatch/call.h"
#include "ops/complex.h"
#include "ops/creation.h"
#include "ops/exponential.h"
#include "ops/views.h"

namespace rushlight::ops {
namespace {

using OptionalDType = std::optional<DType>;
using OptionalDevice = std::optional<Device>;

int64_t range_length(Scalar start, Scalar end, Scalar step) {
  const auto from = start.to<double>();
  const auto to = end.to<double>();
  const auto by = step.to<double>();
  check(by > 0 || by < 0, "the step must be nonzero, but got ", step);
  check(std::isfinite(from) && std::isfinite(to), "the range from ", start, " to ", end, " is not finite");
  const auto check_direction = [&](auto low, auto high) {
    check(by > 0 ? low <= high : low >= high, "a step of ", step, " does not lead from ", start, " to ", end);
  };
  const auto check_length = [&](bool fits) {
    check(fits, "the range from ", start, " to ", end, " in steps of ", step, " has too many elements");
  };
  if (start.is_floating() || end.is_floating() || step.is_floating()) {
    check_direction(from, to);
    const double length = std::ceil((to - from) / by);
    check_length(length < 0x1p63);
    return static_cast<int64_t>(length);
  }
  // Doubles would round integers beyond 2^53. Unsigned, the distance between any two fits.
  check_direction(start.to<int64_t>(), end.to<int64_t>());
  const uint64_t distance =
      by > 0 ? end.to<uint64_t>() - start.to<uint64_t>() : start.to<uint64_t>() - end.to<uint64_t>();
  const uint64_t pace = by > 0 ? step.to<uint64_t>() : -step.to<uint64_t>();
  const uint64_t length = distance == 0 ? 0 : (distance - 1) / pace + 1;
  check_length(length <= INT64_MAX);
  return static_cast<int64_t>(length);
}

Tensor empty_steps(int64_t steps, OptionalDType dtype, OptionalDevice device) {
  const DType type = dtype.value_or(default_dtype());
  check(steps >= 0, "the number of steps must be non-negative, but got ", steps);
  check<ErrorKind::NotImplemented>(type != DType::Bool, "not implemented for ", type);
  return Tensor::empty({steps}, type, device.value_or(Device()));
}

Tensor complex_steps(Scalar start, Scalar end, int64_t steps, OptionalDType dtype, OptionalDevice device) {
  const DType type = dtype.value_or(complex_dtype(default_dtype()));
  check(is_complex(type), "the range from ", start, " to ", end, " is complex, but the dtype is ", type);
  return complex(linspace(start.real(), end.real(), steps, real_dtype(type), device),
                 linspace(start.imag(), end.imag(), steps, real_dtype(type), device));
}

/// Calls `Space` with the values of any tensors among its two ends.
template <const Op& Space>
Tensors between_tensors(Args args) {
  Values numbers(args);
  for (const int64_t end : {0, 1}) {
    if (!args[end].is_tensor()) continue;
    const Tensor& tensor = args[end].tensor();
    check(tensor.dim() == 0, "start and end must be numbers or 0-dimensional tensors, but got the shape ",
          tensor.sizes());
    numbers[end] = tensor.item();
  }
  return call(Space, numbers);
}

template <bool IsLower>
Tensor empty_triangle(int64_t rows, int64_t columns, int64_t offset, OptionalDType dtype, OptionalDevice device) {
  const DType type = dtype.value_or(DType::Int64);
  check<ErrorKind::NotImplemented>(type != DType::Bool, "not implemented for ", type);
  const int64_t all = checked_numel({rows, columns});
  // Row i of the lower triangle has clamp(first + i, 0, columns) elements: none at first, then a ramp, then all.
  const int64_t first = std::clamp(offset, -rows, columns) + (IsLower && offset < columns ? 1 : 0);
  const int64_t empty_rows = std::max<int64_t>(-first, 0);
  const int64_t shortest = std::max<int64_t>(first, 0);
  const int64_t ramp = std::min(rows - empty_rows, columns - shortest);
  const int64_t rise = ramp % 2 == 0 ? ramp / 2 * (ramp - 1) : (ramp - 1) / 2 * ramp;
  const int64_t lower = ramp * shortest + rise + (rows - empty_rows - ramp) * columns;
  return Tensor::empty({2, IsLower ? lower : all - lower}, type, device.value_or(Device()));
}

}  // namespace

const Op arange_from_zero{{
    .signature = "arange(Scalar end, *, dtype? dtype=None, device? device=None)",
    .doc = "0, 1, 2 and so on, up to but not including end.",
    .traits = Factory,
    .composite = [](Scalar end, OptionalDType dtype,
                    OptionalDevice device) { return arange(0, end, 1, dtype, device); },
}};

const Op arange{{
    .signature = "arange(Scalar start, Scalar end, Scalar step=1, *, dtype? dtype=None, device? device=None)",
    .doc = "start, start + step and so on, up to but not including end.",
    .traits = Factory,
    .shape =
        [](Scalar start, Scalar end, Scalar step, OptionalDType dtype, OptionalDevice device) {
          check<ErrorKind::NotImplemented>(dtype != DType::Bool, "not implemented for ", DType::Bool);
          const bool has_float = start.is_floating() || end.is_floating() || step.is_floating();
          return Tensor::empty({range_length(start, end, step)},
                               dtype.value_or(has_float ? default_dtype() : DType::Int64), device.value_or(Device()));
        },
}};

const Op linspace{{
    .signature = "linspace(Scalar start, Scalar end, int steps, *, dtype? dtype=None, device? device=None)",
    .doc = "steps evenly spaced values from start to end, both included.",
    .traits = Factory,
    .shape =
        [](Scalar start, Scalar end, int64_t steps, OptionalDType dtype, OptionalDevice device) {
          Tensor result = empty_steps(steps, dtype, device);
          start.check_fits(result.dtype());
          end.check_fits(result.dtype());
          return result;
        },
    .on_complex = complex_steps,
}};

const Op linspace_of_tensors{{
    .signature = "linspace(Operand start, Operand end, int steps, *, dtype? dtype=None, device? device=None)",
    .doc = "The ends may be 0-d tensors, which get no gradient.",
    .traits = Factory | FunctionOnly,
    .composite = between_tensors<linspace>,
}};

const Op logspace{{
    .signature =
        "logspace(Scalar start, Scalar end, int steps, float base=10, *, dtype? dtype=None, device? device=None)",
    .doc = "base to the power of steps evenly spaced values from start to end, both included.",
    .traits = Factory,
    .shape = [](Scalar /*start*/, Scalar /*end*/, int64_t steps, double /*base*/, OptionalDType dtype,
                OptionalDevice device) { return empty_steps(steps, dtype, device); },
    .on_complex = [](Scalar start, Scalar end, int64_t steps, double base, OptionalDType dtype,
                     OptionalDevice device) { return pow(base, complex_steps(start, end, steps, dtype, device)); },
}};

const Op logspace_of_tensors{{
    .signature =
        "logspace(Operand start, Operand end, int steps, float base=10, *, dtype? dtype=None, device? device=None)",
    .doc = "The ends may be 0-d tensors, which get no gradient.",
    .traits = Factory | FunctionOnly,
    .composite = between_tensors<logspace>,
}};

const Op tril_indices{{
    .signature = "tril_indices(int row, int col, int offset=0, *, dtype? dtype=None, device? device=None)",
    .doc = "The rows, and below them the columns, of the elements that tril keeps of a matrix of this shape.",
    .traits = Factory,
    .shape = empty_triangle<true>,
}};

const Op triu_indices{{
    .signature = "triu_indices(int row, int col, int offset=0, *, dtype? dtype=None, device? device=None)",
    .doc = "The rows, and below them the columns, of the elements that triu keeps of a matrix of this shape.",
    .traits = Factory,
    .shape = empty_triangle<false>,
}};

const Op eye{{
    .signature = "eye(int n, int? m=None, *, dtype? dtype=None, device? device=None)",
    .doc = "A matrix of n rows and m columns, by default square, with ones on the diagonal and zeros elsewhere.",
    .traits = Factory,
    .composite =
        [](int64_t n, std::optional<int64_t> m, OptionalDType dtype, OptionalDevice device) {
          Tensor result = zeros(Ints{n, m.value_or(n)}, dtype, device);
          fill.in_place(diagonal(result), 1);
          return result;
        },
}};

}  // namespace rushlight::ops
