#include <algorithm>
#include <cmath>

#include "cpu/backend.h"
#include "cpu/normalization/channels.h"
#include "cpu/normalization/parameters.h"
#include "cpu/normalization/shares.h"
#include "ops/normalization.h"

namespace rushlight::cpu {
namespace {

/// The shape of one image, whose channels fall into groups of `width`.
struct Image : ChannelShape {
  Image(const Tensor& input, int64_t group_count)
      : ChannelShape{1, input.size(1), product(input.sizes().from(2)), ChannelShape::of(input).order},
        groups(group_count),
        width(channels / groups) {}

  double average(const double* per_channel, int64_t group) const {
    double total = 0;
    for (int64_t c = group * width; c < (group + 1) * width; ++c) total += per_channel[c];
    return total / static_cast<double>(width);
  }

  int64_t groups;
  int64_t width;
};

/// Threads take whole images, which stay in cache between the passes. With too few images they share each one.
void for_each_image(int64_t images, const Image& shape, FunctionRef<void(int64_t)> body) {
  parallel_for(images, images < available_threads() ? images : grain_for(shape.numel()),
               [&](int64_t begin, int64_t end) {
                 for (int64_t image = begin; image < end; ++image) body(image);
               });
}

template <class S, class T = ComputeType<S>>
void normalize(TensorList results, const Tensor& input, const Tensor& weight, const Tensor& bias, double eps,
               int64_t groups) {
  const Image shape(input, groups);
  const DenseInput x(input, dtype_of<S>, shape.order);
  const ParameterValues<T> weights(weight, shape.channels, 1);
  const ParameterValues<T> biases(bias, shape.channels, 0);
  const DenseOutput out(results[0], dtype_of<S>, shape.order);
  auto* means = results[1].data<double>();
  double* scales = means + input.size(0) * groups;
  for_each_image(input.size(0), shape, [&](int64_t image) {
    const int64_t start = image * shape.numel();
    const Allocation moments = Allocation::of<double>(2 * shape.channels);
    auto* channel_mean = moments.data<double>();
    double* spread = channel_mean + shape.channels;
    channel_moments(shape, x.data<S>() + start, channel_mean, spread);
    ChannelMap<T> map(shape.channels);
    for (int64_t group = 0; group < groups; ++group) {
      const int64_t first = group * shape.width;
      const double mean = shape.average(channel_mean, group);
      for (int64_t c = first; c < first + shape.width; ++c) {
        spread[c] += (channel_mean[c] - mean) * (channel_mean[c] - mean);
      }
      const double scale = 1 / std::sqrt(shape.average(spread, group) + eps);
      for (int64_t c = first; c < first + shape.width; ++c) map.set(c, biases[c], {mean, scale * weights[c]});
      means[image * groups + group] = mean;
      scales[image * groups + group] = scale;
    }
    map.apply(shape, out.data<S>() + start, x.data<S>() + start);
  });
  out.finish();
}

template <class S, class T = ComputeType<S>>
void differentiate(TensorList results, const Tensor& grad, const Tensor& input, const Tensor& weight,
                   const Tensor& statistics, int64_t groups) {
  const Image shape(input, groups);
  const int64_t images = input.numel() > 0 ? input.size(0) : 0;
  const int64_t channels = shape.channels;
  const DenseInput x(input, dtype_of<S>, shape.order);
  const DenseInput g(grad, dtype_of<S>, shape.order);
  const ParameterValues<T> weights(weight, shape.channels, 1);
  const DenseOutput out(results[0], dtype_of<S>, shape.order);
  // For each image, its share of the weight's gradient and then of the bias's.
  const Allocation shares = Allocation::of<double>(std::max<int64_t>(images, 1) * 2 * channels);
  if (images == 0) std::fill_n(shares.data<double>(), 2 * channels, 0);
  for_each_image(images, shape, [&](int64_t image) {
    const int64_t start = image * shape.numel();
    const double* means = statistics.data<double>() + image * groups;
    const double* scales = means + images * groups;
    double* dot = shares.data<double>() + image * 2 * channels;
    double* sum = dot + channels;
    const Allocation scratch = Allocation::of<double>(channels);
    auto* channel_mean = scratch.data<double>();
    for (int64_t group = 0; group < groups; ++group) {
      std::fill_n(channel_mean + group * shape.width, shape.width, means[group]);
    }
    channel_gradient_sums(shape, x.data<S>() + start, g.data<S>() + start, channel_mean, sum, dot);
    ChannelMap<T> map(channels);
    for (int64_t group = 0; group < groups; ++group) {
      const int64_t first = group * shape.width;
      const double scale = scales[group];
      double weighted_sum = 0;
      double weighted_dot = 0;
      for (int64_t c = first; c < first + shape.width; ++c) {
        dot[c] *= scale;
        weighted_sum += weights[c] * sum[c];
        weighted_dot += weights[c] * dot[c];
      }
      const double share = -scale / static_cast<double>(shape.width * shape.positions);
      for (int64_t c = first; c < first + shape.width; ++c) {
        map.set(c, weighted_sum * share, {means[group], weighted_dot * scale * share}, {0, scale * weights[c]});
      }
    }
    if (results[0].defined()) map.apply(shape, out.data<S>() + start, x.data<S>() + start, g.data<S>() + start);
  });
  out.finish();
  add_up_shares(shares.data<double>(), images, 2 * channels);
  store_gradient<T>(results[1], shares.data<double>());
  store_gradient<T>(results[2], shares.data<double>() + channels);
}

const KernelFamily family([] {
  implement(ops::group_norm_forward, [](const Launch& launch, const Tensor& input, const Tensor& weight,
                                        const Tensor& bias, double eps, int64_t groups) {
    visit_stored(input.dtype(), [&]<class S>() { normalize<S>(launch.results, input, weight, bias, eps, groups); });
  });
  implement(ops::group_norm_backward, [](const Launch& launch, const Tensor& grad, const Tensor& input,
                                         const Tensor& weight, const Tensor& statistics, bool /*for_input*/,
                                         bool /*for_parameters*/, int64_t groups) {
    visit_stored(input.dtype(),
                 [&]<class S>() { differentiate<S>(launch.results, grad, input, weight, statistics, groups); });
  });
});

}  // namespace
}  // namespace rushlight::cpu
