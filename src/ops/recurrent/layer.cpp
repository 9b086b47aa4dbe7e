#include "ops/recurrent/layer.h"

#include <algorithm>

#include "dispatch/call.h"
#include "dispatch/modes.h"
#include "ops/flops.h"
#include "ops/recurrent/packing.h"
#include "ops/recurrent/reserve.h"
#include "ops/recurrent/unrolled.h"

namespace rushlight::ops {
namespace {

CellKind cell_kind(std::string_view mode) {
  if (mode == "lstm") return CellKind::Lstm;
  if (mode == "gru") return CellKind::Gru;
  if (mode == "relu") return CellKind::Relu;
  check(mode == "tanh", "expected the mode 'lstm', 'gru', 'tanh' or 'relu', but got '", mode, "'");
  return CellKind::Tanh;
}

/// An undefined tensor passes.
void check_tensor(const char* name, const Tensor& tensor, Ints sizes, DType dtype) {
  if (!tensor.defined()) return;
  check(tensor.sizes() == sizes, "expected ", name, " to have the shape ", sizes, ", but got ", tensor.sizes());
  check(tensor.dtype() == dtype, "expected ", name, " to have the dtype ", dtype, " as the input does, but got ",
        tensor.dtype());
}

void check_layer(Args args) {
  const RecurrentLayer layer(args);
  const DType dtype = layer.input.dtype();
  check(is_inexact(dtype), "expected a floating-point input, but got ", dtype);
  check(layer.input.dim() >= 2 && layer.hidden.dim() == 2, "expected an input [..., batch, features] and a hidden ",
        "state [batch, features], but got ", layer.input.sizes(), " and ", layer.hidden.sizes());
  check(layer.weight_ih.dim() == 2 && layer.weight_hh.dim() == 2 && layer.gate_size() % gate_count(layer.kind) == 0,
        "expected weights that are matrices with ", gate_count(layer.kind), " rows for each hidden unit, but got ",
        layer.weight_ih.sizes(), " and ", layer.weight_hh.sizes());
  check(layer.features() == layer.weight_ih.size(1), "the weight ", layer.weight_ih.sizes(), " expects ",
        layer.weight_ih.size(1), " input features, but the input ", layer.input.sizes(), " has ", layer.features());
  const bool is_lstm = layer.kind == CellKind::Lstm;
  check(layer.cell.defined() == is_lstm && (is_lstm || !layer.weight_hr.defined()),
        "an LSTM needs a cell state, and nothing else has one or a projection");
  check_batch_sizes(layer.batch_sizes, layer.rows());

  const int64_t batch = layer.batch_sizes[0];
  const int64_t gates = layer.gate_size();
  const int64_t outputs = layer.weight_hr.defined() ? layer.output_size() : layer.hidden_size();
  check_tensor("weight_ih", layer.weight_ih, {gates, layer.features()}, dtype);
  check_tensor("weight_hh", layer.weight_hh, {gates, outputs}, dtype);
  check_tensor("weight_hr", layer.weight_hr, {outputs, layer.hidden_size()}, dtype);
  check_tensor("bias_ih", layer.bias_ih, {gates}, dtype);
  check_tensor("bias_hh", layer.bias_hh, {gates}, dtype);
  check_tensor("the hidden state", layer.hidden, {batch, outputs}, dtype);
  check_tensor("the cell state", layer.cell, {batch, layer.hidden_size()}, dtype);
}

Dims output_shape(const RecurrentLayer& layer) {
  Dims shape(layer.input.sizes());
  shape.back() = layer.output_size();
  return shape;
}

/// The columns of each `RecurrentLayer::Kept`.
Dims kept_columns(const RecurrentLayer& layer) {
  return {layer.output_size(), layer.gate_size(), gate_count(layer.kind) > 1 ? layer.hidden_size() : 0,
          layer.weight_hr.defined() ? layer.hidden_size() : 0};
}

bool is_on_gpu(const RecurrentLayer& layer) { return layer.input.device().type == DeviceType::CUDA; }

bool may_be_differentiated(Args args) {
  return std::ranges::any_of(args.first(RecurrentLayer::kSlots),
                             [](const Value& value) { return value.is_tensor() && value.tensor().requires_grad(); }) &&
         modes.grad_enabled;
}

Tensor empty_contiguous(const Tensor& model) {
  return model.defined() ? Tensor::empty(model.sizes(), model.dtype(), model.device()) : Tensor();
}

Tensors empty_results(Args args) {
  const RecurrentLayer layer(args);
  const DType dtype = layer.input.dtype();
  const Device device = layer.input.device();
  Tensors results{Tensor::empty(output_shape(layer), dtype, device), empty_contiguous(layer.hidden),
                  empty_contiguous(layer.cell)};
  Dims widths = kept_columns(layer);
  if (is_on_gpu(layer) && layer.rows() > 0 && may_be_differentiated(args)) {
    const int64_t needed = ceil_div(gpu_reserve_bytes(layer), layer.rows() * itemsize(compute_dtype(dtype)));
    widths[RecurrentLayer::Gates] = std::max(widths[RecurrentLayer::Gates], needed);
  }
  for (const int64_t columns : widths)
    results.push_back(Tensor::empty({layer.rows(), columns}, compute_dtype(dtype), device));
  return results;
}

void check_gradients(Args args) {
  check_layer(args);
  const RecurrentLayer layer(args);
  const RecurrentGradients grads(args);
  const DType dtype = layer.input.dtype();
  check_tensor("the output's gradient", grads.output, output_shape(layer), dtype);
  check_tensor("the hidden state's gradient", grads.hidden, layer.hidden.sizes(), dtype);
  check_tensor("the cell state's gradient", grads.cell, {layer.batch(), layer.hidden_size()}, dtype);
  check(grads.kept.size() == RecurrentLayer::kKept && grads.needed.size() == RecurrentLayer::kSlots,
        "expected 4 kept tensors and 8 flags, but got ", grads.kept.size(), " and ", grads.needed.size());
  Dims columns = kept_columns(layer);
  if (const Tensor& gates = grads.kept[RecurrentLayer::Gates]; is_on_gpu(layer) && gates.defined() && gates.dim() == 2)
    columns[RecurrentLayer::Gates] = std::max(columns[RecurrentLayer::Gates], gates.size(1));
  for (int64_t i = 0; i < columns.size(); ++i)
    check_tensor("a kept tensor", grads.kept[i], {layer.rows(), columns[i]}, compute_dtype(dtype));
  for (int64_t slot = 0; slot < RecurrentLayer::kSlots; ++slot)
    check(grads.needed[slot] == 0 || args[slot].is_tensor(), "argument ", slot, " is None, and so has no gradient");
}

/// Of the weights' products with every row of the packed batch.
double layer_flops(Args args, TensorList /*results*/) {
  const RecurrentLayer layer(args);
  return 2 * static_cast<double>(layer.rows()) *
         (flops::elements(layer.weight_ih) + flops::elements(layer.weight_hh) + flops::elements(layer.weight_hr));
}

/// The state's gradient always passes through its weights. The other products are made only if they are needed.
double backward_flops(Args args, TensorList results) {
  const RecurrentLayer layer(args);
  double weights = flops::elements(layer.weight_hh) + flops::elements(layer.weight_hr);
  if (results[RecurrentLayer::Input].defined()) weights += flops::elements(layer.weight_ih);
  for (const int64_t slot : {RecurrentLayer::WeightIh, RecurrentLayer::WeightHh, RecurrentLayer::WeightHr})
    weights += flops::elements(results[slot]);
  return 2 * static_cast<double>(layer.rows()) * weights;
}

}  // namespace

RecurrentLayer::RecurrentLayer(Args args)
    : input(args[Input].tensor()),
      hidden(args[Hidden].tensor()),
      cell(args[Cell].tensor()),
      weight_ih(args[WeightIh].tensor()),
      weight_hh(args[WeightHh].tensor()),
      bias_ih(args[BiasIh].tensor()),
      bias_hh(args[BiasHh].tensor()),
      weight_hr(args[WeightHr].tensor()),
      batch_sizes(args[kSlots].ints()),
      kind(cell_kind(args[kSlots + 1].as<std::string_view>())),
      reverse(args[kSlots + 2].as<bool>()) {}

RecurrentGradients::RecurrentGradients(Args args)
    : output(args[RecurrentLayer::kArguments].tensor()),
      hidden(args[RecurrentLayer::kArguments + 1].tensor()),
      cell(args[RecurrentLayer::kArguments + 2].tensor()),
      kept(args[RecurrentLayer::kArguments + 3].tensors()),
      needed(args[RecurrentLayer::kArguments + 4].ints()) {}

// The output is not saved, so a program may change it in place.
const Op recurrent_layer{{
    .signature = "_recurrent_layer(Tensor input, Tensor hidden, Tensor? cell, Tensor weight_ih, Tensor weight_hh, "
                 "Tensor? bias_ih, Tensor? bias_hh, Tensor? weight_hr, int[] batch_sizes, str mode, bool reverse) -> "
                 "(output, last_hidden, last_cell, previous, gates, inner, unprojected)",
    .traits = Internal,
    .check = check_layer,
    .shape = empty_results,
    .saves = "input, hidden, cell, weight_ih, weight_hh, bias_ih, bias_hh, weight_hr, previous, gates, inner, "
             "unprojected",
    .gradient =
        [](const Backward& b, Args args) {
          const Tensors kept{b.result(3), b.result(4), b.result(5), b.result(6)};
          Dims needed;
          for (int64_t slot = 0; slot < RecurrentLayer::kSlots; ++slot) needed.push_back(b.needs(slot) ? 1 : 0);
          Values all(args);
          all.extend({b.grad(0), b.grad(1), b.grad(2), kept, needed});
          return call(recurrent_layer_backward, all);
        },
    .composite =
        [](Args args) {
          Tensors results = unroll(RecurrentLayer(args));
          results.resize(results.size() + RecurrentLayer::kKept);
          return results;
        },
    .flops = layer_flops,
}};

const Op recurrent_layer_backward{{
    .signature =
        "_recurrent_layer_backward(Tensor input, Tensor hidden, Tensor? cell, Tensor weight_ih, Tensor weight_hh, "
        "Tensor? bias_ih, Tensor? bias_hh, Tensor? weight_hr, int[] batch_sizes, str mode, bool reverse, "
        "Tensor? grad_output, Tensor? grad_hidden, Tensor? grad_cell, Tensor[] kept, int[] needed) -> Tensor[]",
    .traits = Internal,
    .check = check_gradients,
    .shape =
        [](Args args) {
          const Ints needed = RecurrentGradients(args).needed;
          Tensors results(needed.size());
          for (int64_t slot = 0; slot < needed.size(); ++slot) {
            if (needed[slot] != 0) results[slot] = empty_contiguous(args[slot].tensor());
          }
          return results;
        },
    .composite = [](Args args) { return unroll_backward(RecurrentLayer(args), RecurrentGradients(args)); },
    .flops = backward_flops,
}};

}  // namespace rushlight::ops
