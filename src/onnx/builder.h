// From ONNX's nodes to a graph.
#pragma once

#include <unordered_map>

#include "onnx/node.h"

namespace rushlight::onnx {

/// Takes a graph's parts in order. Values go by their names, and "" stands for one that is left out.
class Builder {
 public:
  using Names = std::vector<std::string>;

  void add_input(const std::string& name);
  void add_constant(const std::string& name, const Tensor& value);
  void add_node(Node node, const Names& inputs, const Names& outputs);
  graph::Graph finish(const Names& outputs);

 private:
  graph::Id define(const std::string& name, const Tensor& constant = {});
  graph::Id find(const std::string& name) const;

  graph::Graph graph_;
  std::unordered_map<std::string, graph::Id> variables_;
};

/// Interprets a model's main graph. Each tensor that it gives is contiguous, and is no view of an input or a constant.
Data run_model(const graph::Graph& graph, const Data& inputs);

}  // namespace rushlight::onnx
