#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace rushlight::cuda {

using Dim3 = std::array<uint32_t, 3>;

/// Loads compiled code on the current device, for good, and returns the kernel of this name in it.
void* load_kernel(std::string_view cubin, const char* name);

/// Queues a kernel whose one parameter is a struct of `bytes` on the current stream. On a simulated device, `function`
/// comes from the emulator.
void launch(void* function, Dim3 grid, Dim3 block, size_t shared_bytes, const void* parameters, size_t bytes);

}  // namespace rushlight::cuda
