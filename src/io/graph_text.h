// A traced graph as JSON. docs/deployment.md describes the format.
#pragma once

#include "core/function_ref.h"
#include "graph/graph.h"

namespace rushlight::io {

/// Constants are left out, apart from their descriptions. Raises for a step that names no record.
std::string graph_to_json(const graph::Graph& graph);

/// `stored(id, variable)` gives the value of a constant. Raises unless each step's arguments suit its record, and each
/// variable is made once, before it is read.
graph::Graph graph_from_json(std::string_view json, FunctionRef<Tensor(graph::Id, const graph::Variable&)> stored);

}  // namespace rushlight::io
