// The values of the operators in ops/pointwise_losses.cpp. Like every file of formulas, it has no include guard.

struct SquaredError {
  template <class V>
  static V apply(V x, V target) {
    return (x - target) * (x - target);
  }
};

struct Huber {
  template <class V>
  static V apply(V x, V target, V delta, V divisor) {
    const V error = abs(x - target);
    const V bounded = select(error < delta, error, delta);
    return bounded / divisor * select(error < delta, error * 0.5, error - delta * 0.5);
  }
};

struct HuberBackward {
  template <class V>
  static V apply(V grad, V x, V target, V delta, V divisor) {
    const V error = x - target;
    return select(abs(error) > delta, copysign(delta, error), error) / divisor * grad;
  }
};

struct ProbabilityEntropy {
  template <class V>
  static V apply(V p, V target) {
    const V log_yes = log(p);
    const V log_no = log1p(-p);
    return (target - 1) * select(log_no < -100, -100, log_no) - target * select(log_yes < -100, -100, log_yes);
  }
};

struct LogitEntropy {
  template <class V>
  static V apply(V x, V target, V pos_weight) {
    // Each side is a sum of positive terms, so a confident, right answer keeps the digits of its tiny loss.
    const V tail = log1p(exp(-abs(x)));
    return (1 - target) * (select(x > 0, x, 0) + tail) + pos_weight * target * (select(x < 0, -x, 0) + tail);
  }
};

inline void implement_pointwise_losses_formulas() {
  // Above the cost at which results may be stored past the caches, since a mean nearly always reads these next.
  constexpr int64_t kCheapLoss = 2;
  implement_formula<SquaredError, Domain::Floating>(ops::squared_error, kCheapLoss);
  implement_formula<Huber, Domain::Floating>(ops::huber, kCheapLoss);
  implement_formula<HuberBackward, Domain::Floating>(ops::huber_backward);
  implement_formula<ProbabilityEntropy, Domain::Floating>(ops::probability_entropy, 2 * kVectorFunctionCost);
  implement_formula<LogitEntropy, Domain::Floating>(ops::logit_entropy, 2 * kVectorFunctionCost);
}
