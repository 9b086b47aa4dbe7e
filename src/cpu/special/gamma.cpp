// The gamma function's family.
#include <cmath>
#include <numbers>

#include "cpu/special/functions.h"

namespace rushlight::cpu::special {
namespace {

using std::numbers::pi;

/// From here on, the asymptotic series in those numbers are right to the last place.
constexpr double kAsymptotic = 10;

/// The sum of B2k / (2k x^2k) over k from 1. If integrated, each term is also divided by 2k - 1.
double bernoulli_series(double x, bool is_integrated) {
  const double inverse_square = 1 / (x * x);
  double sum = 0;
  for (int k = kBernoulli.size(); k > 0; --k)
    sum = (sum + kBernoulli[k - 1] / (2 * k * (is_integrated ? 2 * k - 1 : 1))) * inverse_square;
  return sum;
}

/// (-1)^n.
double alternating(double n) { return n / 2 == std::floor(n / 2) ? 1 : -1; }

/// q^-s. Multiplying is several times quicker than std::pow for the small whole exponents of polygamma.
double inverse_power(double q, double s) {
  if (s > 8 || s != static_cast<int>(s)) return std::pow(q, -s);
  const double inverse = 1 / q;
  double power = 1;
  for (int k = 0; k < s; ++k) power *= inverse;
  return power;
}

/// Terms one by one until they vary slowly, and the rest by the Euler-Maclaurin formula.
double zeta_of_positive(double s, double q) {
  double sum = 0;
  double term = inverse_power(q, s);
  while (q < s + kAsymptotic) {
    sum += term;
    // The integral from q bounds all that follows.
    if (term == 0 || std::isinf(sum) || term * q <= kNegligible * sum * (s - 1)) return sum;
    term = inverse_power(++q, s);
  }
  if (term == 0) return sum + inverse_power(q, s - 1) / (s - 1);
  double rest = term / 2;
  double factor = term * s / (2 * q);
  double order = 2;
  for (const double bernoulli : kBernoulli) {
    rest += bernoulli * factor;
    factor *= (s + order - 1) * (s + order) / (q * q * (order + 1) * (order + 2));
    order += 2;
  }
  return sum + (rest + inverse_power(q, s - 1) / (s - 1));
}

/// x / a - 1 - log(x / a).
double divergence(double a, double x) {
  const double excess = (x - a) / a;
  return excess - (excess < -0.5 ? std::log(x / a) : std::log1p(excess));
}

/// x^a e^-x / Γ(a + 1). For a large shape the three logarithms would cancel, and Stirling's series avoids that.
double poisson_term(double a, double x) {
  if (a < kAsymptotic) return std::exp(a * std::log(x) - x - log_gamma(a + 1));
  return std::exp(-a * divergence(a, x) - a * bernoulli_series(a, true)) / std::sqrt(2 * pi * a);
}

/// P(a, x), for x below a + 1.
double lower_by_series(double a, double x) {
  double sum = 1;
  double term = 1;
  for (int k = 1; term > kNegligible * sum; ++k) {
    term *= x / (a + k);
    sum += term;
  }
  return sum * poisson_term(a, x);
}

/// Q(a, x) for small a and x, where 1 - P would cancel.
double upper_by_series(double a, double x) {
  double sum = 0;
  double term = 1;
  for (int k = 1; std::abs(term) > kNegligible * std::abs(sum); ++k) {
    term *= -x / k;
    sum += term / (a + k);
  }
  // What a + 1 rounds away comes back through the slope.
  const double next = a + 1;
  const double exponent = a * std::log(x) - (log_gamma(next) + (a - (next - 1)) * digamma(next));
  return -std::expm1(exponent) - std::exp(exponent) * a * sum;
}

/// Q(a, x) for x from a + 1 on: Legendre's continued fraction, as a series of the differences of its convergents.
double upper_by_fraction(double a, double x) {
  double denominator = x - a + 1;
  double ratio = 1 / denominator;
  double step = ratio;
  double sum = step;
  for (int k = 1; std::abs(step) > kNegligible * sum; ++k) {
    const double numerator = k * (a - k);
    denominator += 2;
    const double next_ratio = 1 / (denominator + numerator * ratio);
    step *= -numerator * ratio * next_ratio;
    ratio = next_ratio;
    sum += step;
  }
  return sum * a * poisson_term(a, x);
}

/// The tail beyond x, seen from a, by two terms of Temme's uniform expansion in 1 / a.
double tail_of_large_shape(double a, double x) {
  const double gap = divergence(a, x);
  const double weight = std::exp(-a * gap) / std::sqrt(2 * pi * a);
  if (weight == 0) return 0;
  const double eta = std::copysign(std::sqrt(2 * gap), x - a);
  const double first = std::abs(eta) > 0.01
                           ? a / (x - a) - 1 / eta
                           : -1. / 3 + eta * (1. / 12 + eta * (-2. / 135 + eta * (1. / 864 + eta / 2835)));
  const double second = -1. / 540 + eta * (-1. / 288 + eta / 378);
  return std::erfc(std::sqrt(a * gap)) / 2 + (x < a ? -weight : weight) * (first + second / a);
}

double incomplete_gamma(double a, double x, bool is_upper) {
  // The series and the fraction take about √a steps. From here on the expansion is as accurate.
  constexpr double kLargeShape = 1e5;
  const auto from_lower = [&](double p) { return is_upper ? 1 - p : p; };
  const auto from_upper = [&](double q) { return is_upper ? q : 1 - q; };
  if (a < 0 || x < 0 || (a == x && (a == 0 || a == kInfinity))) return kNaN;
  // As in PyTorch, most limits hold even if the other argument is NaN.
  if (x == 0 || a == kInfinity) return from_lower(0);
  if (x == kInfinity || (a == 0 && x > 0)) return from_upper(0);
  if (std::isnan(a) || std::isnan(x)) return kNaN;
  if (a > kLargeShape) return x < a ? from_lower(tail_of_large_shape(a, x)) : from_upper(tail_of_large_shape(a, x));
  if (x >= a + 1) return from_upper(upper_by_fraction(a, x));
  return is_upper && a < 1 ? upper_by_series(a, x) : from_lower(lower_by_series(a, x));
}

}  // namespace

double log_gamma(double x) {
  // std::lgamma writes the sign to a global, which threads would race for.
  int sign = 0;
  return lgamma_r(x, &sign);
}

double digamma(double x) {
  if (x == 0) return std::copysign(kInfinity, -x);
  if (x < 0 && x == std::floor(x)) return kNaN;
  double sum = 0;
  if (x < 0) {
    sum = -pi / std::tan(pi * (x - std::round(x)));
    x = 1 - x;
  }
  while (x < kAsymptotic) sum -= 1 / x++;
  return sum + (std::log(x) - 0.5 / x - bernoulli_series(x, false));
}

double polygamma(double x, double n) {
  if (n == 0) return digamma(x);
  // As in PyTorch, only this order has a limit at infinity.
  if (n == 1 && std::isinf(x)) return x > 0 ? 0 : kNaN;
  double factor = 1;
  for (int k = 2; k <= n && std::isfinite(factor); ++k) factor *= k;
  return -alternating(n) * factor * zeta(n + 1, x);
}

double zeta(double s, double q) {
  if (s == 1) return kInfinity;
  if (s < 1) return kNaN;
  if (q <= 0 && q == std::floor(q)) return kInfinity;
  if (std::isnan(s) || !std::isfinite(q)) return kNaN;
  if (q > 0) return zeta_of_positive(s, q);
  if (s != std::floor(s)) return kNaN;
  // The terms below 0, however many, are the difference of two sums that run upward from their mirror images.
  const double sign = alternating(s);
  return zeta_of_positive(s, q - std::floor(q)) + sign * zeta_of_positive(s, std::ceil(q) - q) -
         sign * zeta_of_positive(s, 1 - q);
}

double lower_gamma(double a, double x) { return incomplete_gamma(a, x, false); }
double upper_gamma(double a, double x) { return incomplete_gamma(a, x, true); }

}  // namespace rushlight::cpu::special
