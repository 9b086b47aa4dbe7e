#include "io/saved_graph.h"

#include "dispatch/modes.h"
#include "graph/interpret.h"
#include "io/graph_text.h"
#include "ops/copy.h"

namespace rushlight::io {
namespace {

constexpr const char* kVersionKey = "rushlight.graph.version";
constexpr const char* kGraphKey = "rushlight.graph";
constexpr const char* kInterfaceKey = "rushlight.graph.interface";
constexpr std::string_view kVersion = "1";

// No weight's name starts with a dot.
std::string constant_name(graph::Id id) { return text(".constant.", id); }

/// The stored values with the strides that the graph was traced for, on which its views depend.
Tensor restore(const Tensor& stored, const graph::Variable& variable, const std::string& name) {
  const Tensor& model = variable.model;
  check(stored.defined(), "the file has no tensor '", name, "'");
  check(model.defined() && stored.dtype() == model.dtype() && stored.sizes() == model.sizes(), "the tensor '", name,
        "' has another dtype or shape than the graph expects");
  const bool is_filters = variable.is_steady && model.dim() == 4 && model.is_contiguous();
  const Dims strides = model.is_dense() ? Dims(model.strides()) : dense_strides_like(model.sizes(), model.strides());
  Tensor tensor = is_filters ? Tensor::empty_channels_last(model.sizes(), model.dtype(), model.device())
                             : Tensor::empty_strided(model.sizes(), strides, model.dtype(), model.device());
  ops::copy.in_place(tensor, stored);
  tensor.impl()->is_weight = true;
  return tensor;
}

}  // namespace

SavedGraph SavedGraph::read(const Source& source) {
  Metadata metadata = read_safetensors_metadata(source);
  check(metadata.contains(kVersionKey), "this safetensors file holds no graph");
  check(metadata[kVersionKey] == kVersion, "the graph's format has the version ", metadata[kVersionKey],
        ", but this Rushlight reads only version ", kVersion, ". Upgrade it.");
  std::map<std::string, Tensor> tensors;
  for (auto& [name, tensor] : read_safetensors(source)) tensors[name] = std::move(tensor);
  const auto take = [&](const std::string& name, const graph::Variable& variable) {
    return restore(std::exchange(tensors[name], {}), variable, name);
  };

  const GradMode no_grad(false);
  SavedGraph saved{.graph = graph_from_json(metadata[kGraphKey],
                                            [&](graph::Id id, const graph::Variable& variable) {
                                              return take(constant_name(id), variable);
                                            }),
                   .interface = metadata[kInterfaceKey]};
  for (const graph::Id id : saved.graph.inputs) {
    const graph::Variable& variable = saved.graph.variables[id];
    check(variable.is_steady || saved.weights.empty(), "the graph lists an input after a weight");
    if (variable.is_steady) saved.weights.push_back(take(variable.name, variable));
  }
  return saved;
}

void SavedGraph::write(FunctionRef<void(Ref<Storage>)> sink) const {
  NamedTensors tensors;
  const size_t first = graph.inputs.size() - weights.size();
  for (size_t i = 0; i < weights.size(); ++i) {
    const graph::Variable& variable = graph.variables[graph.inputs[first + i]];
    check(weights[i].dtype() == variable.model.dtype() && weights[i].sizes() == variable.model.sizes(), "the weight ",
          variable.name, " has another dtype or shape than when the graph was captured");
    tensors.emplace_back(variable.name, weights[i]);
  }
  for (graph::Id id = 0; id < std::ssize(graph.variables); ++id) {
    if (graph.variables[id].constant.defined()) tensors.emplace_back(constant_name(id), graph.variables[id].constant);
  }
  write_safetensors(
      std::move(tensors),
      {{kVersionKey, std::string(kVersion)}, {kGraphKey, graph_to_json(graph)}, {kInterfaceKey, interface}}, sink);
}

std::vector<std::string> SavedGraph::input_names() const {
  std::vector<std::string> names;
  for (size_t i = 0; i + weights.size() < graph.inputs.size(); ++i)
    names.push_back(graph.variables[graph.inputs[i]].name);
  return names;
}

std::vector<Tensor> SavedGraph::run(TensorList inputs) const {
  check<ErrorKind::Type>(inputs.size() + weights.size() == graph.inputs.size(), "the graph takes ",
                         graph.inputs.size() - weights.size(), " inputs, but got ", inputs.size());
  graph::check_inputs(graph, inputs);
  const GradMode no_grad(false);
  std::vector<Tensor> outputs;
  compiled->run([&] {
    std::vector<graph::Datum> values;
    for (int64_t i = 0; i < inputs.size(); ++i) {
      const Tensor& model = graph.variables[graph.inputs[i]].model;
      const bool is_last = model.looks_channels_last() && model.dim() == 4;
      values.emplace_back(
          model.is_contiguous() || is_last
              ? ops::contiguous(inputs[i], is_last ? MemoryFormat::ChannelsLast : MemoryFormat::Contiguous)
              : inputs[i]);
    }
    values.insert(values.end(), weights.begin(), weights.end());
    for (const graph::Datum& output : graph::interpret(graph, std::move(values)))
      outputs.push_back(graph::as_tensor(output));
  });
  return outputs;
}

}  // namespace rushlight::io
