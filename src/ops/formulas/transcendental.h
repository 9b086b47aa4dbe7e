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

#include "ops/formulas/hypot.h"

inline void implement_transcendental_formulas() {
  implement_formula<Sin, Domain::Floating>(ops::sin, kVectorFunctionCost);
  implement_formula<Cos, Domain::Floating>(ops::cos, kVectorFunctionCost);
  implement_formula<Tan, Domain::Floating>(ops::tan, kVectorFunctionCost);
  implement_formula<Asin, Domain::Floating>(ops::asin, kVectorFunctionCost);
  implement_formula<Acos, Domain::Floating>(ops::acos, kVectorFunctionCost);
  implement_formula<Atan, Domain::Floating>(ops::atan, kVectorFunctionCost);
  implement_formula<Sinh, Domain::Floating>(ops::sinh, kVectorFunctionCost);
  implement_formula<Cosh, Domain::Floating>(ops::cosh, kVectorFunctionCost);
  implement_formula<Asinh, Domain::Floating>(ops::asinh, kVectorFunctionCost);
  implement_formula<Acosh, Domain::Floating>(ops::acosh, kVectorFunctionCost);
  implement_formula<Atanh, Domain::Floating>(ops::atanh, kVectorFunctionCost);
  implement_formula<Erf, Domain::Floating>(ops::erf, kVectorFunctionCost);
  implement_formula<Erfc, Domain::Floating>(ops::erfc, kVectorFunctionCost);
  implement_formula<Erfinv, Domain::Floating>(ops::erfinv, kVectorFunctionCost);
  implement_formula<Atan2, Domain::Floating>(ops::atan2, kVectorFunctionCost);
  implement_formula<Hypot, Domain::Floating>(ops::hypot, kVectorFunctionCost);
}
