// The weights with which a resampling makes each output from a run of inputs, along one dimension.
#pragma once

#include <vector>

#include "ops/resampling.h"

namespace rushlight::ops {

/// A banded matrix with a row for each output.
class Taps {
 public:
  struct Span {
    int64_t first;  ///< input
    int64_t count;
    int64_t start;  ///< among the weights
  };

  static Taps identity(int64_t size);
  /// The dtype sets the precision of the positions, which decides between two nearest inputs as it does in PyTorch.
  static Taps along(int64_t dim, const Resampling& resampling, DType dtype);

  Taps transposed() const;
  /// Turns the weights into integers: of 16 bits with as many fractional ones as fit, or else wide. Image libraries
  /// resize bytes with such weights, and pretrained models have seen their roundings.
  void quantize(bool is_wide);

  int64_t inputs() const { return inputs_; }
  int64_t outputs() const { return std::ssize(spans_); }
  const Span& span(int64_t output) const { return spans_[output]; }
  const std::vector<double>& weights() const { return weights_; }
  int64_t longest_span() const { return longest_span_; }
  int fractional_bits() const { return fractional_bits_; }
  bool is_identity() const { return is_identity_; }

 private:
  explicit Taps(int64_t inputs) : inputs_(inputs) {}

  /// Adds an output, and returns its weights, which are zero.
  double* add_span(int64_t first, int64_t count);
  /// Adds an output with weights for the inputs from `first` on. Those beyond an edge count for the edge.
  void add_clamped(int64_t first, List<double> weights);
  template <class Real>
  void add_output(int64_t output, Real step, const Resampling& resampling);
  template <class Real>
  void add_antialiased_output(int64_t output, Real step, Filter filter);

  int64_t inputs_;
  std::vector<Span> spans_;
  std::vector<double> weights_;
  int64_t longest_span_ = 0;
  int fractional_bits_ = 0;
  bool is_identity_ = false;
};

}  // namespace rushlight::ops
