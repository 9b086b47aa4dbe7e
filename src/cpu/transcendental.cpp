#include "ops/transcendental.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/transcendental.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/family.h"
#include "cpu/simd/formula.h"
#include "cpu/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {

#include "ops/formulas/transcendental.h"

void implement_transcendental() {
  implement_formula<Sin, Domain::Floating>(ops::sin, kVectorFunctionCost);
  implement_formula<Cos, Domain::Floating>(ops::cos, kVectorFunctionCost);
  implement_formula<Tan, Domain::Floating>(ops::tan, kLibraryFunctionCost);
  implement_formula<Asin, Domain::Floating>(ops::asin, kLibraryFunctionCost);
  implement_formula<Acos, Domain::Floating>(ops::acos, kLibraryFunctionCost);
  implement_formula<Atan, Domain::Floating>(ops::atan, kLibraryFunctionCost);
  implement_formula<Sinh, Domain::Floating>(ops::sinh, kLibraryFunctionCost);
  implement_formula<Cosh, Domain::Floating>(ops::cosh, kLibraryFunctionCost);
  implement_formula<Asinh, Domain::Floating>(ops::asinh, kLibraryFunctionCost);
  implement_formula<Acosh, Domain::Floating>(ops::acosh, kLibraryFunctionCost);
  implement_formula<Atanh, Domain::Floating>(ops::atanh, kLibraryFunctionCost);
  implement_formula<Erf, Domain::Floating>(ops::erf, kVectorFunctionCost);
  implement_formula<Erfc, Domain::Floating>(ops::erfc, kVectorFunctionCost);
  implement_formula<Erfinv, Domain::Floating>(ops::erfinv, kLibraryFunctionCost);
  implement_formula<Atan2, Domain::Floating>(ops::atan2, kLibraryFunctionCost);
  implement_formula<Hypot, Domain::Floating>(ops::hypot, kVectorFunctionCost);
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

RUSHLIGHT_KERNEL_FAMILY(implement_transcendental)
