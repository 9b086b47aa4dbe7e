// Where the windows of a convolution or a pooling lie.
#pragma once

#include "onnx/operators.h"

namespace rushlight::onnx {

inline constexpr std::string_view kPaddingChoices = "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER";

/// Each list has an entry for each dimension after the batch and the channels.
struct Windows {
  /// The attributes as they are written, checked.
  Windows(const Call& call, Ints kernel_shape);
  /// Also applies `auto_pad` for this input.
  static Windows over(const Call& call, const Tensor& input, Ints kernel_shape);

  int64_t dims() const { return kernel.size(); }
  int64_t span(int64_t dim) const { return (kernel[dim] - 1) * dilations[dim] + 1; }
  /// Divides a dimension's padding between its ends.
  void share(int64_t dim, int64_t total, bool has_more_after);

  Dims kernel;
  Dims strides;
  Dims dilations;
  Dims before;
  Dims after;
};

/// Pads the last dimensions. Negative amounts crop.
Tensor padded(const Tensor& input, Ints before, Ints after, Scalar value = 0);

/// What `Conv` means, for these tensors and the call's attributes.
Tensor convolve(const Call& call, const Tensor& input, const Tensor& weight, const Tensor& bias);
void check_convolution(const Call& call);

}  // namespace rushlight::onnx
