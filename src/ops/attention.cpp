// Scaled dot-product attention.
//
// The internal operators take [batch, heads, positions, features], and compute 16-bit floats in float32. Keys and
// values may have fewer heads than queries, each of which then serves a run of them. A mask is added to the scores,
// and has their shape and dtype.
#include "ops/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/arithmetic.h"
#include "ops/elementwise.h"
#include "ops/logic.h"
#include "ops/precision.h"
#include "ops/products.h"
#include "ops/random.h"
#include "ops/rearranging.h"
#include "ops/reshape.h"
#include "ops/softmax.h"
#include "ops/sum.h"
#include "ops/views.h"

namespace rushlight::ops {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

Dims with_matrix(Ints batch, int64_t rows, int64_t columns) {
  Dims shape(batch);
  shape.extend({rows, columns});
  return shape;
}

Dims score_shape(const Tensor& query, const Tensor& key) {
  return with_matrix(query.sizes().first(2), query.size(2), key.size(2));
}

/// Repeats each head, so that there are `heads` in all.
Tensor ungrouped(const Tensor& x, int64_t heads) {
  if (x.size(-3) == heads) return x;
  Dims shape(x.sizes());
  shape.insert(x.dim() - 2, heads / x.size(-3));
  return flatten(expand(unsqueeze(x, -3), shape), -4, -3);
}

/// The adjoint of `ungrouped`.
Tensor summed_by_group(const Tensor& grad, int64_t heads) {
  return grad.size(1) == heads ? grad : sum(unflatten(grad, 1, Dims{heads, grad.size(1) / heads}), 2);
}

/// A query that may see no key gets weights of zero.
Tensor weights_of(const Tensor& query, const Tensor& key, const Tensor& mask, double scale, bool is_causal) {
  Tensor scores = matmul(widened(query), flipped(ungrouped(widened(key), query.size(1)))) * scale;
  if (mask.defined()) scores = scores + mask;
  if (is_causal) scores = where(tril(ones(scores.sizes().last(2), DType::Bool, scores.device())), scores, kHidden);
  const Tensor is_blind = all(eq(scores, kHidden), -1, true);
  return masked_fill(softmax(masked_fill(scores, is_blind, 0), -1), is_blind, 0);
}

Tensor after_dropout(const Tensor& weights, double p, const Tensor& seed) {
  return p == 0 ? weights : weights * attention_dropout(seed, weights.sizes(), p, weights.dtype());
}

/// In the order of `model`'s strides, so that heads that were split off the features can be joined without a copy.
Tensor empty_in_order_of(const Tensor& model, int64_t features) {
  const Dims shape = with_matrix(model.sizes().first(2), model.size(2), features);
  const bool has_heads_inside = model.stride(1) < model.stride(2) && model.stride(1) > 0 && checked_numel(shape) > 0;
  if (!has_heads_inside) return Tensor::empty(shape, model.dtype(), model.device());
  return Tensor::empty_strided(shape, {product(Ints(shape).from(1)), features, shape[1] * features, 1}, model.dtype(),
                               model.device());
}

void check_heads(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask) {
  const DType dtype = query.dtype();
  const bool fit = query.dim() == 4 && key.dim() == 4 && value.dim() == 4 && key.size(0) == query.size(0) &&
                   key.sizes().first(3) == value.sizes().first(3) && key.size(3) == query.size(3) && key.numel() > 0 &&
                   query.size(1) % key.size(1) == 0 && (!mask.defined() || mask.sizes() == score_shape(query, key));
  check(fit, "the query ", query.sizes(), ", key ", key.sizes(), " and value ", value.sizes(),
        " do not fit together or the mask");
  check(is_floating(dtype) && key.dtype() == dtype && value.dtype() == dtype &&
            (!mask.defined() || mask.dtype() == compute_dtype(dtype)),
        "expected one floating-point dtype throughout, and a mask of the dtype that it computes in");
}

void check_arguments(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask, double dropout_p,
                     bool is_causal) {
  check(query.dtype() == key.dtype() && query.dtype() == value.dtype(),
        "expected query, key and value to have the same dtype, but got ", query.dtype(), ", ", key.dtype(), " and ",
        value.dtype());
  check_floating_input(query);
  check(std::min({query.dim(), key.dim(), value.dim()}) >= 2 && query.size(-1) == key.size(-1) &&
            key.size(-2) == value.size(-2),
        "expected the shapes [..., L, E], [..., S, E] and [..., S, V], but the query is ", query.sizes(), ", the key ",
        key.sizes(), " and the value ", value.sizes());
  check(dropout_p >= 0 && dropout_p <= 1, "the dropout probability must be from 0 to 1, but got ", dropout_p);
  if (!mask.defined()) return;
  check(!is_causal, "attn_mask must be None when is_causal is set");
  check(mask.dtype() == DType::Bool || mask.dtype() == DType::Float32 || mask.dtype() == query.dtype(),
        "expected attn_mask to be bool, float32 or the query's ", query.dtype(), ", but got ", mask.dtype());
}

/// The leading dimensions of the result, heads included.
Dims batch_shape(const Tensor& query, const Tensor& key, const Tensor& value, bool has_groups) {
  Dims batch(query.sizes().first(query.dim() - 2));
  for (const Tensor& x : {key, value}) {
    Dims own(x.sizes().first(x.dim() - 2));
    if (has_groups) {
      check(query.dim() > 2 && x.dim() > 2 && own.back() > 0 && query.size(-3) % own.back() == 0,
            "with enable_gqa, the heads of key and value must divide the query's, but the shapes are ", query.sizes(),
            " and ", x.sizes());
      own.back() = 1;
    }
    broadcast_with(batch, own);
  }
  return batch;
}

/// Broadcasts to `batch`, but with this many heads, and merges the dimensions before them.
Tensor in_four_dims(const Tensor& x, Ints batch, int64_t heads) {
  Dims shape = with_matrix(batch.empty() ? Ints{1} : batch, x.size(-2), x.size(-1));
  shape[shape.size() - 3] = heads;
  Tensor whole = x.sizes() == shape ? x : expand(x, shape);
  if (whole.dim() == 4) return whole;
  return reshape(whole, Dims{product(Ints(shape).first(shape.size() - 3)), heads, x.size(-2), x.size(-1)});
}

Tensor additive_mask(const Tensor& mask, Ints scores, DType dtype) {
  check(broadcasts_to(mask.sizes(), scores), "attn_mask has the shape ", mask.sizes(),
        ", which does not broadcast to that of the scores, ", scores);
  const Tensor terms = mask.dtype() == DType::Bool ? where(mask, zeros(Ints(), dtype), kHidden) : in_dtype(mask, dtype);
  return expand(terms, scores);
}

Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& attn_mask, double dropout_p,
              bool is_causal, std::optional<double> given_scale, bool enable_gqa) {
  check_arguments(query, key, value, attn_mask, dropout_p, is_causal);
  const Dims batch = batch_shape(query, key, value, enable_gqa);
  const int64_t heads = batch.empty() ? 1 : batch.back();
  const auto heads_of = [](const Tensor& x) { return x.dim() > 2 ? x.size(-3) : 1; };
  const int64_t groups = heads_of(key) == heads_of(value) ? heads_of(key) : heads;
  const bool is_fused_in_pytorch = dropout_p == 0 && query.size(-1) == value.size(-1) && query.dim() == 4 &&
                                   key.dim() == 4 && value.dim() == 4 && query.stride(3) == 1 && key.stride(3) == 1 &&
                                   value.stride(3) == 1 && key.size(0) == query.size(0) &&
                                   (enable_gqa || key.size(1) == query.size(1));
  // Its other route gives the gradient an output that was never rounded to 16 bits, which is more exact.
  const bool widens = !is_fused_in_pytorch && query.device().type != DeviceType::CUDA;
  const auto by_group = [&](const Tensor& given) {
    const Tensor x = widens ? widened(given) : given;
    return in_four_dims(heads_of(x) > 1 ? ungrouped(x, groups) : x, batch, groups);
  };
  const Tensor q = in_four_dims(widens ? widened(query) : query, batch, heads);
  const Tensor k = by_group(key);
  const Tensor v = by_group(value);
  Tensor mask;
  if (attn_mask.defined()) {
    const Dims scores = with_matrix(batch, q.size(2), k.size(2));
    mask = in_four_dims(additive_mask(attn_mask, scores, compute_dtype(q.dtype())), batch, heads);
  }
  Tensor seed;
  if (dropout_p > 0)
    seed = fill_integers(empty(Ints(), DType::Int64, q.device()), 0, std::numeric_limits<int64_t>::max());
  const double scale = given_scale.value_or(1 / std::sqrt(static_cast<double>(std::max<int64_t>(q.size(3), 1))));

  // A mask's gradient has the size of the scores, so tiles would save nothing.
  const bool is_tiled = q.numel() > 0 && k.numel() > 0 && v.numel() > 0 && !(mask.defined() && mask.requires_grad());
  Tensor output = is_tiled ? attention(q, k, v, mask, seed, dropout_p, scale, is_causal)
                           : matmul(after_dropout(weights_of(q, k, mask, scale, is_causal), dropout_p, seed),
                                    ungrouped(widened(v), heads));
  if (batch.size() != 2) output = reshaped_copy(output, with_matrix(batch, q.size(2), v.size(3)));
  // PyTorch's result follows the query's strides only where its fused kernel runs, and programs call view on it.
  // Elsewhere they may also change it in place, so it must not be the tensor that the gradient reads.
  const bool is_saved = is_tiled && batch.size() == 2 && output.requires_grad() && output.dtype() == query.dtype();
  if (!is_fused_in_pytorch) output = is_saved ? reshaped_copy(output, output.sizes()) : contiguous(output);
  return in_dtype(output, query.dtype());
}

/// So many products over the keys' width and over the values', for each score that a causal mask leaves.
template <int OfKeys, int OfValues>
double attention_flops(Args args, TensorList /*results*/) {
  const Tensor& query = args[0].tensor();
  const Tensor& value = args[2].tensor();
  const auto rows = static_cast<double>(query.size(2));
  const auto columns = static_cast<double>(value.size(2));
  const double side = std::min(rows, columns);
  const double scores = args[7].as<bool>() ? side * (side + 1) / 2 + (rows - side) * columns : rows * columns;
  return 2 * scores *
         static_cast<double>(query.size(0) * query.size(1) * (OfKeys * query.size(3) + OfValues * value.size(3)));
}

}  // namespace

const Op scaled_dot_product_attention{{
    .signature = "scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, float "
                 "dropout_p=0.0, bool is_causal=False, *, float? scale=None, bool enable_gqa=False)",
    .doc = "softmax(query @ key.mT * scale + attn_mask) @ value, in memory that is linear in the sequence. A bool mask "
           "is True where a query may see a key, and is_causal hides the keys after its own position. With enable_gqa, "
           "each head of key and value serves a run of the query's heads.",
    .traits = Internal | CastsLow,
    .composite = attend,
}};

const Op attention{{
    .signature = "_attention(Tensor query, Tensor key, Tensor value, Tensor? mask, Tensor? seed, float dropout_p, "
                 "float scale, bool is_causal) -> (output, statistics)",
    .doc = "The statistics are each row's largest score, and the reciprocal of its softmax's denominator.",
    .traits = Internal | FirstResultOnly,
    .shape = [](const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask) -> Tensors {
      check_heads(query, key, value, mask);
      return {empty_in_order_of(query, value.size(3)),
              Tensor::empty(with_matrix(query.sizes().first(2), query.size(2), 2), compute_dtype(query.dtype()),
                            query.device())};
    },
    .saves = "query, key, value, mask, seed, output, statistics",
    .gradient =
        [](const Backward& b, const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
           const Tensor& seed, double dropout_p, double scale, bool is_causal) {
          return attention_backward.results(query, key, value, mask, seed, dropout_p, scale, is_causal, b.grad(),
                                            b.result(0), b.result(1));
        },
    .flops = attention_flops<1, 1>,
}};

const Op attention_backward{{
    .signature = "_attention_backward(Tensor query, Tensor key, Tensor value, Tensor? mask, Tensor? seed, float "
                 "dropout_p, float scale, bool is_causal, Tensor grad, Tensor output, Tensor statistics) -> Tensor[]",
    .traits = Internal,
    .shape = [](const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask) -> Tensors {
      check_heads(query, key, value, mask);
      return {empty_in_order_of(query, query.size(3)), empty_in_order_of(key, key.size(3)),
              empty_in_order_of(value, value.size(3))};
    },
    .composite = [](const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask, const Tensor& seed,
                    double dropout_p, double scale, bool is_causal, const Tensor& grad) -> Tensors {
      const Tensor q = widened(query);
      const Tensor k = widened(key);
      const Tensor g = widened(grad);
      const Tensor weights = weights_of(q, k, mask, scale, is_causal);
      const Tensor of_weights =
          after_dropout(matmul(g, flipped(ungrouped(widened(value), q.size(1)))), dropout_p, seed);
      const Tensor of_scores = softmax_backward(of_weights, weights, -1) * scale;
      Tensors grads{matmul(of_scores, ungrouped(k, q.size(1))),
                    summed_by_group(matmul(flipped(of_scores), q), k.size(1)),
                    summed_by_group(matmul(flipped(after_dropout(weights, dropout_p, seed)), g), k.size(1))};
      for (Tensor& each : grads) each = in_dtype(each, query.dtype());
      return grads;
    },
    .flops = attention_flops<3, 2>,
}};

const Op attention_dropout{{
    .signature = "_attention_dropout(Tensor seed, int[] size, float p, dtype dtype)",
    .doc = "The factors, 0 or 1 / (1 - p), by which attention with this seed multiplies its weights.",
    .traits = Internal | NoGradient,
    .shape = [](const Tensor& seed, Ints size, double /*p*/,
                DType dtype) { return Tensor::empty(size, dtype, seed.device()); },
}};

}  // namespace rushlight::ops
