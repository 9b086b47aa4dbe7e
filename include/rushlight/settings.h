// Settings of the process.
#pragma once

#include <cstdint>

namespace rushlight::v1 {

/// Starts the random stream of this seed, on every device. It is the stream that Python gets for the same seed.
void manual_seed(uint64_t seed);

/// The threads that kernels use: `OMP_NUM_THREADS` if that is set, or else the physical cores.
int get_num_threads();
void set_num_threads(int threads);

}  // namespace rushlight::v1
