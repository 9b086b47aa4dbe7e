#include "ops/fused_products.h"

#include <algorithm>
#include <array>
#include <map>

#include "dispatch/call.h"
#include "ops/activation.h"
#include "ops/arithmetic.h"
#include "ops/convolution.h"
#include "ops/exponential.h"
#include "ops/flops.h"
#include "ops/products.h"
#include "ops/reshape.h"

namespace rushlight::ops {
namespace {

std::map<std::pair<const Op*, DeviceType>, PackedForm (*)(Args)> packed_forms;

const Op* find_activation(std::string_view name) {
  static constexpr std::array kActivations{&relu,      &hardtanh, &clamp_min, &clamp_max,  &clamp_between, &leaky_relu,
                                           &elu,       &silu,     &hardswish, &exact_gelu, &tanh_gelu,     &hardsigmoid,
                                           &threshold, &sigmoid,  &tanh,      &softplus,   &mish};
  const auto* found = std::ranges::find(kActivations, name, &Op::name);
  return found != kActivations.end() ? *found : nullptr;
}

/// Returns `sums`, whose channels are along `dim`, or raises if the other arguments do not suit them.
Tensor checked(Tensor sums, int64_t dim, const Tensor& packed, Args args) {
  check<ErrorKind::NotImplemented>(is_floating(sums.dtype()), "not implemented for ", sums.dtype());
  check(!packed.defined() || (packed.dim() == 1 && packed.dtype() == DType::Float32),
        "a packed weight must be a float32 vector");
  const auto check_part = [&](const char* name, const Tensor& part, Ints shape) {
    if (!part.defined()) return;
    check(part.sizes() == shape && part.dtype() == sums.dtype(), "the result ", sums.sizes(), " of ", sums.dtype(),
          " needs its ", name, " of shape ", shape, ", but got ", part.sizes(), " of ", part.dtype());
  };
  const EpilogueArguments epilogue = EpilogueArguments::from(args);
  check_part("scale", epilogue.scale, {sums.size(dim)});
  check_part("shift", epilogue.shift, {sums.size(dim)});
  check_part("addend", epilogue.addend, sums.sizes());
  return sums;
}

/// `line` is the shape in which a scale or a shift broadcasts over the sums.
Tensor finished(Tensor sums, Ints line, Args args) {
  const EpilogueArguments epilogue = EpilogueArguments::from(args);
  if (epilogue.scale.defined()) sums = sums * reshape(epilogue.scale, line);
  if (epilogue.shift.defined()) sums = sums + reshape(epilogue.shift, line);
  if (epilogue.addend.defined()) sums = sums + epilogue.addend;
  if (epilogue.activation == nullptr) return sums;
  Values arguments{sums};
  arguments.extend(epilogue.numbers);
  return call(*epilogue.activation, arguments)[0];
}

Tensor planar_convolution_shape(const Tensor& input, const Tensor& weight, Ints stride, Ints padding, Ints dilation,
                                int64_t groups) {
  check(weight.dim() == 4, "expected a weight of 4 dimensions, but got ", weight.sizes());
  return convolution.shape({input, weight, Value(), stride, padding, dilation, groups})[0];
}

Tensor empty_packed(const Op& op, Args args) {
  return Tensor::empty({packed_form(op, args).numel}, DType::Float32, args[0].tensor().device());
}

}  // namespace

EpilogueArguments EpilogueArguments::from(Args args) {
  const Args own = args.last(kCount);
  const Op* activation = nullptr;
  if (!own[3].is_none()) {
    activation = find_activation(own[3].as<std::string_view>());
    check<ErrorKind::Value>(activation != nullptr, "'", own[3].as<std::string_view>(), "' is not an activation");
  }
  const int64_t count = activation != nullptr ? std::ssize(activation->schema().parameters) - 1 : 0;
  const Args numbers = own.from(4);
  for (int64_t i = 0; i < numbers.size(); ++i)
    check<ErrorKind::Value>(numbers[i].is_none() == (i >= count), "the activation takes ", count, " numbers");
  return {own[0].tensor(), own[1].tensor(), own[2].tensor(), activation, numbers.first(count)};
}

bool is_activation(const Op& op) { return op.has(Pointwise) && find_activation(op.name()) != nullptr; }

PackedForm packed_form(const Op& op, Args args) {
  const Tensor& weight = args[0].tensor();
  const auto form_of = packed_forms.find({&op, weight.device().type});
  const bool packs = form_of != packed_forms.end() && weight.dtype() == DType::Float32 && weight.numel() > 0;
  return packs ? form_of->second(args) : PackedForm();
}

void register_packed_form(const Op& op, DeviceType device, PackedForm (*form_of)(Args)) {
  packed_forms[{&op, device}] = form_of;
}

const Op fused_convolution{{
    .signature = "_fused_convolution(Tensor input, Tensor weight, Tensor? packed, int[] stride, int[] padding, "
                 "int[] dilation, int groups, Tensor? scale=None, Tensor? shift=None, Tensor? addend=None, "
                 "str? activation=None, float? first=None, float? second=None, float? third=None)",
    .traits = Internal,
    .shape =
        [](const Tensor& input, const Tensor& weight, const Tensor& packed, Ints stride, Ints padding, Ints dilation,
           int64_t groups, Args args) {
          return checked(planar_convolution_shape(input, weight, stride, padding, dilation, groups), 1, packed, args);
        },
    .composite =
        [](const Tensor& input, const Tensor& weight, const Tensor& /*packed*/, Ints stride, Ints padding,
           Ints dilation, int64_t groups, Args args) {
          fused_convolution.shape(args);
          return finished(convolution(input, weight, Tensor(), stride, padding, dilation, groups),
                          {weight.size(0), 1, 1}, args);
        },
    .flops = flops::layer,
}};

const Op gated_input_gradient{{
    .signature = "_gated_input_gradient(Tensor grad, Tensor weight, int[] size, int[] stride, int[] padding, "
                 "int[] dilation, int groups, Tensor? other_grad, Tensor rectified)",
    .doc = "A 2-d convolution's input gradient plus other_grad, except where rectified is not positive.",
    .traits = Internal,
    .shape =
        [](Args args) {
          Tensors results = convolution_input_gradient.shape(args);
          const Tensor& result = results[0];
          check(result.dim() == 4 && result.dtype() == DType::Float32, "expected float32 images, but got ",
                result.sizes(), " of ", result.dtype());
          for (const Value& own : args.last(2)) {
            check(own.is_none() || (own.tensor().sizes() == result.sizes() && own.tensor().dtype() == result.dtype()),
                  "expected other_grad and rectified to be float32 of the shape ", result.sizes());
          }
          return results;
        },
    .composite =
        [](Args args) {
          const Args own = args.last(2);
          const Tensor grad = call(convolution_input_gradient, args.first(args.size() - own.size()))[0];
          return threshold_backward(own[0].is_none() ? grad : grad + own[0], own[1], 0);
        },
    .flops = [](Args args, TensorList results) { return convolution_input_gradient.flops(args, results); },
}};

const Op fused_product{{
    .signature = "_fused_product(Tensor input, Tensor other, Tensor? packed, bool transposes, Tensor? scale=None, "
                 "Tensor? shift=None, Tensor? addend=None, str? activation=None, float? first=None, "
                 "float? second=None, float? third=None)",
    .doc = "matmul, or linear if it transposes other.",
    .traits = Internal,
    .shape =
        [](const Tensor& input, const Tensor& other, const Tensor& packed, bool transposes, Args args) {
          check(other.dim() >= 2, "expected one or more matrices on the right, but got ", other.sizes());
          return checked((transposes ? affine.shape({input, other, Value()}) : matmul.shape({input, other}))[0], -1,
                         packed, args);
        },
    .composite =
        [](const Tensor& input, const Tensor& other, const Tensor& /*packed*/, bool transposes, Args args) {
          fused_product.shape(args);
          const Tensor sums = transposes ? affine(input, other, Tensor()) : matmul(input, other);
          return finished(sums, {sums.size(-1)}, args);
        },
    .flops = flops::matrix_product,
}};

const Op pack_filters{{
    .signature = "_pack_filters(Tensor weight, int[] input_size, int[] stride, int[] padding, int[] dilation, "
                 "int groups)",
    .traits = Internal | NoGradient,
    .shape =
        [](const Tensor& weight, Ints input_size, Ints stride, Ints padding, Ints dilation, int64_t groups, Args args) {
          const Tensor input = Tensor::empty(input_size, weight.dtype(), {DeviceType::Meta});
          planar_convolution_shape(input, weight, stride, padding, dilation, groups);
          return empty_packed(pack_filters, args);
        },
}};

const Op pack_factor{{
    .signature = "_pack_factor(Tensor other, int rows, bool transposes)",
    .doc = "For a left factor of this many rows, over all of its batch.",
    .traits = Internal | NoGradient,
    .shape =
        [](const Tensor& other, int64_t rows, Args args) {
          check(other.dim() == 2 && rows >= 0, "expected a matrix and a number of rows, but got ", other.sizes(),
                " and ", rows);
          return empty_packed(pack_factor, args);
        },
}};

}  // namespace rushlight::ops
