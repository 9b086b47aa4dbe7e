// RNN, GRU and LSTM. The usual forms run on the fused layer, and the others step by step.
#include <algorithm>
#include <cctype>

#include "onnx/operators.h"
#include "ops/activation.h"
#include "ops/arithmetic.h"
#include "ops/creation.h"
#include "ops/exponential.h"
#include "ops/joining.h"
#include "ops/logic.h"
#include "ops/products.h"
#include "ops/rearranging.h"
#include "ops/reshape.h"
#include "ops/splitting.h"
#include "ops/views.h"

namespace rushlight::onnx {
namespace {

using namespace ops;

struct Activation {
  std::string_view name;
  Tensor (*apply)(const Tensor& x, double alpha, double beta);
  int64_t settings = 0;  ///< how many of alpha and beta it takes
  double alpha = 0;
  double beta = 0;

  Tensor operator()(const Tensor& x) const { return apply(x, alpha, beta); }
};

constexpr auto kActivations = std::to_array<Activation>({
    {"relu", [](const Tensor& x, double, double) { return relu(x); }},
    {"tanh", [](const Tensor& x, double, double) { return tanh(x); }},
    {"sigmoid", [](const Tensor& x, double, double) { return sigmoid(x); }},
    {"softsign", [](const Tensor& x, double, double) { return x / (abs(x) + 1); }},
    {"softplus", [](const Tensor& x, double, double) { return softplus(x); }},
    {"leakyrelu", [](const Tensor& x, double alpha, double) { return leaky_relu(x, alpha); }, 1, 0.01},
    {"thresholdedrelu", [](const Tensor& x, double alpha, double) { return where(gt(x, alpha), x, 0); }, 1, 1},
    {"elu", [](const Tensor& x, double alpha, double) { return elu(x, alpha); }, 1, 1},
    {"affine", [](const Tensor& x, double alpha, double beta) { return x * alpha + beta; }, 2, 1, 0},
    {"scaledtanh", [](const Tensor& x, double alpha, double beta) { return tanh(x * beta) * alpha; }, 2, 1, 1},
    {"hardsigmoid", [](const Tensor& x, double alpha, double beta) { return hardtanh(x * alpha + beta, 0, 1); }, 2, 0.2,
     0.5},
});

int64_t gates_of(const Call& call) { return call.node().op == "LSTM" ? 4 : call.node().op == "GRU" ? 3 : 1; }
int64_t directions_of(const Call& call) { return call.string("direction") == "bidirectional" ? 2 : 1; }

std::vector<std::string> usual_activations(const Call& call) {
  if (gates_of(call) == 1) return {"tanh"};
  return gates_of(call) == 3 ? std::vector<std::string>{"sigmoid", "tanh"}
                             : std::vector<std::string>{"sigmoid", "tanh", "tanh"};
}

std::vector<Activation> activations_of(const Call& call, int64_t direction) {
  const std::vector<std::string> usual = usual_activations(call);
  const bool is_given = call.has("activations");
  const std::vector<std::string>& names = is_given ? call.attribute("activations").strings : usual;
  const std::vector<double>& alphas = call.attribute("activation_alpha").reals;
  const std::vector<double>& betas = call.attribute("activation_beta").reals;
  const int64_t count = std::ssize(usual);
  check<ErrorKind::Value>(!is_given || std::ssize(names) >= count * directions_of(call), call.node().op, " needs ",
                          count, " activations for each direction, but has ", names.size());
  std::vector<Activation> found;
  size_t next_alpha = 0;
  size_t next_beta = 0;
  for (const std::string& name : names) {
    const auto* const known = std::ranges::find_if(kActivations, [&](const Activation& activation) {
      return std::ranges::equal(activation.name, name, {}, {}, [](unsigned char c) { return std::tolower(c); });
    });
    check<ErrorKind::NotImplemented>(known != kActivations.end(), call.node().op, " with the activation '", name, "'");
    found.push_back(*known);
    if (known->settings > 0 && next_alpha < alphas.size()) found.back().alpha = alphas[next_alpha++];
    if (known->settings > 1 && next_beta < betas.size()) found.back().beta = betas[next_beta++];
  }
  const auto first = found.begin() + (is_given ? direction * count : 0);
  return {first, first + count};
}

/// One direction of a layer, whose input is `[time, batch, features]`.
class Direction {
 public:
  Direction(const Call& call, const Tensor& input, int64_t index)
      : call_(call),
        input_(input),
        gates_(gates_of(call)),
        reverses_(index == 1 || call.string("direction") == "reverse"),
        activations_(activations_of(call, index)),
        weight_(select(call[1], 0, index)),
        recurrence_(select(call[2], 0, index)),
        peepholes_(call.has(7) ? chunk.results(select(call[7], 0, index), 3) : Tensors()) {
    const auto state = [&](const Tensor& given) {
      if (given.defined()) return select(given, call.flag("layout") ? 1 : 0, index);
      return zeros(Dims{input.size(1), recurrence_.size(1)}, input.dtype(), input.device());
    };
    hidden_ = state(call[5]);
    if (gates_ == 4) cell_ = state(call[6]);
    if (call.has(3)) biases_ = chunk.results(select(call[3], 0, index), 2);
  }

  /// The outputs, and the last hidden and cell states. `lengths` is undefined if no sequence ends early.
  Tensors run(const Tensor& lengths) {
    const std::string_view name = fused_operator();
    if (lengths.defined() || name.empty() || input_.numel() == 0) return unroll(lengths);
    // The whole network's record takes no list of steps, so a captured graph can vary the length, and be exported.
    const auto in_order = [&](const Tensor& x) { return reverses_ ? flip(x, Ints{0}) : x; };
    const bool has_biases = biases_[0].defined();
    Tensors weights{reordered(weight_), reordered(recurrence_)};
    if (has_biases) weights.extend({reordered(biases_[0]), reordered(biases_[1])});
    Tensors states{unsqueeze(hidden_, 0)};
    if (cell_.defined()) states.push_back(unsqueeze(cell_, 0));
    const Tensors results = find_op(name).results(in_order(input_), cell_.defined() ? Value(states) : Value(states[0]),
                                                  weights, has_biases, 1, 0.0, false, false, false);
    return {in_order(results[0]), select(results[1], 0, 0), cell_.defined() ? select(results[2], 0, 0) : Tensor()};
  }

 private:
  /// Empty if the fused layer cannot do it.
  std::string_view fused_operator() const {
    if (call_.has("clip") || call_.flag("input_forget") || !peepholes_.empty()) return {};
    if (gates_ == 1 && activations_[0].name == "relu") return "rnn_relu";
    if (!std::ranges::equal(activations_, usual_activations(call_), {}, &Activation::name)) return {};
    if (gates_ == 3) return call_.flag("linear_before_reset") ? "gru" : "";
    return gates_ == 4 ? "lstm" : "rnn_tanh";
  }

  /// The standard's gates are (update, reset, new) and (input, output, forget, candidate).
  Tensor reordered(const Tensor& rows) const {
    if (!rows.defined() || gates_ == 1) return rows;
    const Tensors parts = chunk.results(rows, gates_);
    return cat(gates_ == 3 ? Tensors{parts[1], parts[0], parts[2]} : Tensors{parts[0], parts[2], parts[3], parts[1]});
  }

  Tensor activate(size_t which, const Tensor& x) const {
    return activations_[which](call_.has("clip") ? clamp(x, -call_.real("clip"), call_.real("clip")) : x);
  }

  Tensor gru_step(const Tensor& projected) const {
    const int64_t size = recurrence_.size(1);
    const auto recur = [&](const Tensor& state, int64_t start, int64_t length) {
      const Tensor bias = biases_[1].defined() ? narrow(biases_[1], 0, start, length) : Tensor();
      return linear(state, narrow(recurrence_, 0, start, length), bias);
    };
    const Tensors gates =
        chunk.results(activate(0, narrow(projected, 1, 0, 2 * size) + recur(hidden_, 0, 2 * size)), 2, 1);
    const Tensor recalled = call_.flag("linear_before_reset") ? gates[1] * recur(hidden_, 2 * size, size)
                                                              : recur(gates[1] * hidden_, 2 * size, size);
    return (1 - gates[0]) * activate(1, narrow(projected, 1, 2 * size, size) + recalled) + gates[0] * hidden_;
  }

  /// The next hidden state, and an LSTM's next cell state.
  Tensors step(const Tensor& projected) const {
    if (gates_ == 3) return {gru_step(projected)};
    const Tensor sums = projected + linear(hidden_, recurrence_, biases_[1]);
    if (gates_ == 1) return {activate(0, sums)};
    const Tensors parts = chunk.results(sums, 4, 1);
    const auto gate = [&](int64_t which, const Tensor& cell) {
      return activate(0, peepholes_.empty() ? parts[which] : parts[which] + peepholes_[which] * cell);
    };
    const Tensor admitted = gate(0, cell_);
    const Tensor kept = call_.flag("input_forget") ? 1 - admitted : gate(2, cell_);
    const Tensor cell = kept * cell_ + admitted * activate(1, parts[3]);
    return {gate(1, cell) * activations_[2](cell), cell};
  }

  Tensors unroll(const Tensor& lengths) {
    const int64_t steps = input_.size(0);
    if (steps == 0)
      return {zeros(Dims{0, input_.size(1), recurrence_.size(1)}, input_.dtype(), input_.device()), hidden_, cell_};
    Tensors outputs = unbind.results(linear(input_, weight_, biases_[0]));
    for (int64_t i = 0; i < steps; ++i) {
      const int64_t time = reverses_ ? steps - 1 - i : i;
      const Tensors next = step(outputs[time]);
      const Tensor is_running = lengths.defined() ? gt(lengths, time) : Tensor();
      const auto update = [&](const Tensor& now, const Value& ended) {
        return is_running.defined() ? where(is_running, now, ended) : now;
      };
      outputs[time] = update(next[0], 0);
      hidden_ = update(next[0], hidden_);
      if (cell_.defined()) cell_ = update(next[1], cell_);
    }
    Tensors results{stack(outputs), hidden_, cell_};
    for (int64_t i = 1; i < 3 && lengths.defined(); ++i) {
      if (results[i].defined()) results[i] = where(gt(lengths, 0), results[i], 0);
    }
    return results;
  }

  const Call& call_;
  Tensor input_;
  int64_t gates_;
  bool reverses_;
  std::vector<Activation> activations_;
  Tensor weight_;
  Tensor recurrence_;
  Tensors peepholes_;
  Tensors biases_ = Tensors(2);
  Tensor hidden_;
  Tensor cell_;
};

void check_shapes(const Call& call, const Tensor& input) {
  const int64_t directions = directions_of(call);
  const int64_t size = call.has("hidden_size") ? call.integer("hidden_size") : call[2].size(-1);
  check(size > 0 && size <= INT32_MAX, "the hidden size must be positive, but got ", size);
  const int64_t rows = gates_of(call) * size;
  const Dims state =
      call.flag("layout") ? Dims{input.size(1), directions, size} : Dims{directions, input.size(1), size};
  const auto expect = [&](int64_t index, const char* name, Ints shape) {
    if (!call.has(index)) return;
    check(call[index].sizes() == shape, "expected ", name, " of shape ", shape, ", but got ", call[index].sizes());
  };
  expect(1, "W", {directions, rows, input.size(2)});
  expect(2, "R", {directions, rows, size});
  expect(3, "B", {directions, 2 * rows});
  expect(4, "sequence_lens", {input.size(1)});
  expect(5, "initial_h", state);
  expect(6, "initial_c", state);
  expect(7, "P", {directions, 3 * size});
}

Tensors run_layer(const Call& call) {
  check(call[0].dim() == 3, "expected an input of 3 dimensions, but got the shape ", call[0].sizes());
  const bool is_batch_first = call.flag("layout");
  const Tensor input = is_batch_first ? transpose(call[0], 0, 1) : call[0];
  check_shapes(call, input);
  const Dims lengths = read_integers(call[4]);
  for (const int64_t length : lengths) {
    check(length >= 0 && length <= input.size(0), "the lengths ", lengths, " must be from 0 to ", input.size(0));
  }
  const bool is_ragged = !lengths.empty() && std::ranges::min(lengths) < input.size(0);
  const Tensor ends = is_ragged ? along(integer_tensor(lengths, input.device()), 0, 2) : Tensor();

  std::array<Tensors, 3> parts;
  for (int64_t index = 0; index < directions_of(call); ++index) {
    const Tensors results = Direction(call, input, index).run(ends);
    for (size_t i = 0; i < parts.size(); ++i) parts[i].push_back(results[static_cast<int64_t>(i)]);
  }
  Tensors results(3);
  if (call.wants(0)) results[0] = is_batch_first ? transpose(stack(parts[0], 2), 0, 1) : stack(parts[0], 1);
  for (const int64_t i : {1, 2}) {
    if (call.wants(i)) results[i] = stack(parts[i], is_batch_first ? 1 : 0);
  }
  return results;
}

// The first GRU's schema misspells its default.
constexpr Details kRecurrent{.roles = "-wwwh--w",
                             .choices = "direction=forward|foward|reverse|bidirectional",
                             .check = [](const Call& call) { activations_of(call, 0); }};

const Family family{{"RNN", run_layer, kRecurrent}, {"GRU", run_layer, kRecurrent}, {"LSTM", run_layer, kRecurrent}};

}  // namespace
}  // namespace rushlight::onnx
