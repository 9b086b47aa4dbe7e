// Rewriting a lowered graph, in which:
// - a step launches its record's kernel with results that have exactly the shape, strides, dtype and layout of its
//   variables. So a pointwise result may have another dtype than promotion gives, to which it is converted at the end;
// - a write that replaced a whole temporary has become a step with a new result. Other writes are steps in place;
// - a record that `Overwrites` has None as its first argument unless it is in place. `clone` and `_to_copy` are `copy`;
// - a view is a step with a `View` record, and every variable knows with which others it shares a storage;
// - an input's offset is not known, so a view of an input must not name an absolute one;
// - steps that draw random numbers all run, in their order.
#pragma once

#include <map>

#include "graph/graph.h"

namespace rushlight::graph {

/// Answers questions about a graph, and collects changes to it. Steps keep their numbers, and the answers stay those
/// for the unchanged graph, until the pass ends. Steps that are then no longer needed go by themselves.
class Editor {
 public:
  explicit Editor(Graph& graph);

  int32_t step_count() const { return static_cast<int32_t>(graph_.steps.size()); }
  /// As it was when the pass began.
  const Step& step(int32_t index) const { return graph_.steps[index]; }
  /// Adding a variable ends these two references.
  Variable& variable(Id id) const { return graph_.variables[id]; }
  const Tensor& model(Id id) const { return variable(id).model; }

  /// -1 for an input, and for a variable that this pass added.
  int32_t producer(Id id) const { return id < std::ssize(producers_) ? producers_[id] : -1; }
  /// The steps that name the variable itself, in order, each once. A view of it is such a step.
  List<int32_t> readers(Id id) const {
    return id < std::ssize(readers_) ? List<int32_t>(readers_[id]) : List<int32_t>();
  }
  /// The one step that needs the variable. -1 if there are several or none, or if it is an output or is written.
  int32_t sole_reader(Id id) const;
  bool is_output(Id id) const { return id < std::ssize(is_output_) && is_output_[id]; }
  /// The first variable that has the same storage.
  Id root(Id id) const { return graph_.root(id); }
  /// Whether a step strictly between these two writes to the variable's storage. A read may move over no such step.
  bool is_written_between(Id id, int32_t first, int32_t last) const;
  bool is_written(Id id) const { return is_written_between(id, -1, step_count()); }
  /// Whether it depends on weights alone. Steps that only read such variables are computed ahead of time.
  bool is_steady(Id id) const { return id < std::ssize(is_steady_) && is_steady_[id]; }
  /// Whether this pass has replaced or removed the step.
  bool is_changed(int32_t index) const { return replacements_.contains(index); }

  Id add(Variable variable);
  /// Adds a step whose results are variables that no other step will make.
  void insert_before(int32_t index, Step step);
  /// Adds a call of any record that has a shape rule or a composite, and returns its first result, which has no layout.
  Id emit_before(int32_t index, const Op& op, std::vector<Argument> arguments);
  void replace(int32_t index, Step step) { replacements_[index] = std::move(step); }
  /// For a step whose results or writes another now makes.
  void remove(int32_t index) { replacements_[index] = std::nullopt; }
  /// Every step will read `with` in place of `id`, which has the same description and is no output.
  void substitute(Id id, Id with) { substitutes_[id] = with; }

  void finish() &&;

 private:
  void note_steadiness(const Step& step);

  Graph& graph_;
  std::vector<int32_t> producers_;
  std::vector<SmallVector<int32_t, 2>> readers_;
  std::map<Id, std::vector<int32_t>> writers_;  // of each root
  std::vector<bool> is_output_;
  std::vector<bool> is_steady_;
  std::multimap<int32_t, Step> insertions_;
  std::map<int32_t, std::optional<Step>> replacements_;
  std::map<Id, Id> substitutes_;
};

/// Passes run in this order.
enum class Stage : uint8_t { Simplify, Products, Norms, Lookups, Pointwise, Tidy };

/// Each file with a pass defines one of these.
struct Pass {
  Pass(Stage stage, void (*run)(Editor& editor));
};

void optimize(Graph& graph);

}  // namespace rushlight::graph
