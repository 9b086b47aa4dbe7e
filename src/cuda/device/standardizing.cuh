// The steps of a normalisation that are the same at every element, for the loops.
#pragma once

namespace rushlight::cuda {

/// (x - mean) * scale, with the part of the mean that does not fit `T` taken off as well.
template <class T>
struct Standardizer {
  T centre;
  T miss;
  T scale;

  Standardizer(double mean, double factor) : centre(mean), miss(mean - centre), scale(factor) {}
  T operator()(auto x) const { return (cast<T>(x) - centre - miss) * scale; }
};

template <class T>
void normalize(T& y, T x, double mean, double scale, auto weight, auto bias) {
  using Number = Wide<T>;
  assign(y, fma(Standardizer<Number>(mean, scale)(x), cast<Number>(weight), cast<Number>(bias)));
}

/// What an element adds to the gradients of the weight and of the bias.
template <class T>
void parameter_terms(T& of_weight, T& of_bias, auto x, auto grad, double mean, double scale) {
  of_bias = cast<T>(grad);
  of_weight = of_bias * Standardizer<T>(mean, scale)(x);
}

template <class T>
void weigh_both(T& first, T& second, T a, T b, auto weight) {
  first = a * cast<T>(weight);
  second = b * cast<T>(weight);
}

/// `dot` and `sum` are the totals of the weighted `parameter_terms` over the elements that share the statistics.
template <class T, class Number>
void input_gradient(T& out, T x, T grad, double mean, double scale, auto weight, Number dot, Number sum, Number share) {
  const Standardizer<Number> standardize(mean, scale);
  const Number centred = fma(widen(grad), cast<Number>(weight), -sum * share);
  assign(out, fma(standardize(x), -dot * share, centred) * standardize.scale);
}

}  // namespace rushlight::cuda
