#pragma once

#include "graph/graph.h"

namespace rushlight::graph {

/// One line for each input, constant and step.
std::string to_text(const Graph& graph);
/// A picture in Graphviz's language, with a frame for each graph.
std::string to_dot(const std::vector<std::pair<std::string, const Graph*>>& titled_graphs);

}  // namespace rushlight::graph
