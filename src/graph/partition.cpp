// Each step gets a phase: the even ones run here, and each odd one is a part. No step has an earlier phase than a step
// that it needs, so the parts form no cycle.
#include "graph/partition.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "graph/functional.h"

namespace rushlight::graph {
namespace {

using Indices = std::vector<size_t>;

bool writes(const Step& step) { return !step.written().empty() || step.writes_inside || step.name().ends_with('_'); }
bool draws(const Step& step) { return step.is_random() || step.draws_inside; }

struct Part {
  Graph graph;
  // As the whole graph numbers them.
  std::vector<Id> inputs;
  Ids outputs;
};

class Partition {
 public:
  explicit Partition(Graph& graph) : graph_(graph), facts_(graph.variables.size()) {
    for (const Id output : graph.outputs) ++facts_[output].reads;
    for (const Step& step : std::views::reverse(graph.steps)) {
      // The strides of a result follow those of the arguments.
      const auto is_pinned = [&](Id id) { return id != kAbsent && facts_[id].needs_strides; };
      const bool needs_strides = step.name() == "as_strided" || std::ranges::any_of(step.results, is_pinned);
      step.for_each_read([&](Id id) {
        ++facts_[id].reads;
        facts_[id].needs_strides |= needs_strides;
        facts_[graph.root(id)].may_be_written |= step.writes_inside;
      });
      for (const Id id : step.written()) facts_[graph.root(id)].may_be_written = true;
    }
  }

  void run(FunctionRef<bool(Graph)> supports, FunctionRef<std::shared_ptr<const Routine>(Graph)> prepare) {
    std::vector<int64_t> phases = earliest_phases(supports);
    postpone(phases);
    std::map<int64_t, Indices> members;
    for (size_t i = 0; i < phases.size(); ++i) members[phases[i]].push_back(i);
    std::vector<Step> steps;
    for (const auto& [phase, indices] : members) {
      if (phase % 2 == 0 || std::ranges::none_of(indices, [&](size_t i) { return computes(graph_.steps[i]); })) {
        for (const size_t i : indices) steps.push_back(graph_.steps[i]);
        continue;
      }
      Part part = extract(indices);
      Step& step = steps.emplace_back(Step{.routine = prepare(std::move(part.graph)), .results = part.outputs});
      for (const Id input : part.inputs) step.arguments.push_back(Argument::of(input));
      for (const Id output : part.outputs) graph_.variables[output].alias_of = kAbsent;
    }
    graph_.steps = std::move(steps);
  }

 private:
  struct Facts {
    int64_t reads = 0;
    bool may_be_written = false;  // of a root
    bool needs_strides = false;
  };

  /// A part that only makes views, or works out sizes, would cost more to call than it does here.
  bool computes(const Step& step) const {
    bool has_elements = false;
    const auto examine = [&](Id id) {
      has_elements = has_elements || (id != kAbsent && graph_.variables[id].model.dim() > 0);
    };
    step.for_each_read(examine);
    std::ranges::for_each(step.results, examine);
    const auto is_new = [&](Id id) { return id != kAbsent && graph_.variables[id].alias_of == kAbsent; };
    return has_elements && step.name() != "_size" && std::ranges::any_of(step.results, is_new);
  }

  bool may_leave(const Step& step) const {
    // Another engine's results have strides of their own, and are copies, which a write to the original would miss.
    const auto must_be_ours = [&](Id id) {
      return id != kAbsent &&
             (facts_[id].needs_strides || (graph_.root(id) != id && facts_[graph_.root(id)].may_be_written));
    };
    return step.op != nullptr && !step.results.empty() && !writes(step) && !draws(step) &&
           std::ranges::none_of(step.results, must_be_ours);
  }

  std::vector<int64_t> earliest_phases(FunctionRef<bool(Graph)> supports) const {
    std::vector<int64_t> phases;
    std::vector<int64_t> made_in(graph_.variables.size());
    int64_t latest = 0;
    int64_t last_write = 0;
    int64_t last_draw = 0;
    for (const Step& step : graph_.steps) {
      // Nothing passes a write, and draws keep their order.
      int64_t phase = writes(step) ? latest : std::max(last_write, draws(step) ? last_draw : 0);
      step.for_each_read([&](Id id) { phase = std::max(phase, made_in[id]); });
      const bool leaves = may_leave(step) && supports(extract({phases.size()}).graph);
      if (leaves != (phase % 2 == 1)) ++phase;
      for (const Id id : step.results) {
        if (id != kAbsent) made_in[id] = phase;
      }
      latest = std::max(latest, phase);
      if (writes(step)) last_write = phase;
      if (draws(step)) last_draw = phase;
      phases.push_back(phase);
    }
    return phases;
  }

  /// Moves a step into the later part that first needs it, so that less crosses from one part to another.
  void postpone(std::vector<int64_t>& phases) const {
    std::vector<int64_t> needed_in(graph_.variables.size(), INT64_MAX);
    int64_t next_write = INT64_MAX;
    for (size_t i = phases.size(); i-- > 0;) {
      const Step& step = graph_.steps[i];
      int64_t phase = INT64_MAX;
      for (const Id id : step.results) phase = id == kAbsent ? phase : std::min(phase, needed_in[id]);
      if (phases[i] % 2 == 1 && phase < next_write && phase % 2 == 1) phases[i] = phase;
      step.for_each_read([&](Id id) { needed_in[id] = std::min(needed_in[id], phases[i]); });
      if (writes(step)) next_write = phases[i];
    }
  }

  Part extract(const Indices& indices) const {
    Part part;
    std::map<Id, Id> inner;
    std::map<Id, int64_t> reads;
    const auto adopt = [&](Id id) {
      Variable variable = graph_.variables[id];
      variable.alias_of = kAbsent;
      variable.is_steady = variable.is_steady && !facts_[id].may_be_written;
      // The whole graph checks its inputs.
      for (Axis& axis : variable.axes) axis = {axis.varies, axis.name};
      return inner[id] = part.graph.add(std::move(variable));
    };
    for (const size_t index : indices) {
      Step step = graph_.steps[index];
      for (Argument& argument : step.arguments) {
        for (Id& id : argument.variables()) {
          if (id == kAbsent) continue;
          ++reads[id];
          if (!inner.contains(id) && !part.graph.variables[adopt(id)].constant.defined()) part.inputs.push_back(id);
          id = inner[id];
        }
      }
      for (Id& id : step.results) id = id == kAbsent ? id : adopt(id);
      part.graph.steps.push_back(std::move(step));
    }
    std::ranges::stable_partition(part.inputs, [&](Id id) { return !part.graph.variables[inner[id]].is_steady; });
    for (const Id id : part.inputs) {
      part.graph.inputs.push_back(inner[id]);
      if (std::string& name = part.graph.variables[inner[id]].name; name.empty()) name = text("/", id);
    }
    for (const size_t index : indices) {
      for (const Id id : graph_.steps[index].results) {
        if (id == kAbsent || reads[id] == facts_[id].reads) continue;
        part.outputs.push_back(id);
        part.graph.outputs.push_back(inner[id]);
      }
    }
    return part;
  }

  Graph& graph_;
  std::vector<Facts> facts_;
};

}  // namespace

void delegate(Graph& graph, FunctionRef<bool(Graph)> supports,
              FunctionRef<std::shared_ptr<const Routine>(Graph)> prepare) {
  remove_writes(graph);
  Partition(graph).run(supports, prepare);
}

}  // namespace rushlight::graph
