#pragma once

#include <cstdint>

namespace rushlight::api {

/// Readies the back ends of this build. Each way into the library calls it, on any thread; only the first call works.
void initialize();

/// Starts the stream of this seed on the CPU, and on every GPU if this build has that back end.
void manual_seed(uint64_t seed);

}  // namespace rushlight::api
