#include "ops/logic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/logic.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/family.h"
#include "cpu/simd/formula.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {

#include "ops/formulas/logic.h"

void implement_logic() {
  implement_formula<Eq>(ops::eq);
  implement_formula<Ne>(ops::ne);
  implement_formula<Lt>(ops::lt);
  implement_formula<Le>(ops::le);
  implement_formula<Gt>(ops::gt);
  implement_formula<Ge>(ops::ge);
  implement_formula<Where>(ops::where);
  implement_formula<MaskedFill>(ops::masked_fill);
  implement_formula<BitwiseAnd, Domain::Integer>(ops::bitwise_and);
  implement_formula<BitwiseOr, Domain::Integer>(ops::bitwise_or);
  implement_formula<BitwiseXor, Domain::Integer>(ops::bitwise_xor);
  implement_formula<LeftShift, Domain::Integer>(ops::bitwise_left_shift);
  implement_formula<RightShift, Domain::Integer>(ops::bitwise_right_shift);
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

RUSHLIGHT_KERNEL_FAMILY(implement_logic)
