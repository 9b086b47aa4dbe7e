// libFuzzer's way into the parser that RUSHLIGHT_PARSER names. Any input must give a result or one of our errors.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <map>

#include "api/initialize.h"
#include "graph/notation/syntax.h"
#include "io/file_source.h"
#include "io/graph_text.h"
#include "io/mxnet_arrays.h"
#include "io/printing.h"
#include "io/record_lists.h"
#include "io/saved_graph.h"
#include "ops/equation.h"
#include "ops/fused.h"

namespace rushlight {
namespace {

/// The path of a file in memory that holds these bytes, until the next call with the same `Slot`.
template <int Slot = 0>
std::string file_with(std::string_view bytes) {
  static const int descriptor = memfd_create("input", 0);
  if (ftruncate(descriptor, 0) != 0 || pwrite(descriptor, bytes.data(), bytes.size(), 0) != std::ssize(bytes)) {
    std::abort();
  }
  return text("/proc/self/fd/", descriptor);
}

// Printing reads the first and last elements, so a shape that overstates its memory is noticed.
void read_ends(const Tensor& tensor) {
  if (tensor.defined() && tensor.numel() > 0) io::format_tensor(tensor, {.threshold = 1, .edge_items = 1});
}

void safetensors(std::string_view input) {
  const io::FileSource source(file_with(input));
  io::read_safetensors_metadata(source);
  for (const auto& [name, tensor] : io::read_safetensors(source)) read_ends(tensor);
}

void saved_graph(std::string_view input) {
  const io::SavedGraph saved = io::SavedGraph::read(io::FileSource(file_with(input)));
  saved.input_names();
  for (const Tensor& weight : saved.weights) read_ends(weight);
}

void graph_text(std::string_view input) {
  const auto stored = [](graph::Id, const graph::Variable&) { return Tensor::empty({}, DType::Float32); };
  io::graph_to_json(io::graph_from_json(input, stored));
}

void mxnet(std::string_view input) {
  for (const io::MxnetArray& array : io::read_mxnet_arrays(io::FileSource(file_with(input))).arrays) {
    read_ends(array.values);
    for (const Tensor& indices : array.indices) read_ends(indices);
  }
}

void records(std::string_view input) {
  io::RecordReader reader(file_with(input));
  for (int64_t start = 0; const std::optional<std::string> record = reader.read_next(); start = reader.position()) {
    if (reader.read_at(start) != *record || reader.end_of(start) != reader.position()) std::abort();
  }
}

void record_index(std::string_view input) {
  static const io::RecordReader reader(file_with<1>(std::string(1000, '\0')));
  io::read_index(file_with(input), reader, [](const io::IndexEntry& entry) {
    if (entry.offset < 0 || !reader.reaches(entry.offset)) std::abort();
  });
}

void image_list(std::string_view input) {
  io::read_list(file_with(input), [](const io::ListEntry& entry) {
    if (entry.path.empty()) std::abort();
  });
}

void notation(std::string_view input) { const graph::notation::Definition definition{std::string(input)}; }

void fused_program(std::string_view input) {
  const std::string written = ops::fusion::Program::parse(input).text();
  if (ops::fusion::Program::parse(written).text() != written) std::abort();
}

/// The first byte has the operands' ranks, two bits each, and their count in the last two.
void equation(std::string_view input) {
  if (input.empty()) return;
  const auto ranks = static_cast<uint32_t>(static_cast<uint8_t>(input[0]));
  Tensors operands;
  for (uint32_t i = 0; i < ranks >> 6U; ++i) {
    operands.push_back(Tensor::empty(Dims((ranks >> (2 * i)) & 3U, 2), DType::Float32));
  }
  if (!operands.empty()) ops::Equation::parse(input.substr(1), operands);
}

void signature(std::string_view input) { const Schema schema(input); }

void device(std::string_view input) { Device::parse(input); }

using Parser = void (*)(std::string_view);

Parser chosen_parser() {
  const std::map<std::string_view, Parser> parsers{
      {"safetensors", safetensors},
      {"saved_graph", saved_graph},
      {"graph_text", graph_text},
      {"mxnet", mxnet},
      {"records", records},
      {"record_index", record_index},
      {"image_list", image_list},
      {"notation", notation},
      {"fused_program", fused_program},
      {"equation", equation},
      {"signature", signature},
      {"device", device},
  };
  const char* name = std::getenv("RUSHLIGHT_PARSER");
  api::initialize();
  return parsers.at(name != nullptr ? name : "");
}

}  // namespace
}  // namespace rushlight

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  static const rushlight::Parser parse = rushlight::chosen_parser();
  try {
    parse({data, size});
  } catch (const rushlight::Error&) {
    return 0;
  }
  return 0;
}
