// One pass over many parameters with their gradients and state, which is the loop of every optimizer.
#pragma once

#include <array>

#include "core/function_ref.h"
#include "core/tensor.h"

namespace rushlight::cpu {

/// Corresponding elements of one parameter, its gradient and its state, as plain arrays.
struct ParameterRun {
  static constexpr int64_t kMostArrays = 5;

  int64_t parameter;
  int64_t count;
  bool is_double;  ///< or else they are floats
  std::array<void*, kMostArrays> arrays;

  template <class T>
  T* array(int64_t index) const {
    return static_cast<T*>(arrays[index]);
  }
};

/// Calls `update` on runs that cover every parameter, on several threads. The arrays of a run are the parameter, the
/// gradient, and then one for each list in `states`, or null if that list is empty. All but the gradient are written.
///
/// No hidden layout is converted. Parameters that share memory are updated in order.
void update_parameters(TensorList params, TensorList grads, std::initializer_list<TensorList> states,
                       FunctionRef<void(const ParameterRun&)> update);

}  // namespace rushlight::cpu
