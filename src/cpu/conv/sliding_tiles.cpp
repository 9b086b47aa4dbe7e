#include "cpu/conv/sliding_tiles.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/sliding_tiles.cpp"
#include <hwy/foreach_target.h>

#include "cpu/gemm/epilogue_vectors.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {
namespace {

// GCC keeps only plain arrays in registers.
// NOLINTBEGIN(modernize-avoid-c-arrays)

using V = Pack<float>;
using Tile = V[kTilePixels][1];

// The baseline of x86 and emulated vectors are not worth the time to compile every length of run.
constexpr int kTapsAtOnce = HWY_TARGET == HWY_SSE2 || HWY_TARGET == HWY_EMU128 ? 1 : kLongestRun;

/// Reads one channel of each group, starting with the first.
template <Spread How>
class Reader {
 public:
  HWY_INLINE Reader(const float* row, int64_t depth) : row_(row) {
    if constexpr (How == Spread::Shuffled) {
      const auto group = hn::And(hn::Iota(Words(), 0), hn::Set(Words(), static_cast<uint32_t>(4 - depth)));
      bytes_ = hn::MulAdd(group, hn::Set(Words(), kNextLane), hn::Set(Words(), 0x03020100));
    }
  }

  HWY_INLINE V operator[](int64_t at) const {
    if constexpr (How == Spread::Own) return V::load(row_ + at);
    if constexpr (How == Spread::Broadcast) return row_[at];
    return hn::BitCast(V::Tag(), hn::TableLookupBytes(hn::BitCast(Words(), V::load(row_ + at).raw), bytes_));
  }

  HWY_INLINE void next_channel() {
    if constexpr (How == Spread::Broadcast) ++row_;
    if constexpr (How == Spread::Shuffled) bytes_ = hn::Add(bytes_, hn::Set(Words(), kNextLane));
  }

 private:
  using Words = hn::RebindToUnsigned<V::Tag>;
  static constexpr uint32_t kNextLane = 0x04040404;

  const float* row_;
  hn::Vec<Words> bytes_ = hn::Zero(Words());
};

/// The steps of the source that a tile reads.
struct Steps {
  int64_t start;
  int64_t size;
  uint32_t present;  ///< a bit for each that is within the image
};

/// Adds the products with the source to the tile if `Filter` is const, and otherwise to the filters.
template <int Taps, bool IsWhole, Spread How, class Filter>
HWY_INLINE void meet_line(Tile& tile, Filter* filters, const Reader<How>& source, Steps steps) {
  constexpr bool kFilters = std::is_const_v<Filter>;
  V taps[Taps];
#pragma GCC unroll 7
  for (int tap = 0; tap < Taps; ++tap) taps[tap] = kFilters ? V::load(filters + tap * V::kLanes) : V(0);
  // Otherwise each step's offset and test are computed ahead of the caller's loop, and have to live on the stack.
  asm volatile("" : "+r"(steps.start), "+r"(steps.present));
#pragma GCC unroll 14
  for (int step = 0; step < kTilePixels + Taps - 1; ++step, steps.start += steps.size) {
    if (!IsWhole && HWY_UNLIKELY((steps.present & (1U << static_cast<uint32_t>(step))) == 0)) continue;
    const V value = source[steps.start];
#pragma GCC unroll 7
    for (int tap = 0; tap < Taps; ++tap) {
      const int point = step - tap;
      if (point < 0 || point >= kTilePixels) continue;
      if constexpr (kFilters) {
        tile[point][0] = mul_add(value, taps[tap], tile[point][0]);
      } else {
        taps[tap] = mul_add(value, tile[point][0], taps[tap]);
      }
    }
  }
  if constexpr (!kFilters) {
#pragma GCC unroll 7
    for (int tap = 0; tap < Taps; ++tap)
      (V::load(filters + tap * V::kLanes) + taps[tap]).store(filters + tap * V::kLanes);
  }
}

template <int Taps, bool IsWhole, Spread How, class Filter>
HWY_INLINE void meet_rows(Tile& tile, Filter* filters, const Slide& slide, Steps steps) {
  const int64_t depth = How == Spread::Own ? 1 : slide.depth;
  const int64_t line_size = slide.kernel_width * V::kLanes;
  for (const SourceRow& row : slide.rows) {
    Reader<How> source(row.pixels, depth);
    Filter* line = filters + row.filters;
    int64_t left = depth;
    do {
      meet_line<Taps, IsWhole>(tile, line, source, steps);
      line += line_size;
      source.next_channel();
    } while (--left > 0);
  }
}

template <int Taps, Spread How, class Filter>
HWY_INLINE void meet_run(Tile& tile, Filter* filters, const Slide& slide, Steps steps) {
  // Testing each step costs time only where it has few products and memory is not the limit.
  if constexpr (How != Spread::Own && Taps <= 4) {
    if (steps.present == (1U << (kTilePixels + Taps - 1U)) - 1) {
      meet_rows<Taps, true, How>(tile, filters, slide, steps);
      return;
    }
  }
  meet_rows<Taps, false, How>(tile, filters, slide, steps);
}

/// Takes the `count` points from `point` on past all of their taps.
template <Spread How, class Filter>
HWY_INLINE void meet_taps(Tile& tile, Filter* filters, const Slide& slide, const ChannelVector& vector, int64_t point,
                          int64_t count) {
  for (const TapRun& run : slide.runs) {
    for (int64_t done = 0; done < (kTapsAtOnce == 1 ? run.taps : 1); ++done) {
      const int64_t taps = kTapsAtOnce == 1 ? 1 : run.taps;
      const int64_t first = point + done;
      const int64_t begin = std::max<int64_t>(run.begin - first, 0);
      const int64_t end = std::min(run.end - first, count + taps - 1);
      if (begin >= end) continue;
      const Steps steps{run.start + first * slide.source_step + vector.source_channel, slide.source_step,
                        (1U << static_cast<uint32_t>(end)) - (1U << static_cast<uint32_t>(begin))};
      Filter* weights = filters + vector.filters + (run.place + done) * V::kLanes;
      switch (taps) {
        case 1: meet_run<1, How>(tile, weights, slide, steps); break;
        case 2: meet_run<2, How>(tile, weights, slide, steps); break;
        case 3: meet_run<3, How>(tile, weights, slide, steps); break;
        case 4: meet_run<4, How>(tile, weights, slide, steps); break;
        case 5: meet_run<5, How>(tile, weights, slide, steps); break;
        case 6: meet_run<6, How>(tile, weights, slide, steps); break;
        default: meet_run<kLongestRun, How>(tile, weights, slide, steps); break;
      }
    }
  }
}

HWY_INLINE void fetch_ahead(Slide& slide) {
#pragma GCC unroll 2
  for (Lookahead& ahead : slide.ahead) {
    uintptr_t at = ahead.at;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie beyond the array
    for (int64_t line = ahead.lines; line > 0; --line, at += 64) __builtin_prefetch(reinterpret_cast<void*>(at), 0, 2);
    ahead.at = at;
  }
}

/// For a tile that lacks some points or lanes.
HWY_NOINLINE void finish_part(const Epilogue<float>& epilogue, const float* sums, int64_t count, float* target,
                              int64_t at, int64_t step, const ChannelVector& vector) {
  for (int64_t point = 0; point < count; ++point) {
    V sum[1][1]{{V::load(sums + point * V::kLanes)}};
    finish_tile(epilogue, sum, target, at + point * step, 0, vector.channel, vector.lanes);
  }
}

template <Spread How>
void filter(Slide& slide, const float* filters, const Epilogue<float>& epilogue, float* target) {
  const int64_t step = slide.target_step;
  for (int64_t point = slide.begin; point < slide.end; point += kTilePixels) {
    const int64_t count = std::min<int64_t>(kTilePixels, slide.end - point);
    for (const ChannelVector& vector : slide.vectors) {
      fetch_ahead(slide);
      Tile tile;
#pragma GCC unroll 8
      for (auto& sum : tile) sum[0] = 0;
      meet_taps<How>(tile, filters, slide, vector, point, count);
      const int64_t at = slide.target_start + point * step + vector.channel;
      if (vector.lanes < V::kLanes || (count < kTilePixels && epilogue.addend != nullptr)) {
        std::array<float, kTilePixels * V::kLanes> sums;
#pragma GCC unroll 8
        for (int i = 0; i < kTilePixels; ++i) tile[i][0].store(sums.data() + i * V::kLanes);
        finish_part(epilogue, sums.data(), count, target, at, step, vector);
        continue;
      }
      if (epilogue.scale != nullptr || epilogue.shift != nullptr) {
        const V scale = epilogue.scale != nullptr ? V::load(epilogue.scale + vector.channel) : V(1);
        const V shift = epilogue.shift != nullptr ? V::load(epilogue.shift + vector.channel) : V(-0.0);
#pragma GCC unroll 8
        for (auto& sum : tile) sum[0] = mul_add(sum[0], scale, shift);
      }
      if (epilogue.addend != nullptr) {
#pragma GCC unroll 8
        for (int i = 0; i < kTilePixels; ++i) tile[i][0] = tile[i][0] + V::load(epilogue.addend + at + i * step);
      }
      if (epilogue.bounds) {
        const V low = epilogue.bounds->low;
        const V high = epilogue.bounds->high;
#pragma GCC unroll 8
        for (auto& sum : tile) sum[0] = lesser(high, greater(low, sum[0]));
      }
#pragma GCC unroll 8
      for (int i = 0; i < kTilePixels; ++i) {
        if (HWY_LIKELY(i < count)) tile[i][0].store(target + at + i * step);
      }
    }
  }
}

template <Spread How>
void correlate(Slide& slide, float* filters, const float* target) {
  const int64_t step = slide.target_step;
  for (int64_t point = slide.begin; point < slide.end; point += kTilePixels) {
    const int64_t count = std::min<int64_t>(kTilePixels, slide.end - point);
    for (const ChannelVector& vector : slide.vectors) {
      fetch_ahead(slide);
      const float* first = target + slide.target_start + point * step + vector.channel;
      Tile tile;
#pragma GCC unroll 8
      for (int i = 0; i < kTilePixels; ++i)
        tile[i][0] = HWY_LIKELY(i < count) ? V::load(first + i * step, vector.lanes) : V(0);
      meet_taps<How>(tile, filters, slide, vector, point, count);
    }
  }
}

// NOLINTEND(modernize-avoid-c-arrays)

template <Spread How>
constexpr SlidingKernels kKernels{V::kLanes, filter<How>, correlate<How>};

}  // namespace

const SlidingKernels* sliding_kernels_by_spread() {
  static constexpr std::array kBySpread{kKernels<Spread::Own>, kKernels<Spread::Shuffled>, kKernels<Spread::Broadcast>};
  return kBySpread.data();
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rushlight::cpu {

HWY_EXPORT(sliding_kernels_by_spread);

const SlidingKernels& sliding_kernels(Spread spread) {
  static const SlidingKernels* const by_spread = HWY_DYNAMIC_DISPATCH(sliding_kernels_by_spread)();
  return by_spread[static_cast<int>(spread)];
}

}  // namespace rushlight::cpu
#endif
