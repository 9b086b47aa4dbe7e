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
