#pragma once

#include "graph/folding.h"
#include "graph/recomputing.h"
#include "graph/replay.h"

namespace rushlight::graph {

/// A lowered graph, compiled.
class Plan {
 public:
  Plan(const Graph& captured, const std::vector<bool>& is_private) : Plan(captured, optimized(captured), is_private) {}

  const Graph& captured() const { return captured_; }
  /// What runs on each call. The results of folds are among its inputs.
  const Schedule& schedule() const { return schedule_; }
  const std::vector<Fold>& folds() const { return folds_; }
  const std::vector<Recomputation>& recomputations() const { return recomputations_; }

  /// Replaces the inputs with the outputs. Those that will be recomputed, or that a failure kept from being computed,
  /// are undefined.
  std::exception_ptr run(std::vector<Tensor>& tensors, Constants& constants) const;

 private:
  static Graph optimized(Graph graph);
  Plan(Graph captured, Graph graph, const std::vector<bool>& is_private)
      : captured_(std::move(captured)),
        recomputations_(cut_out_recomputations(graph, is_private)),
        folds_(cut_out_folds(graph)),
        schedule_(std::move(graph)) {}

  Graph captured_;
  std::vector<Recomputation> recomputations_;
  std::vector<Fold> folds_;
  Schedule schedule_;
  mutable Replays replays_{schedule_};
};

}  // namespace rushlight::graph
