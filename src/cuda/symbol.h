// `Symbol<T>`: the GPU's value type for formulas. Each operation on it writes a statement of CUDA source.
#pragma once

#include <numbers>
#include <string>

#include "core/small_vector.h"

namespace rushlight::cuda::symbolic {

/// The statements that this thread is writing. They define the variables t0, t1 and so on.
class Listing {
 public:
  Listing();
  Listing(const Listing&) = delete;
  Listing& operator=(const Listing&) = delete;
  ~Listing();

  /// Returns the number of a new variable. In the expression, `$0` stands for the first operand, and so on.
  static int define(std::string_view expression, List<int> operands = {});
  static int define_literal(const char* type, double value);

  const std::string& statements() const { return statements_; }

 private:
  std::string statements_;
  int count_ = 0;
};

template <class T>
struct Condition {
  int variable;

  friend Condition operator&(Condition a, Condition b) {
    return {Listing::define("$0 && $1", {a.variable, b.variable})};
  }
  friend Condition operator|(Condition a, Condition b) {
    return {Listing::define("$0 || $1", {a.variable, b.variable})};
  }
  friend Condition operator^(Condition a, Condition b) {
    return {Listing::define("$0 != $1", {a.variable, b.variable})};
  }
  friend Condition operator!(Condition a) { return {Listing::define("!$0", {a.variable})}; }
};

struct Variable {
  int number;
  bool is_uniform = false;  ///< whether all elements have the same value
};

template <class T>
struct Symbol : Variable {
  using Element = T;
  static constexpr bool kIsInteger = std::is_integral_v<T>;

  explicit Symbol(Variable variable) : Variable(variable) {}
  template <class Number>
    requires std::is_arithmetic_v<Number>
  Symbol(Number value)
      : Variable{Listing::define_literal(kIsInteger       ? "int64_t"
                                         : sizeof(T) == 4 ? "float"
                                                          : "double",
                                         value)} {}

  template <class... Operands>
  static Symbol of(const char* expression, Operands... operands) {
    return Symbol(Variable{Listing::define(expression, {operands.number...})});
  }
  static Condition<T> test(const char* expression, Symbol a, Symbol b) { return {of(expression, a, b).number}; }

  friend Symbol operator+(Symbol a, Symbol b) { return of("$0 + $1", a, b); }
  friend Symbol operator-(Symbol a, Symbol b) { return of("$0 - $1", a, b); }
  friend Symbol operator*(Symbol a, Symbol b) { return of("$0 * $1", a, b); }
  friend Symbol operator/(Symbol a, Symbol b) { return of(kIsInteger ? "divide($0, $1, faults)" : "$0 / $1", a, b); }
  friend Symbol operator-(Symbol a) { return of("-$0", a); }
  friend Symbol operator&(Symbol a, Symbol b) { return of("$0 & $1", a, b); }
  friend Symbol operator|(Symbol a, Symbol b) { return of("$0 | $1", a, b); }
  friend Symbol operator^(Symbol a, Symbol b) { return of("$0 ^ $1", a, b); }
  friend Symbol operator<<(Symbol a, Symbol b) { return of("$0 << $1", a, b); }
  friend Symbol operator>>(Symbol a, Symbol b) { return of("$0 >> $1", a, b); }

  friend Condition<T> operator==(Symbol a, Symbol b) { return test("$0 == $1", a, b); }
  friend Condition<T> operator!=(Symbol a, Symbol b) { return test("$0 != $1", a, b); }
  friend Condition<T> operator<(Symbol a, Symbol b) { return test("$0 < $1", a, b); }
  friend Condition<T> operator<=(Symbol a, Symbol b) { return test("$0 <= $1", a, b); }
  friend Condition<T> operator>(Symbol a, Symbol b) { return test("$0 > $1", a, b); }
  friend Condition<T> operator>=(Symbol a, Symbol b) { return test("$0 >= $1", a, b); }

  friend Condition<T> is_nan(Symbol x) { return test("$0 != $1", x, x); }
  friend Symbol mul_add(Symbol a, Symbol b, Symbol c) {
    return kIsInteger ? a * b + c : of("fma($0, $1, $2)", a, b, c);
  }
  friend Symbol greater(Symbol a, Symbol b) { return of("greater($0, $1)", a, b); }
  friend Symbol lesser(Symbol a, Symbol b) { return of("lesser($0, $1)", a, b); }
  friend Symbol abs(Symbol x) { return of(kIsInteger ? "$0 < 0 ? -$0 : $0" : "fabs($0)", x); }
  friend Symbol trunc(Symbol x) { return kIsInteger ? x : of("trunc($0)", x); }
  friend Symbol floor(Symbol x) { return kIsInteger ? x : of("floor($0)", x); }
  friend Symbol round(Symbol x) { return kIsInteger ? x : of("rint($0)", x); }
  friend Symbol fmod(Symbol a, Symbol b) { return kIsInteger ? a - a / b * b : of("fmod($0, $1)", a, b); }
  friend Symbol copysign(Symbol size, Symbol sign) { return of("copysign($0, $1)", size, sign); }
  friend Symbol atan2(Symbol y, Symbol x) { return of("atan2($0, $1)", y, x); }
  friend Symbol power(Symbol base, Symbol exponent) {
    const char* of_floats = exponent.is_uniform ? "power_by_number($0, $1)" : "pow($0, $1)";
    return of(kIsInteger ? "integer_power($0, $1)" : of_floats, base, exponent);
  }

#define RUSHLIGHT_CUDA_FUNCTION(name) \
  friend Symbol name(Symbol x) { return of(#name "($0)", x); }
  // clang-format off
  RUSHLIGHT_CUDA_FUNCTION(exp) RUSHLIGHT_CUDA_FUNCTION(exp2) RUSHLIGHT_CUDA_FUNCTION(expm1)
  RUSHLIGHT_CUDA_FUNCTION(log) RUSHLIGHT_CUDA_FUNCTION(log2) RUSHLIGHT_CUDA_FUNCTION(log10)
  RUSHLIGHT_CUDA_FUNCTION(log1p) RUSHLIGHT_CUDA_FUNCTION(sqrt)
  RUSHLIGHT_CUDA_FUNCTION(sin) RUSHLIGHT_CUDA_FUNCTION(cos) RUSHLIGHT_CUDA_FUNCTION(tan)
  RUSHLIGHT_CUDA_FUNCTION(asin) RUSHLIGHT_CUDA_FUNCTION(acos) RUSHLIGHT_CUDA_FUNCTION(atan)
  RUSHLIGHT_CUDA_FUNCTION(sinh) RUSHLIGHT_CUDA_FUNCTION(cosh) RUSHLIGHT_CUDA_FUNCTION(tanh)
  RUSHLIGHT_CUDA_FUNCTION(asinh) RUSHLIGHT_CUDA_FUNCTION(acosh) RUSHLIGHT_CUDA_FUNCTION(atanh)
  RUSHLIGHT_CUDA_FUNCTION(erf) RUSHLIGHT_CUDA_FUNCTION(erfc) RUSHLIGHT_CUDA_FUNCTION(erfinv)
  // clang-format on
#undef RUSHLIGHT_CUDA_FUNCTION
};

template <class T>
Symbol<T> select(Condition<T> condition, std::type_identity_t<Symbol<T>> yes, std::type_identity_t<Symbol<T>> no) {
  return Symbol<T>::of("$0 ? $1 : $2", Variable{condition.variable}, yes, no);
}

template <class T>
Symbol<T> indicator(Condition<T> condition) {
  return select(condition, 1, 0);
}

template <class T>
Symbol<T> polynomial(Symbol<T> x, double constant, double slope) {
  return mul_add(slope, x, constant);
}

template <class T>
Symbol<T> sigmoid(Symbol<T> x) {
  const Symbol<T> decay = exp(-abs(x));
  return select(x < 0, decay, 1) / (decay + 1);
}

/// The standard normal distribution function at x, and exp(-x² / 2).
template <class T>
struct Normal {
  Symbol<T> probability;
  Symbol<T> bell;
};

// Floats go through erf, as in PyTorch. That loses the digits of the far tail, but CUDA's erfc is twice as long.
template <class T>
Normal<T> standard_normal(Symbol<T> x) {
  const Symbol<T> scaled = x * (1 / std::numbers::sqrt2);
  return {0.5 * (sizeof(T) == 4 ? 1 + erf(scaled) : erfc(-scaled)), exp(-0.5 * x * x)};
}

}  // namespace rushlight::cuda::symbolic
