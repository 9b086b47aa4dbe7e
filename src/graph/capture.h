#pragma once

#include "dispatch/backlog.h"
#include "graph/compiled.h"

namespace rushlight::graph {

/// Runs `function` with this thread's kernels put off until a value is needed, and then run as plans of `owner`.
void capture(Compiled& owner, bool is_backward, FunctionRef<void()> function);

}  // namespace rushlight::graph
