// A traced graph without writes, in which each variable has one value.
#pragma once

#include "graph/graph.h"

namespace rushlight::graph {

/// Turns each step in place into one with a result, and gives later steps that result or new views of it. Only the
/// last steps are still in place: they copy the final values to the inputs and weights that were written. The graph is
/// for inference from then on, as a write that bypassed gradients now cuts them.
void remove_writes(Graph& graph);

/// Drops the steps whose results nothing needs. One that is in place, writes inside or has no results stays.
void remove_idle_steps(Graph& graph);

}  // namespace rushlight::graph
