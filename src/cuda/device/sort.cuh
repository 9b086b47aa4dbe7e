// A merge sort whose first runs come from a bitonic network in shared memory. An entry has an element's key and its
// index, so no two are equal, and any sort of them is stable.
#pragma once

#include "cuda/device/sort.h"

namespace rushlight::cuda {

/// An unsigned integer that ranks as the element does, with every NaN last and both zeros equal.
template <class Bits, class T>
Bits key_of(T element) {
  const auto value = widen(element);
  using Number = Wide<T>;
  if constexpr (kIsFloating<Number>) {
    using Own = decltype(bits_of(value));
    constexpr Own kSign = Own{1} << (8 * sizeof(Own) - 1);
    const auto bits = bits_of(value == 0 ? 0 : value);
    return value != value ? ~Own{0} : (bits & kSign) != 0 ? ~bits : bits | kSign;
  } else {
    constexpr Bits kSign = Bits{1} << (8 * sizeof(Bits) - 1);
    return static_cast<Bits>(value) ^ (Number(-1) < 0 ? kSign : 0);
  }
}

template <class Bits>
struct alignas(2 * sizeof(Bits)) Entry {
  Bits index;
  Bits key;

  bool operator<(const Entry& other) const { return key != other.key ? key < other.key : index < other.index; }
};

/// A block has two entries for each thread, which may be the runs of several short lines.
template <class T, class Bits>
struct SortTiles {
  using Parameters = SortParameters;
  static constexpr int kMostThreads = kSortTile / 2;

  static void run(const Parameters& p) {
    __shared__ Entry<Bits> entries[kSortTile];
    const int span = p.span;
    const int64_t runs_in_line = (p.length + span - 1) / span;
    const auto for_each_own = [&](auto visit) {
      for (int slot = threadIdx.x; slot < 2 * blockDim.x; slot += blockDim.x) {
        const int64_t run = static_cast<int64_t>(blockIdx.x) * (2 * blockDim.x / span) + slot / span;
        const int64_t line = run / runs_in_line;
        const int64_t index = run % runs_in_line * span + slot % span;
        visit(slot, line < p.lines && index < p.length, line * p.length + index, index);
      }
    };
    for_each_own([&](int slot, bool exists, int64_t offset, int64_t index) {
      entries[slot] = {~Bits{0}, ~Bits{0}};
      if (!exists) return;
      const Bits key = key_of<Bits>(static_cast<const T*>(p.from)[offset]);
      entries[slot] = {static_cast<Bits>(index), p.descending ? ~key : key};
    });
    // The first step of each merge compares with the mirror image, so that all runs rise.
    for (int size = 2; size <= span; size *= 2) {
      for (int distance = size / 2; distance > 0; distance /= 2) {
        __syncthreads();
        const int low = 2 * threadIdx.x - (threadIdx.x & (distance - 1));
        const int high = low ^ (2 * distance == size ? size - 1 : distance);
        const Entry<Bits> a = entries[low];
        const Entry<Bits> b = entries[high];
        if (!(b < a)) continue;
        entries[low] = b;
        entries[high] = a;
      }
    }
    __syncthreads();
    for_each_own([&](int slot, bool exists, int64_t offset, int64_t) {
      if (exists && slot % span < p.kept) static_cast<Entry<Bits>*>(p.to)[offset] = entries[slot];
    });
  }
};

/// Merges neighbouring runs. Each thread finds by bisection where its part of the result starts in both.
template <class Bits>
struct MergeRuns {
  using Parameters = SortParameters;
  static constexpr int kMostThreads = kMergeThreads;

  static void run(const Parameters& p) {
    const int64_t pairs = (p.length + 2 * p.span - 1) / (2 * p.span);
    const int64_t threads_for_pair = (lesser(2 * p.span, p.kept) + kMergeRun - 1) / kMergeRun;
    const int64_t thread = static_cast<int64_t>(blockIdx.x) * kMergeThreads + threadIdx.x;
    const int64_t line = thread / threads_for_pair / pairs;
    const int64_t start = thread / threads_for_pair % pairs * 2 * p.span;
    const int64_t first = thread % threads_for_pair * kMergeRun;
    const int64_t most = lesser(p.span, p.kept);
    const int64_t left_count = lesser(p.length - start, most);
    const int64_t right_count = greater<int64_t>(lesser(p.length - start - p.span, most), 0);
    const int64_t end = lesser(lesser(left_count + right_count, p.kept), first + kMergeRun);
    if (line >= p.lines || first >= end) return;
    const auto* left = static_cast<const Entry<Bits>*>(p.from) + line * p.length + start;
    const auto* right = left + p.span;
    auto* out = static_cast<Entry<Bits>*>(p.to) + line * p.length + start;

    int64_t taken = greater<int64_t>(first - right_count, 0);
    for (int64_t beyond = lesser(first, left_count); taken < beyond;) {
      const int64_t middle = (taken + beyond) / 2;
      if (left[middle] < right[first - 1 - middle]) {
        taken = middle + 1;
      } else {
        beyond = middle;
      }
    }
    for (int64_t i = first; i < end; ++i) {
      const bool is_left = i - taken >= right_count || (taken < left_count && left[taken] < right[i - taken]);
      out[i] = is_left ? left[taken] : right[i - taken];
      taken += is_left ? 1 : 0;
    }
  }
};

template <class T, class Bits>
void take_ranked(T& value, int64_t& index, int64_t line_start, int64_t rank, const Bits* entries, const T* elements) {
  index = entries[2 * (line_start + rank)];
  value = elements[line_start + index];
}

}  // namespace rushlight::cuda
