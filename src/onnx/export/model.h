// From a traced graph to what an ONNX file holds.
#pragma once

#include "graph/graph.h"
#include "onnx/export/builder.h"

namespace rushlight::onnx::exporting {

struct Port {
  std::string name;
  DType dtype;
  /// For each dimension, its size; or, if that varies, the name of its dynamic axis, which may be empty.
  std::vector<std::variant<int64_t, std::string>> sizes;
};

struct Model {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Node> nodes;
  std::vector<std::pair<std::string, Tensor>> initializers;
};

struct ExportOptions {
  int64_t opset;
  std::vector<std::string> output_names;
  /// Otherwise the weights are inputs.
  bool stores_weights = true;
  bool folds_constants = true;
};

/// For `TraceOptions::keeps`.
bool has_rule(const Op& op, Args args);

/// `graph` was traced with `has_rule`, and `weights` are its last inputs. Raises one error for all the steps that ONNX
/// cannot express.
Model lower(graph::Graph graph, TensorList weights, const ExportOptions& options);

}  // namespace rushlight::onnx::exporting
