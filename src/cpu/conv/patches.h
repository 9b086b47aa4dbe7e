#pragma once

#include <vector>

#include "cpu/gemm/gemm.h"

namespace rushlight::cpu {

/// The matrix that turns a convolution into a product: a row for each point of a grid over a batch of channels-last
/// images, holding the channels at each tap around that point. Taps outside the image give zeros.
template <class T>
class Patches final : public Gathered<T> {
 public:
  struct Axis {
    int64_t extent;  ///< of the image
    int64_t points;
    int64_t step;               ///< pixels between points
    std::vector<int64_t> taps;  ///< pixels from a point
  };

  /// Each pixel has `pixel_stride` channels, of which the first `channels` from `images` on are taken.
  Patches(const T* images, int64_t channels, int64_t pixel_stride, Axis height, Axis width);

  /// The images themselves, if each row is just one pixel.
  Matrix<T> matrix() const;
  void gather(T* to, int64_t to_stride, int64_t row, int64_t rows, int64_t column, int64_t columns) const override;

 private:
  const T* images_;
  int64_t channels_;
  int64_t pixel_stride_;
  Axis height_;
  Axis width_;
  int64_t run_taps_ = 1;  // taps along the width that are adjacent in memory, and so are copied as one
};

}  // namespace rushlight::cpu
