#include "cuda/versions.h"

#include "cuda/cudnn/library.h"
#include "cuda/runtime/driver.h"

namespace rushlight::cuda {

std::string toolkit_version() { return text(CUDA_VERSION / 1000, ".", CUDA_VERSION % 1000 / 10); }

int64_t cudnn_version() { return static_cast<int64_t>(cudnn().cudnnGetVersion.attempt()); }

}  // namespace rushlight::cuda
