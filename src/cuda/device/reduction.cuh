// The loop of reductions. A team of threads shares each result, and several blocks do if there are few: then a second
// launch merges their parts. No atomic operation is used, so the shape and the strides alone decide every bit.
#pragma once

#include "cuda/device/folds.cuh"
#include "cuda/device/sweep.cuh"
#include "cuda/device/team.cuh"

namespace rushlight::cuda {

/// One total for each lane of a vector.
template <class Fold, int Width>
struct Totals {
  typename Fold::State states[Width];

  Totals() {
#pragma unroll
    for (auto& state : states) state = Fold::start();
  }
  void add(int lane, typename Fold::Element element) { states[lane] = Fold::add(states[lane], element); }
};

/// With `IsAlong`, vectors and neighbouring threads lie along a reduced axis, and otherwise across results.
template <class Body, class Index, int Width, int Depth, bool IsAlong>
struct ReductionSite : Site<Body, Index, Width, Depth, IsAlong ? 0 : kMostReducedAxes> {
  static constexpr int kAlong = IsAlong ? Width : 1;
  static constexpr int kAcross = IsAlong ? 1 : Width;

  Offsets<Body, Index> start;
  Index group;  // of `kAcross` results
  bool has_group;
  Index next;

  static int member() { return IsAlong ? threadIdx.x : threadIdx.y; }
  static int team() { return IsAlong ? blockDim.x : blockDim.y; }

  void open() {
    const Walk& walk = this->p.walk;
    group = IsAlong ? static_cast<Index>(blockIdx.x) * blockDim.y + threadIdx.y
                    : static_cast<Index>(blockIdx.x) * blockDim.x + threadIdx.x;
    has_group = group < static_cast<Index>(walk.results) / kAcross;
    start.template advance<kMostReducedAxes, kMostReducedAxes, kAcross>(this->p, walk.kept_rank, has_group ? group : 0);
    next = blockIdx.y * (Depth * team()) + member();
  }

  /// Moves on to the next elements, if there are any.
  bool step() {
    const Walk& walk = this->p.walk;
    const Index end = static_cast<Index>(walk.count) / kAlong;
    if (!has_group || next >= end || walk.phase == Phase::MergingParts) return false;
#pragma unroll
    for (int slot = 0; slot < Depth; ++slot) {
      const Index index = next + slot * team();
      this->has[slot] = index < end;
      this->offsets[slot] = start;
      this->offsets[slot].template advance<0, kMostReducedAxes, kAlong>(this->p, walk.rank,
                                                                        this->has[slot] ? index : next);
    }
    next += gridDim.y * (Depth * team());
    return true;
  }

  template <int Operand, class T>
  T& result(int lane) const {
    const Index step = this->p.operands[Operand].steps[kMostReducedAxes];
    return reinterpret_cast<T*>(this->p.operands[Operand].origin)[start.of[Operand] + lane * step];
  }

  /// Merges the team's totals, and calls `write(state, lane)` once for each result that is complete.
  template <int Number, class Fold, class Write>
  void finish(Totals<Fold, Width>& totals, Write write) const {
    using State = typename Fold::State;
    static_assert(sizeof(State) <= kTotalBytes);
    const Walk& walk = this->p.walk;
    const auto merge = [](State a, State b) { return Fold::merge(a, b); };
    State* parts = reinterpret_cast<State*>(walk.partial_totals + Number * kTotalBytes * walk.parts * walk.results);
#pragma unroll
    for (int lane = kAcross; lane < Width; ++lane) totals.states[0] = merge(totals.states[0], totals.states[lane]);
    if (walk.phase == Phase::MergingParts && has_group) {
      for (int part = member(); part < walk.parts; part += team()) {
#pragma unroll
        for (int lane = 0; lane < kAcross; ++lane)
          totals.states[lane] = merge(totals.states[lane], parts[part * walk.results + group * kAcross + lane]);
      }
    }
#pragma unroll
    for (int lane = 0; lane < kAcross; ++lane) {
      State state = totals.states[lane];
      if constexpr (IsAlong) {
        state = merge_along_x(state, merge);
      } else {
        state = merge_along_y<kReductionThreads>(state, merge);
      }
      if (member() != 0 || !has_group) continue;
      if (walk.phase == Phase::Parts) {
        parts[blockIdx.y * walk.results + group * kAcross + lane] = state;
      } else {
        write(state, lane);
      }
    }
  }
};

template <class Body, class Index, int Width, int Depth, bool IsAlong>
struct Reduction {
  using Parameters = LoopParameters<Body>;
  static constexpr int kMostThreads = kReductionThreads;

  static void run(const Parameters& p) {
    ReductionSite<Body, Index, Width, Depth, IsAlong> site{{p}};
    site.open();
    Body::run(site);
  }
};

}  // namespace rushlight::cuda
