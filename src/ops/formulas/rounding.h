// The values of the operators in ops/rounding.cpp. Like every file of formulas, it has no include guard.

struct Floor {
  template <class V>
  static V apply(V x) {
    return floor(x);
  }
};

struct Ceil {
  template <class V>
  static V apply(V x) {
    return -floor(-x);
  }
};

struct Trunc {
  template <class V>
  static V apply(V x) {
    return trunc(x);
  }
};

struct Round {
  template <class V>
  static V apply(V x) {
    return round(x);
  }
};

struct Frac {
  template <class V>
  static V apply(V x) {
    return x - trunc(x);
  }
};

struct ReplaceNonfinite {
  template <class V>
  static V apply(V x, V nan, V posinf, V neginf) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    return select(is_nan(x), nan, select(x == kInfinity, posinf, select(x == -kInfinity, neginf, x)));
  }
};

inline void implement_rounding_formulas() {
  implement_formula<Floor, Domain::All, Widths::Numbers>(ops::floor);
  implement_formula<Ceil, Domain::All, Widths::Numbers>(ops::ceil);
  implement_formula<Trunc, Domain::All, Widths::Numbers>(ops::trunc);
  implement_formula<Round, Domain::All, Widths::Numbers>(ops::round);
  implement_formula<Frac, Domain::Floating>(ops::frac);
  implement_formula<ReplaceNonfinite, Domain::Floating>(ops::replace_nonfinite);
}
