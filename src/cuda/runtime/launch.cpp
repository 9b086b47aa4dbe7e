#include "cuda/runtime/launch.h"

#include <cstring>
#include <string>

#include "cuda/jit/kernel.h"
#include "cuda/runtime/driver.h"
#include "cuda/runtime/stream.h"

namespace rushlight::cuda {

void* load_kernel(std::string_view cubin, const char* name) {
  bind_current_device();
  // The copy is aligned, and ends in the zero that PTX needs.
  const std::string image(cubin);
  CUmodule module = nullptr;
  driver().cuModuleLoadData(&module, image.c_str());
  CUfunction function = nullptr;
  driver().cuModuleGetFunction(&function, module, name);
  return function;
}

void launch(void* function, Dim3 grid, Dim3 block, size_t shared_bytes, const void* parameters, size_t bytes) {
  // A kernel must ask for any more shared memory than this.
  constexpr size_t kUsualSharedBytes = size_t{48} << 10U;
  bind_current_device();
  auto* kernel = static_cast<CUfunction>(function);
  if (shared_bytes > kUsualSharedBytes)
    driver().cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                static_cast<int>(shared_bytes));
  // The driver reads as many bytes as the kernel's struct has, which may end in padding that the caller's has not.
  alignas(std::max_align_t) std::array<std::byte, kMostParameterBytes> copy;
  check(bytes <= copy.size(), "a kernel cannot take ", bytes, " bytes of parameters");
  void* only = std::memcpy(copy.data(), parameters, bytes);
  driver().cuLaunchKernel(kernel, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                          static_cast<unsigned>(shared_bytes), current_stream().handle, &only, nullptr);
}

}  // namespace rushlight::cuda
