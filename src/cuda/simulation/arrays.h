// Arrays on a simulated device, as the simulated libraries compute with them.
#pragma once

#include <vector>

#include "core/dtype.h"
#include "core/shape.h"

namespace rushlight::cuda::simulation {

/// In row-major order.
using Numbers = std::vector<double>;

struct Array {
  /// Raises unless all of it lies in one allocation of the bound device.
  void check_placement(const char* what, int64_t alignment = 1) const;
  /// A null array gives zeros.
  Numbers load() const;
  /// Writes `alpha * values + beta * old`, without reading the old values if `beta` is 0. A null array is left out.
  void store(const Numbers& values, double alpha = 1, double beta = 0) const;

  const void* data;
  DType dtype;
  Dims sizes;
  Dims strides;
};

inline Array dense_array(const void* data, DType dtype, Ints sizes) {
  return {data, dtype, sizes, contiguous_strides(sizes)};
}

/// For each tap of the window at each output position, the input position under it, or -1 in the padding.
std::vector<int64_t> window_sources(Ints inputs, Ints outputs, Ints window, Ints stride, Ints padding, Ints dilation);

/// A factor that is a double beside float64 data, and a float beside any other.
double read_factor(const void* address, DType data);
/// To the 10 bits of fraction that tensor cores keep of a float32.
void round_to_tf32(Numbers& values);

}  // namespace rushlight::cuda::simulation
