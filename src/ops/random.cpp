#include "ops/random.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "ops/arithmetic.h"
#include "ops/complex.h"
#include "ops/elementwise.h"
#include "ops/exponential.h"
#include "ops/logic.h"
#include "ops/precision.h"
#include "ops/sum.h"
#include "ops/views.h"

namespace rushlight::ops {
namespace {

using OptionalDType = std::optional<DType>;
using OptionalDevice = std::optional<Device>;

constexpr uint32_t kFill = Overwrites | InPlaceOnly;
constexpr uint32_t kLike = Factory | FunctionOnly | NoGradient;

/// The bits of an integer that the dtype holds exactly, without the sign. Bounds are int64, so at most 63.
int exact_bits(DType dtype) {
  switch (dtype) {
    case DType::Float16: return 11;
    case DType::BFloat16: return 8;
    default: return visit(dtype, []<class T>() { return std::min(std::numeric_limits<T>::digits, 63); });
  }
}

/// The integer up to which the dtype holds every one.
int64_t largest_exact(DType dtype) {
  return (std::numeric_limits<int64_t>::max() >> (63 - exact_bits(dtype))) + (is_floating(dtype) ? 1 : 0);
}

bool holds(DType dtype, int64_t value) {
  if (is_floating(dtype)) return std::abs(static_cast<double>(value)) <= largest_finite(dtype);
  return value <= largest_exact(dtype) && value >= (info(dtype).is_signed ? -largest_exact(dtype) - 1 : 0);
}

/// The nearest integer that the dtype holds, at or below `value`.
int64_t round_down(int64_t value, DType dtype) {
  const auto magnitude = static_cast<uint64_t>(value < 0 ? ~value : value);
  const int lost_bits = std::max(static_cast<int>(std::bit_width(magnitude)) - exact_bits(dtype), 0);
  return value >> lost_bits << lost_bits;
}

/// Fills with integers from `low` up to `high`, or without that, to the largest that the dtype holds exactly.
Tensor with_integers(Tensor tensor, int64_t low, std::optional<int64_t> high, Generator* generator) {
  const DType dtype = tensor.dtype();
  check(!high || low < *high, "the lower bound ", low, " must be less than the upper bound ", high.value_or(0));
  int64_t highest = high ? *high - 1 : largest_exact(dtype);
  check(holds(dtype, low) && holds(dtype, highest), "the integers from ", low, " to ", highest,
        " are out of bounds for ", dtype);
  // A float rounds large integers, so the bounds move inward to where that cannot cross them.
  const bool is_exact = round_down(low, dtype) == low;
  const int64_t lowest = is_exact ? low : -std::max(round_down(-low, dtype), -std::numeric_limits<int64_t>::max());
  highest = round_down(highest, dtype);
  check(lowest <= highest, dtype, " holds no integer between the bounds, which start at ", low);
  fill_integers.in_place(tensor, lowest, highest, generator);
  return tensor;
}

/// Each part of a complex tensor is drawn as a real number is. The two share the variance of a normal distribution.
template <const Op& Fill>
Tensor fill_parts(const Tensor& input, double first, double second, Generator* generator) {
  const double spread = &Fill == &fill_normal ? second / std::numbers::sqrt2 : second;
  return view_as_complex(Fill(contiguous(view_as_real(input)), first, spread, generator));
}

Tensor with_uniform(Tensor tensor, Generator* generator) {
  fill_uniform.in_place(tensor, 0, 1, generator);
  return tensor;
}

Tensor with_normal(Tensor tensor, Generator* generator) {
  fill_normal.in_place(tensor, 0, 1, generator);
  return tensor;
}

template <auto Fill>
Tensor sample(Ints size, Generator* generator, OptionalDType dtype, OptionalDevice device) {
  return Fill(empty(size, dtype, device), generator);
}

template <auto Fill>
Tensor sample_like(const Tensor& input, Generator* generator, OptionalDType dtype, OptionalDevice device,
                   const Value& format) {
  return Fill(empty_like(input, dtype, device, format), generator);
}

Tensor sample_integers(int64_t low, int64_t high, Ints size, Generator* generator, OptionalDType dtype,
                       OptionalDevice device) {
  return with_integers(empty(size, dtype.value_or(DType::Int64), device), low, high, generator);
}

Tensor sample_integers_like(const Tensor& input, int64_t low, int64_t high, Generator* generator, OptionalDType dtype,
                            OptionalDevice device, const Value& format) {
  return with_integers(empty_like(input, dtype, device, format), low, high, generator);
}

void check_deviation(const Value& deviation) {
  if (!deviation.is_tensor()) {
    check(deviation.as<double>() >= 0, "std must not be negative, but got ", deviation.scalar());
  } else if (const Tensor& values = deviation.tensor(); values.device().type != DeviceType::Meta) {
    const int64_t wrong = values.numel() - sum(values >= 0).item().to<int64_t>();
    check(wrong == 0, "std must not be negative or NaN, but ", wrong, " of its elements are");
  }
}

Value without_history(const Value& value, Tensor& holder) {
  if (!value.is_tensor()) return value;
  holder = detach(value);
  return holder;
}

}  // namespace

const Op fill_uniform{{
    .signature = "uniform(Tensor input, float from=0, float to=1, *, Generator? generator=None)",
    .doc = "Uniform random numbers that are at least `from` and below `to`.",
    .traits = kFill,
    .check =
        [](const Tensor& input, double from, double to) {
          if (!is_complex(input.dtype())) check_floating_input(input);
          check(from <= to && std::isfinite(to - from), "expected a finite range with from <= to, but got ", from,
                " to ", to);
          for (const double value : {from, to, to - from}) Scalar(value).check_fits(input.dtype());
        },
    .gradient = flat_gradient,
    .on_complex = fill_parts<fill_uniform>,
}};

const Op fill_normal{{
    .signature = "normal(Tensor input, float mean=0, float std=1, *, Generator? generator=None)",
    .doc = "Normal random numbers.",
    .traits = kFill,
    .check =
        [](const Tensor& input, double /*mean*/, const Value& deviation) {
          if (!is_complex(input.dtype())) check_floating_input(input);
          check_deviation(deviation);
        },
    .gradient = flat_gradient,
    .on_complex = fill_parts<fill_normal>,
}};

const Op fill_exponential{{
    .signature = "exponential(Tensor input, float lambd=1, *, Generator? generator=None)",
    .doc = "Exponential random numbers with the rate lambd.",
    .traits = kFill,
    .check =
        [](const Tensor& input, double rate) {
          check_floating_input(input);
          check(rate > 0, "lambd must be positive, but got ", rate);
        },
    .gradient = flat_gradient,
}};

const Op fill_log_normal{{
    .signature = "log_normal(Tensor input, float mean=1, float std=2, *, Generator? generator=None)",
    .doc = "Random numbers whose logarithms are normal, with this mean and std.",
    .traits = InPlaceOnly,
    .composite =
        [](const Tensor& input, double mean, double deviation, Generator* generator) {
          check_floating_input(input);
          check(deviation > 0, "std must be positive, but got ", deviation);
          return exp(fill_normal(widened(input.alias()), mean, deviation, generator));
        },
}};

const Op fill_cauchy{{
    .signature = "cauchy(Tensor input, float median=0, float sigma=1, *, Generator? generator=None)",
    .doc = "Cauchy random numbers, half of which are within sigma of the median.",
    .traits = kFill,
    .check =
        [](const Tensor& input, double /*median*/, double sigma) {
          check_floating_input(input);
          check(sigma > 0, "sigma must be positive, but got ", sigma);
        },
    .gradient = flat_gradient,
}};

const Op fill_geometric{{
    .signature = "geometric(Tensor input, float p, *, Generator? generator=None)",
    .doc = "The number of trials up to and including the first success, where each succeeds with the probability p.",
    .traits = kFill,
    .check =
        [](const Tensor& input, double p) {
          check<ErrorKind::NotImplemented>(input.dtype() != DType::Bool, "not implemented for ", input.dtype());
          check(p > 0 && p < 1, "p must be above 0 and below 1, but got ", p);
        },
    .gradient = flat_gradient,
}};

const Op fill_bernoulli{{
    .signature = "bernoulli(Tensor input, Operand p=0.5, *, Generator? generator=None)",
    .doc = "1 with the probability p, and otherwise 0.",
    .traits = kFill | ChecksValues,
    .check =
        [](const Tensor& input, const Value& p) {
          if (!p.is_tensor()) return check_probability(p.as<double>());
          check_floating_input(p.tensor());
          check(broadcasts_to(p.tensor().sizes(), input.sizes()), "the probabilities' shape ", p.tensor().sizes(),
                " does not broadcast to ", input.sizes());
        },
    .gradient = flat_gradient,
}};

const Op fill_integers{{
    .signature = "_integers(Tensor input, int lowest, int highest, *, Generator? generator=None)",
    .doc = "Uniform random integers. Both bounds are included, and the dtype must hold them.",
    .traits = kFill | Internal,
    .gradient = flat_gradient,
}};

const Op random_between{{
    .signature = "random(Tensor input, int from, int? to, *, Generator? generator=None)",
    .doc = "Uniform random integers that are at least `from` and below `to`. The defaults are 0, and all that the "
           "dtype holds exactly.",
    .traits = InPlaceOnly,
    .composite = [](const Tensor& input, int64_t from, std::optional<int64_t> to,
                    Generator* generator) { return with_integers(empty_like(input), from, to, generator); },
}};

const Op random_below{{
    .signature = "random(Tensor input, int? to=None, *, Generator? generator=None)",
    .traits = InPlaceOnly,
    .composite = [](const Tensor& input, const Value& to,
                    Generator* generator) { return random_between(input, 0, to, generator); },
}};

const Op rand{{
    .signature = "rand(int... size, *, Generator? generator=None, dtype? dtype=None, device? device=None)",
    .doc = "Uniform random numbers that are at least 0 and below 1.",
    .traits = Factory,
    .composite = sample<with_uniform>,
}};

const Op randn{{
    .signature = "randn(int... size, *, Generator? generator=None, dtype? dtype=None, device? device=None)",
    .doc = "Standard normal random numbers.",
    .traits = Factory,
    .composite = sample<with_normal>,
}};

const Op rand_like{{
    .signature = "rand_like(Tensor input, *, Generator? generator=None, dtype? dtype=None, device? device=None, "
                 "memory_format? memory_format=None)",
    .doc = "rand in input's shape.",
    .traits = kLike,
    .composite = sample_like<with_uniform>,
}};

const Op randn_like{{
    .signature = "randn_like(Tensor input, *, Generator? generator=None, dtype? dtype=None, device? device=None, "
                 "memory_format? memory_format=None)",
    .doc = "randn in input's shape.",
    .traits = kLike,
    .composite = sample_like<with_normal>,
}};

const Op randint_between{{
    .signature =
        "randint(int low, int high, int[] size, *, Generator? generator=None, dtype? dtype=None, device? device=None)",
    .doc = "Uniform random integers that are at least low, or 0, and below high.",
    .traits = Factory,
    .composite = sample_integers,
}};

const Op randint_below{{
    .signature = "randint(int high, int[] size, *, Generator? generator=None, dtype? dtype=None, device? device=None)",
    .traits = Factory,
    .composite = [](int64_t high, Ints size, Generator* generator, OptionalDType dtype,
                    OptionalDevice device) { return sample_integers(0, high, size, generator, dtype, device); },
}};

const Op randint_like_between{{
    .signature = "randint_like(Tensor input, int low, int high, *, Generator? generator=None, dtype? dtype=None, "
                 "device? device=None, memory_format? memory_format=None)",
    .doc = "randint in input's shape and dtype.",
    .traits = kLike,
    .composite = sample_integers_like,
}};

const Op randint_like_below{{
    .signature = "randint_like(Tensor input, int high, *, Generator? generator=None, dtype? dtype=None, "
                 "device? device=None, memory_format? memory_format=None)",
    .traits = kLike,
    .composite =
        [](const Tensor& input, int64_t high, Generator* generator, OptionalDType dtype, OptionalDevice device,
           const Value& format) { return sample_integers_like(input, 0, high, generator, dtype, device, format); },
}};

const Op randperm{{
    .signature = "randperm(int n, *, Generator? generator=None, dtype? dtype=None, device? device=None)",
    .doc = "The integers from 0 to n - 1 in a random order.",
    .traits = Factory,
    .shape =
        [](int64_t n, Generator* /*generator*/, OptionalDType dtype, OptionalDevice device) {
          const DType type = dtype.value_or(DType::Int64);
          check(n >= 0, "n must not be negative, but got ", n);
          check(n - 1 <= largest_exact(type), type, " does not hold every integer below ", n);
          return Tensor::empty({n}, type, device.value_or(Device()));
        },
}};

const Op bernoulli{{
    .signature = "bernoulli(Tensor input, float? p=None, *, Generator? generator=None)",
    .doc = "1 with the probability in input, or p if that is given, and otherwise 0.",
    .composite =
        [](const Tensor& input, const Value& p, Generator* generator) {
          return contiguous(fill_bernoulli(input, p.is_none() ? Value(input) : p, generator));
        },
}};

const Op poisson{{
    .signature = "poisson(Tensor input, Generator? generator=None)",
    .doc = "Poisson random numbers with the rates in input.",
    .traits = FunctionOnly | ChecksValues,
    .check = check_floating_input,
    .shape = [](const Tensor& input) { return Tensor::empty(input.sizes(), input.dtype(), input.device()); },
    .gradient = flat_gradient,
}};

const Op normal_of_size{{
    .signature = "normal(float mean, float std, int[] size, *, Generator? generator=None, dtype? dtype=None, device? "
                 "device=None)",
    .doc = "Normal random numbers, in the given shape or that of mean and std.",
    .traits = Factory,
    .composite =
        [](double mean, double deviation, Ints size, Generator* generator, OptionalDType dtype, OptionalDevice device) {
          Tensor result = empty(size, dtype, device);
          fill_normal.in_place(result, mean, deviation, generator);
          return result;
        },
}};

const Op normal_of_tensors{{
    .signature = "normal(Operand mean, Operand std=1, *, Generator? generator=None)",
    .traits = FunctionOnly,
    .composite =
        [](const Value& mean, const Value& deviation, Generator* generator) {
          check<ErrorKind::Type>(mean.is_tensor() || deviation.is_tensor(),
                                 "expected a size, as mean and std are both numbers");
          check_deviation(deviation);
          // The sum has the result's shape and dtype, and links it to both arguments. As in PyTorch, their gradient is
          // 0.
          Tensor result = contiguous(mean + deviation);
          fill_normal.in_place(result, 0, 1, generator);
          Tensor holder;
          mul.in_place(result, without_history(deviation, holder));
          add.in_place(result, without_history(mean, holder));
          return result;
        },
}};

const Op multinomial{{
    .signature = "multinomial(Tensor input, int num_samples, bool replacement=False, *, Generator? generator=None)",
    .doc = "For each row of weights, the indices of num_samples categories, drawn in proportion to them.",
    .traits = NoGradient | ExactOut | ChecksValues,
    .shape =
        [](const Tensor& input, int64_t samples, bool replacement) {
          check(input.dim() == 1 || input.dim() == 2, "expected weights of 1 or 2 dimensions, but got the shape ",
                input.sizes());
          check(is_floating(input.dtype()), "expected floating-point weights, but got ", input.dtype());
          check(samples > 0, "num_samples must be positive, but got ", samples);
          check(input.size(-1) >= (replacement ? 1 : samples), "cannot draw ", samples, " samples from ",
                input.size(-1), " categories", replacement ? "" : " without replacement");
          Dims shape(input.sizes());
          shape.back() = samples;
          return Tensor::empty(shape, DType::Int64, input.device());
        },
}};

}  // namespace rushlight::ops
