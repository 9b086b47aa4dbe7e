// Joins neighbouring steps on one floating-point type into chains of links.
#include <algorithm>

#include "cpu/fused/code.h"

namespace rushlight::cpu::fused {
namespace {

class Linker {
 public:
  Linker(Code& code) : code_(code), reads_left_(code.slots.size()), last_readers_(code.slots.size()) {
    for (const Code::Step& step : code.steps) {
      for (const int32_t slot : step.inputs) {
        ++reads_left_[slot];
        last_readers_[slot] = &step;
      }
    }
  }

  Code::Step join(List<Code::Step> steps) {
    const ChainParts& parts = *chain_parts(steps[0].to);
    const auto first = static_cast<int32_t>(code_.links.size());
    int32_t held = -1;
    for (const Code::Step& step : steps) {
      const List<int32_t> candidates = List(step.inputs).first((*step.links)[1] != nullptr ? 2 : 1);
      const int64_t taken = std::ranges::find(candidates, held) - candidates.begin();
      const bool is_held = taken < candidates.size();
      if (held >= 0) save(held, is_held ? 1 : 0, parts, steps.end());
      if (!is_held) code_.links.push_back({parts.load, {operand(step.inputs[0])}});
      Link& link = code_.links.emplace_back();
      link.code = (*step.links)[is_held ? taken : 0];
      for (int64_t i = 0; i < step.inputs.size(); ++i) {
        link.operands[i] = operand(step.inputs[i]);
        --reads_left_[step.inputs[i]];
      }
      held = step.output;
    }
    save(held, 0, parts, steps.end());
    code_.links.push_back({.code = parts.end});
    return {.action = Code::Action::Chain, .to = steps[0].to, .chain = &parts, .output = first};
  }

 private:
  Link::Operand operand(int32_t slot) const { return {slot, code_.slots[slot].home == Code::Home::Buffer ? -1 : 0}; }

  /// Stores what the registers hold, unless all who read it do so from them.
  void save(int32_t slot, int64_t reads_from_registers, const ChainParts& parts, const Code::Step* end_of_chain) {
    const bool is_tensor = slot < code_.tensor_count;
    if (!is_tensor && reads_left_[slot] <= reads_from_registers) return;
    if (!is_tensor && last_readers_[slot] < end_of_chain) {
      code_.slots[slot].home = Code::Home::Chunk;
      code_.slots[slot].place = code_.chunk_count++;
    }
    code_.links.push_back({is_tensor ? parts.store_exactly : parts.store, {operand(slot)}});
  }

  Code& code_;
  // Of each slot.
  std::vector<int64_t> reads_left_;
  std::vector<const Code::Step*> last_readers_;
};

}  // namespace

void make_chains(Code& code) {
  Linker linker(code);
  std::vector<Code::Step> joined;
  for (auto first = code.steps.begin(); first != code.steps.end();) {
    const auto can_join = [&](const Code::Step& step) { return step.links != nullptr && step.to == first->to; };
    const int64_t length = std::find_if_not(first, code.steps.end(), can_join) - first;
    // A step alone is quicker as a block function.
    joined.push_back(length > 1 ? linker.join({&*first, length}) : *first);
    first += std::max<int64_t>(length, 1);
  }
  code.steps = std::move(joined);
}

}  // namespace rushlight::cpu::fused
