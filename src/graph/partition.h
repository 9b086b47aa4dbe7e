// Hands parts of a traced graph to another engine.
#pragma once

#include "core/function_ref.h"
#include "graph/graph.h"

namespace rushlight::graph {

/// Replaces the steps that `supports` accepts by as few steps as can be, each of which has the routine that `prepare`
/// makes for its part. The graph loses its writes first (`remove_writes`). Steps that draw random numbers, or that
/// still write, stay where they are.
///
/// Both are given a part as a graph of its own, in which every input has a name; for `supports` it has one step. Its
/// last inputs are the weights that the whole graph never writes, and only those are `is_steady`.
void delegate(Graph& graph, FunctionRef<bool(Graph)> supports,
              FunctionRef<std::shared_ptr<const Routine>(Graph)> prepare);

}  // namespace rushlight::graph
