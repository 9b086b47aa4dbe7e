#include "ops/arithmetic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/arithmetic.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/family.h"
#include "cpu/simd/formula.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {

#include "ops/formulas/arithmetic.h"

template <class Formula>
struct WithUnitAlpha {
  template <class V>
  static V apply(V a, V b, V /*alpha*/) {
    return std::is_same_v<Formula, Add> ? a + b : a - b;
  }
};

/// Multiplying integers costs more than adding them.
template <class Formula>
void implement_sum(const Op& op) {
  static const BlockFunctions plain = compile_formula<WithUnitAlpha<Formula>, Domain::All, Widths::Every>(op);
  BlockFunctions functions = compile_formula<Formula, Domain::All, Widths::Numbers>(op);
  functions.shortcut = [](Args args) { return args[2].as<double>() == 1 ? &plain : nullptr; };
  implement_pointwise(op, functions);
}

struct ClampToNumbers {
  template <class V>
  static V apply(V x, V low, V high) {
    return lesser(high, greater(low, x));
  }
};

/// Bounds that are not NaN take a third of the instructions.
void implement_clamp() {
  static const BlockFunctions plain = []() HWY_ATTR {
    const Op& op = ops::clamp_between;
    BlockFunctions functions = compile_formula<ClampToNumbers, Domain::All, Widths::Numbers>(op);
    // Loading both bounds at each step would leave too few loads in flight to keep up with memory.
    const std::make_index_sequence<3> inputs;
    functions.float64 = block_function<ClampToNumbers, double, true>(op, inputs);
    functions.int64 = block_function<ClampToNumbers, int64_t, true>(op, inputs);
    functions.int32 = block_function<ClampToNumbers, int32_t, true>(op, inputs);
    return functions;
  }();
  BlockFunctions functions = compile_formula<Clamp>(ops::clamp_between);
  functions.shortcut = [](Args args) {
    const auto is_ordered = [](const Value& bound) { return bound.is_number() && !std::isnan(bound.as<double>()); };
    return is_ordered(args[1]) && is_ordered(args[2]) ? &plain : nullptr;
  };
  implement_pointwise(ops::clamp_between, functions);
}

void implement_arithmetic() {
  implement_arithmetic_formulas();
  // Again, with shortcuts.
  implement_sum<Add>(ops::add);
  implement_sum<Sub>(ops::sub);
  implement_clamp();
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

RUSHLIGHT_KERNEL_FAMILY(implement_arithmetic)
