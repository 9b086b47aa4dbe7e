// Running a graph as called: through `call`, so that gradients, autocast and compilation all see its steps.
#pragma once

#include "core/function_ref.h"
#include "graph/graph.h"

namespace rushlight::graph {

/// The arguments of a step that names a record, as that takes them.
class BoundArguments {
 public:
  /// What `find` returns must outlive this object.
  BoundArguments(const Step& step, FunctionRef<const Tensor&(Id)> find);
  BoundArguments(const BoundArguments&) = delete;
  BoundArguments& operator=(const BoundArguments&) = delete;
  ~BoundArguments() = default;

  Values values;

 private:
  std::vector<Tensors> lists_;
  std::vector<Dims> integers_;
};

/// Raises unless the graph was traced for inputs of these dtypes and shapes. Weights may be left out.
void check_inputs(const Graph& graph, TensorList inputs);

/// Takes a value for each input, and gives one for each output. It frees each other value after its last use.
std::vector<Datum> interpret(const Graph& graph, std::vector<Datum> inputs);

/// Raises if it is a sequence.
const Tensor& as_tensor(const Datum& datum);

}  // namespace rushlight::graph
