// Turns the formulas of ops/formulas into CUDA source, for eager operators and fused programs alike.
#pragma once

#include <vector>

#include "ops/fused.h"

namespace rushlight::cuda {

/// The operators that have a formula.
std::vector<const Op*> formula_operators();
/// Whether the operator has a formula for operands of this dtype.
bool has_formula(const Op& op, DType dtype);

/// Defines the device function `name` for the loops. After its outputs it takes the program's inputs, then each number
/// in the order of use and in its instruction's compute type, and last the `Faults`. The text has none of the numbers.
std::string write_function(std::string_view name, const ops::fusion::Program& program);

/// The dtype in which an instruction takes its numbers.
inline DType number_dtype(const ops::fusion::Instruction& instruction) {
  return instruction.op != nullptr ? compute_dtype(instruction.dtype) : instruction.dtype;
}

}  // namespace rushlight::cuda
