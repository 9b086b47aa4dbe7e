// Turns a plain function of numbers into a pointwise kernel, for operators too rare to be worth a vector formula.
#pragma once

#include <utility>

#include "cpu/pointwise.h"

namespace rushlight::cpu {

template <auto Function, class T, size_t... Input>
void evaluate_each(const void* const* inputs, uint32_t repeated, void* output, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    static_cast<T*>(output)[i] =
        static_cast<T>(Function(static_cast<const T*>(inputs[Input])[((repeated >> Input) & 1U) != 0 ? 0 : i]...));
  }
}

/// `Function` takes one number for each parameter of the operator. If they are doubles, it serves every floating-point
/// dtype, and if they are int64_t, every other. `cost` is the work for one element, where an addition is 1.
template <auto Function>
void implement_function(const Op& op, int64_t cost = 64) {
  const auto blocks = [&]<class Number, class... Parameters>(Number (* /*function*/)(Parameters...)) {
    check(op.schema().parameters.size() == sizeof...(Parameters), "the function of ", op.name(),
          " does not match its signature");
    return [&]<size_t... Input>(std::index_sequence<Input...>) -> BlockFunctions {
      if constexpr (std::is_integral_v<Number>) {
        return {.int64 = evaluate_each<Function, int64_t, Input...>, .cost = cost};
      } else {
        return {.float32 = evaluate_each<Function, float, Input...>,
                .float64 = evaluate_each<Function, double, Input...>,
                .cost = cost};
      }
    }(std::index_sequence_for<Parameters...>());
  };
  implement_pointwise(op, blocks(+Function));
}

}  // namespace rushlight::cpu
