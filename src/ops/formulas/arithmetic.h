// The values of the operators in ops/arithmetic.cpp.
//
// A formula is written once, over a value type `V` that a back end supplies, and takes one `V` for each parameter of
// its operator. This file has no include guard, as a back end includes it inside the namespace of each of its `V`s.
// It ends with the one list of the operators that have these formulas, in terms of the back end's `implement_formula`.

struct Add {
  template <class V>
  static V apply(V a, V b, V alpha) {
    return mul_add(b, alpha, a);
  }
};

struct Sub {
  template <class V>
  static V apply(V a, V b, V alpha) {
    return mul_add(b, -alpha, a);
  }
};

struct Mul {
  template <class V>
  static V apply(V a, V b) {
    return a * b;
  }
};

struct Div {
  template <class V>
  static V apply(V a, V b) {
    return a / b;
  }
};

struct Reciprocal {
  template <class V>
  static V apply(V x) {
    return 1 / x;
  }
};

struct TruncDivide {
  template <class V>
  static V apply(V a, V b) {
    return trunc(a / b);
  }
};

struct Fmod {
  template <class V>
  static V apply(V a, V b) {
    return fmod(a, b);
  }
};

struct Remainder {
  template <class V>
  static V apply(V a, V b) {
    const V rest = fmod(a, b);
    return select((rest != 0) & ((rest < 0) ^ (b < 0)), rest + b, rest);
  }
};

struct FloorDivide {
  template <class V>
  static V apply(V a, V b) {
    // From the exact remainder, because floor(a / b) is one too high when the quotient rounds up to an integer.
    const V rest = fmod(a, b);
    const V overshoot = indicator((rest != 0) & ((rest < 0) ^ (b < 0)));
    if constexpr (V::kIsInteger) {
      return a / b - overshoot;
    } else {
      const V quotient = round((a - rest) / b) - overshoot;
      return select(b == 0, a / b, select(quotient == 0, copysign(V(0), a / b), quotient));
    }
  }
};

struct Neg {
  template <class V>
  static V apply(V x) {
    return -x;
  }
};

struct Abs {
  template <class V>
  static V apply(V x) {
    return abs(x);
  }
};

struct Sign {
  template <class V>
  static V apply(V x) {
    return indicator(x > 0) - indicator(x < 0);
  }
};

struct Maximum {
  template <class V>
  static V apply(V a, V b) {
    return V::kIsInteger ? greater(a, b) : select(is_nan(a), a, greater(a, b));
  }
};

struct Minimum {
  template <class V>
  static V apply(V a, V b) {
    return V::kIsInteger ? lesser(a, b) : select(is_nan(a), a, lesser(a, b));
  }
};

struct Fmax {
  template <class V>
  static V apply(V a, V b) {
    return select((a > b) | is_nan(b), a, b);
  }
};

struct Fmin {
  template <class V>
  static V apply(V a, V b) {
    return select((a < b) | is_nan(b), a, b);
  }
};

struct Clamp {
  template <class V>
  static V apply(V x, V low, V high) {
    return Minimum::apply(high, Maximum::apply(low, x));
  }
};

struct Copysign {
  template <class V>
  static V apply(V size, V sign) {
    return copysign(size, sign);
  }
};

struct Addcmul {
  template <class V>
  static V apply(V x, V a, V b, V value) {
    return mul_add(value * a, b, x);
  }
};

struct Addcdiv {
  template <class V>
  static V apply(V x, V a, V b, V value) {
    return x + value * a / b;
  }
};

struct Lerp {
  template <class V>
  static V apply(V start, V end, V weight) {
    // From the nearer end, so that weights of 0 and 1 are exact.
    const auto is_near_start = abs(weight) < 0.5;
    return mul_add(select(is_near_start, weight, weight - 1), end - start, select(is_near_start, start, end));
  }
};

inline void implement_arithmetic_formulas() {
  constexpr int64_t kDividing = 4;
  implement_formula<Add>(ops::add);
  implement_formula<Sub>(ops::sub);
  implement_formula<Clamp>(ops::clamp_between);
  implement_formula<Mul, Domain::All, Widths::Every>(ops::mul);
  implement_formula<Div, Domain::Floating, Widths::Numbers>(ops::div);
  implement_formula<Reciprocal, Domain::Floating, Widths::Numbers>(ops::reciprocal);
  implement_formula<TruncDivide, Domain::All, Widths::Int32>(ops::trunc_divide);
  implement_formula<FloorDivide, Domain::All, Widths::Int32>(ops::floor_divide, kDividing);
  implement_formula<Fmod, Domain::All, Widths::Int32>(ops::fmod, kDividing);
  implement_formula<Remainder, Domain::All, Widths::Int32>(ops::remainder, kDividing);
  implement_formula<Neg, Domain::All, Widths::Numbers>(ops::neg);
  implement_formula<Abs, Domain::All, Widths::Numbers>(ops::abs);
  implement_formula<Sign, Domain::All, Widths::Numbers>(ops::sign);
  implement_formula<Sign, Domain::All, Widths::Numbers>(ops::sgn);
  implement_formula<Maximum, Domain::All, Widths::Every>(ops::maximum);
  implement_formula<Minimum, Domain::All, Widths::Every>(ops::minimum);
  implement_formula<Maximum, Domain::All, Widths::Every>(ops::clamp_min);
  implement_formula<Minimum, Domain::All, Widths::Every>(ops::clamp_max);
  implement_formula<Fmax>(ops::fmax);
  implement_formula<Fmin>(ops::fmin);
  implement_formula<Copysign, Domain::Floating>(ops::copysign);
  implement_formula<Addcmul, Domain::All, Widths::Numbers>(ops::addcmul);
  implement_formula<Addcdiv, Domain::Floating, Widths::Halves>(ops::addcdiv);
  implement_formula<Lerp, Domain::Floating, Widths::Halves>(ops::lerp);
}
