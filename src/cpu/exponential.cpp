#include "ops/exponential.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/exponential.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/family.h"
#include "cpu/simd/formula.h"
#include "cpu/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {

#include "ops/formulas/exponential.h"

void implement_exponential() {
  implement_formula<Exp, Domain::Floating>(ops::exp, kVectorFunctionCost);
  implement_formula<Exp2, Domain::Floating>(ops::exp2, kVectorFunctionCost);
  implement_formula<Expm1, Domain::Floating>(ops::expm1, kVectorFunctionCost);
  implement_formula<Log, Domain::Floating>(ops::log, kVectorFunctionCost);
  implement_formula<Log2, Domain::Floating>(ops::log2, kVectorFunctionCost);
  implement_formula<Log10, Domain::Floating>(ops::log10, kLibraryFunctionCost);
  implement_formula<Log1p, Domain::Floating>(ops::log1p, kVectorFunctionCost);
  implement_formula<Sqrt, Domain::Floating>(ops::sqrt);
  implement_formula<Tanh, Domain::Floating>(ops::tanh, kVectorFunctionCost);
  implement_formula<Sigmoid, Domain::Floating>(ops::sigmoid, kVectorFunctionCost);
  implement_formula<Rsqrt, Domain::Floating>(ops::rsqrt);
  implement_formula<Pow>(ops::pow, kVectorFunctionCost);
  implement_formula<TanhBackward, Domain::Floating>(ops::tanh_backward);
  implement_formula<SigmoidBackward, Domain::Floating>(ops::sigmoid_backward);
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

RUSHLIGHT_KERNEL_FAMILY(implement_exponential)
