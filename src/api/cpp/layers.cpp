#include "rushlight/nn/layers.h"

#include <cmath>

#include "api/cpp/bridge.h"
#include "dispatch/op.h"

namespace rushlight::v1::nn {
namespace {

using api::inward;

template <class... Pieces>
void require(bool ok, const Pieces&... pieces) {
  if (!ok) throw Error(text(pieces...), ErrorKind::Value);
}

/// Draws within 1 / sqrt(fan_in).
Tensor drawn(const Tensor& tensor, int64_t fan_in) {
  const double bound = fan_in > 0 ? 1 / std::sqrt(static_cast<double>(fan_in)) : 0;
  return tensor.uniform_(-bound, bound);
}

Tensor drawn_like_weight(const Tensor& tensor, const Tensor& weight) {
  return drawn(tensor, product(inward(weight.sizes()).from(1)));
}

Tensor bias_for(const Tensor& weight, bool is_wanted) {
  return is_wanted ? drawn_like_weight(empty({weight.size(0)}), weight) : Tensor();
}

Tensor filters(int rank, int64_t in_channels, int64_t out_channels, const Ints& kernel_size, int64_t groups) {
  require(groups > 0 && in_channels % groups == 0 && out_channels % groups == 0, "Conv: groups must be positive and ",
          "divide the channels ", in_channels, " and ", out_channels, ", but got ", groups);
  const Tensor weight = api::guarded("Conv", [&] {
    Dims shape{out_channels, in_channels / groups};
    shape.extend(per_dimension("kernel_size", inward(kernel_size.values()), rank));
    // Kernels read weights with the input channels innermost. Born in that order, they are never repacked.
    static const Op& empty_channels_last = find_op("_empty_channels_last");
    return api::outward(empty_channels_last(shape));
  });
  return drawn_like_weight(weight, weight);
}

}  // namespace

Linear::Linear(int64_t in_features, int64_t out_features, LinearOptions options)
    : weight(register_parameter("weight", drawn(empty({out_features, in_features}), in_features))),
      bias(register_parameter("bias", bias_for(weight, options.bias))) {}

template <int Rank>
Conv<Rank>::Conv(int64_t in_channels, int64_t out_channels, const Ints& kernel_size, ConvOptions options)
    : weight(register_parameter("weight", filters(Rank, in_channels, out_channels, kernel_size, options.groups))),
      bias(register_parameter("bias", bias_for(weight, options.bias))),
      options_(std::move(options)) {}

template <int Rank>
Tensor Conv<Rank>::forward(const Tensor& input) const {
  constexpr std::array kNames{"conv1d", "conv2d", "conv3d"};
  return detail::one(detail::kFunction, kNames[Rank - 1],
                     {input, weight, bias, options_.stride, options_.padding, options_.dilation, options_.groups});
}

template class Conv<1>;
template class Conv<2>;
template class Conv<3>;

template <int Rank>
BatchNorm<Rank>::BatchNorm(int64_t num_features, BatchNormOptions options)
    : weight(register_parameter("weight", options.affine ? ones(num_features) : Tensor())),
      bias(register_parameter("bias", options.affine ? zeros(num_features) : Tensor())),
      running_mean(register_buffer("running_mean", options.track_running_stats ? zeros(num_features) : Tensor())),
      running_var(register_buffer("running_var", options.track_running_stats ? ones(num_features) : Tensor())),
      num_batches_tracked(
          register_buffer("num_batches_tracked", options.track_running_stats ? zeros({}, kInt64) : Tensor())),
      options_(options) {}

template <int Rank>
Tensor BatchNorm<Rank>::forward(const Tensor& input) const {
  require(input.dim() == Rank + 2 || (Rank == 1 && input.dim() == 2), "BatchNorm", Rank, "d: expected ",
          Rank == 1 ? "2 or " : "", Rank + 2, " dimensions, but got the shape ", inward(input.sizes()));
  if (is_training() && options_.track_running_stats) num_batches_tracked.add_(1);
  return batch_norm(input, running_mean, running_var, weight, bias, is_training() || !options_.track_running_stats,
                    options_.momentum, options_.eps);
}

template class BatchNorm<1>;
template class BatchNorm<2>;
template class BatchNorm<3>;

LayerNorm::LayerNorm(const Ints& normalized_shape, LayerNormOptions options)
    : weight(register_parameter("weight", options.elementwise_affine ? ones(normalized_shape) : Tensor())),
      bias(register_parameter("bias", options.elementwise_affine && options.bias ? zeros(normalized_shape) : Tensor())),
      shape_(normalized_shape),
      eps_(options.eps) {}

Embedding::Embedding(int64_t num_embeddings, int64_t embedding_dim, EmbeddingOptions options)
    : weight(register_parameter("weight", empty({num_embeddings, embedding_dim}).normal_())) {
  if (!options.padding_idx) return;
  const int64_t row = *options.padding_idx;
  require(row >= -num_embeddings && row < num_embeddings, "Embedding: padding_idx must name one of ", num_embeddings,
          " rows, but got ", row);
  padding_row_ = row < 0 ? row + num_embeddings : row;
  weight.detach()[padding_row_].zero_();
}

Recurrent::Recurrent(int64_t gates, int64_t input_size, int64_t hidden_size, RecurrentOptions options)
    : hidden_size_(hidden_size), options_(options) {
  require(input_size > 0 && hidden_size > 0 && hidden_size < INT32_MAX && options.num_layers > 0,
          "a recurrent layer needs a positive input_size, hidden_size and num_layers, but got ", input_size, ", ",
          hidden_size, " and ", options.num_layers);
  require(options.dropout >= 0 && options.dropout <= 1, "dropout must be from 0 to 1, but got ", options.dropout);
  const int64_t directions = options.bidirectional ? 2 : 1;
  const int64_t rows = gates * hidden_size;
  for (int64_t pass = 0; pass < options.num_layers * directions; ++pass) {
    const auto add_weight = [&](const char* kind, const Ints& shape) {
      const std::string name = text(kind, "_l", pass / directions, pass % directions == 1 ? "_reverse" : "");
      weights_.push_back(register_parameter(name, drawn(empty(shape), hidden_size)));
    };
    add_weight("weight_ih", {rows, pass < directions ? input_size : directions * hidden_size});
    add_weight("weight_hh", {rows, hidden_size});
    if (!options.bias) continue;
    add_weight("bias_ih", {rows});
    add_weight("bias_hh", {rows});
  }
}

Tensor Recurrent::or_zeros(const Tensor& state, const Tensor& input) const {
  require(input.dim() == 3, "a recurrent layer's input needs 3 dimensions, but has the shape ", inward(input.sizes()));
  if (state.defined()) return state;
  const int64_t passes = options_.num_layers * (options_.bidirectional ? 2 : 1);
  return input.new_zeros({passes, input.size(options_.batch_first ? 0 : 1), hidden_size_});
}

std::vector<Tensor> Recurrent::run(std::string_view name, const Tensor& input, Argument state) const {
  return call(name, {input, state, weights_, options_.bias, options_.num_layers, options_.dropout, is_training(),
                     options_.bidirectional, options_.batch_first});
}

std::tuple<Tensor, LSTM::State> LSTM::forward(const Tensor& input, const State& state) const {
  const auto& [hidden, cell] = state;
  const std::vector<Tensor> results = run("lstm", input, std::vector{or_zeros(hidden, input), or_zeros(cell, input)});
  return {results[0], {results[1], results[2]}};
}

std::tuple<Tensor, Tensor> GRU::forward(const Tensor& input, const Tensor& state) const {
  const std::vector<Tensor> results = run("gru", input, or_zeros(state, input));
  return {results[0], results[1]};
}

}  // namespace rushlight::v1::nn
