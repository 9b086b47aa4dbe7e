// Runs a saved graph with no Python: rushlight-run GRAPH INPUTS OUTPUTS, each of them a safetensors file.
#include <cstdio>
#include <map>
#include <span>

#include "core/file.h"
#include "cpu/backend.h"
#include "io/file_source.h"
#include "io/saved_graph.h"

namespace {

using namespace rushlight;

void run(const char* graph_path, const char* inputs_path, const char* outputs_path) {
  cpu::initialize();
  const auto model = io::SavedGraph::read(io::FileSource(graph_path));
  const io::NamedTensors stored = io::read_safetensors(io::FileSource(inputs_path));
  std::map<std::string, Tensor> given(stored.begin(), stored.end());
  Tensors inputs;
  for (const std::string& name : model.input_names()) {
    check(given.contains(name), inputs_path, " has no tensor '", name, "'");
    inputs.push_back(given.extract(name).mapped());
  }
  if (!given.empty()) fail("the graph has no input '", given.begin()->first, "'");

  io::NamedTensors outputs;
  for (const Tensor& output : model.run(inputs)) outputs.emplace_back(text("output_", outputs.size()), output);
  system::File file(outputs_path, system::File::Mode::Write);
  io::write_safetensors(std::move(outputs), {}, [&](Ref<Storage>&& part) {
    file.write({reinterpret_cast<const char*>(part->data()), static_cast<size_t>(part->bytes())});
  });
  file.close();
}

}  // namespace

int main(int count, char** values) {
  const std::span arguments(values, count);
  if (arguments.size() != 4) {
    std::fputs("usage: rushlight-run GRAPH INPUTS OUTPUTS\n", stderr);
    return 2;
  }
  try {
    run(arguments[1], arguments[2], arguments[3]);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
  return 0;
}
