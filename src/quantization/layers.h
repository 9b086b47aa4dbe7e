// Finding what can become one int8 layer.
#pragma once

#include <functional>

#include "graph/graph.h"

namespace rushlight::quantization {

/// A convolution or a product with a constant weight, and the steps after it that its kernel can take in.
struct Layer {
  bool is_linear() const { return weight.dim() == 2; }

  std::string name;            ///< of the weight, if it has one
  std::vector<int32_t> steps;  ///< in order
  graph::Id input;
  graph::Id output;
  Tensor weight;                            ///< with any batch norm folded in
  Tensor bias{};                            ///< likewise
  std::vector<graph::Argument> geometry{};  ///< a convolution's stride, padding, dilation and groups
  graph::Id residual = graph::kAbsent;
  std::optional<double> low{};
  std::optional<double> high{};
};

/// Whether a trace should keep a composite whole, for `find_layers` to see what it looks for.
bool keeps_whole(const Op& op, Args args);

/// Says whether a layer stays in floating point, given its scope and its name.
using Exclusion = std::function<bool(const std::string&, const std::string&)>;

/// `graph` has no writes, and `weights` are the values of its steady inputs. Without `fuses`, each layer is one step.
std::vector<Layer> find_layers(const graph::Graph& graph, TensorList weights, const Exclusion& is_excluded, bool fuses);

/// For each variable, the steps that need its elements. An output also has -1.
std::vector<std::vector<int32_t>> readers_in(const graph::Graph& graph);

}  // namespace rushlight::quantization
