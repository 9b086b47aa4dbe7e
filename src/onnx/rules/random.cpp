// Random numbers, and dropout.
#include "ops/random.h"

#include "onnx/operators.h"
#include "ops/activation.h"
#include "ops/arithmetic.h"
#include "ops/creation.h"
#include "ops/cumulative.h"
#include "ops/logic.h"
#include "ops/precision.h"
#include "ops/softmax.h"
#include "ops/special.h"
#include "ops/views.h"

namespace rushlight::onnx {
namespace {

using namespace ops;

/// Numbers from [0, 1). A node with a seed has a stream of its own: the Mersenne Twister's doubles, as in the
/// standard's examples. The others follow `manual_seed`.
Tensor uniform(const Call& call, Ints shape) {
  std::mt19937* twister = call.node().twister.get();
  if (twister == nullptr)
    return rand(shape, std::nullopt, compute_dtype(is_floating(call.dtype()) ? call.dtype() : DType::Float32),
                call.device());
  const Tensor numbers = Tensor::empty(shape, DType::Float64);
  auto* data = numbers.data<double>();
  for (int64_t i = 0; i < numbers.numel(); ++i) {
    const uint64_t high = (*twister)() >> 5U;
    data[i] = static_cast<double>(high << 26U | (*twister)() >> 6U) * 0x1p-53;
  }
  return to(numbers, call.device());
}

Dims shape_of(const Call& call) {
  const Ints shape = call.has(0) ? call[0].sizes() : call.integers("shape");
  checked_numel(shape);
  return shape;
}

Tensor draw_uniform(const Call& call) {
  return in_dtype(uniform(call, shape_of(call)) * (call.real("high") - call.real("low")) + call.real("low"),
                  call.dtype());
}

Tensor draw_normal(const Call& call) {
  const Tensor standard = call.has("seed")
                              ? ndtri(clamp_min(uniform(call, shape_of(call)), 0x1p-53))
                              : randn(shape_of(call), std::nullopt, compute_dtype(call.dtype()), call.device());
  return in_dtype(standard * call.real("scale") + call.real("mean"), call.dtype());
}

Tensor draw_classes(const Call& call) {
  static const Op& searchsorted = find_op("searchsorted");
  check(call[0].dim() == 2 && call[0].size(1) > 0, "expected a batch of logits, but got the shape ", call[0].sizes());
  const Tensor totals = cumsum(softmax(detach(call[0]), 1, DType::Float64), 1);
  const Dims shape{call[0].size(0), call.integer("sample_size")};
  checked_numel(shape);
  const Tensor places = uniform(call, shape) * narrow(totals, 1, -1, 1);
  return in_dtype(searchsorted(totals, places, false, true), call.dtype());
}

Tensors drop(const Call& call) {
  const Tensor& input = call[0];
  const double ratio = call.has(1) ? read_scalar(call[1]).to<double>() : call.has("ratio") ? call.real("ratio") : 0.5;
  // A switch that the model computes, or is given, overrules the module's mode.
  const bool has_switch = call.has(2) && !call.number(2);
  const DType mask_dtype = call.version() < 10 ? input.dtype() : DType::Bool;
  if (ratio == 0 || !(has_switch ? read_scalar(call[2]).to<bool>() : call.node().is_training)) {
    return {input, call.wants(1) ? ones_like(input, mask_dtype) : Tensor()};
  }
  check(ratio > 0 && ratio < 1, "the ratio must be at least 0 and less than 1, but got ", ratio);
  const Tensor kept = ge(uniform(call, input.sizes()), ratio);
  return {scale_kept(input, kept, 1 / (1 - ratio)), in_dtype(kept, mask_dtype)};
}

const Family family{
    {"RandomUniform", draw_uniform},
    {"RandomUniformLike", draw_uniform, {.roles = "m"}},
    {"RandomNormal", draw_normal},
    {"RandomNormalLike", draw_normal, {.roles = "m"}},
    {"Bernoulli", [](const Call& call) { return in_dtype(lt(uniform(call, call[0].sizes()), call[0]), call.dtype()); }},
    {"Multinomial", draw_classes},
    {"Dropout", drop, {.roles = "-hh"}},
};

}  // namespace
}  // namespace rushlight::onnx
