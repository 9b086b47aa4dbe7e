// A traced graph and its weights as one safetensors file, which runs with no Python.
#pragma once

#include "graph/compiled.h"
#include "io/safetensors.h"

namespace rushlight::io {

struct SavedGraph {
  /// Raises if the file holds no graph, or one of a later version. The weights are read into memory of their own.
  static SavedGraph read(const Source& source);
  void write(FunctionRef<void(Ref<Storage>)> sink) const;

  /// Those of the inputs that are not weights, in order.
  std::vector<std::string> input_names() const;
  /// Checks the inputs, and runs the graph compiled, without gradients. Several threads may call it at once.
  std::vector<Tensor> run(TensorList inputs) const;

  graph::Graph graph;
  std::vector<Tensor> weights;  ///< the values of its steady inputs
  /// How a Python call's arguments and results hold the tensors. C++ only passes it on.
  std::string interface;
  Ref<graph::Compiled> compiled = make_ref<graph::Compiled>();
};

}  // namespace rushlight::io
