#pragma once

#include <compare>
#include <cstdint>

namespace rushlight::cpu {

template <class T>
struct Epilogue;

struct ConvAxis {
  int64_t input;
  int64_t output;
  int64_t kernel;
  int64_t stride;
  int64_t padding;
  int64_t dilation;

  auto operator<=>(const ConvAxis&) const = default;
};

/// A 2-d convolution on dense channels-last arrays: the input is `[batch, height, width, in_channels]`, the output
/// likewise, and the weight `[out_channels, height, width, in_channels / groups]`.
struct ConvShape {
  int64_t batch;
  int64_t in_channels;
  int64_t out_channels;
  int64_t groups;
  ConvAxis height;
  ConvAxis width;

  int64_t taps() const { return height.kernel * width.kernel; }
  int64_t output_pixels() const { return batch * height.output * width.output; }
  int64_t group_inputs() const { return in_channels / groups; }
  int64_t group_outputs() const { return out_channels / groups; }

  auto operator<=>(const ConvShape&) const = default;
};

/// How an implementation packs a weight for some shape.
struct PackedFormat {
  int64_t size = 0;      ///< in floats; 0 if the weight is best used as it is
  uint64_t variant = 0;  ///< tells its formats apart
};

/// Which of the three arrays is computed from the other two.
enum class ConvPass : uint8_t { Output, InputGradient, WeightGradient };

/// One pass over a convolution. `first` and `second` are the arrays that are given, in the order of the operator's
/// arguments: input and weight, gradient and weight, or gradient and input.
template <class T>
struct ConvProblem {
  ConvPass pass;
  ConvShape shape;
  const T* first;
  const T* second;
  const T* bias;  ///< may be null
  T* result;
  /// Optional, in place of `bias`; the columns are the channels. It is for the output, and in the direct and Winograd's
  /// method also for the input's gradient, with stride 1 and one group.
  const Epilogue<T>* epilogue = nullptr;
  const T* packed =
      nullptr;  ///< optional, for the output, in place of the weight: what this implementation packed of it
};

}  // namespace rushlight::cpu
