// Running what Python's `rushlight.graph.save` wrote.
#pragma once

#include <memory>

#include "rushlight/tensor.h"

namespace rushlight::v1::graph {

struct Input {
  std::string name;
  DType dtype;
  Device device;
  /// -1 for a dynamic axis.
  std::vector<int64_t> sizes;
};

/// A model with its weights. Copies share them.
class Graph {
 public:
  std::vector<Input> inputs() const;

  /// Runs it compiled and without gradients, and returns the tensors among its results in order. Several threads may
  /// do so at once.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs) const;
  /// The same, with the inputs by name.
  std::vector<Tensor> run_named(const StateDict& inputs) const;

 private:
  friend Graph load(const std::string& path);
  struct State;

  explicit Graph(const std::shared_ptr<const State>& state) : state_(state) {}

  std::shared_ptr<const State> state_;
};

Graph load(const std::string& path);

}  // namespace rushlight::v1::graph
