// New tensors whose values follow from their positions.
#include "ops/ranges.h"

#include <cmath>

#include "ops/creation.h"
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
          const DType type = dtype.value_or(default_dtype());
          check(steps >= 0, "the number of steps must be non-negative, but got ", steps);
          check<ErrorKind::NotImplemented>(type != DType::Bool, "not implemented for ", type);
          start.check_fits(type);
          end.check_fits(type);
          return Tensor::empty({steps}, type, device.value_or(Device()));
        },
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
