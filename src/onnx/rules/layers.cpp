// Products and normalisations.
#include "dispatch/modes.h"
#include "onnx/element_types.h"
#include "onnx/windows.h"
#include "ops/arithmetic.h"
#include "ops/exponential.h"
#include "ops/logic.h"
#include "ops/normalization.h"
#include "ops/precision.h"
#include "ops/products.h"
#include "ops/reshape.h"
#include "ops/spread.h"
#include "ops/sum.h"
#include "ops/views.h"

namespace rushlight::onnx {
namespace {

using namespace ops;

Tensor general_product(const Call& call) {
  check((call.version() < 29 ? call[0].dim() == 2 : call[0].dim() > 0) && call[1].dim() == 2,
        "cannot multiply the shapes ", call[0].sizes(), " and ", call[1].sizes());
  const Tensor left = call.flag("transA") && call[0].dim() > 1 ? transpose(call[0], -1, -2) : call[0];
  const Tensor weight = call.flag("transB") ? call[1] : t(call[1]);
  const double alpha = call.real("alpha");
  const double beta = call.real("beta");
  const Tensor bias = beta == 0 ? Tensor() : call[2];
  if (alpha == 1 && (!bias.defined() || (beta == 1 && bias.sizes() == weight.sizes().first(1)))) {
    return linear(left, weight, bias);
  }
  const Tensor product = linear(left, weight);
  const auto scaled = [](const Tensor& term, double factor) {
    return factor == 1 ? term : (is_floating(term.dtype()) ? term : in_dtype(term, DType::Float64)) * factor;
  };
  if (!bias.defined()) return in_dtype(scaled(product, alpha), product.dtype());
  return in_dtype(scaled(product, alpha) + scaled(expand(bias, product.sizes()), beta), product.dtype());
}

Tensors normalize_batch(const Call& call) {
  const Node& node = call.node();
  // Without `spatial`, each position of each channel has statistics of its own.
  const bool is_per_position = call.has("spatial") && !call.flag("spatial") && call[1].dim() > 1;
  const Tensor input = call[0].dim() == 1 ? unsqueeze(call[0], 1) : is_per_position ? flatten(call[0], 1) : call[0];
  Tensors given(call.inputs());
  const DType dtype = given[3].dtype() == input.dtype() ? input.dtype() : compute_dtype(input.dtype());
  for (int64_t i = 1; i < given.size(); ++i) given[i] = in_dtype(flatten(given[i]), dtype);
  const double epsilon = call.real("epsilon");
  const double step = 1 - call.real("momentum");
  const auto normalized = [&](const Tensor& mean, const Tensor& variance) {
    const Tensor result = batch_norm(input, mean, variance, given[1], given[2], node.is_training, step, epsilon);
    // An idle step here would keep the quantizer from joining the activation to the layer.
    return result.dim() == call[0].dim() ? result : reshape(result, call[0].sizes());
  };
  if (!node.is_training && (given[3].requires_grad() || given[4].requires_grad())) {
    // The record has no gradient for statistics, but here the model computes them.
    const auto channels = [&](const Tensor& values) { return along(values, 1, input.dim()); };
    const Tensor result =
        (input - channels(given[3])) * channels(given[1] * rsqrt(given[4] + epsilon)) + channels(given[2]);
    return {reshape(in_dtype(result, input.dtype()), call[0].sizes()), call[3], call[4], call[3], call[4]};
  }
  const bool lets_record_update = node.updates_statistics && call.output_count() == 1 && dtype == call[3].dtype();
  if (!node.is_training || lets_record_update) {
    return {normalized(given[3], given[4]), call[3], call[4], call[3], call[4]};
  }

  // The standard's running variance is the biased one.
  Dims dims = dims_between(0, input.dim());
  dims.erase(1);
  const Tensors batch = moments.results(widened(detach(input)), dims, 0.0, false, false);
  Tensors results{normalized({}, {})};
  for (const int64_t i : {3, 4}) {
    const Tensor running = lerp(in_dtype(given[i], batch[0].dtype()), batch[4 - i], step);
    results.push_back(reshape(in_dtype(running, call[i].dtype()), call[i].sizes()));
    const GradMode no_grad(false);
    if (node.updates_statistics) copy.in_place(call[i], results.back());
  }
  results.extend({in_dtype(batch[1], input.dtype()), in_dtype(batch[0], input.dtype())});
  return results;
}

/// A layer's or an RMS normalisation, whose scale and bias may broadcast in any way.
Tensor normalize_last(const Call& call, bool centres) {
  const Tensor& input = call[0];
  const Ints shape = input.sizes().from(call.axis());
  const auto fits = [&](const Tensor& factor) {
    return !factor.defined() || (factor.sizes() == shape && factor.dtype() == input.dtype());
  };
  const auto normalized = [&](const Tensor& scale, const Tensor& bias) {
    return centres ? layer_norm(input, shape, scale, bias, call.real("epsilon"))
                   : rms_norm(input, shape, scale, call.real("epsilon"));
  };
  if (fits(call[1]) && fits(call[2])) return normalized(call[1], call[2]);
  const Tensor scaled = in_dtype(normalized({}, {}), call[1].dtype()) * expand(call[1], input.sizes());
  return call.has(2) ? scaled + expand(call[2], input.sizes()) : scaled;
}

Tensors normalize_layer(const Call& call) {
  Tensors results{normalize_last(call, true)};
  if (!call.wants(1) && !call.wants(2)) return results;
  const Tensors found = moments.results(widened(call[0]), dims_between(call.axis(), call[0].dim()), 0.0, true, false);
  const std::optional<DType> stashed = dtype_for(call.integer("stash_type"));
  results.extend({in_dtype(found[1], stashed), in_dtype(rsqrt(found[0] + call.real("epsilon")), stashed)});
  return results;
}

Tensor normalize_groups(const Call& call) {
  const int64_t groups = call.integer("num_groups");
  check(groups > 0, "num_groups must be positive, but got ", groups);
  // Before opset 21 there is a scale and a bias for each group, and not for each channel.
  const auto per_channel = [&](const Tensor& values) {
    if (call.version() >= 21) return values;
    return flatten(expand(unsqueeze(values, 1), Dims{groups, call[0].size(1) / groups}));
  };
  return group_norm(call[0], groups, per_channel(call[1]), per_channel(call[2]), call.real("epsilon"));
}

Tensor normalize_locally(const Call& call) {
  const int64_t size = call.integer("size");
  check(size > 0 && call[0].dim() >= 2, "the size ", size, " does not suit an input of shape ", call[0].sizes());
  const Tensor input = widened(call[0]);
  Dims before(input.dim() - 1, 0);
  Dims after = before;
  before[0] = (size - 1) / 2;
  after[0] = size / 2;
  const Tensor energy = mean(unfold(padded(input * input, before, after), 1, size, 1), -1);
  return in_dtype(input * pow(energy * call.real("alpha") + call.real("bias"), -call.real("beta")), call[0].dtype());
}

Tensor normalize_lengths(const Call& call) {
  const Tensor lengths = norm(call[0], call.real("p"), call.axis(), true);
  return call[0] / where(eq(lengths, 0), 1, lengths);
}

const Family family{
    {"MatMul", matmul, "-w"},
    {"Gemm", general_product, {.roles = "-ww"}},
    {"Einsum",
     [](const Call& call) {
       static const Op& einsum = find_op("einsum");
       const Tensor result = einsum(call.string("equation"), call.inputs());
       return is_floating(result.dtype()) ? result : in_dtype(result, call.dtype());
     }},
    {"Det",
     [](const Call& call) {
       static const Op& det = find_op("linalg_det");
       return in_dtype(det(widened(call[0])), call[0].dtype());
     }},
    {"BatchNormalization", normalize_batch, {.roles = "-wwss"}},
    {"InstanceNormalization",
     [](const Call& call) { return group_norm(call[0], call[0].size(1), call[1], call[2], call.real("epsilon")); },
     {.roles = "-ww"}},
    {"GroupNormalization", normalize_groups, {.roles = "-ww"}},
    {"LayerNormalization", normalize_layer, {.roles = "-ww"}},
    {"RMSNormalization", [](const Call& call) { return normalize_last(call, false); }, {.roles = "-w"}},
    {"LRN", normalize_locally},
    {"LpNormalization", normalize_lengths},
};

}  // namespace
}  // namespace rushlight::onnx
