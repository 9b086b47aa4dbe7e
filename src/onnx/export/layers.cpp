// Products, convolutions, normalisation and attention.
#include <cmath>

#include "onnx/export/rules.h"
#include "ops/views.h"

namespace rushlight::onnx::exporting {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

Wire affine(const Call& call) {
  const Wire x = working(call.input());
  const Wire weight = call["weight"];
  const Wire bias = call.operand("bias", x.dtype());
  if (x.dim() == 2 && is_floating(x.dtype())) return node("Gemm", {x, working(weight), bias}, {{"transB", 1}});
  Builder& builder = call.builder();
  const Wire transposed = builder.may_rearrange(weight) ? builder.constant(ops::t(weight.facts().value),
                                                                           weight.facts().name + "/transposed", true)
                                                        : swap_dims(weight, 2, 0, 1);
  const Wire product = node("MatMul", {x, working(transposed)});
  return bias ? product + bias : product;
}

Wire convolution(const Call& call) {
  require(is_floating(call.dtype()), "of integers");
  const Wire x = working(call.input());
  const Wire weight = working(call["weight"]);
  const int64_t spatial = weight.dim() - 2;
  const auto option = [&](const char* name) { return per_dimension(name, call.fixed<Ints>(name), spatial); };
  const Dims lone = x.dim() < weight.dim() ? Dims{0} : Dims();
  const Wires inputs{unsqueeze(x, lone), weight, call.operand("bias", x.dtype())};
  const Dims strides = option("stride");
  const Dims dilations = option("dilation");
  Dims pads = option("padding");
  pads.extend(option("padding"));
  SmallVector<Setting, 6> settings{
      {"strides", strides}, {"dilations", dilations}, {"pads", pads}, {"group", call.fixed<int64_t>("groups")}};
  const Ints kernel = weight.sizes().from(2);
  if (product(kernel) > 0 && kernel[0] != kVaries) settings.push_back({"kernel_shape", kernel});
  if (!call.has("output_padding")) return squeeze(node("Conv", inputs, settings), lone);
  const Dims extra = option("output_padding");
  for (int64_t i = 0; i < spatial; ++i) require(extra[i] < strides[i], "with an output_padding as large as its stride");
  settings.push_back({"output_padding", extra});
  return squeeze(node("ConvTranspose", inputs, settings), lone);
}

/// `x` with its mean and its variance over `dims` taken out.
Wire standardized(Wire x, Ints dims, Wire eps, bool centres = true) {
  const Wire gaps = centres ? x - reduce("ReduceMean", x, dims, true) : x;
  return gaps / node("Sqrt", {reduce("ReduceMean", gaps * gaps, dims, true) + eps});
}

/// With `trailing` dimensions after those of the weight and the bias.
Wire scaled_and_shifted(Wire x, const Call& call, int64_t trailing) {
  const Dims units = dims_between(1, 1 + trailing);
  if (call.has("weight")) x = x * unsqueeze(call.operand("weight", x.dtype()), units);
  return call.has("bias") ? x + unsqueeze(call.operand("bias", x.dtype()), units) : x;
}

Wire or_filled(const Call& call, std::string_view name, Wire shape, Wire value) {
  return call.has(name) ? call.operand(name, value.dtype()) : filled(shape, value);
}

Wire batch_norm_inference(const Call& call) {
  const Wire x = working(call.input());
  const Wire channels = shape_of(call["running_mean"]);
  return node("BatchNormalization",
              {x, or_filled(call, "weight", channels, x.like(1)), or_filled(call, "bias", channels, x.like(0)),
               call.operand("running_mean", x.dtype()), call.operand("running_var", x.dtype())},
              {{"epsilon", call.fixed<double>("eps")}});
}

Wire batch_norm_training(const Call& call) {
  const Wire x = widened(call.input());
  Dims dims = dims_between(0, x.dim());
  dims.erase(1);
  return scaled_and_shifted(standardized(x, dims, call.operand("eps", x.dtype())), call, x.dim() - 2);
}

Wire group_norm(const Call& call) {
  const Wire x = working(call.input());
  const auto groups = call.fixed<int64_t>("groups");
  const Wire count = call.builder().integers({groups});
  const auto normalized = [&](Wire grouped, Wire scale, Wire shift) {
    return node("InstanceNormalization", {grouped, scale, shift}, {{"epsilon", call.fixed<double>("eps")}});
  };
  if (x.dim() > 2 && groups == x.size(1))
    return normalized(x, or_filled(call, "weight", count, x.like(1)), or_filled(call, "bias", count, x.like(0)));
  const Wire grouped = node("Reshape", {x, call.builder().integers({0, groups, -1})});
  const Wire plain = normalized(grouped, filled(count, x.like(1)), filled(count, x.like(0)));
  return scaled_and_shifted(reshape(plain, shape_of(x)), call, x.dim() - 2);
}

Wire layer_norm(const Call& call) {
  const int64_t rank = call.input().dim();
  const int64_t first = rank - call.fixed<int64_t>("dims");
  const bool centres = call.fixed<bool>("centres");
  if (!centres || call.builder().opset() < 17) {
    const Wire x = widened(call.input());
    return scaled_and_shifted(standardized(x, dims_between(first, rank), call.operand("eps", x.dtype()), centres), call,
                              0);
  }
  const Wire x = working(call.input());
  const Wires sizes = sizes_of(x);
  return node("LayerNormalization",
              {x, or_filled(call, "weight", call.builder().vector(WireList(sizes).from(first)), x.like(1)),
               call.operand("bias", x.dtype())},
              {{"axis", first}, {"epsilon", call.fixed<double>("eps")}});
}

/// Repeats each head of a key or a value for the query's heads that share it.
Wire for_each_head(Wire x, Wire query) {
  if (x.size(-3) == query.size(-3) && x.size(-3) != kVaries) return x;
  const Wire heads = size_of(query, -3);
  return gather(x, x.dim() - 3, range(heads) / (heads / size_of(x, -3)));
}

Wire attention(const Call& call) {
  const Wire query = working(call.input());
  const Wire key = working(call["key"]);
  const Wire value = working(call["value"]);
  const bool is_grouped = call.fixed<bool>("enable_gqa");
  const Wire features = cast(size_of(query, -1), DType::Float64);
  const Wire scale = call.has("scale")    ? call["scale"]
                     : features.integer() ? features.like(1 / std::sqrt(std::max<double>(*features.integer(), 1)))
                                          : node("Reciprocal", {node("Sqrt", {features})});
  const Wire keys = swap_dims(is_grouped ? for_each_head(key, query) : key, key.dim(), -2, -1);
  Wire scores = node("MatMul", {query * cast(scale, query.dtype()), keys});
  Wire mask = call["attn_mask"];
  if (call.fixed<bool>("is_causal")) {
    const Wire is_later = less(unsqueeze(range(size_of(query, -2)), {1}), range(size_of(key, -2)));
    scores = scores + choose(is_later, scores.like(kHidden), scores.like(0));
  } else if (mask) {
    const int64_t mask_rank = mask.dim();
    mask =
        mask.dtype() == DType::Bool ? choose(mask, scores.like(0), scores.like(kHidden)) : cast(mask, scores.dtype());
    scores = scores + mask;
    mask = reduce("ReduceMax", mask, mask_rank > 0 ? Dims{mask_rank - 1} : Dims(), true);
  }
  Wire weights = softmax("Softmax", scores, std::max(query.dim(), key.dim()), -1);
  // A query that sees no key gets zeros, where Softmax gives NaN.
  if (mask) weights = choose(equal(mask, mask.like(kHidden)), weights.like(0), weights);
  if (const auto p = call.fixed<double>("dropout_p"); p > 0)
    weights = choose(coin_flips(weights, weights.like(p)), weights.like(0), weights / (1 - p));
  return node("MatMul", {weights, is_grouped ? for_each_head(value, query) : value});
}

Wire distances(const Call& call) {
  const auto p = call.fixed<double>("p");
  require(p > 0, "for p=0");
  const Wire a = call.input();
  const Wire b = call["x2"];
  if (p == 2) {
    // In float64, because the squares of close rows cancel.
    const Wire rows = cast(a, DType::Float64);
    const Wire columns = swap_dims(cast(b, DType::Float64), b.dim(), -2, -1);
    const Wire squares = reduce("ReduceSum", rows * rows, {a.dim() - 1}, true) - node("MatMul", {rows, columns}) * 2 +
                         reduce("ReduceSum", columns * columns, {b.dim() - 2}, true);
    return node("Sqrt", {maximum(squares, squares.like(0))});
  }
  const Wire gaps = node("Abs", {unsqueeze(widened(a), {-2}) - unsqueeze(widened(b), {-3})});
  const Dims last{std::max(a.dim(), b.dim())};
  if (std::isinf(p)) return reduce("ReduceMax", gaps, last, false);
  return node("Pow", {reduce("ReduceSum", node("Pow", {gaps, gaps.like(p)}), last, false), gaps.like(1 / p)});
}

const Rules rules{
    {"matmul", [](const Call& call) { return node("MatMul", {working(call.input()), working(call["other"])}); }},
    {"_affine", affine},
    {"_convolution", convolution},
    {"conv1d", convolution, [](Args args) { return args[4].kind() != Value::Kind::String; }},
    {"conv_transpose1d, conv_transpose2d, conv_transpose3d", convolution, always},
    {"_batch_norm_inference", batch_norm_inference},
    {"_batch_norm_training", batch_norm_training},
    {"_group_norm", group_norm},
    {"_layer_norm", layer_norm},
    {"scaled_dot_product_attention", attention, always},
    {"cdist", distances, always},
};

}  // namespace
}  // namespace rushlight::onnx::exporting
