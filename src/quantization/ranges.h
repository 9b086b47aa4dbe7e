// Choosing the range of values that an activation's 256 bytes cover.
#pragma once

#include <vector>

#include "core/tensor.h"

namespace rushlight::quantization {

enum class Calibration : uint8_t {
  MinMax,   ///< all that was seen
  Entropy,  ///< without the tail that costs more in resolution than it holds in information
};

/// A byte `b` stands for `(b - zero) * scale`.
struct Grid {
  double scale;
  int64_t zero;
};

/// Gathers the values that one activation takes, in constant memory.
class Observer {
 public:
  explicit Observer(Calibration method) : method_(method) {}

  /// Raises if a value is not finite.
  void observe(const Tensor& values);
  /// It has a byte for 0, which padding needs.
  Grid grid() const;

 private:
  void count(const float* values, int64_t size);
  double least_lossy_bound() const;

  Calibration method_;
  double low_ = 0;
  double high_ = 0;
  double bin_width_ = 0;
  std::vector<double> counts_;  // of magnitudes other than 0
};

}  // namespace rushlight::quantization
