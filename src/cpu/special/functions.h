// Special functions of one number at a time. None throws: outside its domain each gives NaN.
#pragma once

#include <array>
#include <limits>

namespace rushlight::cpu::special {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
/// A term that is this much smaller than its sum no longer changes it.
inline constexpr double kNegligible = 0x1p-54;
/// The Bernoulli numbers B2, B4, ..., B20.
inline constexpr std::array kBernoulli{1. / 6,       -1. / 30, 1. / 42,      -1. / 30,     5. / 66,
                                       -691. / 2730, 7. / 6,   -3617. / 510, 43867. / 798, -174611. / 330};

double log_gamma(double x);
double digamma(double x);
double polygamma(double x, double n);
double zeta(double s, double q);
/// The regularised incomplete gamma functions P(a, x) and Q(a, x).
double lower_gamma(double a, double x);
double upper_gamma(double a, double x);
/// The derivative of log x by a along a curve of constant P(a, x).
double log_gamma_slope(double a, double log_x);

/// The quantile of the standard normal distribution.
double ndtri(double p);

}  // namespace rushlight::cpu::special
