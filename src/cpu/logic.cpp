#include "ops/logic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/logic.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/family.h"
#include "cpu/simd/formula.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {

#include "ops/formulas/logic.h"

/// x86 has no shifts of narrow lanes that differ from lane to lane, and the emulation is three times slower than this.
template <bool IsLeft>
struct ShiftByNumber {
  template <class V>
  static V apply(V x, V count) {
    using T = typename V::Element;
    constexpr int kLast = 8 * sizeof(T) - 1;
    const auto given = static_cast<std::make_unsigned_t<T>>(hn::GetLane(count.raw));
    const int places = given > kLast ? kLast : static_cast<int>(given);
    const V shifted = IsLeft ? hn::ShiftLeftSame(x.raw, places) : hn::ShiftRightSame(x.raw, places);
    return !IsLeft && std::is_signed_v<T> ? shifted : shifted & V(given > kLast ? 0 : -1);
  }
};

template <class Formula, bool IsLeft>
void implement_shift(const Op& op) {
  static const BlockFunctions by_number = compile_formula<ShiftByNumber<IsLeft>, Domain::Integer, Widths::Numbers>(op);
  BlockFunctions functions = compile_formula<Formula, Domain::Integer, Widths::Integers>(op);
  functions.shortcut = [](Args args) { return args[1].is_number() ? &by_number : nullptr; };
  implement_pointwise(op, functions);
}

void implement_logic() {
  implement_logic_formulas();
  // Again, with shortcuts.
  implement_shift<LeftShift, true>(ops::bitwise_left_shift);
  implement_shift<RightShift, false>(ops::bitwise_right_shift);
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

RUSHLIGHT_KERNEL_FAMILY(implement_logic)
