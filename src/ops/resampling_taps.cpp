#include "ops/resampling_taps.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace rushlight::ops {
namespace {

// Keys' parameter: OpenCV's for plain interpolation, and Pillow's for antialiasing.
constexpr double kSharpCubic = -0.75;
constexpr double kSmoothCubic = -0.5;

// Beyond this, float32 cannot tell the positions of neighbours apart.
constexpr int64_t kLongestInFloat = int64_t{1} << 23;

double cubic(double distance, double a) {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (distance - 1) * (distance - 2) * (distance - 2) : 0;
}

double sinc(double x) { return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x); }

int radius_of(Filter filter) { return filter == Filter::Linear ? 1 : filter == Filter::Cubic ? 2 : 3; }

double smoothing_weight(Filter filter, double distance) {
  if (distance >= radius_of(filter)) return 0;
  if (filter == Filter::Linear) return 1 - distance;
  return filter == Filter::Cubic ? cubic(distance, kSmoothCubic) : sinc(distance) * sinc(distance / 3);
}

/// PyTorch finds the nearest neighbours for small images in another way than for the rest: always in float32, and in
/// the mode "nearest" without a scale that rounds to the same size or to twice the size.
bool is_small_image(Ints size) {
  constexpr int64_t kLargestSum = 128;
  return size.size() == 2 && size[0] + size[1] <= kLargestSum;
}

/// How far apart the outputs are, counted in inputs.
template <class Real>
Real step_along(int64_t dim, const Resampling& resampling) {
  const int64_t inputs = resampling.input_size[dim];
  const int64_t outputs = resampling.output_size[dim];
  if (resampling.aligns_corners)
    return outputs > 1 ? static_cast<Real>(inputs - 1) / static_cast<Real>(outputs - 1) : 0;
  const bool is_whole = resampling.filter == Filter::Nearest && is_small_image(resampling.output_size) &&
                        (outputs == inputs || outputs == 2 * inputs);
  if (resampling.scales[dim] > 0 && !is_whole) return static_cast<Real>(1 / resampling.scales[dim]);
  return static_cast<Real>(inputs) / static_cast<Real>(outputs);
}

}  // namespace

double* Taps::add_span(int64_t first, int64_t count) {
  spans_.push_back({first, count, std::ssize(weights_)});
  weights_.resize(weights_.size() + count);
  longest_span_ = std::max(longest_span_, count);
  return weights_.data() + spans_.back().start;
}

void Taps::add_clamped(int64_t first, List<double> weights) {
  const auto inside = [&](int64_t tap) { return std::clamp<int64_t>(first + tap, 0, inputs_ - 1); };
  double* const merged = add_span(inside(0), inside(weights.size() - 1) - inside(0) + 1);
  for (int64_t tap = 0; tap < weights.size(); ++tap) merged[inside(tap) - inside(0)] += weights[tap];
}

template <class Real>
void Taps::add_output(int64_t output, Real step, const Resampling& resampling) {
  constexpr Real kHalf = 0.5;
  const auto index = static_cast<Real>(output);
  if (resampling.filter <= Filter::NearestExact) {
    const Real position = (resampling.filter == Filter::Nearest ? index : index + kHalf) * step;
    // Rounding to float32 lifts a position that falls just short of a whole number.
    add_clamped(element_cast<int64_t>(inputs_ > kLongestInFloat ? position : static_cast<float>(position)), {1.0});
    return;
  }
  Real position = resampling.aligns_corners ? index * step : std::fma(index + kHalf, step, -kHalf);
  if (resampling.filter == Filter::Linear) position = std::max<Real>(position, 0);
  const Real below = std::clamp<Real>(std::floor(position), -1, static_cast<Real>(inputs_ - 1));
  const double t = std::min<Real>(position - below, 1);
  if (resampling.filter == Filter::Linear) {
    add_clamped(static_cast<int64_t>(below), {1 - t, t});
  } else {
    add_clamped(static_cast<int64_t>(below) - 1, {cubic(1 + t, kSharpCubic), cubic(t, kSharpCubic),
                                                  cubic(1 - t, kSharpCubic), cubic(2 - t, kSharpCubic)});
  }
}

// When shrinking, the filter widens with the step. What falls outside the input is left out, and the rest scaled up.
template <class Real>
void Taps::add_antialiased_output(int64_t output, Real step, Filter filter) {
  const Real stretch = std::max<Real>(step, 1);
  const Real center = step * (static_cast<Real>(output) + Real{0.5});
  const Real reach = stretch * static_cast<Real>(radius_of(filter));
  const auto edge = [&](Real position) {
    return std::clamp<int64_t>(element_cast<int64_t>(static_cast<double>(position) + 0.5), 0, inputs_);
  };
  const int64_t first = edge(center - reach);
  const int64_t count = std::max<int64_t>(edge(center + reach) - first, 0);
  double* const weights = add_span(first, count);
  double total = 0;
  for (int64_t tap = 0; tap < count; ++tap) {
    weights[tap] =
        smoothing_weight(filter, std::abs((static_cast<double>(first + tap) - center + 0.5) * (1.0 / stretch)));
    total += weights[tap];
  }
  for (int64_t tap = 0; tap < count && total != 0; ++tap) weights[tap] /= total;
}

Taps Taps::identity(int64_t size) {
  Taps taps(size);
  for (int64_t i = 0; i < size; ++i) *taps.add_span(i, 1) = 1;
  taps.is_identity_ = true;
  return taps;
}

Taps Taps::along(int64_t dim, const Resampling& resampling, DType dtype) {
  const int64_t inputs = resampling.input_size[dim];
  const int64_t outputs = resampling.output_size[dim];
  const bool is_nearest = resampling.filter <= Filter::NearestExact;
  // A scale just above 1 keeps the size. PyTorch then still moves the samples, but only in these modes.
  const bool heeds_scale =
      is_nearest || (resampling.filter == Filter::Cubic && !resampling.antialiases && dtype != DType::UInt8);
  if (inputs == outputs && (!heeds_scale || step_along<double>(dim, resampling) == 1)) return identity(inputs);

  const bool wants_double = is_nearest ? dtype == DType::Float64 && !is_small_image(resampling.output_size)
                                       : dtype == DType::Float64 || dtype == DType::UInt8;
  const bool is_precise = wants_double || std::max(inputs, outputs) > kLongestInFloat;
  Taps taps(inputs);
  taps.spans_.reserve(outputs);
  visit_floating(is_precise ? DType::Float64 : DType::Float32, [&]<class Real>() {
    const Real step = step_along<Real>(dim, resampling);
    for (int64_t output = 0; output < outputs; ++output) {
      if (resampling.antialiases) {
        taps.add_antialiased_output(output, step, resampling.filter);
      } else {
        taps.add_output(output, step, resampling);
      }
    }
  });
  return taps;
}

Taps Taps::transposed() const {
  if (is_identity_) return *this;
  // Spans only ever move forward, so the outputs that read an input are a run too.
  Taps result(outputs());
  result.spans_.reserve(inputs_);
  for (int64_t input = 0, begin = 0, end = 0; input < inputs_; ++input) {
    while (end < outputs() && spans_[end].first <= input) ++end;
    while (begin < end && spans_[begin].first + spans_[begin].count <= input) ++begin;
    double* const weights = result.add_span(begin, end - begin);
    for (int64_t output = begin; output < end; ++output) {
      const Span& span = spans_[output];
      const int64_t tap = input - span.first;
      if (tap >= 0 && tap < span.count) weights[output - begin] = weights_[span.start + tap];
    }
  }
  return result;
}

void Taps::quantize(bool is_wide) {
  // Leaves room in 32 bits for a byte, a sign and an overshoot.
  constexpr int kMostBits = 22;
  if (is_wide) fractional_bits_ = kMostBits;
  double largest = 0;
  for (const double weight : weights_) largest = std::max(largest, weight);
  while (fractional_bits_ < kMostBits && std::round(std::ldexp(largest, fractional_bits_ + 1)) <= INT16_MAX)
    ++fractional_bits_;
  const double unit = std::ldexp(1, fractional_bits_);
  for (double& weight : weights_) weight = std::round(weight * unit);
}

}  // namespace rushlight::ops
