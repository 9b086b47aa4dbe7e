// Average pooling by cuDNN. Maxima are not for it: it does not say which of equal elements it took, in the form that
// their gradient and `return_indices` need, and promises nothing for a window of negative infinities.
#pragma once

#include "cuda/loop.h"
#include "ops/pooling.h"

namespace rushlight::cuda {

struct AveragePooling {
  /// False if the library would mean something else by these windows, or cannot do it. Both arrays are dense.
  bool try_forward(const Strided& output, const Strided& input) const;
  bool try_backward(const Strided& of_input, const Strided& of_output) const;

  const ops::PoolingWindows& windows;
  bool counts_padding;
  int64_t divisor;  ///< 0 for the size of each window
};

}  // namespace rushlight::cuda
