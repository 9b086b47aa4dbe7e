#include "api/initialize.h"

#include <cstdio>

#include "core/host.h"
#include "cpu/backend.h"

#ifdef RUSHLIGHT_CUDA
#include "cuda/backend.h"
#endif

namespace rushlight::api {

void initialize() {
  [[maybe_unused]] static const bool kIsReady = [] {
    cpu::initialize();
#ifdef RUSHLIGHT_CUDA
    cuda::initialize();
#endif
    // A host language replaces this with its own.
    host.warn = [](const char* message) { std::fprintf(stderr, "rushlight: warning: %s\n", message); };
    return true;
  }();
}

}  // namespace rushlight::api
