// cuDNN's fused attention, which keeps the scores on the chip.
#pragma once

#include "dispatch/op.h"

namespace rushlight::cuda {

/// These take what the kernels of `ops::attention` and `ops::attention_backward` do. They return false for whatever the
/// library cannot do or fails at, and may then have written anything to the results. Either pass may be done by other
/// means, as the statistics keep their meaning.
bool try_fused_attention(TensorList results, Args args);
bool try_fused_attention_backward(TensorList results, Args args);

/// How many passes the library has done in this process.
int64_t fused_attention_count();

}  // namespace rushlight::cuda
