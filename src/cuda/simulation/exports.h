// A GPU for tests. It implements those functions of the driver and the libraries that need hardware, by their
// documented meaning. The rest, such as making and checking descriptors, is left to the real libraries.
#pragma once

#include <initializer_list>

#include "cuda/library.h"

namespace rushlight::cuda::simulation {

/// The simulation's function of this name, or null if it has none.
void* find_export(const char* name);

struct Export {
  const char* name;
  void* function;
};

/// Each file of simulated functions defines one of these.
struct Exports {
  Exports(std::initializer_list<Export> functions);
};

}  // namespace rushlight::cuda::simulation

/// An `Export`, which compiles only if the function has the type that NVIDIA's header declares.
#define RUSHLIGHT_SIMULATE(name) \
  {RUSHLIGHT_CUDA_SYMBOL(name), reinterpret_cast<void*>(static_cast<decltype(&::name)>(&(name)))}
