// Runs the source of a CUDA kernel on the host, for tests. A block's threads are fibers that take turns.
#pragma once

#include <string>

#include "cuda/runtime/launch.h"

namespace rushlight::cuda::emulator {

/// Compiles a kernel's whole source with the host's compiler, or finds that in the cache, and loads it for good.
void* load(const std::string& source, const std::string& name);

/// Runs every block. Raises if the launch breaks a GPU's limits, if threads part ways around a barrier or a shuffle, or
/// if a vector is misaligned. With `RUSHLIGHT_CUDA_NO_CACHING=1` it also checks every address.
void run(void* function, Dim3 grid, Dim3 block, size_t shared_bytes, const void* parameters);

}  // namespace rushlight::cuda::emulator
