// Safetensors files, of weights and of graphs.
#include <algorithm>
#include <filesystem>
#include <thread>

#include "api/cpp/bridge.h"
#include "io/file_source.h"
#include "io/saved_graph.h"
#include "rushlight/graph.h"
#include "rushlight/safetensors.h"

namespace rushlight::v1 {
namespace {

namespace fs = std::filesystem;
using api::guarded;
using api::outward;

void write_to(const std::string& path, const io::NamedTensors& tensors, const io::Metadata& metadata) {
  system::File file(path, system::File::Mode::Write);
  io::write_safetensors(tensors, metadata, [&](Ref<Storage>&& part) {
    file.write({reinterpret_cast<const char*>(part->data()), static_cast<size_t>(part->bytes())});
  });
  file.close();
}

void replace(const fs::path& path, const io::NamedTensors& tensors, const io::Metadata& metadata) {
  const fs::file_status status = fs::status(path);
  // A pipe or a device has no old contents to lose, and must stay what it is.
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    write_to(path, tensors, metadata);
    return;
  }
  const fs::path target = fs::weakly_canonical(path);
  const size_t thread = std::hash<std::thread::id>()(std::this_thread::get_id());
  const std::string draft = text(target.string(), ".", system::process_id(), ".", std::to_string(thread), ".partial");
  try {
    write_to(draft, tensors, metadata);
    if (fs::exists(status)) fs::permissions(draft, status.permissions());
    fs::rename(draft, target);
  } catch (...) {
    std::error_code ignored;
    fs::remove(draft, ignored);
    throw;
  }
}

}  // namespace

void safetensors::save_file(const StateDict& tensors, const std::string& path, const Metadata& metadata) {
  guarded("save_file", [&] {
    io::NamedTensors named;
    for (const auto& [name, tensor] : tensors) {
      check<rushlight::ErrorKind::Type>(tensor.defined(), "the tensor '", name, "' is undefined");
      named.emplace_back(name, api::inward(tensor));
    }
    replace(path, named, metadata);
  });
}

StateDict safetensors::load_file(const std::string& path) {
  return guarded("load_file", [&] {
    StateDict tensors;
    for (const auto& [name, tensor] : io::read_safetensors(io::FileSource(path))) tensors[name] = outward(tensor);
    return tensors;
  });
}

safetensors::Metadata safetensors::read_metadata(const std::string& path) {
  return guarded("read_metadata", [&] { return io::read_safetensors_metadata(io::FileSource(path)); });
}

struct graph::Graph::State : io::SavedGraph {};

graph::Graph graph::load(const std::string& path) {
  return guarded("graph::load", [&] {
    return Graph(std::make_shared<const Graph::State>(Graph::State{io::SavedGraph::read(io::FileSource(path))}));
  });
}

std::vector<graph::Input> graph::Graph::inputs() const {
  std::vector<Input> described;
  for (const std::string& name : state_->input_names()) {
    const rushlight::graph::Variable& variable = state_->graph.variables[state_->graph.inputs[described.size()]];
    if (!variable.model.defined()) throw Error(text("the graph does not describe its input '", name, "'"));
    std::vector<int64_t> sizes = outward(variable.model.sizes());
    for (size_t dim = 0; dim < std::min(sizes.size(), variable.axes.size()); ++dim) {
      if (variable.axes[dim].varies) sizes[dim] = -1;
    }
    described.push_back({name, outward(variable.model.dtype()), outward(variable.model.device()), std::move(sizes)});
  }
  return described;
}

std::vector<Tensor> graph::Graph::run(const std::vector<Tensor>& inputs) const {
  return guarded("run", [&] {
    const std::vector<rushlight::Tensor> outputs = state_->run(api::required(inputs));
    return outward(TensorList(outputs.data(), std::ssize(outputs)));
  });
}

std::vector<Tensor> graph::Graph::run_named(const StateDict& inputs) const {
  StateDict left = inputs;
  std::vector<Tensor> ordered;
  for (const std::string& name : state_->input_names()) {
    if (!left.contains(name)) throw Error(text("run: the inputs have no tensor '", name, "'"), ErrorKind::Type);
    ordered.push_back(left.extract(name).mapped());
  }
  if (!left.empty()) throw Error(text("run: the graph has no input '", left.begin()->first, "'"), ErrorKind::Type);
  return run(ordered);
}

}  // namespace rushlight::v1
