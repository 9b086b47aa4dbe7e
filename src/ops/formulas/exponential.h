// The values of the operators in ops/exponential.cpp. Like every file of formulas, it has no include guard.

struct Exp {
  template <class V>
  static V apply(V x) {
    return exp(x);
  }
};

struct Exp2 {
  template <class V>
  static V apply(V x) {
    return exp2(x);
  }
};

struct Expm1 {
  template <class V>
  static V apply(V x) {
    return expm1(x);
  }
};

struct Log {
  template <class V>
  static V apply(V x) {
    return log(x);
  }
};

struct Log2 {
  template <class V>
  static V apply(V x) {
    return log2(x);
  }
};

struct Log10 {
  template <class V>
  static V apply(V x) {
    return log10(x);
  }
};

struct Log1p {
  template <class V>
  static V apply(V x) {
    return log1p(x);
  }
};

struct Sqrt {
  template <class V>
  static V apply(V x) {
    return sqrt(x);
  }
};

struct Tanh {
  template <class V>
  static V apply(V x) {
    return tanh(x);
  }
};

struct Sigmoid {
  template <class V>
  static V apply(V x) {
    return sigmoid(x);
  }
};

struct Rsqrt {
  template <class V>
  static V apply(V x) {
    return 1 / sqrt(x);
  }
};

struct Pow {
  template <class V>
  static V apply(V base, V exponent) {
    return power(base, exponent);
  }
};

struct TanhBackward {
  template <class V>
  static V apply(V grad, V result) {
    return grad * mul_add(-result, result, V(1));
  }
};

struct SigmoidBackward {
  template <class V>
  static V apply(V grad, V result) {
    return grad * (1 - result) * result;
  }
};

struct LogAddExp {
  template <class V>
  static V apply(V a, V b) {
    // Equal infinities have no difference.
    return select(a > b, a, b) + log1p(exp(select(a == b, 0, -abs(a - b))));
  }
};

struct LogAddExp2 {
  template <class V>
  static V apply(V a, V b) {
    return select(a > b, a, b) + log1p(exp2(select(a == b, 0, -abs(a - b)))) * std::numbers::log2e;
  }
};

struct XLogY {
  template <class V>
  static V apply(V x, V y) {
    return select((x == 0) & !is_nan(y), 0, x * log(y));
  }
};

struct XLog1pY {
  template <class V>
  static V apply(V x, V y) {
    return select((x == 0) & !is_nan(y), 0, x * log1p(y));
  }
};

struct Logit {
  template <class V>
  static V apply(V x, V eps) {
    const V p = select(eps < 0, x, select(x < eps, eps, select(x > 1 - eps, 1 - eps, x)));
    return log(p / (1 - p));
  }
};

inline void implement_exponential_formulas() {
  implement_formula<Pow>(ops::pow, kVectorFunctionCost);
  implement_formula<Exp, Domain::Floating>(ops::exp, kVectorFunctionCost);
  implement_formula<Exp2, Domain::Floating>(ops::exp2, kVectorFunctionCost);
  implement_formula<Expm1, Domain::Floating>(ops::expm1, kVectorFunctionCost);
  implement_formula<Log, Domain::Floating>(ops::log, kVectorFunctionCost);
  implement_formula<Log2, Domain::Floating>(ops::log2, kVectorFunctionCost);
  implement_formula<Log10, Domain::Floating>(ops::log10, kVectorFunctionCost);
  implement_formula<Log1p, Domain::Floating>(ops::log1p, kVectorFunctionCost);
  implement_formula<Sqrt, Domain::Floating, Widths::Numbers>(ops::sqrt);
  implement_formula<Tanh, Domain::Floating>(ops::tanh, kVectorFunctionCost);
  implement_formula<Sigmoid, Domain::Floating>(ops::sigmoid, kVectorFunctionCost);
  implement_formula<Rsqrt, Domain::Floating, Widths::Numbers>(ops::rsqrt);
  implement_formula<LogAddExp, Domain::Floating>(ops::logaddexp, kVectorFunctionCost);
  implement_formula<LogAddExp2, Domain::Floating>(ops::logaddexp2, kVectorFunctionCost);
  implement_formula<XLogY, Domain::Floating>(ops::xlogy, kVectorFunctionCost);
  implement_formula<XLog1pY, Domain::Floating>(ops::xlog1py, kVectorFunctionCost);
  implement_formula<Logit, Domain::Floating>(ops::clamped_logit, kVectorFunctionCost);
  implement_formula<TanhBackward, Domain::Floating, Widths::Halves>(ops::tanh_backward);
  implement_formula<SigmoidBackward, Domain::Floating, Widths::Halves>(ops::sigmoid_backward);
}
