// Post-training quantization, as a pass over a traced graph.
#pragma once

#include <map>

#include "quantization/layers.h"
#include "quantization/ranges.h"

namespace rushlight::quantization {

struct QuantizedGraph {
  graph::Graph graph;
  std::vector<Tensor> weights;  ///< the values of its steady inputs
  /// A line for each layer.
  std::vector<std::string> report;
};

class Quantizer {
 public:
  /// `weights` are the values of the graph's steady inputs. Without a calibration, only linear layers are quantized,
  /// each row of whose input gets its range when it comes.
  Quantizer(graph::Graph graph, Tensors weights, const Exclusion& is_excluded, std::optional<Calibration> calibration);

  /// Runs the floating-point graph, and notes the ranges of its activations.
  void observe(TensorList inputs);
  QuantizedGraph finish(bool is_narrow) const;

 private:
  class Rewriter;

  bool wants_bytes(graph::Id id) const;

  graph::Graph graph_;
  Tensors weights_;
  bool is_dynamic_;
  std::vector<Layer> layers_;
  std::vector<std::vector<int32_t>> readers_;
  std::map<int32_t, const Layer*> layer_of_step_;
  std::map<graph::Id, std::shared_ptr<Observer>> observers_;
  graph::Graph observed_;
};

}  // namespace rushlight::quantization
