#include "ops/activation.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/activation.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/family.h"
#include "cpu/simd/formula.h"
#include "cpu/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {

#include "ops/formulas/activation.h"

void implement_activation() {
  implement_formula<Relu>(ops::relu);
  implement_formula<Threshold>(ops::threshold);
  implement_formula<ThresholdBackward, Domain::Floating>(ops::threshold_backward);
  implement_formula<Hardtanh>(ops::hardtanh);
  implement_formula<HardtanhBackward, Domain::Floating>(ops::hardtanh_backward);
  implement_formula<Hardsigmoid, Domain::Floating>(ops::hardsigmoid);
  implement_formula<Hardswish, Domain::Floating>(ops::hardswish);
  implement_formula<HardswishBackward, Domain::Floating>(ops::hardswish_backward);
  implement_formula<LeakyRelu, Domain::Floating>(ops::leaky_relu);
  implement_formula<LeakyRelu, Domain::Floating>(ops::leaky_relu_in_place);
  implement_formula<LeakyReluBackward, Domain::Floating>(ops::leaky_relu_backward);
  implement_formula<Elu, Domain::Floating>(ops::elu, kVectorFunctionCost);
  implement_formula<Elu, Domain::Floating>(ops::elu_in_place, kVectorFunctionCost);
  implement_formula<EluBackward, Domain::Floating>(ops::elu_backward, kVectorFunctionCost);
  implement_formula<ExactGelu, Domain::Floating>(ops::exact_gelu, kVectorFunctionCost);
  implement_formula<ExactGeluBackward, Domain::Floating>(ops::exact_gelu_backward, kVectorFunctionCost);
  implement_formula<TanhGelu, Domain::Floating>(ops::tanh_gelu, kVectorFunctionCost);
  implement_formula<TanhGeluBackward, Domain::Floating>(ops::tanh_gelu_backward, kVectorFunctionCost);
  implement_formula<Silu, Domain::Floating>(ops::silu, kVectorFunctionCost);
  implement_formula<SiluBackward, Domain::Floating>(ops::silu_backward, kVectorFunctionCost);
  implement_formula<Softplus, Domain::Floating>(ops::softplus, kVectorFunctionCost);
  implement_formula<ScaleKept, Domain::Floating>(ops::scale_kept);
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

RUSHLIGHT_KERNEL_FAMILY(implement_activation)
