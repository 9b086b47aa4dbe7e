#include "graph/tracing/formulas.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/function_ref.h"
#include "ops/arithmetic.h"
#include "ops/exponential.h"

namespace rushlight::graph {
namespace {

using Found = std::optional<Formula>;

constexpr int64_t kMostFactors = 4;        // as in the element count of a batch of volumes
constexpr int64_t kLargestDivisor = 1024;  // of a size that is rounded to a multiple
constexpr int64_t kLargestDenominator = 100;
// Numbers may have passed through float32.
constexpr double kRounding = 2e-7;

Formula constant(Scalar value) { return {.constant = value}; }
Formula whole(double value) { return constant(static_cast<int64_t>(value)); }
Formula size(size_t index) { return {.known = static_cast<int64_t>(index)}; }
Formula apply(const Op& op, Formula a, Formula b) { return {.op = &op, .operands = {std::move(a), std::move(b)}}; }
Formula times(Formula a, double factor) { return factor == 1 ? a : apply(ops::mul, std::move(a), whole(factor)); }
Formula plus(Formula a, double term) { return term == 0 ? a : apply(ops::add, std::move(a), whole(term)); }
Formula over(Formula a, double divisor) {
  return divisor == 1 ? a : apply(ops::floor_divide, std::move(a), whole(divisor));
}

Series tabulate(size_t runs, FunctionRef<double(size_t)> value) {
  Series series(runs);
  for (size_t run = 0; run < runs; ++run) series[run] = value(run);
  return series;
}

/// `y = (slope * x + offset) / divisor`, with no remainder.
struct Line {
  Formula of(Formula x) const { return over(plus(times(std::move(x), slope), offset), divisor); }

  double slope;
  double offset;
  double divisor;
};

std::optional<Line> line_through(const Series& y, FunctionRef<double(size_t)> x) {
  const double first = x(0);
  size_t other = 1;
  while (other < y.size() && x(other) == first) ++other;
  if (other == y.size() || y[other] == y[0]) return std::nullopt;
  const double rise = y[other] - y[0];
  const double step = x(other) - first;
  if (!std::isfinite(step)) return std::nullopt;
  bool has_third_point = false;
  for (size_t run = 1; run < y.size(); ++run) {
    if ((y[run] - y[0]) * step != (x(run) - first) * rise) return std::nullopt;
    has_third_point = has_third_point || (y[run] != y[0] && y[run] != y[other]);
  }
  const auto common = static_cast<double>(std::gcd(static_cast<int64_t>(rise), static_cast<int64_t>(step)));
  const double slope = rise / std::copysign(common, step);
  const double divisor = std::abs(step) / common;
  const double offset = y[0] * divisor - slope * first;
  // Some line passes through any two points, so they only speak for the plainest.
  if (!has_third_point && offset != 0 && (std::abs(slope) != 1 || divisor != 1)) return std::nullopt;
  return Line{slope, offset, divisor};
}

using ProductVisitor = FunctionRef<Found(const Series&, const Formula&)>;

Found extend_product(const std::vector<Series>& known, size_t first, int64_t missing, const Series& values,
                     const Formula& product, ProductVisitor visit) {
  if (missing == 0) return visit(values, product);
  for (size_t i = first; i < known.size(); ++i) {
    const Series longer = tabulate(values.size(), [&](size_t run) { return values[run] * known[i][run]; });
    if (Found found = extend_product(known, i, missing - 1, longer, apply(ops::mul, product, size(i)), visit))
      return found;
  }
  return std::nullopt;
}

/// The first thing that `visit` finds among the products of `factors` known series.
Found among_products(const std::vector<Series>& known, int64_t factors, ProductVisitor visit) {
  for (size_t i = 0; i < known.size(); ++i) {
    if (Found found = extend_product(known, i, factors - 1, known[i], size(i), visit)) return found;
  }
  return std::nullopt;
}

Found as_product(const Series& y, const std::vector<Series>& known, int64_t factors, bool may_divide) {
  return among_products(known, factors, [&](const Series& x, const Formula& product) -> Found {
    const std::optional<Line> line = line_through(y, [&](size_t run) { return x[run]; });
    if (!line || (line->divisor != 1 && !may_divide)) return std::nullopt;
    return line->of(product);
  });
}

/// Small multiples of `terms` known series, added to what `rest` finds.
Found as_sum(const Series& y, const std::vector<Series>& known, int64_t terms, FunctionRef<Found(const Series&)> rest) {
  if (terms == 0) return rest(y);
  for (size_t i = 0; i < known.size(); ++i) {
    for (const double factor : {1, -1, 2, -2}) {
      const Series left = tabulate(y.size(), [&](size_t run) { return y[run] - factor * known[i][run]; });
      if (Found found = as_sum(left, known, terms - 1, rest))
        return apply(ops::add, std::move(*found), times(size(i), factor));
    }
  }
  return std::nullopt;
}

/// Divisions that round, as in `(x + 7) // 8 * 8` and `int(0.7 * x)`.
Found as_quotient(const Series& y, const Series& x, const Formula& of_x) {
  const auto attempt = [&](int64_t numerator, int64_t shift, int64_t divisor) -> Found {
    const auto p = static_cast<double>(numerator);
    const auto r = static_cast<double>(shift);
    const auto q = static_cast<double>(divisor);
    const std::optional<Line> line = line_through(y, [&](size_t run) { return std::floor((p * x[run] + r) / q); });
    if (!line || line->divisor != 1 || (p > 1 && line->slope != 1)) return std::nullopt;
    return line->of(over(plus(times(of_x, p), r), q));
  };
  for (int64_t divisor = 2; divisor <= kLargestDivisor; ++divisor) {
    if (Found down = attempt(1, 0, divisor)) return down;
    if (Found up = attempt(1, divisor - 1, divisor)) return up;
  }
  for (int64_t divisor = 2; divisor <= kLargestDenominator; ++divisor) {
    // Any other way of rounding must be the only one that fits.
    std::vector<Formula> fits;
    for (int64_t shift = 1; shift < divisor - 1; ++shift) {
      if (Found found = attempt(1, shift, divisor)) fits.push_back(std::move(*found));
    }
    if (fits.size() == 1) return fits[0];
    for (int64_t numerator = 2; numerator < 4 * divisor; ++numerator) {
      if (std::gcd(numerator, divisor) > 1) continue;
      if (Found down = attempt(numerator, 0, divisor)) return down;
      if (Found up = attempt(numerator, divisor - 1, divisor)) return up;
    }
  }
  return std::nullopt;
}

/// `min(x, limit)`, and through the line around it `max(limit - x, 0)`.
Found as_limited(const Series& y, const Series& x, const Formula& of_x) {
  const auto [lowest, highest] = std::ranges::minmax(x);
  for (auto limit = static_cast<int64_t>(lowest) + 1; limit < static_cast<int64_t>(highest); ++limit) {
    const auto bound = static_cast<double>(limit);
    const std::optional<Line> line = line_through(y, [&](size_t run) { return std::min(x[run], bound); });
    if (line && line->divisor == 1) return line->of(apply(ops::clamp_max, of_x, whole(bound)));
  }
  return std::nullopt;
}

/// Either of those, perhaps beside the series itself: that makes remainders, paddings and maxima.
Found as_broken_line(const Series& y, const std::vector<Series>& known) {
  for (const double factor : {0, 1, -1}) {
    for (size_t i = 0; i < known.size(); ++i) {
      const Series left = tabulate(y.size(), [&](size_t run) { return y[run] - factor * known[i][run]; });
      Found found = as_limited(left, known[i], size(i));
      if (!found) found = as_quotient(left, known[i], size(i));
      if (found) return factor == 0 ? *found : apply(ops::add, *found, times(size(i), factor));
    }
  }
  return std::nullopt;
}

Found as_pair(const Series& y, const std::vector<Series>& known) {
  using Combine = double (*)(double, double);
  const std::array<std::pair<const Op*, Combine>, 4> combinations{{
      {&ops::clamp_max, [](double a, double b) { return std::min(a, b); }},
      {&ops::clamp_min, [](double a, double b) { return std::max(a, b); }},
      {&ops::floor_divide, [](double a, double b) { return std::floor(a / b); }},
      {&ops::remainder, [](double a, double b) { return a - std::floor(a / b) * b; }},
  }};
  for (const auto& combination : combinations) {
    for (size_t i = 0; i < known.size(); ++i) {
      for (size_t j = 0; j < known.size(); ++j) {
        const std::optional<Line> line =
            line_through(y, [&](size_t run) { return combination.second(known[i][run], known[j][run]); });
        if (line && line->divisor == 1) return line->of(apply(*combination.first, size(i), size(j)));
      }
    }
  }
  return std::nullopt;
}

/// The number with the fewest decimal digits that is within rounding of `value`, as a program would spell it.
double shortened(double value) {
  for (int digits = 0; digits < 9; ++digits) {
    const double scale = std::pow(10.0, digits);
    const double rounded = std::round(value * scale) / scale;
    if (std::abs(rounded - value) <= 1e-13 * std::abs(value)) return rounded;
  }
  return value;
}

/// `y = factor * x + offset`, to rounding. The offset is 0 if that will do.
Found as_scaled(const Series& y, FunctionRef<double(size_t)> x, FunctionRef<Formula(double)> scaled) {
  const auto [low, high] = std::ranges::minmax_element(y);
  const auto a = static_cast<size_t>(low - y.begin());
  const auto b = static_cast<size_t>(high - y.begin());
  const double slope = shortened((y[b] - y[a]) / (x(b) - x(a)));
  const bool has_third_point = std::ranges::any_of(y, [&](double value) { return value != y[a] && value != y[b]; });
  for (const auto& [factor, offset] :
       {std::pair{shortened(y[b] / x(b)), 0.0}, std::pair{slope, shortened(y[a] - slope * x(a))}}) {
    bool fits = offset == 0 || has_third_point;
    for (size_t run = 0; fits && run < y.size(); ++run) {
      fits = std::abs(factor * x(run) + offset - y[run]) <= kRounding * std::abs(y[run]);
    }
    if (fits) return offset == 0 ? scaled(factor) : apply(ops::add, scaled(factor), constant(offset));
  }
  return std::nullopt;
}

Found as_power(const Series& y, const Series& x, const Formula& of_x) {
  for (const double exponent : {1.0, -1.0, 0.5, -0.5, 0.25, -0.25}) {
    const auto scaled = [&](double factor) {
      const Formula root = std::abs(exponent) == 1 ? of_x : apply(ops::pow, of_x, constant(std::abs(exponent)));
      return apply(exponent > 0 ? ops::mul : ops::div, constant(factor), root);
    };
    if (Found found = as_scaled(y, [&](size_t run) { return std::pow(x[run], exponent); }, scaled)) return found;
  }
  return as_scaled(
      y, [&](size_t run) { return std::log(x[run]); },
      [&](double factor) { return apply(ops::mul, constant(factor), {.op = &ops::log, .operands = {of_x}}); });
}

}  // namespace

Found integer_formula(const Series& wanted, const std::vector<Series>& known) {
  if (const auto same = std::ranges::find(known, wanted); same != known.end()) return size(same - known.begin());
  Found found;
  for (int64_t factors = 1; !found && factors <= 2; ++factors) found = as_product(wanted, known, factors, false);
  if (!found) found = as_product(wanted, known, 1, true);
  const auto plain_product = [&](int64_t factors) {
    return [&, factors](const Series& left) { return as_product(left, known, factors, false); };
  };
  if (!found) found = as_sum(wanted, known, 1, plain_product(1));
  for (int64_t factors = 2; !found && factors <= kMostFactors; ++factors)
    found = as_product(wanted, known, factors, true);
  if (!found) found = as_pair(wanted, known);
  if (!found) found = as_broken_line(wanted, known);
  if (!found) found = as_sum(wanted, known, 1, plain_product(2));
  if (!found) found = as_sum(wanted, known, 2, plain_product(1));
  return found;
}

Found floating_formula(const Series& wanted, const std::vector<Series>& known) {
  Found found;
  for (int64_t factors = 1; !found && factors < kMostFactors; ++factors) {
    found = among_products(known, factors, [&](const Series& x, const Formula& product) {
      Found power;
      for (const double shift : {0, -1, 1}) {
        const Series shifted = tabulate(x.size(), [&](size_t run) { return x[run] + shift; });
        if (!power) power = as_power(wanted, shifted, plus(product, shift));
      }
      return power;
    });
  }
  for (size_t i = 0; !found && i < known.size(); ++i) {
    for (size_t j = 0; !found && j < known.size(); ++j) {
      found = as_scaled(
          wanted, [&](size_t run) { return known[i][run] / known[j][run]; },
          [&](double factor) { return apply(ops::div, apply(ops::mul, constant(factor), size(i)), size(j)); });
    }
  }
  return found;
}

}  // namespace rushlight::graph
