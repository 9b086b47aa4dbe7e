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
    return pow(base, exponent);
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
