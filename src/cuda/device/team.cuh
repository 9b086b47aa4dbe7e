// Combining values among the threads of a block, whose sides are powers of two and which fills its warps. All threads
// of the block must call these together. If `merge` commutes, every thread of a team gets the same bits.
#pragma once

namespace rushlight::cuda {

constexpr uint32_t kWholeWarp = 0xffffffff;

inline int thread_number() { return threadIdx.y * blockDim.x + threadIdx.x; }

template <class T, class Move>
T by_words(T value, Move move) {
  uint32_t words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (uint32_t& word : words) word = move(word);
  memcpy(&value, words, sizeof(T));
  return value;
}

template <class T>
T value_of_lane(T value, int lane) {
  return by_words(value, [lane](uint32_t word) { return __shfl_sync(kWholeWarp, word, lane); });
}

/// Among the lanes whose numbers differ in the bits from `first` up to `end`.
template <class T, class Merge>
T merge_in_warp(T value, int first, int end, Merge merge) {
#pragma unroll
  for (int bit = 1; bit < kWarp; bit *= 2) {
    if (bit < first || bit >= end) continue;
    value = merge(value, by_words(value, [bit](uint32_t word) { return __shfl_xor_sync(kWholeWarp, word, bit); }));
  }
  return value;
}

/// Among the threads with one `threadIdx.y`.
template <class T, class Merge>
T merge_along_x(T value, Merge merge) {
  value = merge_in_warp(value, 1, blockDim.x, merge);
  const int warps = blockDim.x / kWarp;
  if (warps <= 1) return value;
  __shared__ T parts[kWarp];
  __syncthreads();
  if (threadIdx.x % kWarp == 0) parts[thread_number() / kWarp] = value;
  __syncthreads();
  return merge_in_warp(parts[threadIdx.y * warps + (threadIdx.x & (warps - 1))], 1, warps, merge);
}

/// Among the threads with one `threadIdx.x`.
template <int MostThreads, class T, class Merge>
T merge_along_y(T value, Merge merge) {
  value = merge_in_warp(value, blockDim.x, kWarp, merge);
  const int span = greater<int>(blockDim.x, kWarp);
  const int threads = blockDim.x * blockDim.y;
  if (threads == span) return value;
  __shared__ T parts[MostThreads];
  __syncthreads();
  parts[thread_number()] = value;
  __syncthreads();
  const int first = thread_number() & (span - 1);
  value = parts[first];
  for (int other = first + span; other < threads; other += span) value = merge(value, parts[other]);
  return value;
}

}  // namespace rushlight::cuda
