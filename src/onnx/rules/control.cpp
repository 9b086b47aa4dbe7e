// If, Loop and Scan. The reader has checked that their graphs take and give as many values as they should.
#include <algorithm>

#include "core/host.h"
#include "graph/interpret.h"
#include "onnx/operators.h"
#include "ops/creation.h"
#include "ops/joining.h"
#include "ops/splitting.h"
#include "ops/views.h"

namespace rushlight::onnx {
namespace {

using namespace ops;

Data run(const Call& call, std::string_view name, Data inputs) {
  if (host.poll_interrupt != nullptr) host.poll_interrupt();
  inputs.insert(inputs.end(), call.data().end() - call.node().captured, call.data().end());
  return graph::interpret(*call.attribute(name).graph, std::move(inputs));
}

int64_t own_input_count(const Call& call) { return call.inputs().size() - call.node().captured; }

bool is_true(const Datum& condition) { return read_scalar(graph::as_tensor(condition)).to<bool>(); }

/// What goes from one pass through a body to the next, and what each pass adds to the other outputs.
struct Progress {
  Progress(const Call& call, Data initial)
      : state(std::move(initial)), collected(call.output_count() - std::ssize(state)) {}

  void advance(Data::iterator results) {
    for (Datum& value : state) value = std::move(*results++);
    for (Tensors& parts : collected) parts.push_back(graph::as_tensor(*results++));
  }

  Data finish(const Call& call, Ints axes = {}) {
    for (int64_t i = 0; i < std::ssize(collected); ++i) {
      const Node::Output& output = call.node().outputs[state.size()];
      const Tensor stacked =
          collected[i].empty() ? zeros(output.empty_shape, output.dtype, call.device()) : stack(collected[i]);
      state.emplace_back(axes.empty() ? stacked : movedim(stacked, 0, axes[i]));
    }
    return std::move(state);
  }

  Data state;
  std::vector<Tensors> collected;
};

Data loop(const Call& call) {
  const int64_t trips = call.has(0) ? read_integer(call[0]) : INT64_MAX;
  Datum condition = call.has(1) ? call[1] : Tensor::from_scalar(true, DType::Bool);
  Progress progress(call, {call.data().begin() + 2, call.data().begin() + own_input_count(call)});
  for (int64_t trip = 0; trip < trips && is_true(condition); ++trip) {
    Data inputs{Tensor::from_scalar(trip, DType::Int64), condition};
    std::ranges::move(progress.state, std::back_inserter(inputs));
    Data results = run(call, "body", std::move(inputs));
    condition = std::move(results[0]);
    progress.advance(results.begin() + 1);
  }
  return progress.finish(call);
}

/// An attribute with an entry, by default 0, for each scanned input or output.
Dims for_each_scanned(const Call& call, const char* name, int64_t count) {
  if (!call.has(name)) return Dims(count, 0);
  check(call.integers(name).size() == count, "expected ", count, " ", name, ", but got ", call.integers(name));
  return call.integers(name);
}

Data scan(const Call& call, TensorList inputs) {
  const int64_t count = call.integer("num_scan_inputs");
  const Dims axes = for_each_scanned(call, "scan_input_axes", count);
  const Dims reversed = for_each_scanned(call, call.version() < 9 ? "directions" : "scan_input_directions", count);
  std::vector<Tensors> scanned;
  for (int64_t i = 0; i < count; ++i) {
    scanned.push_back(unbind.results(inputs.last(count)[i], axes[i]));
    check(scanned[i].size() == scanned[0].size(), "the scanned inputs have ", scanned[0].size(), " and ",
          scanned[i].size(), " elements");
    if (reversed[i] != 0) std::ranges::reverse(scanned[i]);
  }
  Progress progress(call, {inputs.begin(), inputs.end() - count});
  for (int64_t step = 0; step < scanned[0].size(); ++step) {
    Data given = progress.state;
    for (const Tensors& elements : scanned) given.emplace_back(elements[step]);
    progress.advance(run(call, "body", std::move(given)).begin());
  }
  const Dims prepends = for_each_scanned(call, "scan_output_directions", std::ssize(progress.collected));
  for (int64_t i = 0; i < prepends.size(); ++i) {
    if (prepends[i] != 0) std::ranges::reverse(progress.collected[i]);
  }
  return progress.finish(call, for_each_scanned(call, "scan_output_axes", prepends.size()));
}

/// In opset 8, every input starts with a batch, whose sequences may end early.
Data scan_batch(const Call& call) {
  const TensorList inputs = call.inputs().first(own_input_count(call)).from(1);
  const int64_t states = inputs.size() - call.integer("num_scan_inputs");
  const int64_t longest = inputs.back().size(1);
  const Dims lengths = call.has(0) ? read_integers(call[0]) : Dims(inputs[0].size(0), longest);
  std::vector<Tensors> outputs(call.output_count());
  for (int64_t row = 0; row < lengths.size(); ++row) {
    Tensors own;
    for (const Tensor& input : inputs) {
      check(input.size(0) == lengths.size(), "expected a batch of ", lengths.size(), ", but got ", input.sizes());
      own.push_back(own.size() < states ? select(input, 0, row) : narrow(select(input, 0, row), 0, 0, lengths[row]));
    }
    const Data results = scan(call, own);
    for (int64_t i = 0; i < call.output_count(); ++i) {
      Tensor result = graph::as_tensor(results[i]);
      if (i >= states) {
        Dims rest(result.sizes());
        rest[0] = longest - lengths[row];
        result = cat(Tensors{result, zeros(rest, result.dtype(), result.device())});
      }
      outputs[i].push_back(result);
    }
  }
  Data stacked;
  for (const Tensors& rows : outputs) stacked.emplace_back(stack(rows));
  return stacked;
}

const Family family{
    {"If",
     [](const Call& call) { return run(call, is_true(call[0]) ? "then_branch" : "else_branch", {}); },
     {.roles = "h"}},
    {"Loop", loop, {.roles = "hh"}},
    {"Scan",
     [](const Call& call) {
       return call.version() < 9 ? scan_batch(call) : scan(call, call.inputs().first(own_input_count(call)));
     }},
};

}  // namespace
}  // namespace rushlight::onnx
