// The values of the operators in ops/activation.cpp. Like every file of formulas, it has no include guard.

struct Relu {
  template <class V>
  static V apply(V x) {
    return select(x < 0, 0, x);
  }
};

struct ThresholdBackward {
  template <class V>
  static V apply(V grad, V x, V threshold) {
    return select(x <= threshold, 0, grad);
  }
};
