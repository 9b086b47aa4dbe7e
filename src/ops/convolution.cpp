#include "ops/convolution.h"

#include <algorithm>

#include "ops/arithmetic.h"
#include "ops/complex.h"
#include "ops/copy.h"
#include "ops/flops.h"
#include "ops/format.h"
#include "ops/padding.h"
#include "ops/reshape.h"
#include "ops/sum.h"
#include "ops/views.h"

namespace rushlight::ops {
namespace {

// Keeps every product of an option and a size within 64 bits.
constexpr int64_t kLargestOption = INT32_MAX;

struct Options {
  Ints stride;
  Ints padding;
  Ints dilation;
  int64_t groups;
};

void check_range(const char* name, Ints values, int64_t count, int64_t lowest) {
  check(values.size() == count, name, " must have ", count, " entries, but got ", values);
  for (const int64_t value : values) {
    check(value >= lowest && value <= kLargestOption, name, lowest > 0 ? " must be positive" : " cannot be negative",
          " and must fit 32 bits, but got ", values);
  }
}

void check_options(Ints weight, const Options& options) {
  const int64_t spatial = weight.size() - 2;
  check_range("stride", options.stride, spatial, 1);
  check_range("padding", options.padding, spatial, 0);
  check_range("dilation", options.dilation, spatial, 1);
  check_range("the kernel size", weight.from(2), spatial, 1);
  check(options.groups > 0 && weight[0] >= options.groups && weight[0] % options.groups == 0, "the ", weight[0],
        " filters of the weight ", weight, " do not divide into ", options.groups, " groups");
}

/// The result's shape, for any number of spatial dimensions. Raises unless the arguments suit each other.
Dims output_shape(Ints input, Ints weight, const Options& options) {
  const int64_t spatial = weight.size() - 2;
  check(input.size() == weight.size(), "the input ", input, " and the weight ", weight, " differ in rank");
  check_options(weight, options);
  const int64_t channels = weight[1] * options.groups;
  check(input[1] == channels, "the weight ", weight, " expects ", channels, " input channels, but the input ", input,
        " has ", input[1], ".",
        spatial == 2 && input.back() == channels ? "\nIf the channels come last, call input.permute(0, 3, 1, 2)." : "");
  Dims shape{input[0], weight[0]};
  for (int64_t i = 0; i < spatial; ++i) {
    const int64_t padded = input[2 + i] + 2 * options.padding[i];
    const int64_t reach = (weight[2 + i] - 1) * options.dilation[i] + 1;
    check(input[2 + i] > 0 || input[0] == 0, "only the batch may be empty, but the input is ", input);
    check(reach <= padded, "the kernel size ", weight.from(2), " with dilation ", options.dilation,
          " can't be greater than the input size ", input.from(2), " with padding ", options.padding);
    shape.push_back((padded - reach) / options.stride[i] + 1);
  }
  return shape;
}

/// The kernels work channels-last. That shows in the strides only if it does in those of an argument.
Tensor allocate_result(Ints shape, const Tensor& a, const Tensor& b) {
  check(a.dtype() == b.dtype(), "the input and the weight should have the same dtype, but got ", a.dtype(), " and ",
        b.dtype());
  check<ErrorKind::NotImplemented>(a.dtype() != DType::Bool, "not implemented for bool");
  const bool shows = a.looks_channels_last() || b.looks_channels_last();
  return empty_in(shows ? Arrangement::Strided : Arrangement::Hidden, shape, a.dtype(), a.device());
}

void check_kernel_rank(Ints weight) {
  check(weight.size() == 4 || weight.size() == 5, "expected a weight of 4 or 5 dimensions, but got ", weight);
}

void check_bias(const Tensor& bias, int64_t channels, const Tensor& input, const Tensor& weight) {
  if (!bias.defined()) return;
  check(bias.dim() == 1 && bias.size(0) == channels, "the weight ", weight.sizes(), " needs a bias of ", channels,
        " elements, but its shape is ", bias.sizes());
  check(bias.dtype() == input.dtype(), "the input and the bias should have the same dtype, but got ", input.dtype(),
        " and ", bias.dtype());
}

void check_gradient(const Tensor& grad, Ints input, Ints weight, const Options& options) {
  check_kernel_rank(weight);
  const Dims shape = output_shape(input, weight, options);
  check(grad.sizes() == shape, "expected a gradient of shape ", shape, ", but got ", grad.sizes());
}

Dims with_leading(int64_t first, Ints rest) {
  Dims values{first};
  values.extend(rest);
  return values;
}

/// A bias in the shape that broadcasts over `result`.
Tensor along_channels(const Tensor& bias, const Tensor& result) {
  return view(bias, with_leading(bias.size(0), Dims(result.dim() - 2, 1)));
}

/// Sequences as images of one row. PyTorch's 1-d results are always contiguous, whatever the input's strides would
/// suggest once it has a height.
Tensor as_row(const Tensor& sequences) {
  // Channels that are innermost are where the kernels want them. A height with the stride 1 keeps that from showing.
  if (sequences.stride(1) == 1 && sequences.size(1) > 1 && !sequences.is_contiguous())
    return transpose(unsqueeze(sequences, 3), 2, 3);
  return unsqueeze(contiguous(sequences), 2);
}

void check_ranks(const Tensor& input, const Tensor& weight, int64_t spatial) {
  check(input.dim() == spatial + 1 || input.dim() == spatial + 2, "expected an input of ", spatial + 1,
        " (unbatched) or ", spatial + 2, " (batched) dimensions, but its shape is ", input.sizes());
  check(weight.dim() == spatial + 2, "expected a weight of ", spatial + 2, " dimensions, but its shape is ",
        weight.sizes());
}

template <int64_t Spatial>
Tensor convolve(const Tensor& input, const Tensor& weight, const Tensor& bias, Ints stride, Ints padding, Ints dilation,
                int64_t groups) {
  check_ranks(input, weight, Spatial);
  if (input.dim() == Spatial + 1)
    return squeeze(convolve<Spatial>(unsqueeze(input, 0), weight, bias, stride, padding, dilation, groups), 0);
  const Dims strides = per_dimension("stride", stride, Spatial);
  const Dims paddings = per_dimension("padding", padding, Spatial);
  const Dims dilations = per_dimension("dilation", dilation, Spatial);
  if (Spatial > 1) return convolution(input, weight, bias, strides, paddings, dilations, groups);
  output_shape(input.sizes(), weight.sizes(),
               {strides, paddings, dilations, groups});  // so that errors show the user's shapes
  return squeeze(convolution(as_row(input), as_row(weight), bias, with_leading(1, strides), with_leading(0, paddings),
                             with_leading(1, dilations), groups),
                 2);
}

template <int64_t Spatial>
Tensor convolve_named(const Tensor& input, const Tensor& weight, const Tensor& bias, Ints stride,
                      std::string_view padding, Ints dilation, int64_t groups) {
  check(padding == "valid" || padding == "same", "padding must be 'valid', 'same' or integers, but got '", padding,
        "'");
  if (padding == "valid") return convolve<Spatial>(input, weight, bias, stride, {0}, dilation, groups);
  check_ranks(input, weight, Spatial);
  check(per_dimension("stride", stride, Spatial) == Dims(Spatial, 1),
        "padding='same' is not supported with the stride ", stride);
  const Dims dilations = per_dimension("dilation", dilation, Spatial);
  check_range("dilation", dilations, Spatial, 1);
  check_range("the kernel size", weight.sizes().from(2), Spatial, 1);
  // An odd total leaves one more zero after the data than before it.
  Dims both_sides;
  Dims extra;
  for (int64_t i = Spatial - 1; i >= 0; --i) {
    const int64_t total = (weight.size(2 + i) - 1) * dilations[i];
    both_sides.insert(0, total / 2);
    extra.extend({0, total % 2});
  }
  const bool is_even = extra == Dims(2 * Spatial, 0);
  return convolve<Spatial>(is_even ? input : constant_pad(input, extra), weight, bias, stride, both_sides, dilations,
                           groups);
}

/// The shape of a transposed convolution's result. Raises unless the arguments suit each other.
Dims transposed_shape(Ints input, Ints weight, const Options& options, Ints output_padding) {
  const int64_t spatial = weight.size() - 2;
  check_options(weight, options);
  check_range("output_padding", output_padding, spatial, 0);
  check(input[1] == weight[0], "the weight ", weight, " expects ", weight[0], " input channels, but the input ", input,
        " has ", input[1]);
  Dims shape{input[0], checked_numel({weight[1], options.groups})};
  for (int64_t i = 0; i < spatial; ++i) {
    check(output_padding[i] < std::max(options.stride[i], options.dilation[i]), "the output_padding ", output_padding,
          " must be smaller than the stride ", options.stride, " or the dilation ", options.dilation);
    check(input[2 + i] > 0, "only the batch may be empty, but the input is ", input);
    check(input[2 + i] <= INT64_MAX / 4 / options.stride[i], "the stride ", options.stride,
          " overflows the result's size");
    shape.push_back((input[2 + i] - 1) * options.stride[i] + (weight[2 + i] - 1) * options.dilation[i] + 1 +
                    output_padding[i] - 2 * options.padding[i]);
    check(shape.back() > 0, "the padding ", options.padding, " leaves nothing of the result for the input ", input,
          " and the weight ", weight);
  }
  return shape;
}

template <int64_t Spatial>
Tensor convolve_transposed(const Tensor& input, const Tensor& weight, const Tensor& bias, Ints stride, Ints padding,
                           Ints output_padding, int64_t groups, Ints dilation) {
  check_ranks(input, weight, Spatial);
  if (input.dim() == Spatial + 1) {
    return squeeze(convolve_transposed<Spatial>(unsqueeze(input, 0), weight, bias, stride, padding, output_padding,
                                                groups, dilation),
                   0);
  }
  const Dims strides = per_dimension("stride", stride, Spatial);
  const Dims paddings = per_dimension("padding", padding, Spatial);
  const Dims extras = per_dimension("output_padding", output_padding, Spatial);
  const Dims dilations = per_dimension("dilation", dilation, Spatial);
  const Dims shape = transposed_shape(input.sizes(), weight.sizes(), {strides, paddings, dilations, groups}, extras);
  check_bias(bias, shape[1], input, weight);
  if constexpr (Spatial == 1) {
    return squeeze(
        convolve_transposed<2>(as_row(input), as_row(weight), bias, with_leading(1, strides), with_leading(0, paddings),
                               with_leading(0, extras), groups, with_leading(1, dilations)),
        2);
  }
  // An output_padding of a whole stride makes room for a window that the input has no element for.
  Dims missing;
  for (int64_t i = Spatial - 1; i >= 0; --i) missing.extend({0, extras[i] / strides[i]});
  const Tensor whole = missing == Dims(2 * Spatial, 0) ? input : constant_pad(input, missing);
  const Tensor result = convolution_input_gradient(whole, weight, shape, strides, paddings, dilations, groups);
  if (bias.defined()) add.in_place(result, along_channels(bias, result));
  return result;
}

}  // namespace

const Op convolution{{
    .signature = "_convolution(Tensor input, Tensor weight, Tensor? bias, int[] stride, int[] padding, int[] dilation, "
                 "int groups)",
    .traits = Internal,
    .shape =
        [](const Tensor& input, const Tensor& weight, const Tensor& bias, Ints stride, Ints padding, Ints dilation,
           int64_t groups) {
          check_kernel_rank(weight.sizes());
          const Dims shape = output_shape(input.sizes(), weight.sizes(), {stride, padding, dilation, groups});
          check_bias(bias, shape[1], input, weight);
          return allocate_result(shape, input, weight);
        },
    .saves = "weight for input, input for weight",
    .gradient = [](const Backward& b, const Tensor& input, const Tensor& weight, const Tensor& /*bias*/, Ints stride,
                   Ints padding, Ints dilation, int64_t groups) -> Tensors {
      Tensors grads(3);
      if (b.needs(2)) grads[2] = sum(b.grad(), Ints({0, 2, 3, 4}).first(input.dim() - 1));
      if (b.needs(1))
        grads[1] = convolution_weight_gradient(b.grad(), input, weight.sizes(), stride, padding, dilation, groups);
      // Last, so that it is still in cache when the next node reads it.
      if (b.needs(0))
        grads[0] = convolution_input_gradient(b.grad(), weight, input.sizes(), stride, padding, dilation, groups);
      return grads;
    },
    .on_complex =
        [](const Tensor& input, const Tensor& weight, const Tensor& bias, Ints stride, Ints padding, Ints dilation,
           int64_t groups) {
          convolution.shape({input, weight, bias, stride, padding, dilation, groups});
          const Tensor result = complex_product(input, weight, [&](const Tensor& x, const Tensor& w) {
            return convolution(x, w, Tensor(), stride, padding, dilation, groups);
          });
          return bias.defined() ? result + along_channels(bias, result) : result;
        },
    .flops = flops::layer,
}};

const Op convolution_input_gradient{{
    .signature = "_convolution_input_gradient(Tensor grad, Tensor weight, int[] size, int[] stride, int[] padding, "
                 "int[] dilation, int groups)",
    .traits = Internal,
    .shape =
        [](const Tensor& grad, const Tensor& weight, Ints size, Ints stride, Ints padding, Ints dilation,
           int64_t groups) {
          check_gradient(grad, size, weight.sizes(), {stride, padding, dilation, groups});
          return allocate_result(size, grad, weight);
        },
    .saves = "weight for grad, grad for weight",
    .gradient = [](const Backward& b, const Tensor& grad, const Tensor& weight, Ints /*size*/, Ints stride,
                   Ints padding, Ints dilation, int64_t groups) -> Tensors {
      return {b.needs(0) ? convolution(b.grad(), weight, Tensor(), stride, padding, dilation, groups) : Tensor(),
              b.needs(1)
                  ? convolution_weight_gradient(grad, b.grad(), weight.sizes(), stride, padding, dilation, groups)
                  : Tensor()};
    },
    .on_complex =
        [](const Tensor& grad, const Tensor& weight, Ints size, Ints stride, Ints padding, Ints dilation,
           int64_t groups) {
          convolution_input_gradient.shape({grad, weight, size, stride, padding, dilation, groups});
          return complex_product(grad, weight, [&](const Tensor& g, const Tensor& w) {
            return convolution_input_gradient(g, w, size, stride, padding, dilation, groups);
          });
        },
    .flops = [](Args args, TensorList) { return flops::weighted_sums(args[0].tensor(), args[1].tensor()); },
}};

const Op convolution_weight_gradient{{
    .signature = "_convolution_weight_gradient(Tensor grad, Tensor input, int[] size, int[] stride, int[] padding, "
                 "int[] dilation, int groups)",
    .traits = Internal,
    .shape =
        [](const Tensor& grad, const Tensor& input, Ints size, Ints stride, Ints padding, Ints dilation,
           int64_t groups) {
          check_gradient(grad, input.sizes(), size, {stride, padding, dilation, groups});
          return allocate_result(size, grad, input);
        },
    .saves = "input for grad, grad for input",
    .gradient = [](const Backward& b, const Tensor& grad, const Tensor& input, Ints /*size*/, Ints stride, Ints padding,
                   Ints dilation, int64_t groups) -> Tensors {
      return {b.needs(0) ? convolution(input, b.grad(), Tensor(), stride, padding, dilation, groups) : Tensor(),
              b.needs(1) ? convolution_input_gradient(grad, b.grad(), input.sizes(), stride, padding, dilation, groups)
                         : Tensor()};
    },
    .flops = [](Args args, TensorList results) { return flops::weighted_sums(args[0].tensor(), results[0]); },
}};

const Op conv1d{{
    .signature = "conv1d(Tensor input, Tensor weight, Tensor? bias=None, int[] stride=1, int[] padding=0, int[] "
                 "dilation=1, int groups=1)",
    .doc = "Slides weight [out, in / groups, width] along input [batch, in, length], and adds bias.",
    .traits = FunctionOnly | CastsLow,
    .composite = convolve<1>,
}};

const Op conv1d_named{{
    .signature = "conv1d(Tensor input, Tensor weight, Tensor? bias=None, int[] stride=1, str padding='valid', int[] "
                 "dilation=1, int groups=1)",
    .doc = "With padding='same' the result is as long as the input.",
    .traits = FunctionOnly | CastsLow,
    .composite = convolve_named<1>,
}};

const Op conv2d{{
    .signature = "conv2d(Tensor input, Tensor weight, Tensor? bias=None, int[] stride=1, int[] padding=0, int[] "
                 "dilation=1, int groups=1)",
    .doc = "Slides weight [out, in / groups, height, width] over input [batch, in, height, width], and adds bias.",
    .traits = FunctionOnly | CastsLow,
    .composite = convolve<2>,
}};

const Op conv2d_named{{
    .signature = "conv2d(Tensor input, Tensor weight, Tensor? bias=None, int[] stride=1, str padding='valid', int[] "
                 "dilation=1, int groups=1)",
    .doc = "With padding='same' the result is as high and wide as the input.",
    .traits = FunctionOnly | CastsLow,
    .composite = convolve_named<2>,
}};

const Op conv3d{{
    .signature = "conv3d(Tensor input, Tensor weight, Tensor? bias=None, int[] stride=1, int[] padding=0, int[] "
                 "dilation=1, int groups=1)",
    .doc = "Slides weight [out, in / groups, depth, height, width] through input [batch, in, depth, height, width], "
           "and adds bias.",
    .traits = FunctionOnly | CastsLow,
    .composite = convolve<3>,
}};

const Op conv3d_named{{
    .signature = "conv3d(Tensor input, Tensor weight, Tensor? bias=None, int[] stride=1, str padding='valid', int[] "
                 "dilation=1, int groups=1)",
    .doc = "With padding='same' the result is as deep, high and wide as the input.",
    .traits = FunctionOnly | CastsLow,
    .composite = convolve_named<3>,
}};

const Op conv_transpose1d{{
    .signature = "conv_transpose1d(Tensor input, Tensor weight, Tensor? bias=None, int[] stride=1, int[] padding=0, "
                 "int[] output_padding=0, int groups=1, int[] dilation=1)",
    .doc = "The adjoint of conv1d with weight [in, out / groups, width], plus bias.",
    .traits = FunctionOnly | CastsLow,
    .composite = convolve_transposed<1>,
}};

const Op conv_transpose2d{{
    .signature = "conv_transpose2d(Tensor input, Tensor weight, Tensor? bias=None, int[] stride=1, int[] padding=0, "
                 "int[] output_padding=0, int groups=1, int[] dilation=1)",
    .doc = "The adjoint of conv2d with weight [in, out / groups, height, width], plus bias.",
    .traits = FunctionOnly | CastsLow,
    .composite = convolve_transposed<2>,
}};

const Op conv_transpose3d{{
    .signature = "conv_transpose3d(Tensor input, Tensor weight, Tensor? bias=None, int[] stride=1, int[] padding=0, "
                 "int[] output_padding=0, int groups=1, int[] dilation=1)",
    .doc = "The adjoint of conv3d with weight [in, out / groups, depth, height, width], plus bias.",
    .traits = FunctionOnly | CastsLow,
    .composite = convolve_transposed<3>,
}};

const Op any_convolution{{
    .signature = "convolution(Tensor input, Tensor weight, Tensor? bias, int[] stride, int[] padding, int[] dilation, "
                 "bool transposed, int[] output_padding, int groups)",
    .doc = "A plain or transposed convolution of a batch, in as many dimensions as the weight implies.",
    .traits = FunctionOnly,
    .composite =
        [](const Tensor& input, const Tensor& weight, const Tensor& bias, Ints stride, Ints padding, Ints dilation,
           bool transposed, Ints output_padding, int64_t groups) {
          check(weight.dim() >= 3 && weight.dim() <= 5 && input.dim() == weight.dim(),
                "expected an input and a weight that both have 3, 4 or 5 dimensions, but got ", input.sizes(), " and ",
                weight.sizes());
          constexpr std::array kPlain{convolve<1>, convolve<2>, convolve<3>};
          constexpr std::array kTransposed{convolve_transposed<1>, convolve_transposed<2>, convolve_transposed<3>};
          if (!transposed) return kPlain[weight.dim() - 3](input, weight, bias, stride, padding, dilation, groups);
          return kTransposed[weight.dim() - 3](input, weight, bias, stride, padding, output_padding, groups, dilation);
        },
}};

const Op conv_tbc{{
    .signature = "conv_tbc(Tensor input, Tensor weight, Tensor bias, int pad=0)",
    .doc = "conv1d for input [time, batch, in] and weight [width, in, out].",
    .traits = FunctionOnly | CastsLow,
    .composite =
        [](const Tensor& input, const Tensor& weight, const Tensor& bias, int64_t pad) {
          check(input.dim() == 3 && weight.dim() == 3, "expected an input and a weight of 3 dimensions, but got ",
                input.sizes(), " and ", weight.sizes());
          const Tensor result = conv1d(permute(input, Dims{1, 2, 0}), permute(weight, Dims{2, 1, 0}), bias, 1, pad);
          return contiguous(permute(result, Dims{2, 0, 1}));
        },
}};

}  // namespace rushlight::ops
