// Stacks of recurrent layers, as one LSTM, GRU or RNN node for each layer.
#include <algorithm>

#include "onnx/export/rules.h"
#include "ops/copy.h"
#include "ops/indexing.h"
#include "ops/joining.h"
#include "ops/reshape.h"

namespace rushlight::onnx::exporting {
namespace {

struct Cell {
  const char* type;
  /// For each of ONNX's gates, which of ours it is.
  Dims gates;
};

Cell cell_of(std::string_view name) {
  if (name == "lstm") return {"LSTM", {0, 3, 1, 2}};
  return name == "gru" ? Cell{"GRU", {1, 0, 2}} : Cell{"RNN", {0}};
}

/// The parameters' gates in ONNX's order, one after another, in a row for each direction.
Wire joined(WireList parameters, int64_t directions, const Cell& cell) {
  Builder& builder = parameters[0].builder();
  const int64_t length = parameters[0].size(0);
  const int64_t width = length / cell.gates.size();
  Dims rows;
  for (int64_t i = 0; i < parameters.size(); ++i) {
    for (const int64_t gate : cell.gates)
      rows.extend(dims_between(i * length + gate * width, i * length + (gate + 1) * width));
  }
  const Wire order = builder.integers(rows);
  Dims shape(parameters[0].sizes());
  shape[0] = rows.size() / directions;
  shape.insert(0, directions);
  if (!std::ranges::all_of(parameters, [&](Wire parameter) { return builder.may_rearrange(parameter); }))
    return working(reshape(gather(concat(parameters, 0), 0, order), builder.integers(shape)));
  Tensors values;
  std::string name;
  for (const Wire parameter : parameters) {
    values.push_back(parameter.facts().value);
    name += parameter.facts().name + "/";
  }
  const Tensor indices = ops::to(order.facts().value, values[0].device());
  return working(
      builder.constant(ops::view(ops::index_select(ops::cat(values), 0, indices), shape), name + cell.type, true));
}

/// The output `[time, directions, batch, features]`, and the last states.
Wires run_layer(const Call& call, Wire x, WireList parameters, int64_t directions, WireList states) {
  const Cell cell = cell_of(call.op().name());
  const int64_t each = parameters.size() / directions;
  const auto stacked = [&](int64_t first, int64_t count) {
    Wires parts;
    for (int64_t direction = 0; direction < directions; ++direction)
      parts.extend(parameters.from(direction * each + first).first(count));
    return joined(parts, directions, cell);
  };
  Wires inputs{x, stacked(0, 1), stacked(1, 1), each > 2 ? stacked(2, 2) : Wire(), Wire()};
  inputs.extend(states);
  SmallVector<Setting, 3> settings{{"hidden_size", parameters[1].size(1)},
                                   {"direction", directions == 2 ? "bidirectional" : "forward"}};
  if (call.op().name() == "gru") settings.push_back({"linear_before_reset", 1});
  Builder& builder = call.builder();
  Wires results = builder.emit(cell.type, inputs, settings, SmallVector<DType, 3>(1 + states.size(), x.dtype()));
  if (call.op().name() == "rnn_relu")
    builder.nodes.back().attributes.emplace_back("activations", std::vector<std::string>(directions, "Relu"));
  return results;
}

Wires network(const Call& call) {
  Builder& builder = call.builder();
  const Wires parameters = call.list("params");
  const Wires initial = call.list("hx");
  const auto layers = call.fixed<int64_t>("num_layers");
  const int64_t directions = call.fixed<bool>("bidirectional") ? 2 : 1;
  const int64_t each = parameters.size() / layers;
  const double dropout = call.fixed<bool>("train") ? call.fixed<double>("dropout") : 0;
  const auto reordered = [&](Wire x) { return call.fixed<bool>("batch_first") ? permute(x, {1, 0, 2}) : x; };

  Wire x = reordered(working(call.input()));
  std::array<Wires, 2> last;
  for (int64_t layer = 0; layer < layers; ++layer) {
    if (layer > 0 && dropout > 0) x = choose(coin_flips(x, x.like(dropout)), x.like(0), x / (1 - dropout));
    Wires states;
    for (const Wire state : initial) {
      const Wire own = layers == 1 ? state
                                   : slice(state, {0}, {builder.number(layer * directions)},
                                           {builder.number((layer + 1) * directions)});
      states.push_back(cast(own, x.dtype()));
    }
    const Wires results = run_layer(call, x, WireList(parameters).from(layer * each).first(each), directions, states);
    const int64_t width = directions * parameters[1].size(1);
    x = directions == 1 ? squeeze(results[0], {1})
                        : node("Reshape", {permute(results[0], {0, 2, 1, 3}), builder.integers({0, 0, width})});
    for (int64_t i = 0; i < states.size(); ++i) last[i].push_back(results[1 + i]);
  }
  Wires results{reordered(x)};
  for (int64_t i = 0; i < initial.size(); ++i) results.push_back(concat(last[i], 0));
  return results;
}

/// ONNX has neither packed batches nor projections.
bool is_padded_and_unprojected(Args args) {
  if (args[0].tensor().dim() != 3) return false;
  const int64_t passes = args[4].as<int64_t>() * (args[7].as<bool>() ? 2 : 1);
  return args[2].tensors().size() == passes * (args[3].as<bool>() ? 4 : 2);
}

const Rules rules{{"lstm, gru, rnn_tanh, rnn_relu", network, is_padded_and_unprojected}};

}  // namespace
}  // namespace rushlight::onnx::exporting
