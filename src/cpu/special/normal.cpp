// The quantiles of the normal distribution, for samplers, which need one at a time.
#include <cmath>
#include <numbers>

#include "cpu/special/functions.h"

namespace rushlight::cpu::special {
namespace {

using std::numbers::inv_sqrtpi, std::numbers::pi, std::numbers::sqrt2;

/// The density at 0.
constexpr double kPeak = inv_sqrtpi / sqrt2;

/// Halley's method triples the digits with each step, so one this small leaves no error.
bool has_converged(double step, double x) { return !(std::abs(step) > 1e-6 * std::abs(x)); }

/// The x at which the probability is ½ + excess.
double central_quantile(double excess) {
  double x = excess / kPeak;
  double step = 0;
  do {
    const double newton = (std::erf(x / sqrt2) / 2 - excess) * std::exp(x * x / 2) / kPeak;
    step = newton / (1 + x * newton / 2);
    x -= step;
  } while (!has_converged(step, x));
  return x;
}

double erfcx(double x) {
  // Beyond this, exp(x²) soon overflows and erfc(x) underflows.
  constexpr double kLargest = 25;
  if (x > kLargest) {
    double sum = 1;
    double term = 1;
    for (int k = 1; std::abs(term) > kNegligible; ++k) {
      term *= (0.5 - k) / (x * x);
      sum += term;
    }
    return sum * inv_sqrtpi / x;
  }
  // The exponential magnifies the rounding of the square, so that is found and put back.
  const double square = x * x;
  const double product = std::exp(square) * std::erfc(x);
  return std::isinf(product) ? product : product * (1 + std::fma(x, x, -square));
}

/// Solves for the logarithm, which is nearly a parabola and holds the digits of a subnormal p.
double tail_quantile(double p) {
  const double target = std::log(p);
  double x = -std::sqrt(-2 * target - std::log(-4 * pi * target) * (1 + 0.5 / target));
  double step = 0;
  do {
    const double scaled = erfcx(-x / sqrt2) / 2;
    const double slope = kPeak / scaled;
    const double newton = (std::log(scaled) - x * x / 2 - target) / slope;
    step = newton / (1 + (x + slope) * newton / 2);
    x -= step;
  } while (!has_converged(step, x));
  return x;
}

}  // namespace

double ndtri(double p) {
  if (!(p > 0 && p < 1)) return p == 0 ? -kInfinity : p == 1 ? kInfinity : kNaN;
  if (std::abs(p - 0.5) <= 0.25) return central_quantile(p - 0.5);
  return p < 0.5 ? tail_quantile(p) : -tail_quantile(1 - p);
}

}  // namespace rushlight::cpu::special
