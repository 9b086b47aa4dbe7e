// The common layers, with PyTorch's parameter names, initialisation and defaults.
//
// A parameter is a constant handle: its elements may be changed, but it cannot be made to name another tensor. One that
// the options leave out is undefined.
#pragma once

#include "rushlight/nn/module.h"
#include "rushlight/operators.h"

namespace rushlight::v1::nn {

struct LinearOptions {
  bool bias = true;
};

class Linear : public Module {
 public:
  Linear(int64_t in_features, int64_t out_features, LinearOptions options = {});
  Tensor forward(const Tensor& input) const { return linear(input, weight, bias); }

  const Tensor weight;
  const Tensor bias;
};

struct ConvOptions {
  Ints stride = 1;
  Ints padding = 0;
  Ints dilation = 1;
  int64_t groups = 1;
  bool bias = true;
};

template <int Rank>
class Conv : public Module {
 public:
  Conv(int64_t in_channels, int64_t out_channels, const Ints& kernel_size, ConvOptions options = {});
  Tensor forward(const Tensor& input) const;

  const Tensor weight;
  const Tensor bias;

 private:
  ConvOptions options_;
};

using Conv1d = Conv<1>;
using Conv2d = Conv<2>;
using Conv3d = Conv<3>;

struct BatchNormOptions {
  double eps = 1e-5;
  double momentum = 0.1;
  bool affine = true;
  bool track_running_stats = true;
};

template <int Rank>
class BatchNorm : public Module {
 public:
  explicit BatchNorm(int64_t num_features, BatchNormOptions options = {});
  Tensor forward(const Tensor& input) const;

  const Tensor weight;
  const Tensor bias;
  const Tensor running_mean;
  const Tensor running_var;
  const Tensor num_batches_tracked;

 private:
  BatchNormOptions options_;
};

using BatchNorm1d = BatchNorm<1>;
using BatchNorm2d = BatchNorm<2>;
using BatchNorm3d = BatchNorm<3>;

struct LayerNormOptions {
  double eps = 1e-5;
  bool elementwise_affine = true;
  bool bias = true;
};

class LayerNorm : public Module {
 public:
  explicit LayerNorm(const Ints& normalized_shape, LayerNormOptions options = {});
  Tensor forward(const Tensor& input) const { return layer_norm(input, shape_, weight, bias, eps_); }

  const Tensor weight;
  const Tensor bias;

 private:
  Ints shape_;
  double eps_;
};

struct EmbeddingOptions {
  /// This row starts as zeros, and gets no gradient.
  std::optional<int64_t> padding_idx = {};
};

class Embedding : public Module {
 public:
  Embedding(int64_t num_embeddings, int64_t embedding_dim, EmbeddingOptions options = {});
  Tensor forward(const Tensor& indices) const { return embedding(weight, indices, padding_row_); }

  const Tensor weight;

 private:
  int64_t padding_row_ = -1;
};

struct RecurrentOptions {
  int64_t num_layers = 1;
  bool bias = true;
  bool batch_first = false;
  double dropout = 0;
  bool bidirectional = false;
};

/// What LSTM and GRU share. Their input has three dimensions, and a state that is left out is zeros.
class Recurrent : public Module {
 protected:
  Recurrent(int64_t gates, int64_t input_size, int64_t hidden_size, RecurrentOptions options);

  Tensor or_zeros(const Tensor& state, const Tensor& input) const;
  std::vector<Tensor> run(std::string_view name, const Tensor& input, Argument state) const;

 private:
  std::vector<Tensor> weights_;
  int64_t hidden_size_;
  RecurrentOptions options_;
};

class LSTM : public Recurrent {
 public:
  /// The hidden state, and the cell's.
  using State = std::tuple<Tensor, Tensor>;

  LSTM(int64_t input_size, int64_t hidden_size, RecurrentOptions options = {})
      : Recurrent(4, input_size, hidden_size, options) {}
  /// The output at each step, and the last state.
  std::tuple<Tensor, State> forward(const Tensor& input, const State& state = {}) const;
};

class GRU : public Recurrent {
 public:
  GRU(int64_t input_size, int64_t hidden_size, RecurrentOptions options = {})
      : Recurrent(3, input_size, hidden_size, options) {}
  std::tuple<Tensor, Tensor> forward(const Tensor& input, const Tensor& state = {}) const;
};

struct MaxPoolOptions {
  /// By default, the size of the window.
  Ints stride = std::nullopt;
  Ints padding = 0;
  Ints dilation = 1;
  bool ceil_mode = false;
};

template <int Rank>
class MaxPool : public Module {
 public:
  explicit MaxPool(Ints kernel_size, MaxPoolOptions options = {})
      : size_(std::move(kernel_size)), options_(std::move(options)) {}
  Tensor forward(const Tensor& input) const {
    return max_pool(input, Rank, size_, options_.stride, options_.padding, options_.dilation, options_.ceil_mode)[0];
  }

 private:
  Ints size_;
  MaxPoolOptions options_;
};

using MaxPool1d = MaxPool<1>;
using MaxPool2d = MaxPool<2>;
using MaxPool3d = MaxPool<3>;

struct AvgPoolOptions {
  Ints stride = std::nullopt;
  Ints padding = 0;
  bool ceil_mode = false;
  bool count_include_pad = true;
};

template <int Rank>
class AvgPool : public Module {
 public:
  explicit AvgPool(Ints kernel_size, AvgPoolOptions options = {})
      : size_(std::move(kernel_size)), options_(std::move(options)) {}
  Tensor forward(const Tensor& input) const {
    return avg_pool(input, Rank, size_, options_.stride, options_.padding, options_.ceil_mode,
                    options_.count_include_pad);
  }

 private:
  Ints size_;
  AvgPoolOptions options_;
};

using AvgPool1d = AvgPool<1>;
using AvgPool2d = AvgPool<2>;
using AvgPool3d = AvgPool<3>;

template <int Rank>
class AdaptiveAvgPool : public Module {
 public:
  explicit AdaptiveAvgPool(Ints output_size) : size_(std::move(output_size)) {}
  Tensor forward(const Tensor& input) const { return adaptive_avg_pool(input, Rank, size_); }

 private:
  Ints size_;
};

using AdaptiveAvgPool1d = AdaptiveAvgPool<1>;
using AdaptiveAvgPool2d = AdaptiveAvgPool<2>;
using AdaptiveAvgPool3d = AdaptiveAvgPool<3>;

class Dropout : public Module {
 public:
  explicit Dropout(double p = 0.5) : p_(p) {}
  Tensor forward(const Tensor& input) const { return dropout(input, p_, is_training()); }

 private:
  double p_;
};

class Flatten : public Module {
 public:
  explicit Flatten(int64_t start_dim = 1, int64_t end_dim = -1) : start_(start_dim), end_(end_dim) {}
  Tensor forward(const Tensor& input) const { return flatten(input, start_, end_); }

 private:
  int64_t start_;
  int64_t end_;
};

struct ReLU : Module {
  Tensor forward(const Tensor& input) const { return relu(input); }
};

struct GELU : Module {
  Tensor forward(const Tensor& input) const { return gelu(input); }
};

struct SiLU : Module {
  Tensor forward(const Tensor& input) const { return silu(input); }
};

struct Sigmoid : Module {
  Tensor forward(const Tensor& input) const { return sigmoid(input); }
};

struct Tanh : Module {
  Tensor forward(const Tensor& input) const { return tanh(input); }
};

/// Any other function without parameters: `Functional([](const Tensor& x) { return leaky_relu(x, 0.2); })`.
class Functional : public Module {
 public:
  explicit Functional(std::function<Tensor(const Tensor&)> function) : function_(std::move(function)) {}
  Tensor forward(const Tensor& input) const { return function_(input); }

 private:
  std::function<Tensor(const Tensor&)> function_;
};

}  // namespace rushlight::v1::nn
