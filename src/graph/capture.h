#pragma once

#include "dispatch/backlog.h"
#include "graph/compiled.h"

namespace rushlight::graph {

/// Runs `function` with this thread's kernels put off until a value is needed, and then run as plans of `owner`.
void capture(Compiled& owner, bool is_backward, FunctionRef<void()> function);

/// Between these, no thread is running a plan, whose locks a child would inherit with nobody to release them. The wait
/// gives up the host's lock, which `pthread_atfork` would be too late for, so the host calls them.
void before_fork();
void after_fork();

}  // namespace rushlight::graph
