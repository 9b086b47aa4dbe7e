// From graphs that were recorded at several sizes to one graph that computes its numbers from the sizes.
#pragma once

#include "graph/tracing/recording.h"

namespace rushlight::graph {

struct Difference {
  Site site;
  std::string description;
};

/// How the recordings differ. With `ignores_sizes`, their shapes may, and the numbers among their arguments.
std::optional<Difference> first_difference(const Recording& a, const Recording& b, bool ignores_sizes);

/// What may differ between graphs that have one structure.
struct Measurements {
  explicit Measurements(const Graph& graph);

  std::vector<double> sizes;
  std::vector<double> numbers;
};

/// Replaces each number that differs among the measurements by steps that compute it, and gives each variable whose
/// shape differs its `axes`. The first measurements are the graph's own. Raises for a number that it cannot explain.
void generalize(Graph& graph, const std::vector<Measurements>& runs, const std::vector<DynamicAxis>& axes);

}  // namespace rushlight::graph
