// The passes over a `[images, channels, positions]` array that batch and group normalisation are made of.
//
// Each is one sweep over memory, in either order of the array, and gives the same bits at any thread count. The
// arrays hold `S`, which is bfloat16, float or double; whatever has one value a channel is kept in double.
#pragma once

#include <limits>

#include "cpu/dense.h"

namespace rushlight::cpu {

template <class S>
using ComputeType = std::conditional_t<std::is_same_v<S, double>, double, float>;

/// bfloat16 is read where it lies: beside fast convolutions, converting it would be most of the layer's cost.
template <class Visitor>
void visit_stored(DType dtype, const Visitor& visitor) {
  if (dtype == DType::BFloat16) {
    visitor.template operator()<BFloat16>();
  } else {
    visit_floating(dtype, visitor);
  }
}

struct ChannelShape {
  /// With the order that suits the way in which the tensor now lies in memory.
  static ChannelShape of(const Tensor& tensor);

  /// The number of values in a channel.
  int64_t count() const { return images * positions; }
  int64_t numel() const { return count() * channels; }

  int64_t images;
  int64_t channels;
  int64_t positions;
  Order order;
};

/// The mean and the biased variance of each channel. The array must not be empty.
template <class S>
void channel_moments(const ChannelShape& shape, const S* x, double* mean, double* variance);

/// A ReLU that a gradient passes on its way to the sums, while it is in cache.
template <class S>
struct Gate {
  const S* rectified;   ///< the ReLU's result
  const S* other_grad;  ///< added to the gradient first; may be null
  S* gated;             ///< gets what passes
};

/// The sums of `grad` and of `grad * (x - mean)` over each channel.
template <class S>
void channel_gradient_sums(const ChannelShape& shape, const S* x, const S* grad, const double* mean, double* sum,
                           double* dot, const Gate<S>* gate = nullptr);

/// `(value - origin) * slope`.
struct Line {
  double origin;
  double slope;
};

/// A function for each channel, `offset + line(x)` or `offset + line(x) + another(grad)`, and then perhaps ReLU.
template <class T>
class ChannelMap {
 public:
  enum Coefficient : uint8_t { Offset, Origin, Slope, GradOrigin, GradSlope, CoefficientCount };

  explicit ChannelMap(int64_t channels)
      : channels_(channels), coefficients_(Allocation::of<T>(CoefficientCount * channels)) {}

  void set(int64_t channel, double offset, Line of_x) {
    (*this)[Origin][channel] = static_cast<T>(of_x.origin);
    (*this)[Slope][channel] = static_cast<T>(of_x.slope);
    (*this)[Offset][channel] = static_cast<T>(offset + lost_in_rounding(of_x));
  }
  void set(int64_t channel, double offset, Line of_x, Line of_grad) {
    (*this)[GradOrigin][channel] = static_cast<T>(of_grad.origin);
    (*this)[GradSlope][channel] = static_cast<T>(of_grad.slope);
    set(channel, offset + lost_in_rounding(of_grad), of_x);
  }

  void rectify() { floor_ = 0; }

  /// `grad` is null for maps of `x` alone. It may be `out`.
  template <class S>
  void apply(const ChannelShape& shape, S* out, const S* x, const S* grad = nullptr) const;

  T* operator[](Coefficient which) const { return coefficients_.data<T>() + which * channels_; }

 private:
  // Where the mean dwarfs the spread, rounding it to float would be the largest error in the result.
  static double lost_in_rounding(Line line) {
    const auto rounded = static_cast<double>(static_cast<T>(line.origin));
    return rounded == line.origin ? 0 : (rounded - line.origin) * line.slope;
  }

  int64_t channels_;
  Allocation coefficients_;
  T floor_ = -std::numeric_limits<T>::infinity();
};

}  // namespace rushlight::cpu
