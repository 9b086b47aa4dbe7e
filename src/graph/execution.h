// Running the steps of a lowered graph.
#pragma once

#include <exception>

#include "graph/graph.h"

namespace rushlight::graph {

/// Uninitialised memory for a variable that has a storage of its own.
Tensor allocate(const Variable& variable);

/// Steps, with the point at which each variable's memory is freed or handed on to a result.
class Schedule {
 public:
  explicit Schedule(Graph graph);

  const Graph& graph() const { return graph_; }
  /// The most that its own results take at any time.
  int64_t peak_bytes() const;

  /// `values` has an entry for each variable: the inputs before, and the outputs after. If a step fails, the first
  /// error is returned, all that does not depend on that step is still done, and the rest stays undefined.
  std::exception_ptr run(std::vector<Tensor>& values) const { return Run(*this, values).finish(); }

  /// The same, a stretch of steps at a time. A result whose entry already comes from `allocate` is written there.
  class Run {
   public:
    Run(const Schedule& schedule, std::vector<Tensor>& values)
        : schedule_(schedule), values_(values), is_spoilt_(values.size()) {}

    /// Runs the steps before `end`, and returns the first failure so far.
    std::exception_ptr advance_to(size_t end);
    /// Passes over the steps before `end`, whose work has been done in another way.
    void skip_to(size_t end);
    std::exception_ptr finish();

   private:
    bool is_usable(Id id) const { return values_[id].defined() && !is_spoilt_[schedule_.graph_.root(id)]; }

    const Schedule& schedule_;
    std::vector<Tensor>& values_;
    std::vector<bool> is_spoilt_;  // of each root: a write to it was left out
    std::exception_ptr failure_;
    size_t next_ = 0;
  };

 private:
  void run_step(size_t index, std::vector<Tensor>& values) const;
  bool launch(size_t index, Values& args, std::vector<Tensor>& values) const;

  Graph graph_;
  std::vector<Ids> ending_;
  std::vector<Ids> donors_;  // for each step, the operands that it may overwrite if nothing else holds them
};

}  // namespace rushlight::graph
