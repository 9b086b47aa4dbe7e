// The values of the operators in ops/transcendental.cpp. Like every file of formulas, it has no include guard.

struct Sin {
  template <class V>
  static V apply(V x) {
    return sin(x);
  }
};

struct Cos {
  template <class V>
  static V apply(V x) {
    return cos(x);
  }
};

struct Tan {
  template <class V>
  static V apply(V x) {
    return tan(x);
  }
};

struct Asin {
  template <class V>
  static V apply(V x) {
    return asin(x);
  }
};

struct Acos {
  template <class V>
  static V apply(V x) {
    return acos(x);
  }
};

struct Atan {
  template <class V>
  static V apply(V x) {
    return atan(x);
  }
};

struct Sinh {
  template <class V>
  static V apply(V x) {
    return sinh(x);
  }
};

struct Cosh {
  template <class V>
  static V apply(V x) {
    return cosh(x);
  }
};

struct Asinh {
  template <class V>
  static V apply(V x) {
    return asinh(x);
  }
};

struct Acosh {
  template <class V>
  static V apply(V x) {
    return acosh(x);
  }
};

struct Atanh {
  template <class V>
  static V apply(V x) {
    return atanh(x);
  }
};

struct Erf {
  template <class V>
  static V apply(V x) {
    return erf(x);
  }
};

struct Erfc {
  template <class V>
  static V apply(V x) {
    return erfc(x);
  }
};

struct Erfinv {
  template <class V>
  static V apply(V x) {
    return erfinv(x);
  }
};

struct Atan2 {
  template <class V>
  static V apply(V y, V x) {
    return atan2(y, x);
  }
};

struct Hypot {
  template <class V>
  static V apply(V x, V y) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    // Scaled by a power of two, which is exact, to where neither square overflows and the larger keeps its digits.
    constexpr double kLarge = sizeof(typename V::Element) == sizeof(float) ? 0x1p50 : 0x1p400;
    const V larger = select(abs(x) > abs(y), abs(x), abs(y));
    const V scale = select(larger > kLarge, 1 / (kLarge * kLarge), select(larger < 1 / kLarge, kLarge * kLarge, 1));
    const V a = x * scale;
    const V b = y * scale;
    return select((abs(x) == kInfinity) | (abs(y) == kInfinity), kInfinity, sqrt(mul_add(a, a, b * b)) / scale);
  }
};
