// The modified Bessel functions, and Airy's. The standard library's versions are only called in the middle of their
// range: outside it they throw, or overflow before they can be scaled.
#include <cmath>
#include <numbers>

#include "cpu/special/functions.h"

namespace rushlight::cpu::special {
namespace {

using std::numbers::pi;

/// From here on, the terms of Hankel's series become negligible before they start to grow.
constexpr double kLarge = 20;
/// Below this, only the first terms of a power series count.
constexpr double kTiny = 1e-9;

/// Hankel's asymptotic series, which serves K at x and I at -x.
double hankel_series(double order, double x) {
  double sum = 1;
  double term = 1;
  for (int k = 1; std::abs(term) > kNegligible; ++k) {
    term *= (4 * order * order - (2 * k - 1) * (2 * k - 1)) / (8 * k * x);
    sum += term;
  }
  return sum;
}

double power_series_of_i(int order, double x) {
  double sum = 1;
  double term = 1;
  for (int k = 1; term > kNegligible * sum; ++k) {
    term *= x * x / (4 * k * (k + order));
    sum += term;
  }
  return order == 0 ? sum : sum * x / 2;
}

double scaled_k(double order, double x) {
  return x < kLarge ? std::exp(x) * std::cyl_bessel_k(order, x) : hankel_series(order, x) * std::sqrt(pi / 2 / x);
}

}  // namespace

double bessel_i(int order, double x) {
  if (std::abs(x) < kLarge) return power_series_of_i(order, x);
  // In two halves, as the exponential overflows before the function does.
  const double half = std::exp(std::abs(x) / 2);
  return half * scaled_bessel_i(order, x) * half;
}

double scaled_bessel_i(int order, double x) {
  const double size = std::abs(x);
  if (size < kLarge) return std::exp(-size) * power_series_of_i(order, x);
  return (order == 1 && x < 0 ? -1 : 1) * hankel_series(order, -size) / (std::sqrt(2 * pi) * std::sqrt(size));
}

double bessel_k(int order, double x) { return scaled_bessel_k(order, x) * std::exp(-x); }

double scaled_bessel_k(int order, double x) {
  if (!(x > 0)) return x == 0 ? kInfinity : kNaN;
  if (x > kTiny) return scaled_k(order, x);
  return std::exp(x) * (order == 0 ? std::numbers::ln2 - std::numbers::egamma - std::log(x) : 1 / x);
}

double airy_ai(double x) {
  constexpr double kThird = 1. / 3;
  const double size = std::abs(x);
  if (size < kTiny) return 1 / (std::cbrt(9.) * std::tgamma(2 * kThird)) - x / (std::cbrt(3.) * std::tgamma(kThird));
  const double phase = 2 * kThird * size * std::sqrt(size);
  if (!std::isfinite(phase)) return std::isfinite(x) && x > 0 ? 0 : kNaN;
  if (x > 0) return std::sqrt(x / 3) / pi * scaled_k(kThird, phase) * std::exp(-phase);
  return std::sqrt(size) / 2 *
         (std::cyl_bessel_j(kThird, phase) - std::cyl_neumann(kThird, phase) / std::numbers::sqrt3);
}

}  // namespace rushlight::cpu::special
