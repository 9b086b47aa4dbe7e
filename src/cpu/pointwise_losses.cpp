#include "ops/pointwise_losses.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/pointwise_losses.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/family.h"
#include "cpu/simd/formula.h"
#include "cpu/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {

#include "ops/formulas/pointwise_losses.h"

void implement_pointwise_losses() {
  implement_formula<SquaredError, Domain::Floating>(ops::squared_error);
  implement_formula<Huber, Domain::Floating>(ops::huber);
  implement_formula<HuberBackward, Domain::Floating>(ops::huber_backward);
  implement_formula<ProbabilityEntropy, Domain::Floating>(ops::probability_entropy, 2 * kVectorFunctionCost);
  implement_formula<LogitEntropy, Domain::Floating>(ops::logit_entropy, 2 * kVectorFunctionCost);
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

RUSHLIGHT_KERNEL_FAMILY(implement_pointwise_losses)
