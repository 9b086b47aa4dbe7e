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
  /// error is returned, all that does not depend on that step is still done, and the rest stays undefined. A
  /// result whose entry comes from `allocate` is written there.
  std::exception_ptr run(std::vector<Tensor>& values) const;

 private:
  void run_step(size_t index, std::vector<Tensor>& values) const;
  bool launch(size_t index, Values& args, std::vector<Tensor>& values) const;

  Graph graph_;
  std::vector<Ids> ending_;
  std::vector<Ids> donors_;  // for each step, the operands that it may overwrite if nothing else holds them
};

}  // namespace rushlight::graph
