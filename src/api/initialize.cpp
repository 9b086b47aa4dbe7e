#include "api/initialize.h"

#include <cstdio>

#include "core/generator.h"
#include "core/host.h"
#include "cpu/backend.h"
#include "dispatch/backlog.h"

#ifdef RUSHLIGHT_CUDA
#include "cuda/backend.h"
#include "cuda/runtime/generator.h"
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

void manual_seed(uint64_t seed) {
  pay_backlog();
  Generator::standard().reset(seed);
#ifdef RUSHLIGHT_CUDA
  cuda::seed_all(seed);
#endif
}

}  // namespace rushlight::api
