// A fused program: pointwise steps over one shape, and perhaps reductions of their values, as a single kernel.
#pragma once

#include <memory>
#include <vector>

#include "dispatch/op.h"

namespace rushlight::ops {

/// `_fused(str program, Tensor[] inputs, Tensor[]! targets, int[] shape, int[] dims) -> Tensor[]`
///
/// The inputs broadcast to `shape`. The program's first outputs are written to `targets`, which have that shape, and
/// the others are the results. Every reduction is over `dims`. Inputs and outputs may have any strides and hidden
/// layout, except that reduced results are contiguous. A target may be the very same elements as an input, so a kernel
/// reads all inputs at a position before it writes there; targets overlap nothing else. In a plan, so may the first
/// result, unless it is reduced.
extern const Op fused;

namespace fusion {

/// The most tensors, inputs and outputs together, that one program has.
inline constexpr int64_t kMostTensors = 24;

/// A number, or one of a program's values. Values count the inputs first, and then the instructions.
struct Operand {
  int64_t value = -1;
  Scalar number = 0;

  bool is_number() const { return value < 0; }
};

/// Converts each operand straight to `compute_dtype(dtype)`, applies the formula, and rounds or wraps that to
/// `result_dtype()`. Wherever eager mode rounds an operand first, the program has a conversion of its own.
struct Instruction {
  /// A `Pointwise` record, with one operand for each parameter. If null, this is `element_cast` of the one operand
  /// straight to `dtype`.
  const Op* op = nullptr;
  DType dtype = DType::Float32;
  std::vector<Operand> operands;

  DType result_dtype() const { return op != nullptr && op->has(BoolResult) ? DType::Bool : dtype; }
};

/// Sums and products are of the value's elements as they are, with totals in double or int64. The extremes keep NaN.
enum class Reducer : uint8_t { None, Sum, Mean, Product, Max, Min };

struct Output {
  int64_t value = 0;
  DType dtype = DType::Float32;  ///< the value's own, unless it is reduced: then the totals are converted to it
  Reducer reducer = Reducer::None;
  bool keepdim = false;
};

/// It has no shapes and no complex numbers. Its text reads
/// `v0 = input float32; v1 = mul float32 v0 2.5; v2 = convert bfloat16 v1; store v2; sum float32 v1 keepdim`.
struct Program {
  std::vector<DType> inputs;
  std::vector<Instruction> instructions;
  std::vector<Output> outputs;

  /// Raises if the text is not a valid program.
  static Program parse(std::string_view text);
  std::string text() const;

  int64_t value_count() const { return std::ssize(inputs) + std::ssize(instructions); }
  DType dtype_of(int64_t value) const {
    return value < std::ssize(inputs) ? inputs[value] : instructions[value - std::ssize(inputs)].result_dtype();
  }
};

/// As `Program::parse`, but remembers the thread's recent texts.
std::shared_ptr<const Program> parsed(std::string_view text);

/// Whether a device's kernel can run `op` as an instruction of this dtype.
using Support = bool (*)(const Op& op, DType dtype);
/// A back end calls this when it registers its kernel for `fused`. Nothing is fused on other devices.
void register_support(DeviceType device, Support support);
bool is_supported(DeviceType device, const Op& op, DType dtype);

}  // namespace fusion
}  // namespace rushlight::ops
