// Pooling over regions of interest.
#include "ops/vision/regions.h"

#include <cmath>

#include "dispatch/call.h"
#include "ops/arithmetic.h"
#include "ops/creation.h"
#include "ops/gather.h"
#include "ops/precision.h"
#include "ops/reshape.h"
#include "ops/views.h"

namespace rushlight::ops {
namespace {

// Samples take time but no memory, so nothing else would stop an absurd number of them.
constexpr int64_t kLargestSamplingRatio = 65536;

Tensor pool_regions(const Op& op, const Tensor& input, const Tensor& boxes, const RegionPooling& pooling) {
  check(input.dim() == 4 && input.size(2) > 0 && input.size(3) > 0,
        "expected an input of [images, channels, height, width] with at least one pixel, but got ", input.sizes());
  check(boxes.dim() == 2 && boxes.size(1) == 5,
        "expected boxes of shape [K, 5], with the image's index first, but got ", boxes.sizes());
  check<ErrorKind::NotImplemented>(is_floating(input.dtype()) && is_floating(boxes.dtype()),
                                   "expected a floating-point input and boxes, but got ", input.dtype(), " and ",
                                   boxes.dtype());
  const Ints grid = pooling.output_size;
  check(grid.size() == 2 && grid[0] > 0 && grid[1] > 0, "output_size must be two positive numbers, but got ", grid);
  const int64_t bins = checked_numel(grid);
  check(!pooling.is_position_sensitive || input.size(1) % bins == 0, "the ", input.size(1),
        " channels of the input must be a multiple of the ", bins, " bins of the output_size ", grid);
  check(std::isfinite(pooling.spatial_scale), "spatial_scale must be finite, but got ", pooling.spatial_scale);
  check(pooling.sampling_ratio <= kLargestSamplingRatio, "sampling_ratio must be at most ", kLargestSamplingRatio,
        ", but got ", pooling.sampling_ratio);
  return op(input, detach(boxes), pooling.input_size, grid, pooling.spatial_scale,
            static_cast<int64_t>(pooling.binning), pooling.sampling_ratio, pooling.is_position_sensitive);
}

Tensor empty_pooled(const Tensor& input, const Tensor& boxes, Args args) {
  const RegionPooling pooling = RegionPooling::from(args);
  return Tensor::empty_channels_last(
      {boxes.size(0), pooling.channels(), pooling.output_size[0], pooling.output_size[1]}, input.dtype(),
      input.device());
}

Tensor empty_input_gradient(const Tensor& grad, const Tensor& /*boxes*/, Ints input_size) {
  return Tensor::empty_channels_last(input_size, grad.dtype(), grad.device());
}

/// Averaging is linear, so it and its adjoint are each other's gradient.
template <const Op& Adjoint>
Tensors apply_adjoint(const Tensor& grad, Args args) {
  Values changed(args);
  changed[0] = grad;
  return {call(Adjoint, changed)[0], Tensor()};
}

}  // namespace

const Op roi_align{{
    .signature = "roi_align(Tensor input, Tensor boxes, int[] output_size, float spatial_scale, int sampling_ratio, "
                 "bool aligned)",
    .traits = Internal,
    .composite =
        [](const Tensor& input, const Tensor& boxes, Ints output_size, double scale, int64_t samples, bool aligned) {
          const Binning binning = aligned ? Binning::SampledAligned : Binning::Sampled;
          return pool_regions(roi_average, input, boxes, {input.sizes(), output_size, scale, binning, samples});
        },
}};

const Op ps_roi_align{{
    .signature = "ps_roi_align(Tensor input, Tensor boxes, int[] output_size, float spatial_scale, int sampling_ratio)",
    .traits = Internal,
    .composite =
        [](const Tensor& input, const Tensor& boxes, Ints output_size, double scale, int64_t samples) {
          return pool_regions(roi_average, input, boxes,
                              {input.sizes(), output_size, scale, Binning::SampledAligned, samples, true});
        },
}};

const Op roi_pool{{
    .signature = "roi_pool(Tensor input, Tensor boxes, int[] output_size, float spatial_scale)",
    .traits = Internal,
    .composite =
        [](const Tensor& input, const Tensor& boxes, Ints output_size, double scale) {
          return pool_regions(roi_maximum, input, boxes, {input.sizes(), output_size, scale, Binning::RoundedClosed});
        },
}};

const Op ps_roi_pool{{
    .signature = "ps_roi_pool(Tensor input, Tensor boxes, int[] output_size, float spatial_scale)",
    .traits = Internal,
    .composite =
        [](const Tensor& input, const Tensor& boxes, Ints output_size, double scale) {
          return pool_regions(roi_average, input, boxes,
                              {input.sizes(), output_size, scale, Binning::Rounded, 0, true});
        },
}};

const Op roi_average{{
    .signature = "_roi_average(Tensor input, Tensor boxes, int[] input_size, int[] output_size, float spatial_scale, "
                 "int binning, int sampling_ratio, bool is_position_sensitive)",
    .traits = Internal | ChecksValues,
    .shape = empty_pooled,
    .saves = "boxes",
    .gradient = apply_adjoint<roi_average_backward>,
}};

const Op roi_average_backward{{
    .signature = "_roi_average_backward(Tensor grad, Tensor boxes, int[] input_size, int[] output_size, "
                 "float spatial_scale, int binning, int sampling_ratio, bool is_position_sensitive)",
    .traits = Internal,
    .shape = empty_input_gradient,
    .saves = "boxes",
    .gradient = apply_adjoint<roi_average>,
}};

// `pixels` says where each maximum lay, counted over the whole batch. It is -1 for a bin without any.
const Op roi_maximum{{
    .signature = "_roi_maximum(Tensor input, Tensor boxes, int[] input_size, int[] output_size, float spatial_scale, "
                 "int binning, int sampling_ratio, bool is_position_sensitive) -> (result, pixels)",
    .traits = Internal | FirstResultOnly | ChecksValues,
    .shape = [](const Tensor& input, const Tensor& boxes, Args args) -> Tensors {
      check(input.size(0) * input.size(2) * input.size(3) <= INT32_MAX, "the input ", input.sizes(),
            " has too many pixels to tell which one is a maximum: pool fewer images at a time");
      const Tensor result = empty_pooled(input, boxes, args);
      return {result, Tensor::empty_like(result, DType::Int32)};
    },
    .saves = "pixels",
    .gradient = [](const Backward& b, const Tensor& input) -> Tensors {
      return {roi_maximum_backward(b.grad(), b.result(1), input.sizes()), Tensor()};
    },
}};

const Op roi_maximum_backward{{
    .signature = "_roi_maximum_backward(Tensor grad, Tensor pixels, int[] input_size)",
    .traits = Internal,
    .shape = empty_input_gradient,
    .composite =
        [](const Tensor& grad, const Tensor& pixels, Ints size) {
          const auto by_channel = [](const Tensor& pooled) { return flatten(transpose(pooled, 0, 1), 1); };
          // One more pixel, in front, takes what goes to -1.
          const int64_t count = size[0] * size[2] * size[3];
          const Tensor none = zeros(Ints{size[1], count + 1}, grad.dtype(), grad.device());
          const Tensor totals = scatter_add(none, 1, by_channel(in_dtype(pixels, DType::Int64)) + 1, by_channel(grad));
          return transpose(reshape(narrow(totals, 1, 1, count), Ints{size[1], size[0], size[2], size[3]}), 0, 1);
        },
}};

}  // namespace rushlight::ops
