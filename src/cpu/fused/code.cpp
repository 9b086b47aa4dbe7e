#include "cpu/fused/code.h"

#include <algorithm>

#include "cpu/pointwise_choice.h"

namespace rushlight::cpu::fused {
namespace {

using ops::fusion::Instruction;
using ops::fusion::Operand;
using ops::fusion::Output;
using ops::fusion::Program;
using ops::fusion::Reducer;
using Action = Code::Action;
using Home = Code::Home;

bool is_16_bit(DType dtype) { return is_floating(dtype) && itemsize(dtype) == 2; }

FoldKind fold_kind(Reducer reducer) {
  switch (reducer) {
    case Reducer::Product: return FoldKind::Product;
    case Reducer::Max: return FoldKind::Max;
    case Reducer::Min: return FoldKind::Min;
    default: return FoldKind::Sum;
  }
}

class Translator {
 public:
  Translator(Code& code, const Program& program, uint32_t uniform_inputs)
      : code_(code), program_(program), input_count_(static_cast<int32_t>(program.inputs.size())) {
    code.tensor_count = static_cast<int32_t>(program.inputs.size() + program.outputs.size());
    for (const DType dtype : program.inputs) add_slot(dtype, Home::Buffer);
    for (const Output& output : program.outputs) add_slot(output.dtype, Home::Buffer);
    for (int32_t i = 0; i < input_count_; ++i) {
      const bool is_uniform = ((uniform_inputs >> static_cast<uint32_t>(i)) & 1U) != 0;
      forms_.push_back({is_uniform ? spread(i, program.inputs[i], Home::Chunk) : i});
    }
  }

  void translate(int64_t target_count) {
    convert_inputs();
    for (const Instruction& instruction : program_.instructions) {
      const int32_t slot =
          instruction.op != nullptr ? compute(instruction) : operand_as(instruction.operands[0], instruction.dtype);
      forms_.push_back({slot});
    }
    std::vector<int32_t> sources;
    for (int32_t i = 0; i < code_.tensor_count - input_count_; ++i) sources.push_back(prepare_output(i, target_count));
    store_outputs(sources, target_count);
    assign_buffers();
    make_chains(code_);
  }

 private:
  int32_t add_slot(DType dtype, Home home) {
    const int64_t place = home == Home::Chunk ? code_.chunk_count++ : std::ssize(code_.constants);
    code_.slots.push_back({dtype, home, home == Home::Buffer ? -1 : static_cast<int32_t>(place)});
    if (home == Home::Buffer) code_.widest_itemsize = std::max(code_.widest_itemsize, itemsize(dtype));
    return static_cast<int32_t>(code_.slots.size() - 1);
  }

  DType dtype_of(int32_t slot) const { return code_.slots[slot].dtype; }
  bool is_dense(int32_t slot) const { return code_.slots[slot].home == Home::Buffer; }
  bool is_dense(const Operand& operand) const { return !operand.is_number() && is_dense(forms_[operand.value][0]); }

  /// Gives the step a new slot for its result.
  int32_t emit(Code::Step step, Home home) {
    step.output = add_slot(step.to, home);
    std::vector<Code::Step>& list = home == Home::Buffer ? code_.steps : code_.prologue;
    list.push_back(std::move(step));
    return list.back().output;
  }

  int32_t spread(int32_t slot, DType dtype, Home home) {
    return emit({.action = Action::Spread, .from = dtype_of(slot), .to = dtype, .inputs = {slot}}, home);
  }

  int32_t convert(int32_t slot, DType dtype) {
    if (dtype_of(slot) == dtype) return slot;
    if (!is_dense(slot)) return spread(slot, dtype, Home::Chunk);
    return emit(
        {.action = Action::Convert, .to = dtype, .convert = run_converter(dtype, dtype_of(slot)), .inputs = {slot}},
        Home::Buffer);
  }

  int32_t constant(Scalar number, DType dtype) {
    const int32_t slot = add_slot(dtype, Home::Constant);
    Code::Constant& chunk = code_.constants.emplace_back();
    for (int64_t i = 0; i < kChunkBytes; i += itemsize(dtype)) number.store(&chunk.bytes[i], dtype);
    return slot;
  }

  /// Converts a value at most once to each dtype.
  int32_t value_as(int64_t value, DType dtype) {
    for (const int32_t slot : forms_[value]) {
      if (dtype_of(slot) == dtype) return slot;
    }
    forms_[value].push_back(convert(forms_[value][0], dtype));
    return forms_[value].back();
  }

  int32_t operand_as(const Operand& operand, DType dtype) {
    return operand.is_number() ? constant(operand.number, dtype) : value_as(operand.value, dtype);
  }

  /// The functions on 16-bit floats are for dense operands that lose nothing as such.
  bool suits_16_bit_lanes(const Instruction& instruction) const {
    bool has_dense = false;
    for (const Operand& operand : instruction.operands) {
      if (!is_dense(operand)) continue;
      if (program_.dtype_of(operand.value) != instruction.dtype) return false;
      has_dense = true;
    }
    return has_dense;
  }

  /// Ahead of all instructions, so that no conversion of an input cuts a chain in two.
  void convert_inputs() {
    for (const Instruction& instruction : program_.instructions) {
      if (instruction.op == nullptr || chain_parts(instruction.dtype) == nullptr) continue;
      for (const Operand& operand : instruction.operands) {
        if (!operand.is_number() && operand.value < input_count_) value_as(operand.value, instruction.dtype);
      }
    }
  }

  int32_t compute(const Instruction& instruction) {
    Values numbers;
    for (const Operand& operand : instruction.operands)
      numbers.push_back(operand.is_number() ? Value(operand.number) : Value());
    const bool widens = is_16_bit(instruction.dtype) && !suits_16_bit_lanes(instruction);
    const ChosenFunction chosen =
        choose_function(*instruction.op, numbers, widens ? DType::Float32 : instruction.dtype);
    if (chosen.function == nullptr) fail_not_implemented(instruction.dtype);

    Code::Step step{.action = Action::Compute,
                    .to = chosen.lanes,
                    .function = chosen.function,
                    .links = formula_links(*instruction.op, numbers, chosen.lanes)};
    Home home = Home::Chunk;
    for (const Operand& operand : instruction.operands) {
      if (is_dense(operand)) {
        home = Home::Buffer;
      } else {
        step.repeated |= 1U << static_cast<uint32_t>(step.inputs.size());
      }
      step.inputs.push_back(
          operand_as(operand, !is_dense(operand) && is_16_bit(chosen.lanes) ? DType::Float32 : chosen.lanes));
    }
    if (home == Home::Buffer) code_.cost += chosen.cost;
    const int32_t result = emit(std::move(step), home);
    // Ones and zeros are exact in any lanes, so a mask only becomes bytes if something needs it so.
    return instruction.op->has(BoolResult) ? result : convert(result, instruction.dtype);
  }

  int32_t dense_value_as(int64_t value, DType dtype) {
    const int32_t slot = value_as(value, dtype);
    return is_dense(slot) ? slot : spread(slot, dtype, Home::Buffer);
  }

  /// Returns the slot to store, or -1 for a reduction.
  int32_t prepare_output(int32_t index, int64_t target_count) {
    const Output& output = program_.outputs[index];
    if (output.reducer == Reducer::None) {
      const int32_t slot = dense_value_as(output.value, output.dtype);
      // By the time that it is stored, another target may have replaced this input.
      const bool is_at_risk = slot < input_count_ && target_count > 0;
      return is_at_risk ? emit({.action = Action::Copy, .from = output.dtype, .to = output.dtype, .inputs = {slot}},
                               Home::Buffer)
                        : slot;
    }
    const Fold& fold = fold_of(fold_kind(output.reducer), program_.dtype_of(output.value));
    const int32_t slot = dense_value_as(output.value, fold.element);
    code_.steps.push_back(
        {.action = Action::Fold, .inputs = {slot}, .output = static_cast<int32_t>(code_.reductions.size())});
    code_.reductions.push_back({&fold, input_count_ + index, output.reducer == Reducer::Mean});
    return -1;
  }

  /// A step writes straight to an output where it can. A target waits until the inputs have been read.
  void store_outputs(const std::vector<int32_t>& sources, int64_t target_count) {
    std::vector<int64_t> producers(code_.slots.size(), -1);
    int64_t first_safe = 0;
    for (int64_t i = 0; i < std::ssize(code_.steps); ++i) {
      const Code::Step& step = code_.steps[i];
      if (step.action != Action::Fold) producers[step.output] = i;
      if (std::ranges::min(step.inputs) < input_count_) first_safe = step.action == Action::Compute ? i : i + 1;
    }
    std::vector<int32_t> renamed(code_.slots.size(), -1);
    for (int32_t i = 0; i < std::ssize(sources); ++i) {
      const int32_t source = sources[i];
      if (source < 0) continue;
      if (renamed[source] < 0 && producers[source] >= (i < target_count ? first_safe : 0)) {
        renamed[source] = input_count_ + i;
      } else {
        code_.steps.push_back({.action = Action::Copy,
                               .from = dtype_of(source),
                               .to = dtype_of(source),
                               .inputs = {source},
                               .output = input_count_ + i});
      }
    }
    const auto rename = [&](int32_t& slot) { slot = renamed[slot] >= 0 ? renamed[slot] : slot; };
    for (Code::Step& step : code_.steps) {
      std::ranges::for_each(step.inputs, rename);
      if (step.action != Action::Fold) rename(step.output);
    }
  }

  /// The buffer that was freed last is taken first, so a chain stays within one or two.
  void assign_buffers() {
    std::vector<const Code::Step*> last_readers(code_.slots.size());
    for (const Code::Step& step : code_.steps) {
      for (const int32_t slot : step.inputs) last_readers[slot] = &step;
    }
    for (int32_t i = 0; i < code_.tensor_count; ++i) code_.slots[i].place = code_.buffer_count++;
    std::vector<int32_t> spare;
    for (const Code::Step& step : code_.steps) {
      const auto release_inputs = [&] {
        for (const int32_t slot : step.inputs) {
          if (slot < code_.tensor_count || !is_dense(slot) || last_readers[slot] != &step) continue;
          last_readers[slot] = nullptr;
          spare.push_back(code_.slots[slot].place);
        }
      };
      // Only a block function may write over its input.
      if (step.action == Action::Compute) release_inputs();
      if (step.action != Action::Fold && step.output >= code_.tensor_count) {
        if (spare.empty()) spare.push_back(code_.buffer_count++);
        code_.slots[step.output].place = spare.back();
        spare.pop_back();
      }
      release_inputs();
    }
  }

  Code& code_;
  const Program& program_;
  int32_t input_count_;

  std::vector<SmallVector<int32_t, 2>> forms_;  // the slots that hold each value; the first is where it was made
};

}  // namespace

Code::Code(const Program& program, int64_t target_count, uint32_t uniform_inputs) {
  Translator(*this, program, uniform_inputs).translate(target_count);
}

}  // namespace rushlight::cpu::fused
