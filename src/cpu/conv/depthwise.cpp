#include "cpu/conv/depthwise.h"

#include <algorithm>

#include "core/shape.h"
#include "core/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "cpu/gemm/epilogue_vectors.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {
namespace {

using V = Pack<float>;

/// The taps along one axis that meet the image, for one output.
struct Taps {
  Taps(const ConvAxis& axis, int64_t output) {
    const int64_t start = output * axis.stride - axis.padding;
    const auto taps_within = [&](int64_t distance) HWY_ATTR {
      return std::clamp<int64_t>(axis.dilation == 1 ? distance : ceil_div(distance, axis.dilation), 0, axis.kernel);
    };
    first = taps_within(-start);
    count = taps_within(axis.input - start) - first;
    pixel = start + first * axis.dilation;
  }

  int64_t first;
  int64_t count;
  int64_t pixel;  ///< that the first one meets
};

/// One row of an output image.
class Row {
 public:
  Row(const ConvProblem<float>& problem, int64_t index)
      : shape_(problem.shape),
        channels_(shape_.in_channels),
        down_(shape_.height, index % shape_.height.output),
        input_(problem.first),
        first_pixel_((index / shape_.height.output * shape_.height.input + down_.pixel) * shape_.width.input),
        filters_(problem.packed + down_.first * shape_.width.kernel * channels_),
        result_(problem.result + index * shape_.width.output * channels_),
        epilogue_(problem.epilogue->from(result_ - problem.result, 0)) {}

  void compute() const {
    // With two vectors each, these give enough independent sums to hide the latency of a multiply-add.
    constexpr int kPixels = 4;
    // The filters of this many channels stay in the L1 cache along the row.
    constexpr int64_t kBand = 128;
    const ConvAxis& axis = shape_.width;
    const int64_t band = round_up(ceil_div(channels_, std::max<int64_t>(channels_ / kBand, 1)), 4 * V::kLanes);
    for (int64_t first = 0; first < channels_; first += band) {
      const int64_t end = std::min(first + band, channels_);
      for (int64_t x = 0; x < axis.output;) {
        const Taps across(axis, x);
        const auto fits = [&](int64_t pixels) HWY_ATTR {
          return across.count == axis.kernel && x + pixels <= axis.output &&
                 Taps(axis, x + pixels - 1).count == axis.kernel;
        };
        if (fits(kPixels)) {
          x += compute_pixels<kPixels, 2>(x, across, first, end);
        } else {
          x += fits(2) ? compute_pixels<2, 4>(x, across, first, end) : compute_pixels<1, 4>(x, across, first, end);
        }
      }
    }
    activate_rows(epilogue_, result_, channels_, axis.output, channels_);
  }

 private:
  /// Returns `Pixels`.
  template <int Pixels, int Vectors>
  HWY_NOINLINE int compute_pixels(int64_t x, Taps across, int64_t channel, int64_t end) const {
    for (; channel + Vectors * V::kLanes <= end; channel += Vectors * V::kLanes)
      compute_tile<Pixels, Vectors>(x, across, channel, V::kLanes);
    for (; channel < end; channel += V::kLanes) compute_tile<Pixels, 1>(x, across, channel, end - channel);
    return Pixels;
  }

  template <int Pixels, int Vectors>
  HWY_INLINE void compute_tile(int64_t x, const Taps& across, int64_t channel, int64_t lanes) const {
    const int64_t pixel_step = shape_.width.stride * channels_;
    const int64_t tap_step = shape_.width.dilation * channels_;
    const int64_t row_step = shape_.height.dilation * shape_.width.input * channels_;
    V sums[Pixels][Vectors];  // NOLINT(modernize-avoid-c-arrays): GCC keeps only plain arrays in registers
#pragma GCC unroll 8
    for (int i = 0; i < Pixels * Vectors; ++i) sums[i / Vectors][i % Vectors] = 0;
    for (int64_t row = 0; row < down_.count; ++row) {
      int64_t at = (first_pixel_ + across.pixel) * channels_ + row * row_step + channel;
      int64_t tap = (row * shape_.width.kernel + across.first) * channels_ + channel;
      for (int64_t left = across.count; left > 0; --left, at += tap_step, tap += channels_) {
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) {
          const V weight = V::load(filters_ + tap + v * V::kLanes, lanes);
#pragma GCC unroll 4
          for (int i = 0; i < Pixels; ++i)
            sums[i][v] = mul_add(V::load(input_ + at + i * pixel_step + v * V::kLanes, lanes), weight, sums[i][v]);
        }
      }
    }
    finish_tile(epilogue_, sums, result_, x * channels_ + channel, channels_, channel, lanes);
  }

  const ConvShape& shape_;
  int64_t channels_;
  Taps down_;
  const float* input_;
  int64_t first_pixel_;
  const float* filters_;
  float* result_;
  Epilogue<float> epilogue_;
};

}  // namespace

void filter_rows(const ConvProblem<float>& problem, int64_t begin, int64_t end) {
  for (int64_t index = begin; index < end; ++index) Row(problem, index).compute();
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rushlight::cpu {

HWY_EXPORT(filter_rows);

void pack_depthwise(float* to, const ConvShape& shape, const float* weight) {
  const int64_t taps = shape.taps();
  for (int64_t tap = 0; tap < taps; ++tap) {
    for (int64_t channel = 0; channel < shape.groups; ++channel) *to++ = weight[channel * taps + tap];
  }
}

void convolve_depthwise(const ConvProblem<float>& problem) {
  const ConvShape& shape = problem.shape;
  parallel_for(shape.batch * shape.height.output, grain_for(shape.width.output * shape.groups * shape.taps() / 2),
               [&](int64_t begin, int64_t end) { HWY_DYNAMIC_DISPATCH(filter_rows)(problem, begin, end); });
}

}  // namespace rushlight::cpu
#endif
