#include "graph/plan.h"

#include "graph/passes.h"

namespace rushlight::graph {

Graph Plan::optimized(Graph graph) {
  optimize(graph);
  return graph;
}

std::exception_ptr Plan::run(std::vector<Tensor>& tensors, Constants& constants) const {
  const Graph& graph = schedule_.graph();
  std::vector<Tensor> values(graph.variables.size());
  for (size_t i = 0; i < tensors.size(); ++i) values[graph.inputs[i]] = std::move(tensors[i]);
  tensors.clear();
  std::exception_ptr failure;
  for (const Fold& fold : folds_) {
    try {
      constants.provide(fold, values);
    } catch (...) {
      if (!failure) failure = std::current_exception();
    }
  }
  const std::exception_ptr later_failure = replays_.run(values);
  for (const Id id : graph.outputs) tensors.push_back(std::move(values[id]));
  for (const Recomputation& recomputation : recomputations_)
    tensors.emplace(tensors.begin() + static_cast<ptrdiff_t>(recomputation.output));
  return failure ? failure : later_failure;
}

}  // namespace rushlight::graph
