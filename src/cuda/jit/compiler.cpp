#include "cuda/jit/compiler.h"

#include <cuda.h>
#include <nvrtc.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "core/error.h"
#include "cuda/jit/disk_cache.h"
#include "cuda/library.h"

namespace rushlight::cuda {

template <>
void fail_call(nvrtcResult status, const char* function);

namespace {

struct Nvrtc {
  Library library{"NVRTC", {text("libnvrtc.so.", CUDA_VERSION / 1000)}};
  RUSHLIGHT_CUDA_ENTRY(nvrtcVersion);
  RUSHLIGHT_CUDA_ENTRY(nvrtcGetErrorString);
  RUSHLIGHT_CUDA_ENTRY(nvrtcGetNumSupportedArchs);
  RUSHLIGHT_CUDA_ENTRY(nvrtcGetSupportedArchs);
  RUSHLIGHT_CUDA_ENTRY(nvrtcCreateProgram);
  RUSHLIGHT_CUDA_ENTRY(nvrtcDestroyProgram);
  RUSHLIGHT_CUDA_ENTRY(nvrtcCompileProgram);
  RUSHLIGHT_CUDA_ENTRY(nvrtcGetProgramLogSize);
  RUSHLIGHT_CUDA_ENTRY(nvrtcGetProgramLog);
  RUSHLIGHT_CUDA_ENTRY(nvrtcGetCUBINSize);
  RUSHLIGHT_CUDA_ENTRY(nvrtcGetCUBIN);
  RUSHLIGHT_CUDA_ENTRY(nvrtcGetPTXSize);
  RUSHLIGHT_CUDA_ENTRY(nvrtcGetPTX);
};

const Nvrtc& nvrtc() {
  static const Nvrtc instance;
  return instance;
}

std::string version() {
  int major = 0;
  int minor = 0;
  nvrtc().nvrtcVersion(&major, &minor);
  return text(major, ".", minor);
}

/// The newest architecture that NVRTC knows and that a GPU of this one can run.
int nearest_known(int architecture) {
  int count = 0;
  nvrtc().nvrtcGetNumSupportedArchs(&count);
  std::vector<int> known(count);
  nvrtc().nvrtcGetSupportedArchs(known.data());
  const auto beyond = std::ranges::upper_bound(known, architecture);
  check(beyond != known.begin(), "this GPU has the architecture sm_", architecture, ", but NVRTC ", version(),
        " needs sm_", known[0], " or later");
  return beyond[-1];
}

std::string run_nvrtc(const std::string& source, const std::string& name, const std::vector<const char*>& options,
                      bool gives_ptx) {
  load_compiler();
  nvrtcProgram program = nullptr;
  nvrtc().nvrtcCreateProgram(&program, source.c_str(), name.c_str(), 0, nullptr, nullptr);
  const auto destroy = [](nvrtcProgram* made) { nvrtc().nvrtcDestroyProgram.attempt(made); };
  const std::unique_ptr<nvrtcProgram, decltype(destroy)> owner(&program);
  const auto fetch = [&](const auto& get_size, const auto& get) {
    size_t size = 0;
    get_size(program, &size);
    std::string bytes(size, '\0');
    get(program, bytes.data());
    return bytes;
  };
  const nvrtcResult status =
      nvrtc().nvrtcCompileProgram.attempt(program, static_cast<int>(options.size()), options.data());
  if (status != NVRTC_SUCCESS) {
    fail("NVRTC could not compile the kernel ", name, " (", nvrtc().nvrtcGetErrorString.attempt(status), "):\n",
         fetch(nvrtc().nvrtcGetProgramLogSize, nvrtc().nvrtcGetProgramLog).c_str());
  }
  return gives_ptx ? fetch(nvrtc().nvrtcGetPTXSize, nvrtc().nvrtcGetPTX)
                   : fetch(nvrtc().nvrtcGetCUBINSize, nvrtc().nvrtcGetCUBIN);
}

}  // namespace

template <>
void fail_call(nvrtcResult status, const char* function) {
  fail(function, " failed: ", nvrtc().nvrtcGetErrorString.attempt(status));
}

void load_compiler() {
  // NVRTC opens this by its bare name, which outside the loader's path only works once it is loaded.
  static const Library builtins("NVRTC's built-in functions", {text("libnvrtc-builtins.so.", version())});
}

std::string compile_for(int architecture, const std::string& source, const std::string& name) {
  const int known = nearest_known(architecture);
  const bool gives_ptx = known != architecture;
  const std::string target = text(gives_ptx ? "--gpu-architecture=compute_" : "--gpu-architecture=sm_", known);
  // Only `fma` fuses a product with a sum, so that a fused program rounds as its operators do one by one.
  const std::vector<const char*> options{target.c_str(), "--std=c++20", "--device-as-default-execution-space",
                                         "--fmad=false", "--minimal"};
  std::string key = text("NVRTC ", version());
  for (const char* option : options) key.append(" ").append(option);
  return cached_on_disk(key.append("\n").append(source), [&] { return run_nvrtc(source, name, options, gives_ptx); });
}

}  // namespace rushlight::cuda
