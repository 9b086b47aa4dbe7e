// Turns a program into a graph of the calls that it makes.
#pragma once

#include <functional>

#include "core/function_ref.h"
#include "graph/graph.h"

namespace rushlight::graph {

/// What a program returns.
struct Outcome {
  Tensors tensors;
  /// Describes all that is not a tensor, which must be the same on every call.
  std::string rest{};
};

/// It refuses its inputs by throwing a `std::exception`. Anything else that it throws ends the trace.
using Program = FunctionRef<Outcome(TensorList)>;

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

/// Axes of one name have one size.
struct DynamicAxis {
  int64_t input;
  int64_t dim;
  std::string name;
};

struct Site {
  std::string scope;
  std::string place;
};

struct TraceOptions {
  /// Those that the program uses become inputs that are `is_steady`, after the others. Any other tensor that it finds
  /// outside its inputs becomes a constant.
  std::vector<NamedTensor> weights{};
  std::vector<DynamicAxis> axes{};
  /// Whether a call of a composite is one step, as it is by default. Otherwise its parts are, unless it reads values or
  /// makes tensors without operators. A composite that is named like `clamp_` is always taken apart.
  std::function<bool(const Op&, Args)> keeps{};
  /// Where the program is now.
  std::function<Site()> locate{};
  /// The graph will need no gradients, and its weights will not change. So it needs no steps that detach tensors, or
  /// that check the values that the program read from weights.
  bool is_frozen = false;
};

/// Runs the program several times, and leaves its weights and the default generator as they were. Raises, naming the
/// place, if no graph can stand for it. Each variable that shares its storage with an earlier one has `alias_of`.
Graph trace(Program program, const std::vector<NamedTensor>& examples, const TraceOptions& options);

/// Whether this thread is running a program for `trace`.
bool is_tracing();

}  // namespace rushlight::graph
