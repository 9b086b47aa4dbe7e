// Layers on 8-bit integers. An activation is `(byte - zero) * scale`, and a weight is an int8 times its filter's scale.
#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op quantize_bytes, dequantize_bytes, quantize_weight, int8_layer, int8_layer_kernel, dynamic_int8_linear;

/// Without VNNI, two products are added in 16 bits, which holds them only if the weights are no larger than this.
inline constexpr int64_t kLargestNarrowWeight = 64;

/// The arguments of `int8_layer` by name.
struct Int8Layer {
  explicit Int8Layer(Args args);

  bool is_linear() const { return weight.dim() == 2; }

  const Tensor& input;
  const Tensor& weight;
  const Tensor& weight_scales;
  const Tensor& bias;
  const Tensor& residual;
  double input_scale;
  int64_t input_zero;
  bool is_narrow;
  Ints stride;
  Ints padding;
  Ints dilation;
  int64_t groups;
  double residual_scale;
  int64_t residual_zero;
  std::optional<double> low;
  std::optional<double> high;
  std::optional<double> output_scale;
  int64_t output_zero;
};

/// What the CPU's back end can do. A layer that it does not take is computed in floating point.
struct Int8Support {
  bool (*takes)(const Int8Layer& layer) = nullptr;
  /// Whether it is quick only for narrow weights.
  bool (*needs_narrow_weights)() = nullptr;
};
inline constinit Int8Support int8_support;

}  // namespace rushlight::ops
