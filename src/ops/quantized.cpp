#include "ops/quantized.h"

#include <cfloat>
#include <cmath>

#include "dispatch/call.h"
#include "ops/arithmetic.h"
#include "ops/convolution.h"
#include "ops/copy.h"
#include "ops/extremes.h"
#include "ops/flops.h"
#include "ops/format.h"
#include "ops/products.h"
#include "ops/reshape.h"
#include "ops/rounding.h"
#include "ops/views.h"

namespace rushlight::ops {
namespace {

constexpr int64_t kLargestByte = 255;
constexpr int64_t kMiddleByte = 128;

Tensor as_float(const Tensor& tensor) { return to_dtype(tensor, DType::Float32); }

void check_grid(double scale, int64_t zero) {
  check<ErrorKind::Value>(scale >= FLT_MIN && scale <= FLT_MAX && zero >= 0 && zero <= kLargestByte,
                          "expected a positive scale and a zero point from 0 to 255, but got ", scale, " and ", zero);
}

Tensor per_filter(const Tensor& values, int64_t rank) {
  Dims shape(rank, 1);
  shape[0] = -1;
  return view(values, shape);
}

Tensor float_layer(const Int8Layer& layer, const Tensor& input, const Tensor& weight, const Tensor& bias) {
  if (layer.is_linear()) return affine(input, weight, bias);
  return convolution(input, weight, bias, layer.stride, layer.padding, layer.dilation, layer.groups);
}

/// Checks the arguments, and gives the floating-point layer's result on the meta device.
Tensor model_of_result(const Int8Layer& layer) {
  check(layer.input.dtype() == DType::UInt8 && layer.weight.dtype() == DType::Int8,
        "expected a uint8 input and an int8 weight, but got ", layer.input.dtype(), " and ", layer.weight.dtype());
  check(layer.is_linear() || layer.weight.dim() == 4, "expected a weight of 2 or 4 dimensions, but got ",
        layer.weight.sizes());
  for (const Tensor* vector : {&layer.weight_scales, &layer.bias}) {
    check(!vector->defined() || (vector->dtype() == DType::Float32 && vector->sizes() == layer.weight.sizes().first(1)),
          "the scales and the bias must be float32, with an element for each filter of the weight ",
          layer.weight.sizes());
  }
  check_grid(layer.input_scale, layer.input_zero);
  check_grid(layer.residual_scale, layer.residual_zero);
  check_grid(layer.output_scale.value_or(1), layer.output_zero);
  check(layer.low.value_or(-INFINITY) <= layer.high.value_or(INFINITY), "the lower bound is above the upper one");
  const auto on_meta = [](const Tensor& tensor) {
    return Tensor::empty_strided(tensor.sizes(), tensor.strides(), DType::Float32, {DeviceType::Meta});
  };
  const Tensor input = on_meta(layer.input);
  const Tensor weight = on_meta(layer.weight);
  Tensor result =
      layer.is_linear()
          ? affine.shape({input, weight, {}})[0]
          : convolution.shape({input, weight, {}, layer.stride, layer.padding, layer.dilation, layer.groups})[0];
  if (layer.residual.defined()) {
    check(layer.residual.sizes() == result.sizes() &&
              layer.residual.dtype() == (layer.output_scale ? DType::UInt8 : DType::Float32),
          "the residual must have the result's shape ", result.sizes(), " and dtype, but is ", layer.residual.dtype(),
          " of shape ", layer.residual.sizes());
  }
  return result;
}

Tensor compute_layer(Args args) {
  const Int8Layer layer(args);
  if (layer.input.device().type == DeviceType::CPU && int8_support.takes != nullptr && int8_support.takes(layer)) {
    return call(int8_layer_kernel, args)[0];
  }
  model_of_result(layer);
  const Tensor weight = as_float(layer.weight) * per_filter(layer.weight_scales, layer.weight.dim());
  Tensor result =
      float_layer(layer, dequantize_bytes(layer.input, layer.input_scale, layer.input_zero), weight, layer.bias);
  if (layer.residual.defined()) {
    add.in_place(result, layer.output_scale
                             ? dequantize_bytes(layer.residual, layer.residual_scale, layer.residual_zero)
                             : layer.residual);
  }
  if (layer.low || layer.high) result = clamp(result, layer.low, layer.high);
  return layer.output_scale ? quantize_bytes(result, *layer.output_scale, layer.output_zero) : result;
}

#define RUSHLIGHT_INT8_PARAMETERS                                                                                   \
  "(Tensor input, Tensor weight, Tensor weight_scales, Tensor? bias, Tensor? residual, float input_scale, int "     \
  "input_zero, bool is_narrow, int[]? stride=None, int[]? padding=None, int[]? dilation=None, int groups=1, float " \
  "residual_scale=1, int residual_zero=0, float? low=None, float? high=None, float? output_scale=None, int "        \
  "output_zero=0)"

}  // namespace

Int8Layer::Int8Layer(Args args)
    : input(args[0].tensor()),
      weight(args[1].tensor()),
      weight_scales(args[2].tensor()),
      bias(args[3].tensor()),
      residual(args[4].tensor()),
      input_scale(args[5].as<double>()),
      input_zero(args[6].as<int64_t>()),
      is_narrow(args[7].as<bool>()),
      stride(args[8].ints()),
      padding(args[9].ints()),
      dilation(args[10].ints()),
      groups(args[11].as<int64_t>()),
      residual_scale(args[12].as<double>()),
      residual_zero(args[13].as<int64_t>()),
      low(args[14].as<std::optional<double>>()),
      high(args[15].as<std::optional<double>>()),
      output_scale(args[16].as<std::optional<double>>()),
      output_zero(args[17].as<int64_t>()) {}

const Op quantize_bytes{{
    .signature = "_quantize(Tensor input, float scale, int zero_point)",
    .doc = "The nearest byte to input / scale + zero_point.",
    .traits = Internal | NoGradient,
    .composite =
        [](const Tensor& input, double scale, int64_t zero) {
          check_grid(scale, zero);
          return to_dtype(clamp(round(detach(input) * (1 / scale)) + zero, 0, kLargestByte), DType::UInt8);
        },
}};

const Op dequantize_bytes{{
    .signature = "_dequantize(Tensor input, float scale, int zero_point)",
    .traits = Internal | NoGradient,
    .composite = [](const Tensor& input, double scale, int64_t zero) { return (as_float(input) - zero) * scale; },
}};

const Op quantize_weight{{
    .signature = "_quantize_weight(Tensor weight, bool is_narrow) -> (values, scales)",
    .doc = "Each filter as int8, symmetric about zero, with the scale that takes in its largest element.",
    .traits = Internal | NoGradient,
    .composite = [](const Tensor& given, bool is_narrow) -> Tensors {
      const Tensor weight = as_float(detach(given));
      const int64_t largest = is_narrow ? kLargestNarrowWeight : INT8_MAX;
      const Tensor scales = clamp_min(amax(flatten(abs(weight), 1), Ints{1}) / largest, FLT_MIN);
      return {to_dtype(round(weight / per_filter(scales, weight.dim())), DType::Int8), scales};
    },
}};

const Op int8_layer{{
    .signature = "_int8_layer" RUSHLIGHT_INT8_PARAMETERS,
    .doc = "A linear layer or a 2-d convolution, plus the residual, clamped between low and high. The result and the "
           "residual are bytes if there is an output_scale, and otherwise float32.",
    .traits = Internal | NoGradient,
    .composite = compute_layer,
}};

const Op int8_layer_kernel{{
    .signature = "_int8_layer_kernel" RUSHLIGHT_INT8_PARAMETERS,
    .traits = Internal | NoGradient,
    .shape =
        [](Args args) {
          const Int8Layer layer(args);
          const Tensor model = model_of_result(layer);
          const Arrangement arrangement = layer.is_linear()             ? Arrangement::Plain
                                          : model.looks_channels_last() ? Arrangement::Strided
                                                                        : Arrangement::Hidden;
          return empty_in(arrangement, model.sizes(), layer.output_scale ? DType::UInt8 : DType::Float32,
                          layer.input.device());
        },
    .flops = flops::layer,
}};

const Op dynamic_int8_linear{{
    .signature =
        "_dynamic_int8_linear(Tensor input, Tensor weight, Tensor weight_scales, Tensor? bias, bool is_narrow)",
    .doc = "A linear layer that quantizes each row of its input by that row's own range.",
    .traits = Internal | NoGradient,
    .composite =
        [](const Tensor& given, const Tensor& weight, const Tensor& scales, const Tensor& bias, bool is_narrow) {
          check(is_floating(given.dtype()) && given.dim() > 0,
                "expected a floating-point input with features, but got ", given.dtype(), " of shape ", given.sizes());
          const Tensor input = as_float(detach(given));
          const Tensor steps = clamp_min(amax(abs(input), Ints{-1}, true) / INT8_MAX, FLT_MIN);
          const Tensor bytes = quantize_bytes(input / steps, 1.0, kMiddleByte);
          const Tensor sums = int8_layer(bytes, weight, scales, Tensor(), Tensor(), 1.0, kMiddleByte, is_narrow);
          return to_dtype(bias.defined() ? addcmul(detach(bias), sums, steps) : sums * steps, given.dtype());
        },
}};

}  // namespace rushlight::ops
