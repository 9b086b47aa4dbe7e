// Each element takes the words of the stream that it does on the CPU, and makes the same of them.
#pragma once

#include "cuda/device/faults.cuh"
#include "cuda/device/random.h"

namespace rushlight::cuda {

struct Words {
  uint32_t of[kWordsPerCounter];

  /// Indexing by a variable would move the words out of their registers.
  uint32_t pick(int64_t position) const {
    return (position & 2) != 0 ? ((position & 1) != 0 ? of[3] : of[2]) : ((position & 1) != 0 ? of[1] : of[0]);
  }
};

/// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
inline Words philox(uint64_t seed, uint64_t counter) {
  Words x{{static_cast<uint32_t>(counter), static_cast<uint32_t>(counter >> 32), 0, 0}};
  auto low_key = static_cast<uint32_t>(seed);
  auto high_key = static_cast<uint32_t>(seed >> 32);
#pragma unroll
  for (int round = 0; round < 10; ++round, low_key += 0x9E3779B9, high_key += 0xBB67AE85) {
    const uint64_t first = uint64_t{0xD2511F53} * x.of[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * x.of[2];
    x = {{static_cast<uint32_t>(second >> 32) ^ x.of[1] ^ low_key, static_cast<uint32_t>(second),
          static_cast<uint32_t>(first >> 32) ^ x.of[3] ^ high_key, static_cast<uint32_t>(first)}};
  }
  return x;
}

inline Words words_at(RandomStream stream, uint64_t counter) {
  if (stream.replayed != nullptr) stream = {stream.replayed[0], stream.first + stream.replayed[1], nullptr};
  return philox(stream.seed, stream.first + counter);
}

inline uint64_t join_words(const uint32_t* words) { return static_cast<uint64_t>(words[1]) << 32 | words[0]; }

/// From 0 up to 1, in the finest steps that `T` has near 1.
template <class T>
T unit_interval(const uint32_t* words) {
  if constexpr (kSame<T, float>) {
    return static_cast<float>(words[0] >> 8) * 0x1p-24F;
  } else {
    return static_cast<double>(join_words(words) >> 11) * 0x1p-53;
  }
}

/// Positive and finite, with a mean of 1. Takes two words.
inline double standard_exponential(const uint32_t* words) {
  return -log((static_cast<double>(join_words(words) >> 12) + 0.5) * 0x1p-52);
}

// A distribution makes element `lane` of a counter, which takes `kWords` of its words.

/// Rounding can reach the upper bound. Such a value wraps around to the lower one.
template <class T>
struct Uniform {
  using Number = Wide<T>;
  static constexpr int kWords = sizeof(Number) / 4;
  static Number make(const DrawParameters& p, const uint32_t* words, int lane) {
    const Number low = widen(cast<T>(p.reals[0]));
    const Number high = widen(cast<T>(p.reals[1]));
    const Number value = widen(cast<T>(low + unit_interval<Number>(words + lane * kWords) * (high - low)));
    return value < high ? value : low;
  }
};

/// The Box-Muller transform. Two lanes make the same pair, which the compiler does once.
template <class T>
struct Normal {
  using Number = Wide<T>;
  static constexpr int kWords = sizeof(Number) / 4;
  static Number make(const DrawParameters& p, const uint32_t* words, int lane) {
    words += lane / 2 * 2;
    Number radius;
    Number half_turns;
    if constexpr (kWords == 1) {
      // The half keeps the logarithm finite.
      radius = sqrt(-2 * log((static_cast<float>(words[0] >> 1) + 0.5F) * 0x1p-31F));
      half_turns = static_cast<float>(static_cast<int32_t>(words[1])) * 0x1p-31F;
    } else {
      radius = sqrt(2 * standard_exponential(words));
      half_turns = 2 * unit_interval<double>(words + 2);
    }
    Number sine;
    Number cosine;
    sincospi(half_turns, &sine, &cosine);
    return radius * (lane % 2 == 0 ? cosine : sine) * static_cast<Number>(p.reals[1]) + static_cast<Number>(p.reals[0]);
  }
};

template <class T>
struct Exponential {
  static constexpr int kWords = 2;
  static double make(const DrawParameters& p, const uint32_t* words, int lane) {
    return greater(standard_exponential(words + 2 * lane) / p.reals[0], p.reals[1]);
  }
};

/// From the first integer to that plus the second, inclusive: a fraction of 128 bits, scaled.
template <class T>
struct Integers {
  static constexpr int kWords = 4;
  static int64_t make(const DrawParameters& p, const uint32_t* words, int) {
    const uint64_t range = p.integers[1] + 1;
    const uint64_t high = join_words(words + 2);
    if (range == 0) return p.integers[0] + high;
    const uint64_t middle = range * high;
    const bool carries = middle + __umul64hi(range, join_words(words)) < middle;
    return p.integers[0] + __umul64hi(range, high) + carries;
  }
};

/// The first integer counts the words that are successes.
template <class T>
struct Bernoulli {
  static constexpr int kWords = 1;
  static bool make(const DrawParameters& p, const uint32_t* words, int lane) { return words[lane] < p.integers[0]; }
};

/// A thread for each counter.
template <class Distribution, class T>
struct Draw {
  using Parameters = DrawParameters;
  static constexpr int kMostThreads = kDrawThreads;
  static constexpr int kLanes = kWordsPerCounter / Distribution::kWords;

  static void run(const Parameters& p) {
    const int64_t counter = static_cast<int64_t>(blockIdx.x) * kDrawThreads + threadIdx.x;
    const int64_t left = p.count - counter * kLanes;
    if (left <= 0) return;
    const Words words = words_at(p.stream, counter);
    Vector<T, kLanes> values;
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) assign(values[lane], Distribution::make(p, words.of, lane));
    T* first = static_cast<T*>(p.out) + counter * kLanes;
    if (left >= kLanes && values.can_start_at(first)) return values.store(first);
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      if (lane < left) first[lane] = values[lane];
    }
  }
};

void succeed_with(auto& y, auto probability, int64_t position, RandomStream stream, Faults faults) {
  const auto chance = cast<double>(probability);
  if (!(chance >= 0 && chance <= 1)) report(faults, FaultKind::Probability, bit_cast<int64_t>(chance));
  assign(y, words_at(stream, position / kWordsPerCounter).pick(position) < chance * 0x1p32);
}

/// Each row starts at a counter of its own.
void attention_factor(auto& y, int64_t row_counter, int64_t column, const int64_t* seed, int64_t first_counter,
                      uint32_t threshold, auto factor) {
  const Words words = philox(*seed, first_counter + row_counter + column / kWordsPerCounter);
  assign(y, words.pick(column) >= threshold ? factor : 0);
}

}  // namespace rushlight::cuda
