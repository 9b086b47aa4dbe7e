// The values of the operators in ops/activation.cpp. Like every file of formulas, it has no include guard.

struct Relu {
  template <class V>
  static V apply(V x) {
    return greater(0, x);
  }
};

struct Threshold {
  template <class V>
  static V apply(V x, V threshold, V value) {
    return select(x <= threshold, value, x);
  }
};

struct ThresholdBackward {
  template <class V>
  static V apply(V grad, V x, V threshold) {
    return select(x <= threshold, 0, grad);
  }
};

struct Hardtanh {
  template <class V>
  static V apply(V x, V low, V high) {
    return select(x < low, low, lesser(high, x));
  }
};

struct HardtanhBackward {
  template <class V>
  static V apply(V grad, V x, V low, V high) {
    return select((x <= low) | (x >= high), 0, grad);
  }
};

struct Hardsigmoid {
  template <class V>
  static V apply(V x) {
    return Hardtanh::apply<V>(x + 3, 0, 6) / 6;
  }
};

struct HardsigmoidBackward {
  template <class V>
  static V apply(V grad, V x) {
    return select(abs(x) < 3, grad / 6, 0);
  }
};

struct Hardswish {
  template <class V>
  static V apply(V x) {
    return x * Hardsigmoid::apply(x);
  }
};

struct HardswishBackward {
  template <class V>
  static V apply(V grad, V x) {
    return select(x <= -3, 0, select(x < 3, grad * (x / 3 + 0.5), grad));
  }
};

struct LeakyRelu {
  template <class V>
  static V apply(V x, V slope) {
    return select(x > 0, x, x * slope);
  }
};

struct LeakyReluBackward {
  template <class V>
  static V apply(V grad, V x, V slope) {
    return select(x > 0, grad, grad * slope);
  }
};

struct Elu {
  template <class V>
  static V apply(V x, V alpha, V scale, V input_scale) {
    return scale * select(x > 0, x, alpha * expm1(x * input_scale));
  }
};

struct EluBackward {
  template <class V>
  static V apply(V grad, V x, V alpha, V scale, V input_scale) {
    return grad * scale * select(x <= 0, alpha * input_scale * exp(x * input_scale), 1);
  }
};

struct EluResultBackward {
  template <class V>
  static V apply(V grad, V result, V depth, V scale, V input_scale) {
    return grad * select(result <= 0, (result + depth) * input_scale, scale);
  }
};

struct ExactGelu {
  static constexpr bool kIsLong = true;

  template <class V>
  static V apply(V x) {
    return x * standard_normal(x).probability;
  }
};

struct ExactGeluBackward {
  static constexpr bool kIsLong = true;

  template <class V>
  static V apply(V grad, V x) {
    const auto [probability, bell] = standard_normal(x);
    return grad * mul_add(x * ops::kNormalPeak, bell, probability);
  }
};

struct TanhGelu {
  static constexpr bool kIsLong = true;

  template <class V>
  static V apply(V x) {
    return x * sigmoid(x * polynomial(x * x, ops::kGeluLinear, ops::kGeluCubic));
  }
};

struct TanhGeluBackward {
  static constexpr bool kIsLong = true;

  template <class V>
  static V apply(V grad, V x) {
    const V gate = sigmoid(x * polynomial(x * x, ops::kGeluLinear, ops::kGeluCubic));
    return grad * gate * (1 + (1 - gate) * x * polynomial(x * x, ops::kGeluLinear, 3 * ops::kGeluCubic));
  }
};

struct Silu {
  static constexpr bool kIsLong = true;

  template <class V>
  static V apply(V x) {
    return x * sigmoid(x);
  }
};

struct SiluBackward {
  static constexpr bool kIsLong = true;

  template <class V>
  static V apply(V grad, V x) {
    const V gate = sigmoid(x);
    return grad * gate * (1 + (1 - gate) * x);
  }
};

struct Softplus {
  template <class V>
  static V apply(V x, V beta, V threshold) {
    const V scaled = x * beta;
    return select(scaled > threshold, x, (Relu::apply(scaled) + log1p(exp(-abs(scaled)))) / beta);
  }
};

struct SoftplusBackward {
  template <class V>
  static V apply(V grad, V x, V beta, V threshold) {
    const V scaled = x * beta;
    return select(scaled > threshold, grad, grad * sigmoid(scaled));
  }
};

/// With e = exp(x), tanh(softplus(x)) is e (e + 2) / (e (e + 2) + 2).
struct Mish {
  /// From here on that is 1, even in float64.
  static constexpr double kSaturated = 20;

  template <class V>
  static V apply(V x) {
    const V growth = exp(lesser(kSaturated, x));
    const V rise = growth * (growth + 2);
    return x * (rise / (rise + 2));
  }
};

struct MishBackward {
  template <class V>
  static V apply(V grad, V x) {
    const V growth = exp(lesser(Mish::kSaturated, x));
    const V rise = growth * (growth + 2);
    const V share = 1 / (rise + 2);
    const V slope = select(x < Mish::kSaturated, 4 * (growth * share) * ((growth + 1) * share), 0);
    return grad * mul_add(x, slope, rise * share);
  }
};

struct Hardshrink {
  template <class V>
  static V apply(V x, V limit) {
    return select(abs(x) <= limit, 0, x);
  }
};

struct Softshrink {
  template <class V>
  static V apply(V x, V limit) {
    return select(abs(x) <= limit, 0, x - copysign(limit, x));
  }
};

struct ScaleKept {
  template <class V>
  static V apply(V x, V kept, V scale) {
    return x * (kept * scale);
  }
};

inline void implement_activation_formulas() {
  implement_formula<Relu, Domain::All, Widths::Numbers>(ops::relu);
  implement_formula<Threshold>(ops::threshold);
  implement_formula<ThresholdBackward, Domain::Floating, Widths::Halves>(ops::threshold_backward);
  implement_formula<Hardtanh, Domain::All, Widths::Halves>(ops::hardtanh);
  implement_formula<HardtanhBackward, Domain::Floating, Widths::Halves>(ops::hardtanh_backward);
  implement_formula<Hardsigmoid, Domain::Floating, Widths::Halves>(ops::hardsigmoid);
  implement_formula<HardsigmoidBackward, Domain::Floating, Widths::Halves>(ops::hardsigmoid_backward);
  implement_formula<Hardswish, Domain::Floating, Widths::Halves>(ops::hardswish);
  implement_formula<HardswishBackward, Domain::Floating, Widths::Halves>(ops::hardswish_backward);
  implement_formula<LeakyRelu, Domain::Floating, Widths::Halves>(ops::leaky_relu);
  implement_formula<LeakyRelu, Domain::Floating, Widths::Halves>(ops::leaky_relu_in_place);
  implement_formula<LeakyReluBackward, Domain::Floating, Widths::Halves>(ops::leaky_relu_backward);
  implement_formula<Elu, Domain::Floating>(ops::elu, kVectorFunctionCost);
  implement_formula<Elu, Domain::Floating>(ops::elu_in_place, kVectorFunctionCost);
  implement_formula<EluBackward, Domain::Floating>(ops::elu_backward, kVectorFunctionCost);
  implement_formula<EluResultBackward, Domain::Floating>(ops::elu_result_backward, 1);
  implement_formula<ExactGelu, Domain::Floating>(ops::exact_gelu, kVectorFunctionCost);
  implement_formula<ExactGeluBackward, Domain::Floating>(ops::exact_gelu_backward, kVectorFunctionCost);
  implement_formula<TanhGelu, Domain::Floating>(ops::tanh_gelu, kVectorFunctionCost);
  implement_formula<TanhGeluBackward, Domain::Floating>(ops::tanh_gelu_backward, kVectorFunctionCost);
  implement_formula<Silu, Domain::Floating>(ops::silu, kVectorFunctionCost);
  implement_formula<SiluBackward, Domain::Floating>(ops::silu_backward, kVectorFunctionCost);
  implement_formula<Softplus, Domain::Floating>(ops::softplus, kVectorFunctionCost);
  implement_formula<SoftplusBackward, Domain::Floating>(ops::softplus_backward, kVectorFunctionCost);
  implement_formula<Mish, Domain::Floating>(ops::mish, kVectorFunctionCost);
  implement_formula<MishBackward, Domain::Floating>(ops::mish_backward, kVectorFunctionCost);
  implement_formula<Hardshrink, Domain::Floating>(ops::hardshrink);
  implement_formula<Softshrink, Domain::Floating>(ops::softshrink);
  implement_formula<ScaleKept, Domain::Floating, Widths::Halves>(ops::scale_kept);
}
