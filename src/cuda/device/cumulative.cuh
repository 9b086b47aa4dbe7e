// Running totals. A team of at most a warp, along x, scans one segment of one line. If there are several, a first
// launch finds their totals, and in the second each team starts from those before its own.
#pragma once

#include "cuda/device/cumulative.h"
#include "cuda/device/folds.cuh"
#include "cuda/device/team.cuh"

namespace rushlight::cuda {

struct LogSumExp : PlainFold<LogSumExp, double> {
  static double start() { return -infinity<double>(); }
  // Equal infinities have no difference.
  static double merge(double a, double b) { return greater(a, b) + log1p(a == b ? 1 : exp(-fabs(a - b))); }
};

template <class Fold, class In, class Out>
struct Scan {
  using Parameters = ScanParameters;
  using State = typename Fold::State;
  static constexpr int kMostThreads = kScanThreads;
  static constexpr bool kHasIndices = requires(State state) { state.position; };

  static State state_of(In element, int64_t index) {
    State state;
    if constexpr (kHasIndices) {
      with_position(state, element, index);
    } else {
      assign(state, element);
    }
    return state;
  }

  static void run(const Parameters& p) {
    const int team = blockDim.x;
    const int lane = thread_number() % kWarp;
    const int64_t line = static_cast<int64_t>(blockIdx.x) * blockDim.y + threadIdx.y;
    const int64_t origin = line / p.inner * p.length * p.inner + line % p.inner;
    const int64_t start = blockIdx.y * p.segment_length;
    const int64_t end = line < p.lines ? lesser(start + p.segment_length, p.length) : 0;
    const auto offset_of = [&](int64_t index) {
      return origin + (p.from_end ? p.length - 1 - index : index) * p.inner;
    };
    const auto merge = [](State a, State b) { return Fold::merge(a, b); };
    State* totals = static_cast<State*>(p.totals) + line;

    State carried = Fold::start();
    if (!p.only_totals && blockIdx.y > 0) {
      for (int segment = threadIdx.x; segment < blockIdx.y && end > 0; segment += team)
        carried = merge(carried, totals[segment * p.lines]);
      carried = merge_in_warp(carried, 1, team, merge);
    }
    // All teams of a warp take the same number of turns.
    for (int64_t turn = start; turn < lesser(start + p.segment_length, p.length); turn += team * kScanRun) {
      const int64_t first = turn + threadIdx.x * kScanRun;
      State run[kScanRun];
#pragma unroll
      for (int i = 0; i < kScanRun; ++i) {
        run[i] =
            first + i < end ? state_of(static_cast<const In*>(p.in)[offset_of(first + i)], first + i) : Fold::start();
        if (i > 0) run[i] = merge(run[i - 1], run[i]);
      }
      State before = carried;
      State reached = run[kScanRun - 1];
      if (team > 1) {
        for (int distance = 1; distance < team; distance *= 2) {
          const State earlier = value_of_lane(reached, greater(lane - distance, 0));
          if (threadIdx.x >= distance) reached = merge(earlier, reached);
        }
        const State earlier = value_of_lane(reached, greater(lane - 1, 0));
        if (threadIdx.x > 0) before = merge(carried, earlier);
        reached = value_of_lane(reached, lane | (team - 1));
      }
      carried = merge(carried, reached);
#pragma unroll
      for (int i = 0; i < kScanRun; ++i) {
        if (p.only_totals || first + i >= end) break;
        const int64_t offset = offset_of(first + i);
        if constexpr (kHasIndices) {
          Fold::finish(merge(before, run[i]), 0, 0, static_cast<Out*>(p.out)[offset], p.indices[offset]);
        } else {
          assign(static_cast<Out*>(p.out)[offset], merge(before, run[i]));
        }
      }
    }
    if (p.only_totals && threadIdx.x == 0 && end > 0) totals[blockIdx.y * p.lines] = carried;
  }
};

}  // namespace rushlight::cuda
