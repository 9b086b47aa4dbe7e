#pragma once

#include <cstdint>

#include "core/function_ref.h"

namespace rushlight {

/// Elements of simple streaming work below which a second thread costs more than it saves: a parallel region takes
/// 1 to 2 µs, in which one core streams about this many floats.
inline constexpr int64_t kGrain = 32768;

/// The threads that kernels use: `OMP_NUM_THREADS` if set, or else the usable physical cores. Always 1 in a forked
/// child, where OpenMP's pool no longer exists.
int thread_count();
void set_thread_count(int64_t count);

/// The threads that a parallel region would get here: 1 inside another region.
int available_threads();

/// Runs `body(thread, threads)` on up to `threads` threads. The first exception is rethrown in the caller.
void parallel_region(int threads, FunctionRef<void(int, int)> body);

void split_among_threads(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body);

/// Calls `body(begin, end)` on disjoint ranges that cover 0..count, each about `grain` long or more. The ranges
/// depend on the thread count, so a sum must not be split this way if it is to be repeatable.
template <class Body>
void parallel_for(int64_t count, int64_t grain, const Body& body) {
  if (count > grain) {
    split_among_threads(count, grain, body);
  } else if (count > 0) {
    body(int64_t{0}, count);
  }
}

/// The grain for items that each cost as much as streaming `work` elements.
constexpr int64_t grain_for(int64_t work) { return work >= kGrain ? 1 : kGrain / (work > 0 ? work : 1); }

}  // namespace rushlight
