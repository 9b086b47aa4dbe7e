// Which block function runs a pointwise operator, alone or in a fused program.
#pragma once

#include "cpu/pointwise.h"

namespace rushlight::cpu {

struct ChosenFunction {
  DType lanes;             ///< the type that the function reads and writes
  BlockFunction function;  ///< null if the operator has none for the dtype
  int64_t cost;
};

/// For operands of `dtype`. Of `args` only the numbers matter; without any arguments, the general function is chosen.
ChosenFunction choose_function(const Op& op, Args args, DType dtype);

}  // namespace rushlight::cpu
