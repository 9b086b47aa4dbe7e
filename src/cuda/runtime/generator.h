#pragma once

#include "core/generator.h"

namespace rushlight::cuda {

/// The generator that operators on this device use when they are given none. It needs no driver.
Generator& default_generator(int device);
void seed_all(uint64_t seed);
/// `given`, which must be for a GPU, or else the current device's.
Generator& generator_for(Generator* given);

/// The counters that one kernel may use. A kernel starts with
/// `if (replayed) { seed = replayed[0]; first += replayed[1]; }`, so that each replay of a graph draws new numbers.
struct RandomClaim {
  uint64_t seed;
  uint64_t first;
  const uint64_t* replayed;  ///< on the device; null unless a graph is being captured
};

/// Claims `count` counters of the given generator, or else of the current device's.
RandomClaim claim_random(Generator* given, uint64_t count);

}  // namespace rushlight::cuda
