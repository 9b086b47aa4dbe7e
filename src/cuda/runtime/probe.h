#pragma once

namespace rushlight::cuda {

/// Lets a profiler time the GPUs' work by events, and see their memory. It opens no library.
void offer_probe();

}  // namespace rushlight::cuda
