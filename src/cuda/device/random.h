#pragma once

#include <cstdint>

namespace rushlight::cuda {

constexpr int kDrawThreads = 256;
constexpr int kWordsPerCounter = 4;

/// A `RandomClaim`, for the device.
struct RandomStream {
  uint64_t seed;
  uint64_t first;
  const uint64_t* replayed;
};

struct DrawParameters {
  RandomStream stream;
  void* out;
  int64_t count;
  // What these mean is up to the distribution.
  double reals[2];
  uint64_t integers[2];
};

}  // namespace rushlight::cuda
