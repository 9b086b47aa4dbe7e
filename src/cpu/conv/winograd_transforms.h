// The changes of basis of Winograd's F(4x4, 3x3), vectorised over channels.
//
// A 6x6 tile of input, a 3x3 filter and a 4x4 tile of output each map to 36 points, at which a convolution is a plain
// product. Channel counts are multiples of `kWinogradChannelUnit`.
#pragma once

#include <cstdint>

#include "cpu/gemm/epilogue.h"

namespace rushlight::cpu {

inline constexpr int64_t kWinogradPoints = 36;
inline constexpr int64_t kWinogradTile = 4;
inline constexpr int64_t kWinogradChannelUnit = 16;

/// A square of pixels in a channels-last image, of which only rows `top..bottom` and columns `left..right` exist.
struct Window {
  int64_t offset;  ///< of its first pixel in the array; may be negative
  int64_t row_stride;
  int64_t pixel_stride;
  int64_t top;
  int64_t bottom;
  int64_t left;
  int64_t right;
};

/// The 36 points lie `point_stride` apart, each with `channels` values.
struct WinogradTransforms {
  using ToPoints = void (*)(float* points, int64_t point_stride, const float* array, const Window& window,
                            int64_t channels);
  using FromPoints = void (*)(float* array, const Window& window, const float* points, int64_t point_stride,
                              int64_t channels, const Epilogue<float>& epilogue);

  ToPoints input;
  ToPoints filter;
  ToPoints output_gradient;
  FromPoints output;
  FromPoints filter_gradient;
};

const WinogradTransforms& winograd_transforms();

}  // namespace rushlight::cpu
