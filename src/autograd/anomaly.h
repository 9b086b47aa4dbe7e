// Anomaly detection: tracing a fault in a backward pass to the forward call behind it.
#pragma once

#include "core/function_ref.h"
#include "dispatch/node.h"

namespace rushlight::autograd {

/// Turns detection on for all threads, with `locate` to say where the user's program is, or off if that is null.
void set_anomaly_detection(FindOrigin locate, bool check_nan);
inline bool is_anomaly_enabled() { return find_origin != nullptr; }
bool anomaly_checks_nan();

/// Runs `step`, which computes `node`'s gradients, and raises if they hold a NaN. Any error comes after a warning
/// that says where the node was made.
Tensors run_watched(const Node& node, FunctionRef<Tensors()> step);

}  // namespace rushlight::autograd
