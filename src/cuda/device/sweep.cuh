// The pointwise loops. cuda/nest.cpp writes a `Body` that loads, computes and stores through a site, which holds the
// places of one thread: `kDepth` vectors of `kWidth` elements. All loads come before the first store.
#pragma once

#include "cuda/device/walk.h"

namespace rushlight::cuda {

template <class Body>
struct LoopParameters {
  Walk walk;
  Stepper operands[Body::kOperands];
  uint64_t words[Body::kWords];

  template <class T>
  T value(int word) const {
    // The words lack the alignment that one load of 16 bytes needs.
    if constexpr (kSame<T, Bits128>) {
      return {words[word], words[word + 1]};
    } else {
      static_assert(alignof(T) <= alignof(uint64_t));
      return *reinterpret_cast<const T*>(words + word);
    }
  }
};

inline int32_t quotient(int32_t dividend, const Axis& axis) {
  return (__umulhi(dividend, axis.magic) + dividend) >> axis.shift;
}
inline int64_t quotient(int64_t dividend, const Axis& axis) { return static_cast<uint64_t>(dividend) / axis.size; }

/// Each operand's offset, in elements.
template <class Body, class Index>
struct Offsets {
  Index of[Body::kOperands] = {};

  /// Moves by `index` places of the `rank` axes from `First` on, of which there are at most `Capacity`.
  template <int First, int Capacity, int Width>
  void advance(const LoopParameters<Body>& p, int rank, Index index) {
#pragma unroll
    for (int axis = First; axis < First + Capacity; ++axis) {
      const bool is_last = axis + 1 == First + Capacity || axis + 1 - First >= rank;
      const Index outer = is_last ? 0 : quotient(index, p.walk.axes[axis]);
      move_along(p, axis, (index - outer * static_cast<Index>(p.walk.axes[axis].size)) * (axis == First ? Width : 1));
      if (is_last) break;
      index = outer;
    }
  }

  void move_along(const LoopParameters<Body>& p, int axis, Index count) {
#pragma unroll
    for (int i = 0; i < Body::kOperands; ++i) of[i] += count * static_cast<Index>(p.operands[i].steps[axis]);
  }
};

template <class T, int Width, int Depth>
struct Batch {
  Vector<T, Width> vectors[Depth];

  Vector<T, Width>& operator[](int slot) { return vectors[slot]; }
  const Vector<T, Width>& operator[](int slot) const { return vectors[slot]; }
};

/// A slot beyond the end points at elements that exist, so that loads need no guard.
template <class Body, class Index, int Width, int Depth, int VectorAxis = 0>
struct Site {
  static constexpr int kWidth = Width;
  static constexpr int kDepth = Depth;

  const LoopParameters<Body>& p;
  Offsets<Body, Index> offsets[Depth];
  bool has[Depth];

  template <int Operand, class T>
  T* address(int slot) const {
    return reinterpret_cast<T*>(p.operands[Operand].origin) + offsets[slot].of[Operand];
  }
  template <int Operand, Reach How>
  Index lane_step() const {
    return How == Reach::Repeated ? 0 : How == Reach::Adjacent ? 1 : p.operands[Operand].steps[VectorAxis];
  }

  template <int Operand, class T, Reach How>
  Batch<T, Width, Depth> load() const {
    Batch<T, Width, Depth> batch;
#pragma unroll
    for (int slot = 0; slot < Depth; ++slot) {
      const T* first = address<Operand, T>(slot);
      if constexpr (How == Reach::Adjacent) {
        batch[slot] = Vector<T, Width>::load(first);
      } else {
#pragma unroll
        for (int lane = 0; lane < Width; ++lane) batch[slot][lane] = first[lane * lane_step<Operand, How>()];
      }
    }
    return batch;
  }

  template <int Operand, Reach How>
  Index position(int slot, int lane) const {
    return static_cast<Index>(p.operands[Operand].origin) + offsets[slot].of[Operand] +
           lane * lane_step<Operand, How>();
  }

  template <int Operand, class T, Reach How>
  void store(const Batch<T, Width, Depth>& batch) const {
#pragma unroll
    for (int slot = 0; slot < Depth; ++slot) {
      if (!has[slot]) continue;
      T* first = address<Operand, T>(slot);
      if constexpr (How == Reach::Adjacent) {
        batch[slot].store(first);
      } else {
#pragma unroll
        for (int lane = 0; lane < Width; ++lane) first[lane * lane_step<Operand, How>()] = batch[slot][lane];
      }
    }
  }
};

/// Neighbouring threads take neighbouring vectors. With one axis, an extra block takes what fills no vector.
template <class Body, class Index, int Width, int Depth, int Axes>
struct Sweep {
  using Parameters = LoopParameters<Body>;
  static constexpr int kMostThreads = kSweepThreads;

  template <int SiteWidth, int SiteDepth>
  static void visit(const Parameters& p, Index first, Index end) {
    if (first >= end) return;
    Site<Body, Index, SiteWidth, SiteDepth> site{p};
#pragma unroll
    for (int slot = 0; slot < SiteDepth; ++slot) {
      const Index index = first + slot * kSweepThreads;
      site.has[slot] = index < end;
      site.offsets[slot].template advance<0, Axes, SiteWidth>(p, p.walk.rank, site.has[slot] ? index : first);
    }
    Body::run(site);
  }

  static void run(const Parameters& p) {
    const Index count = p.walk.count;
    const Index start = static_cast<Index>(blockIdx.x) * (kSweepThreads * Depth);
    if constexpr (Axes == 1 && Width > 1) {
      if (start >= count / Width) return visit<1, 1>(p, count / Width * Width + threadIdx.x, count);
    }
    visit<Width, Depth>(p, start + threadIdx.x, count / Width);
  }
};

}  // namespace rushlight::cuda
