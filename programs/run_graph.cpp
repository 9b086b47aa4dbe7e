// Runs a saved graph with no Python: rushlight-run GRAPH INPUTS OUTPUTS, each of them a safetensors file.
#include <rushlight/rushlight.h>

#include <cstdio>

int main(int count, char** arguments) {
  if (count != 4) {
    std::fputs("usage: rushlight-run GRAPH INPUTS OUTPUTS\n", stderr);
    return 2;
  }
  try {
    const rushlight::graph::Graph model = rushlight::graph::load(arguments[1]);
    rushlight::StateDict outputs;
    for (const rushlight::Tensor& output : model.run_named(rushlight::safetensors::load_file(arguments[2])))
      outputs.emplace("output_" + std::to_string(outputs.size()), output);
    rushlight::safetensors::save_file(outputs, arguments[3]);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
  return 0;
}
