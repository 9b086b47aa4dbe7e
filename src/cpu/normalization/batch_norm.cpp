#include <algorithm>
#include <cmath>

#include "cpu/backend.h"
#include "cpu/normalization/channels.h"
#include "cpu/normalization/parameters.h"
#include "ops/fused_norms.h"
#include "ops/normalization.h"

namespace rushlight::cpu {
namespace {

/// What a fused record does after the norm.
struct Sequel {
  const Tensor& addend;
  bool rectifies;

  static Sequel of(const Launch& launch, Args args) {
    static const Tensor none;
    const bool is_fused =
        &launch.op == &ops::fused_batch_norm_training || &launch.op == &ops::fused_batch_norm_inference;
    return is_fused ? Sequel{args.last(2)[0].tensor(), args.back().as<bool>()} : Sequel{none, false};
  }
};

void to_reciprocal_deviations(double* variances, int64_t channels, double eps) {
  for (int64_t c = 0; c < channels; ++c) variances[c] = 1 / std::sqrt(variances[c] + eps);
}

/// `statistics` has the means and the reciprocal deviations.
template <class S, class T = ComputeType<S>>
void normalize(const Tensor& result, const ChannelShape& shape, const S* x, const Tensor& weight, const Tensor& bias,
               const double* statistics, const Sequel& sequel) {
  const ParameterValues<T> weights(weight, shape.channels, 1);
  const ParameterValues<T> biases(bias, shape.channels, 0);
  const double* mean = statistics;
  const double* scale = statistics + shape.channels;
  ChannelMap<T> map(shape.channels);
  for (int64_t c = 0; c < shape.channels; ++c) map.set(c, biases[c], {mean[c], scale[c] * weights[c]}, {0, 1});
  if (sequel.rectifies) map.rectify();
  const DenseInput addend(sequel.addend, dtype_of<S>, shape.order);
  const DenseOutput out(result, dtype_of<S>, shape.order);
  map.apply(shape, out.data<S>(), x, addend.data<S>());
  out.finish();
}

/// running = (1 - momentum) * running + gain * batch.
template <class T>
void update_running(const Tensor& running, const double* batch, double momentum, double gain) {
  const DenseOutput values(running, dtype_of<T>, Order::RowMajor, true);
  T* value = values.data<T>();
  const int64_t channels = running.numel();
  for (int64_t c = 0; c < channels; ++c) value[c] = static_cast<T>((1 - momentum) * value[c] + gain * batch[c]);
  values.finish();
}

void train(const Launch& launch, const Tensor& input, const Tensor& weight, const Tensor& bias, double eps,
           const Tensor& running_mean, const Tensor& running_var, double momentum, Args args) {
  const ChannelShape shape = ChannelShape::of(input);
  auto* statistics = launch.results[1].data<double>();
  if (shape.count() == 0) {
    std::fill_n(statistics, 2 * shape.channels, 0);
    return;
  }
  visit_stored(input.dtype(), [&]<class S>() {
    using T = ComputeType<S>;
    const DenseInput x(input, dtype_of<S>, shape.order);
    double* variance = statistics + shape.channels;
    channel_moments(shape, x.data<S>(), statistics, variance);
    if (running_mean.defined()) {
      const auto count = static_cast<double>(shape.count());
      update_running<T>(running_mean, statistics, momentum, momentum);
      update_running<T>(running_var, variance, momentum, momentum * count / (count - 1));
    }
    to_reciprocal_deviations(statistics + shape.channels, shape.channels, eps);
    normalize(launch.results[0], shape, x.data<S>(), weight, bias, statistics, Sequel::of(launch, args));
  });
}

void infer(const Launch& launch, const Tensor& input, const Tensor& weight, const Tensor& bias, double eps,
           const Tensor& running_mean, const Tensor& running_var, Args args) {
  const ChannelShape shape = ChannelShape::of(input);
  auto* statistics = launch.results[1].data<double>();
  visit_stored(input.dtype(), [&]<class S>() {
    using T = ComputeType<S>;
    std::copy_n(DenseInput(running_mean, dtype_of<T>).data<T>(), shape.channels, statistics);
    std::copy_n(DenseInput(running_var, dtype_of<T>).data<T>(), shape.channels, statistics + shape.channels);
    const DenseInput x(input, dtype_of<S>, shape.order);
    to_reciprocal_deviations(statistics + shape.channels, shape.channels, eps);
    normalize(launch.results[0], shape, x.data<S>(), weight, bias, statistics, Sequel::of(launch, args));
  });
}

void renormalize(const Tensor& result, const Tensor& input, const Tensor& weight, const Tensor& bias,
                 const Tensor& statistics, const Tensor& addend, bool rectifies) {
  const ChannelShape shape = ChannelShape::of(input);
  visit_stored(input.dtype(), [&]<class S>() {
    const DenseInput x(input, dtype_of<S>, shape.order);
    normalize(result, shape, x.data<S>(), weight, bias, statistics.data<double>(), {addend, rectifies});
  });
}

template <class S, class T = ComputeType<S>>
void differentiate(TensorList results, const Tensor& grad, const Tensor& input, const Tensor& weight,
                   const Tensor& statistics, bool training, const Tensor& rectified, const Tensor& other_grad) {
  const ChannelShape shape = ChannelShape::of(input);
  const int64_t channels = shape.channels;
  const double* mean = statistics.data<double>();
  const double* scale = mean + channels;
  const DenseInput g(grad, dtype_of<S>, shape.order);
  const bool needs_sums = training || results[1].defined() || rectified.defined();
  const DenseInput x(needs_sums ? input : Tensor(), dtype_of<S>, shape.order);
  const Allocation sums = Allocation::of<double>(2 * channels);
  auto* sum = sums.data<double>();
  double* dot = sum + channels;
  const ParameterValues<T> weights(weight, shape.channels, 1);
  const DenseInput gates(rectified, dtype_of<S>, shape.order);
  const DenseInput other(other_grad, dtype_of<S>, shape.order);
  const DenseOutput out(results[0], dtype_of<S>, shape.order);
  const DenseOutput kept(rectified.defined() ? results[3] : Tensor(), dtype_of<S>, shape.order);
  // A gated gradient that nobody else wants waits where the input's will replace it.
  Gate<S> gate{gates.data<S>(), other.data<S>(), kept.data<S>() != nullptr ? kept.data<S>() : out.data<S>()};
  const Allocation spare =
      rectified.defined() && gate.gated == nullptr ? Allocation::of<S>(shape.numel()) : Allocation();
  if (gate.gated == nullptr) gate.gated = spare.data<S>();
  if (needs_sums)
    channel_gradient_sums(shape, x.data<S>(), g.data<S>(), mean, sum, dot, rectified.defined() ? &gate : nullptr);
  kept.finish();
  const S* passed = rectified.defined() ? gate.gated : g.data<S>();

  if (results[1].defined()) {
    T* grad_weight = results[1].data<T>();
    for (int64_t c = 0; c < channels; ++c) grad_weight[c] = static_cast<T>(dot[c] * scale[c]);
    store_gradient<T>(results[2], sum);
  }
  if (!results[0].defined()) return;

  ChannelMap<T> map(channels);
  if (training) {
    const double share = 1 / static_cast<double>(shape.count());
    for (int64_t c = 0; c < channels; ++c) {
      const double gain = scale[c] * weights[c];
      map.set(c, 0, {mean[c], -gain * scale[c] * scale[c] * dot[c] * share}, {sum[c] * share, gain});
    }
    map.apply(shape, out.data<S>(), x.data<S>(), passed);
  } else {
    for (int64_t c = 0; c < channels; ++c) map.set(c, 0, {0, scale[c] * weights[c]});
    map.apply(shape, out.data<S>(), passed);
  }
  out.finish();
}

void backward(const Launch& launch, const Tensor& grad, const Tensor& input, const Tensor& weight,
              const Tensor& statistics, bool /*for_input*/, bool /*for_parameters*/, bool training, Args args) {
  const bool is_fused = &launch.op == &ops::fused_batch_norm_backward;
  const Tensor rectified = is_fused ? args.last(3)[0].tensor() : Tensor();
  const Tensor other_grad = is_fused ? args.last(3)[1].tensor() : Tensor();
  visit_stored(input.dtype(), [&]<class S>() {
    differentiate<S>(launch.results, grad, input, weight, statistics, training, rectified, other_grad);
  });
}

const KernelFamily family([] {
  implement(ops::batch_norm_training, train);
  implement(ops::fused_batch_norm_training, train);
  implement(ops::batch_norm_inference, infer);
  implement(ops::fused_batch_norm_inference, infer);
  implement(ops::renormalize, renormalize);
  implement(ops::batch_norm_backward, backward);
  implement(ops::fused_batch_norm_backward, backward);
});

}  // namespace
}  // namespace rushlight::cpu
