// Arithmetic, logic, activations and casts.
#include <algorithm>
#include <cmath>

#include "onnx/element_types.h"
#include "onnx/operators.h"
#include "onnx/order.h"
#include "ops/activation.h"
#include "ops/arithmetic.h"
#include "ops/creation.h"
#include "ops/exponential.h"
#include "ops/numpy_arithmetic.h"
#include "ops/reshape.h"
#include "ops/rounding.h"
#include "ops/transcendental.h"

namespace rushlight::onnx {
namespace {

using namespace ops;

/// The second operand. Before opset 7 it lines up with the first from `axis` on, and not from the end.
Tensor second(const Call& call) {
  if (!call.flag("broadcast") || !call.has("axis") || call[1].dim() == 0) return call[1];
  Dims shape(call[1].sizes());
  while (call.axis() + shape.size() < call[0].dim()) shape.push_back(1);
  return reshape(call[1], shape);
}

bool is_uint64(const Call& call) { return call[0].dtype() == DType::UInt64; }

Tensor on_bits(const Op& op, const Tensor& a, const Tensor& b) {
  if (a.dtype() != DType::UInt64) return op(a, b);
  return to_dtype(op(to_dtype(a, DType::Int64), to_dtype(b, DType::Int64)), DType::UInt64);
}

template <const Op& Record>
Operator arithmetic(std::string_view name) {
  return {name, [](const Call& call) { return on_bits(Record, call[0], second(call)); }, {.record = &Record}};
}

template <const Op& Record>
Operator comparison(std::string_view name) {
  return {name, [](const Call& call) { return Record(comparable(call[0]), comparable(second(call))); }};
}

template <const Op& Record>
Tensor fold(const Call& call) {
  Tensor result = comparable(call[0]);
  for (const Tensor& input : call.inputs().from(1)) result = Record(result, comparable(input));
  return restored(result, call[0]);
}

/// For a function of real numbers that the standard also allows on integers.
Tensor in_input_dtype(const Call& call, const Tensor& result) {
  return is_floating(call[0].dtype()) ? result : in_dtype(result, call[0].dtype());
}

Tensor divide(const Call& call) {
  if (is_floating(call[0].dtype())) return call[0] / second(call);
  return is_uint64(call) ? integer_quotient(call[0], second(call), true) : trunc_divide(call[0], second(call));
}

Tensor modulo(const Call& call) {
  if (is_uint64(call)) return integer_remainder(call[0], call[1], true);
  if (call.flag("fmod")) return fmod(call[0], call[1]);
  const Tensor rest = remainder(call[0], call[1]);
  return is_floating(rest.dtype()) ? where(eq(rest, 0), copysign(rest, call[1]), rest) : rest;
}

Tensor power(const Call& call) {
  const Tensor& base = call[0];
  const Tensor exponent = second(call);
  if (!is_floating(base.dtype())) {
    return in_dtype(pow(in_dtype(base, is_floating(exponent.dtype()) ? DType::Float64 : DType::Int64),
                        is_floating(exponent.dtype()) ? exponent : in_dtype(exponent, DType::Int64)),
                    base.dtype());
  }
  // Squares and cubes have a much quicker kernel if the exponent is a number.
  if (call.number(1) && exponent.dim() <= base.dim()) return pow(base, call.number(1));
  return in_dtype(pow(widened(base), exponent), base.dtype());
}

Tensor shift(const Call& call) {
  if (call.string("direction") == "LEFT") return on_bits(bitwise_left_shift, call[0], call[1]);
  return is_uint64(call) ? unsigned_right_shift(call[0], call[1]) : bitwise_right_shift(call[0], call[1]);
}

Tensor clip(const Call& call) {
  Tensor result = comparable(call[0]);
  if (call.version() < 11) {
    // The defaults are float32's limits, which a narrower dtype cannot hold.
    const double limit = largest_finite(result.dtype());
    const auto bound = [&](const char* name) {
      return call.has(name) ? Value(std::max(-limit, std::min(call.real(name), limit))) : Value();
    };
    return call.has("min") || call.has("max") ? clamp(result, bound("min"), bound("max")) : result;
  }
  const auto bound = [&](int64_t input) {
    return call.has(input) ? comparable(reshape(call[input], Dims{})) : Tensor();
  };
  if (call.has(1) || call.has(2)) result = clamp(result, bound(1), bound(2));
  return restored(result, call[0]);
}

Tensor parametric_relu(const Call& call) {
  const Tensor& input = call[0];
  // Before opset 7 a vector has a slope for each channel.
  const bool is_per_channel = call.version() < 7 && call[1].dim() == 1 && input.dim() > 1;
  const Tensor slope = is_per_channel ? along(call[1], 1, input.dim()) : call[1];
  if (!info(input.dtype()).is_signed) return input;
  return is_floating(input.dtype()) ? leaky_relu(input, slope) : where(lt(input, 0), input * slope, input);
}

Tensor shrink(const Call& call) {
  const Tensor input = is_floating(call[0].dtype()) ? call[0] : in_dtype(call[0], DType::Float64);
  const double bias = call.real("bias");
  const double limit = call.real("lambd");
  return in_input_dtype(call, where(lt(input, -limit), input + bias, where(gt(input, limit), input - bias, 0)));
}

Tensor infinities(const Call& call) {
  const Tensor& input = call[0];
  if (call.flag("detect_negative")) return call.flag("detect_positive") ? isinf(input) : eq(input, -INFINITY);
  return call.flag("detect_positive") ? eq(input, INFINITY) : zeros_like(input, DType::Bool);
}

Tensor cast(const Call& call) {
  const int64_t type = call.node().outputs[0].element_type;
  if (is_narrow(type)) return to_narrow(call[0], type, call.flag("saturate"), call.string("round_mode"));
  return in_dtype(call[0], call.dtype());
}

Tensor reinterpret(const Call& call) {
  static const Op& view_as_dtype = **std::ranges::find_if(all_ops(), [](const Op* op) {
    return op->name() == "view" && op->schema().parameters[1].type == ParameterType::DType;
  });
  check(call[0].itemsize() == itemsize(call.dtype()), call[0].dtype(), " and ", call.dtype(), " differ in width");
  return view_as_dtype(call[0], call.dtype());
}

void check_reinterpret(const Call& call) {
  const Node& node = call.node();
  check<ErrorKind::NotImplemented>(!is_narrow(node.inputs[0].element_type) && !is_narrow(node.outputs[0].element_type),
                                   "BitCast with a float8 type, or with fewer than 8 bits");
}

constexpr Details kCast{.roles = "-m", .choices = "round_mode=up|down|nearest"};

const Family family{
    {"Abs", [](const Call& call) { return is_uint64(call) ? call[0] : abs(call[0]); }, {.record = &abs}},
    {"Acos", acos},
    {"Acosh", acosh},
    {"Asin", asin},
    {"Asinh", asinh},
    {"Atan", atan},
    {"Atanh", atanh},
    {"Ceil", ceil},
    {"Cos", cos},
    {"Cosh", cosh},
    {"Erf", [](const Call& call) { return in_input_dtype(call, erf(call[0])); }, {.record = &erf}},
    {"Exp", exp},
    {"Expm1", expm1},
    {"Floor", floor},
    {"Log", log},
    {"Log1p", log1p},
    {"Neg", neg},
    {"Reciprocal", reciprocal},
    {"Round", round},
    {"Sign",
     [](const Call& call) {
       if (is_floating(call[0].dtype())) return where(isnan(call[0]), call[0], sign(call[0]));
       return is_uint64(call) ? in_input_dtype(call, ne(call[0], 0)) : sign(call[0]);
     }},
    {"Sin", sin},
    {"Sinh", sinh},
    {"Sqrt", sqrt},
    {"Tan", tan},

    arithmetic<add>("Add"),
    arithmetic<sub>("Sub"),
    arithmetic<mul>("Mul"),
    {"Div", divide, {.record = &div}},
    {"Mod", modulo},
    {"Pow", power, {.roles = "-c"}},
    {"Max", fold<maximum>},
    {"Min", fold<minimum>},
    {"Sum", fold<add>},
    {"Mean", [](const Call& call) { return fold<add>(call) / call.inputs().size(); }},
    {"Clip", clip, {.roles = "-cc"}},

    comparison<eq>("Equal"),
    comparison<gt>("Greater"),
    comparison<ge>("GreaterOrEqual"),
    comparison<lt>("Less"),
    comparison<le>("LessOrEqual"),
    comparison<logical_and>("And"),
    comparison<logical_or>("Or"),
    comparison<logical_xor>("Xor"),
    {"Not", logical_not},
    {"Where", where},
    {"IsInf", infinities},
    {"IsNaN", isnan},
    {"BitwiseAnd", bitwise_and},
    {"BitwiseNot", bitwise_not},
    {"BitwiseOr", bitwise_or},
    {"BitwiseXor", bitwise_xor},
    {"BitShift", shift, {.choices = "direction=LEFT|RIGHT"}},

    {"Relu", relu},
    {"Sigmoid", sigmoid},
    {"Tanh", tanh},
    {"HardSwish", hardswish},
    {"Softplus", softplus},
    {"Softsign", [](const Call& call) { return call[0] / (abs(call[0]) + 1); }},
    {"Mish", [](const Call& call) { return call[0] * tanh(softplus(call[0])); }},
    {"Elu", [](const Call& call) { return elu(call[0], call.real("alpha")); }},
    {"Selu", [](const Call& call) { return elu(call[0], call.real("alpha"), call.real("gamma")); }},
    {"Celu", [](const Call& call) { return elu(call[0], call.real("alpha"), 1.0, 1 / call.real("alpha")); }},
    {"LeakyRelu", [](const Call& call) { return leaky_relu(call[0], call.real("alpha")); }},
    {"PRelu", parametric_relu, {.roles = "-w"}},
    {"ThresholdedRelu", [](const Call& call) { return where(gt(call[0], call.real("alpha")), call[0], 0); }},
    {"HardSigmoid", [](const Call& call) { return hardtanh(call[0] * call.real("alpha") + call.real("beta"), 0, 1); }},
    {"Swish",
     [](const Call& call) {
       return call.real("alpha") == 1 ? silu(call[0]) : call[0] * sigmoid(call[0] * call.real("alpha"));
     }},
    {"Gelu",
     [](const Call& call) { return (call.string("approximate") == "tanh" ? tanh_gelu : exact_gelu)(call[0]); },
     {.choices = "approximate=none|tanh"}},
    {"Shrink", shrink},

    {"Cast", cast, kCast},
    {"CastLike", cast, kCast},
    {"BitCast", reinterpret, {.check = check_reinterpret}},
};

}  // namespace
}  // namespace rushlight::onnx
