// Comparisons, selection by a mask, and logical and bitwise operators.
#include "ops/logic.h"

#include <limits>

#include "ops/arithmetic.h"
#include "ops/complex.h"
#include "ops/copy.h"
#include "ops/elementwise.h"

namespace rushlight::ops {
namespace {

constexpr uint32_t kComparison = Pointwise | BoolResult | InPlace;
constexpr uint32_t kLogical = kComparison | IgnoresSign | NoGradient;
constexpr uint32_t kBitwise = Pointwise | IntegerOnly | InPlace;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

void check_is_mask(const char* name, const Tensor& mask) {
  check(mask.dtype() == DType::Bool, "expected ", name, " to be a boolean tensor, but got ", mask.dtype());
}

Tensor truth(const Tensor& input) { return input.dtype() == DType::Bool ? input : to_dtype(input, DType::Bool); }

Tensor equals_infinity(const Tensor& input, double infinity) {
  check_is_real(input);
  return is_floating(input.dtype()) ? eq(input, infinity) : zeros_like(input, DType::Bool);
}

}  // namespace

const Op eq{{.signature = "eq(Tensor input, Operand other)",
             .doc = "input == other.",
             .traits = kComparison | IgnoresSign | Complex}};
const Op ne{{.signature = "ne(Tensor input, Operand other)",
             .doc = "input != other.",
             .aliases = "not_equal",
             .traits = kComparison | IgnoresSign | Complex}};
const Op lt{{.signature = "lt(Tensor input, Operand other)",
             .doc = "input < other.",
             .aliases = "less",
             .traits = kComparison}};
const Op le{{.signature = "le(Tensor input, Operand other)",
             .doc = "input <= other.",
             .aliases = "less_equal",
             .traits = kComparison}};
const Op gt{{.signature = "gt(Tensor input, Operand other)",
             .doc = "input > other.",
             .aliases = "greater",
             .traits = kComparison}};
const Op ge{{.signature = "ge(Tensor input, Operand other)",
             .doc = "input >= other.",
             .aliases = "greater_equal",
             .traits = kComparison}};

const Op where{{
    .signature = "where(Tensor condition, Operand input, Operand other)",
    .doc = "input where condition holds, and other elsewhere.",
    .traits = Pointwise | IgnoresSign | FunctionOnly | Complex,
    .check =
        [](const Tensor& condition, const Value& input, const Value& other) {
          check_is_mask("the condition", condition);
          if (input.is_number() || other.is_number()) check_numbers_fit({input, other});
        },
    .saves = "condition",
    .gradient = [](const Backward& b, const Tensor& condition) -> Tensors {
      return {{},
              b.needs(1) ? where(condition, b.grad(), 0) : Tensor(),
              b.needs(2) ? where(condition, 0, b.grad()) : Tensor()};
    },
}};

const Op where_method{{
    .signature = "where(Tensor input, Tensor condition, Operand other)",
    .doc = "This tensor where condition holds, and other elsewhere.",
    .traits = MethodOnly,
    .composite = [](const Tensor& input, const Tensor& condition,
                    const Value& other) { return where(condition, input, other); },
}};

const Op masked_fill{{
    .signature = "masked_fill(Tensor input, Tensor mask, Operand value)",
    .doc = "Puts value where mask holds.",
    .traits = Pointwise | KeepsDtype | IgnoresSign | InPlaceOnly | Complex,
    .check =
        [](const Tensor& input, const Tensor& mask, const Value& value) {
          check_is_mask("the mask", mask);
          check_fill_value(value, input.dtype());
        },
    .saves = "mask",
    .gradient = [](const Backward& b, const Tensor& /*input*/, const Tensor& mask) -> Tensors {
      return {
          b.needs(0) ? masked_fill(b.grad(), mask, 0) : Tensor(), {}, b.needs(2) ? where(mask, b.grad(), 0) : Tensor()};
    },
}};

// Unlike other pointwise results, PyTorch's is contiguous whatever the input's strides, and programs call view on it.
const Op contiguous_masked_fill{{
    .signature = masked_fill.signature,
    .doc = masked_fill.doc,
    .composite = [](const Tensor& input, const Tensor& mask,
                    const Value& value) { return contiguous(masked_fill(input, mask, value)); },
}};

const Op isnan{{
    .signature = "isnan(Tensor input)",
    .doc = "Which elements are NaN.",
    .composite = [](const Tensor& input) { return ne(input, input); },
}};

const Op isinf{{
    .signature = "isinf(Tensor input)",
    .doc = "Which elements are infinite, of either sign.",
    .composite =
        [](const Tensor& input) {
          return equals_infinity(is_floating(input.dtype()) ? abs(input.alias()) : input, kInfinity);
        },
    .on_complex = [](const Tensor& input) { return bitwise_or(isinf(real(input)), isinf(imag(input))); },
}};

const Op isposinf{{
    .signature = "isposinf(Tensor input)",
    .doc = "Which elements are +inf.",
    .composite = [](const Tensor& input) { return equals_infinity(input, kInfinity); },
}};

const Op isneginf{{
    .signature = "isneginf(Tensor input)",
    .doc = "Which elements are -inf.",
    .composite = [](const Tensor& input) { return equals_infinity(input, -kInfinity); },
}};

const Op isfinite{{
    .signature = "isfinite(Tensor input)",
    .doc = "Which elements are neither infinite nor NaN.",
    .composite =
        [](const Tensor& input) {
          return is_floating(input.dtype()) ? abs(input.alias()) < kInfinity : ones_like(input, DType::Bool);
        },
    .on_complex = [](const Tensor& input) { return bitwise_and(isfinite(real(input)), isfinite(imag(input))); },
}};

const Op logical_not{{
    .signature = "logical_not(Tensor input)",
    .doc = "Which elements are zero.",
    .traits = kLogical,
    .composite = [](const Tensor& input) { return eq(input, false); },
}};

const Op logical_and{{
    .signature = "logical_and(Tensor input, Tensor other)",
    .doc = "Where both are non-zero.",
    .traits = kLogical,
    .composite = [](const Tensor& input, const Tensor& other) { return bitwise_and(truth(input), truth(other)); },
}};

const Op logical_or{{
    .signature = "logical_or(Tensor input, Tensor other)",
    .doc = "Where either is non-zero.",
    .traits = kLogical,
    .composite = [](const Tensor& input, const Tensor& other) { return bitwise_or(truth(input), truth(other)); },
}};

const Op logical_xor{{
    .signature = "logical_xor(Tensor input, Tensor other)",
    .doc = "Where exactly one is non-zero.",
    .traits = kLogical,
    .composite = [](const Tensor& input, const Tensor& other) { return bitwise_xor(truth(input), truth(other)); },
}};

const Op has_sign_bit{{
    .signature = "_signbit(Tensor input)",
    .traits = Pointwise | BoolResult | FloatOnly | NoGradient | Internal,
    .composite =
        [](const Tensor& input) { return copysign(ones(Dims(), input.dtype(), input.device()), input.alias()) < 0; },
}};

const Op bitwise_not{{
    .signature = "bitwise_not(Tensor input)",
    .doc = "~input.",
    .traits = InPlace,
    .composite =
        [](const Tensor& input) { return input.dtype() == DType::Bool ? logical_not(input) : bitwise_xor(input, -1); },
}};

const Op bitwise_and{{.signature = "bitwise_and(Operand input, Operand other)",
                      .doc = "input & other.",
                      .traits = kBitwise | IgnoresSign}};
const Op bitwise_or{{.signature = "bitwise_or(Operand input, Operand other)",
                     .doc = "input | other.",
                     .traits = kBitwise | IgnoresSign}};
const Op bitwise_xor{{.signature = "bitwise_xor(Operand input, Operand other)",
                      .doc = "input ^ other.",
                      .traits = kBitwise | IgnoresSign}};
const Op bitwise_left_shift{{.signature = "bitwise_left_shift(Operand input, Operand other)",
                             .doc = "input << other.",
                             .traits = kBitwise | NoBool}};
const Op bitwise_right_shift{{.signature = "bitwise_right_shift(Operand input, Operand other)",
                              .doc = "input >> other, keeping the sign.",
                              .traits = kBitwise | NoBool}};

}  // namespace rushlight::ops
