// Joins neighbouring steps on one floating-point type into chains of links.
#include <algorithm>

#include "cpu/fused/code.h"

namespace rushlight::cpu::fused {
namespace {

using Action = Code::Action;

class Linker {
 public:
  Linker(Code& code, int32_t tensor_count) : code_(code), reads_left_(code.slots.size()) {
    for (const Code::Step& step : code.steps) {
      for (const int32_t slot : step.inputs) ++reads_left_[slot];
    }
    for (int32_t slot = 0; slot < tensor_count; ++slot) ++reads_left_[slot];
  }

  Code::Step join(List<Code::Step> steps, const ChainParts& parts) {
    parts_ = &parts;
    const auto first = static_cast<int32_t>(code_.links.size());
    for (const Code::Step& step : steps) step.links != nullptr ? add_formula(step) : add_call(step);
    let_go();
    code_.links.push_back({.code = parts.end});
    return {.action = Action::Chain, .to = steps[0].to, .chain = &parts, .output = first};
  }

 private:
  Link::Operand operand(int32_t slot) const { return {slot, code_.slots[slot].home == Code::Home::Buffer ? -1 : 0}; }

  Link link_over(const Code::Step& step, Link::Code code) {
    Link link{.code = code};
    for (const int32_t slot : step.inputs) {
      link.operands[link.operand_count++] = operand(slot);
      --reads_left_[slot];
    }
    return link;
  }

  /// Stores what the registers hold if it has more than `reads_from_registers` readers.
  void let_go(int64_t reads_from_registers = 0) {
    if (is_unsaved_ && reads_left_[held_] > reads_from_registers)
      code_.links.push_back({.code = parts_->store, .operands = {operand(held_)}});
    held_ = -1;
    is_unsaved_ = false;
  }

  void add_formula(const Code::Step& step) {
    const List<int32_t> candidates = List(step.inputs).first((*step.links)[1] != nullptr ? 2 : 1);
    const int64_t taken = std::ranges::find(candidates, held_) - candidates.begin();
    const bool is_held = taken < candidates.size();
    let_go(is_held ? 1 : 0);
    if (!is_held) code_.links.push_back({.code = parts_->load, .operands = {operand(step.inputs[0])}});
    code_.links.push_back(link_over(step, (*step.links)[is_held ? taken : 0]));
    held_ = step.output;
    is_unsaved_ = true;
  }

  void add_call(const Code::Step& step) {
    let_go();
    Link link = link_over(step, parts_->call);
    link.function = step.function;
    link.repeated = step.repeated;
    link.output = held_ = step.output;
    code_.links.push_back(link);
  }

  Code& code_;
  const ChainParts* parts_ = nullptr;
  std::vector<int64_t> reads_left_;  // of each slot
  int32_t held_ = -1;
  bool is_unsaved_ = false;
};

}  // namespace

void make_chains(Code& code, int32_t tensor_count) {
  Linker linker(code, tensor_count);
  std::vector<Code::Step> joined;
  for (auto first = code.steps.begin(); first != code.steps.end();) {
    const auto is_alike = [&](const Code::Step& step) {
      return step.action == Action::Compute && step.to == first->to;
    };
    const ChainParts* parts = is_alike(*first) ? chain_parts(first->to) : nullptr;
    const auto last = parts != nullptr ? std::find_if_not(first, code.steps.end(), is_alike) : first + 1;
    const bool gains = std::any_of(first, last, [](const Code::Step& step) { return step.links != nullptr; });
    if (parts != nullptr && gains) {
      joined.push_back(linker.join({&*first, last - first}, *parts));
    } else {
      joined.insert(joined.end(), first, last);
    }
    first = last;
  }
  code.steps = std::move(joined);
}

}  // namespace rushlight::cpu::fused
