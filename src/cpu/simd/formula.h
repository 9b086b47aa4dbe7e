// Turns a formula from ops/formulas into a pointwise kernel.
//
// Include this after <hwy/foreach_target.h>. Its guard toggles, so that it is compiled once for each instruction set.
#if defined(RUSHLIGHT_CPU_SIMD_FORMULA_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RUSHLIGHT_CPU_SIMD_FORMULA_H
#undef RUSHLIGHT_CPU_SIMD_FORMULA_H
#else
#define RUSHLIGHT_CPU_SIMD_FORMULA_H
#endif

#include "cpu/pointwise.h"
#include "cpu/simd/pack.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {

/// The compute types that a formula is compiled for.
enum class Domain : uint8_t { All, Floating, Integer };

template <class Result, class... Parameters>
std::index_sequence_for<Parameters...> parameter_indices(Result (*)(Parameters...));

template <class Formula, class T, size_t... Input>
HWY_FLATTEN void evaluate(const void* const* inputs, uint32_t repeated, void* output, int64_t count) {
  using V = Pack<T>;
  const std::array from{static_cast<const T*>(inputs[Input])...};
  // Masking the index keeps a repeated input in place with no branch.
  const std::array masks{(((repeated >> Input) & 1U) != 0 ? int64_t{0} : int64_t{-1})...};
  T* to = static_cast<T*>(output);
  for (int64_t i = 0; i < count; i += V::kLanes) {
    // Padding with 1 keeps the spare lanes of an integer division from raising.
    Formula::apply(V::load(from[Input] + (i & masks[Input]), count - i, 1)...).store(to + i, count - i);
  }
}

template <class Formula, class T, size_t... Input>
BlockFunction block_function(const Op& op, std::index_sequence<Input...> /*inputs*/) {
  check(op.schema().parameters.size() == sizeof...(Input), "the formula of ", op.name(),
        " does not match its signature");
  return evaluate<Formula, T, Input...>;
}

/// `cost` is the work for one element, where an addition is 1.
template <class Formula, Domain Types = Domain::All>
void implement_formula(const Op& op, int64_t cost = 1) {
  using Inputs = decltype(parameter_indices(&Formula::template apply<Pack<float>>));
  BlockFunctions functions{.cost = cost};
  if constexpr (Types != Domain::Integer) {
    functions.float32 = block_function<Formula, float>(op, Inputs());
    functions.float64 = block_function<Formula, double>(op, Inputs());
  }
  if constexpr (Types != Domain::Floating) functions.int64 = block_function<Formula, int64_t>(op, Inputs());
  implement_pointwise(op, functions);
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
