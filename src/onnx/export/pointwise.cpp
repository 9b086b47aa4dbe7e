// Arithmetic, logic and activations.
#include <algorithm>
#include <cctype>
#include <cmath>
#include <numbers>

#include "onnx/export/rules.h"

namespace rushlight::onnx::exporting {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Wire of(const char* type, Wire x) { return node(type, {x}); }
Wire first(const Call& call) { return call.promoted()[0]; }
Wire is_nan(Wire x) { return of("Not", equal(x, x)); }
Wire is_negative(Wire x) { return less(x, x.like(0)); }
Wire truncated(Wire x) { return is_floating(x.dtype()) ? choose(is_negative(x), of("Ceil", x), of("Floor", x)) : x; }

template <Wire (*Function)(Wire, Wire)>
Wire binary(const Call& call) {
  const Wires operands = call.promoted();
  return Function(operands[0], operands[1]);
}

/// ONNX has the operator under the same name, with a capital.
Wire namesake(const Call& call) {
  std::string type(call.op().name());
  type[0] = static_cast<char>(std::toupper(type[0]));
  return of(type.c_str(), first(call));
}

/// The part of a division that `fmod` leaves. It has the sign of `a`.
Wire truncated_rest(Wire a, Wire b) {
  return is_floating(a.dtype()) ? node("Mod", {a, b}, {{"fmod", 1}}) : a - a / b * b;
}

Wire floored_rest(Wire a, Wire b) {
  if (!is_floating(a.dtype())) return node("Mod", {a, b});
  const Wire rest = truncated_rest(a, b);
  const Wire has_wrong_sign = node("Xor", {is_negative(rest), is_negative(b)});
  return choose(node("And", {has_wrong_sign, of("Not", equal(rest, rest.like(0)))}), rest + b, rest);
}

Wire floored_quotient(Wire a, Wire b) {
  if (!is_floating(a.dtype())) return (a - floored_rest(a, b)) / b;
  // The quotient itself could round up to a whole number.
  const Wire exact = of("Round", (a - floored_rest(a, b)) / b);
  return choose(is_nan(exact), of("Floor", a / b), exact);
}

Wire power(const Call& call) {
  const Wires operands = call.promoted();
  if (!is_floating(operands[0].dtype())) call.builder().require_opset(12);
  return node("Pow", operands);
}

Wire clipped(Wire x, Wire low, Wire high) {
  const auto is_number = [](Wire limit) { return !limit || limit.dim() == 0; };
  if (is_floating(x.dtype()) && is_number(low) && is_number(high) && (!low || low.facts().value.defined()) &&
      (!high || high.facts().value.defined())) {
    // A limit that is left out is the largest finite number.
    return node("Clip", {x, low ? low : x.like(-kInfinity), high ? high : x.like(kInfinity)});
  }
  const Wire raised = low ? maximum(x, low) : x;
  return high ? minimum(raised, high) : raised;
}

Wire bitwise(const Call& call, const char* for_bools, const char* for_integers) {
  if (call.dtype() == DType::Bool)
    return node(for_bools, {call.operand("input", DType::Bool), call.operand("other", DType::Bool)});
  call.builder().require_opset(18);
  return node(for_integers, call.promoted());
}

Wire power_of_two(Wire exponent) {
  return cast(node("Pow", {exponent.builder().number(2, DType::Float64), cast(exponent, DType::Float64)}),
              exponent.dtype());
}

// These two correct the rounding of 1 + x, which would lose a small x.
Wire log1p(Wire x) {
  const Wire sum = x + 1;
  const Wire is_lost = node("Or", {equal(sum, x.like(1)), equal(x, x.like(kInfinity))});
  return choose(is_lost, x, of("Log", sum) * (x / (sum - 1)));
}

Wire expm1(Wire x) {
  const Wire growth = of("Exp", x);
  const Wire small = choose(equal(growth, x.like(1)), x, (growth - 1) * (x / of("Log", growth)));
  return choose(less(of("Abs", x), x.like(1)), small, growth - 1);
}

Wire arctangent(Wire y, Wire x) {
  const Wire half_turn = choose(is_negative(y), x.like(-std::numbers::pi), x.like(std::numbers::pi));
  const Wire angle = of("Atan", y / x);
  const Wire is_origin = node("And", {equal(x, x.like(0)), equal(y, y.like(0))});
  return choose(is_origin, x.like(0), choose(is_negative(x), angle + half_turn, angle));
}

Wire log_of_sum(Wire a, Wire b) {
  const Wire gap = choose(equal(a, b), a.like(0), of("Abs", a - b));
  return maximum(a, b) + log1p(of("Exp", of("Neg", gap)));
}

Wire times_log(const Call& call) {
  const Wires x = call.promoted();
  const Wire logarithm = call.op().name() == "xlogy" ? of("Log", x[1]) : log1p(x[1]);
  return choose(node("And", {equal(x[0], x[0].like(0)), equal(x[1], x[1])}), x[0].like(0), x[0] * logarithm);
}

Wire logit(const Call& call) {
  const auto eps = call.fixed<double>("eps");
  const Wire given = first(call);
  const Wire p = eps < 0 ? given : clipped(given, given.like(eps), given.like(1 - eps));
  return of("Log", p / (p.like(1) - p));
}

Wire hard_sigmoid(Wire x) { return node("HardSigmoid", {x}, {{"alpha", 1.0 / 6}, {"beta", 0.5}}); }

Wire leaky_relu(const Call& call) {
  const Wire x = first(call);
  const Wire slope = call.operand("negative_slope", x.dtype());
  if (slope.dim() == 0 && slope.facts().value.defined())
    return node("LeakyRelu", {x}, {{"alpha", slope.facts().value.item().to<double>()}});
  return choose(less(x.like(0), x), x, x * slope);
}

Wire elu(const Call& call) {
  const Wire x = first(call);
  const auto alpha = call.fixed<double>("alpha");
  const auto input_scale = call.fixed<double>("input_scale");
  const Wire unit = input_scale == 1 ? node("Elu", {x}, {{"alpha", alpha}})
                                     : choose(less(x.like(0), x), x, expm1(x * input_scale) * alpha);
  return unit * call.fixed<double>("scale");
}

Wire gelu(const Call& call) {
  const Wire x = first(call);
  const bool is_exact = call.op().name() == "_gelu";
  if (call.builder().opset() >= 20) return node("Gelu", {x}, {{"approximate", is_exact ? "none" : "tanh"}});
  const Wire curve = is_exact ? of("Erf", x / std::numbers::sqrt2)
                              : of("Tanh", (x + x * x * x * 0.044715) * std::sqrt(2 / std::numbers::pi));
  return x * (curve + 1) * 0.5;
}

Wire softplus(const Call& call) {
  const Wire x = first(call);
  const auto beta = call.fixed<double>("beta");
  const auto threshold = call.fixed<double>("threshold");
  const Wire smooth = of("Softplus", x * beta) / beta;
  // From there on, the two differ by less than float32 can tell.
  if (threshold >= 20 && x.dtype() != DType::Float64) return smooth;
  return choose(less(x.like(threshold), x * beta), x, smooth);
}

Wire shrink(const Call& call) {
  const Wire x = first(call);
  const Wire limit = call.operand("lambd", x.dtype());
  return choose(at_most(of("Abs", x), limit), x.like(0),
                call.op().name() == "softshrink" ? x - of("Sign", x) * limit : x);
}

Wire replace_nonfinite(const Call& call) {
  const Wire x = first(call);
  const Wire finite = choose(equal(x, x.like(kInfinity)), call.operand("posinf", x.dtype()),
                             choose(equal(x, x.like(-kInfinity)), call.operand("neginf", x.dtype()), x));
  return choose(is_nan(x), call.operand("nan", x.dtype()), finite);
}

Wire scaled_sum(const Call& call) {
  const Wires x = call.promoted();
  const Wire term = x[1] * call.operand("alpha", x[1].dtype());
  return call.op().name() == "add" ? x[0] + term : x[0] - term;
}

Wire with_scaled_term(const Call& call) {
  const Wires x = call.promoted();
  const Wire scaled = x[1] * call.operand("value", x[1].dtype());
  return x[0] + (call.op().name() == "addcmul" ? scaled * x[2] : scaled / x[2]);
}

Wire rounded(const Call& call) { return is_floating(call.dtype()) ? namesake(call) : call.input(); }

Wire huber(const Call& call) {
  const Wires x = call.promoted();
  const Wire delta = call.operand("delta", x[0].dtype());
  const Wire gap = of("Abs", x[0] - x[1]);
  return choose(less(gap, delta), gap * gap * 0.5, delta * (gap - delta * 0.5)) / call.operand("divisor", gap.dtype());
}

Wire logit_entropy(const Call& call) {
  const Wires x = call.promoted();
  const Wire misses = x[1].like(1) - x[1];
  return misses * of("Softplus", x[0]) + x[1] * x[2] * of("Softplus", of("Neg", x[0]));
}

const Rules arithmetic{
    {"abs, neg, sign, reciprocal, exp, log, sqrt, tanh, sigmoid, erf, sin, cos, tan, asin, acos, atan, sinh, cosh, "
     "asinh, acosh, atanh",
     namesake},
    {"floor, ceil, round", rounded},
    {"sgn", [](const Call& call) { return of("Sign", first(call)); }},
    {"add, sub", scaled_sum},
    {"addcmul, addcdiv", with_scaled_term},
    {"mul", binary<(operator*)>},
    {"div", binary<(operator/)>},
    {"_trunc_divide", [](const Call& call) { return truncated(binary<(operator/)>(call)); }},
    {"floor_divide", binary<floored_quotient>},
    {"fmod", binary<truncated_rest>},
    {"remainder", binary<floored_rest>},
    {"pow", power},
    {"maximum", binary<maximum>},
    {"minimum", binary<minimum>},
    {"fmax, fmin",
     [](const Call& call) {
       const Wires x = call.promoted();
       const Wire wins = call.op().name() == "fmax" ? less(x[1], x[0]) : less(x[0], x[1]);
       return choose(node("Or", {wins, is_nan(x[1])}), x[0], x[1]);
     }},
    {"clamp_min", [](const Call& call) { return clipped(first(call), call.promoted()[1], {}); }},
    {"clamp_max", [](const Call& call) { return clipped(first(call), {}, call.promoted()[1]); }},
    {"_clamp",
     [](const Call& call) {
       const Wires x = call.promoted();
       return clipped(x[0], x[1], x[2]);
     }},
    {"lerp",
     [](const Call& call) {
       const Wires x = call.promoted();
       return x[0] + (x[1] - x[0]) * x[2];
     }},
    {"trunc", [](const Call& call) { return truncated(first(call)); }},
    {"frac", [](const Call& call) { return first(call) - truncated(first(call)); }},
    {"_replace_nonfinite", replace_nonfinite},
    {"rsqrt", [](const Call& call) { return of("Reciprocal", of("Sqrt", first(call))); }},
    {"exp2", [](const Call& call) { return power_of_two(first(call)); }},
    {"expm1", [](const Call& call) { return expm1(first(call)); }},
    {"log2", [](const Call& call) { return of("Log", first(call)) / std::numbers::ln2; }},
    {"log10", [](const Call& call) { return of("Log", first(call)) / std::numbers::ln10; }},
    {"log1p", [](const Call& call) { return log1p(first(call)); }},
    {"erfc", [](const Call& call) { return of("Neg", of("Erf", first(call))) + 1; }},
    {"atan2", binary<arctangent>},
    {"logaddexp", binary<log_of_sum>},
    {"hypot",
     [](const Call& call) {
       const Wires x = call.promoted();
       const Wire a = cast(x[0], DType::Float64);
       const Wire b = cast(x[1], DType::Float64);
       return of("Sqrt", a * a + b * b);
     }},
    {"xlogy, xlog1py", times_log},
    {"_logit", logit},
};

const Rules logic{
    {"eq", binary<equal>},
    {"ne", [](const Call& call) { return of("Not", binary<equal>(call)); }},
    {"lt", binary<less>},
    {"le", binary<at_most>},
    {"gt, ge",
     [](const Call& call) {
       const Wires x = call.promoted();
       return call.op().name() == "gt" ? less(x[1], x[0]) : at_most(x[1], x[0]);
     }},
    {"where",
     [](const Call& call) {
       return choose(call.operand("condition", DType::Bool), call.operand("input", call.dtype()),
                     call.operand("other", call.dtype()));
     }},
    {"masked_fill",
     [](const Call& call) {
       return choose(call.operand("mask", DType::Bool), call.operand("value", call.dtype()), call.input());
     }},
    {"logical_not", [](const Call& call) { return of("Not", cast(call.input(), DType::Bool)); }, always},
    {"bitwise_not", [](const Call& call) { return of("Neg", working(call.input())) - 1; },
     [](Args args) { return is_integer(args[0].tensor().dtype()); }},
    {"bitwise_and", [](const Call& call) { return bitwise(call, "And", "BitwiseAnd"); }},
    {"bitwise_or", [](const Call& call) { return bitwise(call, "Or", "BitwiseOr"); }},
    {"bitwise_xor", [](const Call& call) { return bitwise(call, "Xor", "BitwiseXor"); }},
    {"bitwise_left_shift", [](const Call& call) { return first(call) * power_of_two(call.promoted()[1]); }},
    {"bitwise_right_shift",
     [](const Call& call) {
       const Wire count = call.operand("other", DType::Int64);
       return floored_quotient(cast(first(call), DType::Int64), power_of_two(minimum(count, count.like(62))));
     }},
};

const Rules activations{
    {"relu",
     [](const Call& call) {
       const Wire x = first(call);
       return is_floating(x.dtype()) ? of("Relu", x) : maximum(x, x.like(0));
     }},
    {"threshold",
     [](const Call& call) {
       const Wire x = first(call);
       return choose(at_most(x, call.operand("threshold", x.dtype())), call.operand("value", x.dtype()), x);
     }},
    {"hardtanh",
     [](const Call& call) {
       const Wire x = first(call);
       return clipped(x, call.operand("min_val", x.dtype()), call.operand("max_val", x.dtype()));
     }},
    {"hardsigmoid", [](const Call& call) { return hard_sigmoid(first(call)); }},
    {"hardswish",
     [](const Call& call) {
       const Wire x = first(call);
       return call.builder().opset() >= 14 ? of("HardSwish", x) : x * hard_sigmoid(x);
     }},
    {"leaky_relu", leaky_relu},
    {"elu", elu},
    {"_gelu, _tanh_gelu", gelu},
    {"silu", [](const Call& call) { return first(call) * of("Sigmoid", first(call)); }},
    {"softplus", softplus},
    {"hardshrink, softshrink", shrink},
    {"_scale_kept",
     [](const Call& call) {
       const Wire x = first(call);
       return x * call.operand("kept", x.dtype()) * call.operand("scale", x.dtype());
     }},
    {"_squared_error",
     [](const Call& call) {
       const Wire error = binary<(operator-)>(call);
       return error * error;
     }},
    {"_huber", huber},
    {"_logit_entropy", logit_entropy},
};

}  // namespace
}  // namespace rushlight::onnx::exporting
