#include "ops/fused.h"

#include <algorithm>
#include <vector>

#include "cuda/backend.h"
#include "cuda/formulas.h"
#include "cuda/jit/faults.h"
#include "cuda/reduction.h"

namespace rushlight::cuda {
namespace {

namespace fusion = ops::fusion;
using fusion::Reducer;

const char* fold_for(const fusion::Output& output, DType element) {
  const DType total = accumulation_dtype(output.dtype, element);
  switch (output.reducer) {
    case Reducer::Sum: return specialization("Sum", {total});
    case Reducer::Mean: return specialization("Mean", {total});
    case Reducer::Product: return specialization("Product", {total});
    default: return specialization("Extreme", {compute_dtype(element), output.reducer == Reducer::Max});
  }
}

bool is_stored(const fusion::Output& output) { return output.reducer == Reducer::None; }

/// The same for programs that differ only in their numbers.
DeviceFunction function_of(const fusion::Program& program) {
  constexpr const char* kName = "fused";
  Key key(kName, program.inputs.size(), program.instructions.size());
  for (const fusion::Instruction& instruction : program.instructions) {
    key.add(instruction.op != nullptr ? instruction.op->id() + 1 : 0, instruction.dtype);
    for (const fusion::Operand& operand : instruction.operands) key.add(operand.value);
  }
  for (const fusion::Output& output : program.outputs) key.add(output.value, is_stored(output));
  return {kName, remembered_text(key, [&] {
            fusion::Program ordered = program;
            std::ranges::stable_partition(ordered.outputs, is_stored);
            return write_function(kName, ordered);
          })};
}

void run(const Launch& launch, std::string_view source, TensorList tensors, TensorList targets, Ints shape, Ints dim) {
  const std::shared_ptr<const fusion::Program> program = fusion::parsed(source);
  const DimSet dims(dim, shape.size());
  // Loops point into these, so they must never move.
  std::vector<Opened> opened;
  opened.reserve(tensors.size() + program->outputs.size());
  std::vector<ReducedResult> reduced;
  reduced.reserve(program->outputs.size());

  Inputs inputs;
  for (const Tensor& tensor : tensors) inputs.push_back(opened.emplace_back(Opened::read(tensor)));
  for (const fusion::Instruction& instruction : program->instructions) {
    for (const fusion::Operand& operand : instruction.operands) {
      if (operand.is_number()) inputs.push_back(Input::number(operand.number, number_dtype(instruction)));
    }
  }
  inputs.push_back(faults_of(launch.op));

  SmallVector<Strided, 4> outputs;
  SmallVector<Total, 2> totals;
  for (int64_t i = 0; i < std::ssize(program->outputs); ++i) {
    const fusion::Output& output = program->outputs[i];
    const Tensor& tensor = i < targets.size() ? targets[i] : launch.results[i - targets.size()];
    if (is_stored(output)) {
      outputs.push_back(opened.emplace_back(Opened::write(tensor)));
    } else {
      totals.push_back(
          {fold_for(output, program->dtype_of(output.value)), {reduced.emplace_back(tensor, shape, dims)}});
    }
  }
  if (totals.empty()) return for_each_element(function_of(*program), shape, outputs, inputs);
  reduce(function_of(*program), shape, dims, outputs, totals, inputs);
}

const KernelFamily family([] {
  implement(ops::fused, run);
  fusion::register_support(DeviceType::CUDA, has_formula);
});

}  // namespace
}  // namespace rushlight::cuda
