// The sign, exponent and neighbours of floating-point numbers.
#include "ops/float_parts.h"

#include "dispatch/pointwise.h"
#include "ops/arithmetic.h"
#include "ops/elementwise.h"
#include "ops/exponential.h"
#include "ops/logic.h"
#include "ops/precision.h"

namespace rushlight::ops {

const Op signbit{{
    .signature = "signbit(Tensor input)",
    .doc = "Which elements have their sign bit set, as -0 does.",
    .composite =
        [](const Tensor& input) {
          if (!is_floating(input.dtype()))
            return info(input.dtype()).is_signed ? input < 0 : zeros_like(input, DType::Bool);
          return has_sign_bit(input);
        },
}};

const Op frexp{{
    .signature = "frexp(Tensor input) -> (mantissa, exponent)",
    .doc = "Splits input into mantissa * 2 ** exponent, where the mantissa's size is at least 0.5 and below 1.",
    .composite = [](const Tensor& input) -> Tensors {
      check_floating_input(input);
      const Tensor exponent = binary_exponent(input);
      return {scale_binary(input, -exponent), to_dtype(exponent, DType::Int32)};
    },
}};

const Op ldexp{{
    .signature = "ldexp(Tensor input, Tensor other)",
    .doc = "input * 2 ** other.",
    .traits = InPlace,
    .composite =
        [](const Tensor& input, const Tensor& other) {
          if (!is_floating(input.dtype()) || is_floating(other.dtype())) return input * pow(2.0, other);
          return in_dtype(scale_binary(widened(input), other), input.dtype());
        },
}};

const Op binary_exponent{{
    .signature = "_binary_exponent(Tensor input)",
    .traits = Pointwise | FloatOnly | NoGradient | Internal,
}};

const Op scale_binary{{
    .signature = "_scale_binary(Tensor input, Tensor exponent)",
    .doc = "ldexp for whole exponents, which is exact even where the power of 2 itself is out of range.",
    .traits = Pointwise | FloatOnly | KeepsDtype | Internal,
    .saves = "exponent",
    .gradient = [](const Tensor& grad, const Tensor& /*input*/,
                   const Tensor& exponent) { return scale_binary(grad, exponent); },
}};

const Op nextafter{{
    .signature = "nextafter(Tensor input, Tensor other)",
    .doc = "The number next to input in the direction of other.",
    .traits = InPlace,
    .composite =
        [](const Tensor& input, const Tensor& other) {
          const DType dtype = result_type({input, other});
          return next_float(in_dtype(input, dtype), in_dtype(other, dtype));
        },
}};

const Op next_float{{
    .signature = "_nextafter(Tensor input, Tensor other)",
    .doc = "For two tensors of one dtype.",
    .traits = Pointwise | FloatOnly | Internal,
    .saves = "input, other",
    .gradient = [](const Backward& b, const Tensor& input, const Tensor& other) -> Tensors {
      return {where(eq(input, other), 0, b.grad()), zeros_like(b.grad())};
    },
}};

}  // namespace rushlight::ops
