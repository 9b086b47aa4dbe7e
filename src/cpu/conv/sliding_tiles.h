// The vector code under sliding convolutions.
//
// The *target* is the array whose pixels make the tiles: the result, or for a weight's gradient that of the output. The
// *source* is the array that the taps reach into.
#pragma once

#include <array>
#include <vector>

#include "core/small_vector.h"
#include "cpu/gemm/epilogue.h"

namespace rushlight::cpu {

/// Two units that multiply and add, with a latency of four cycles, need this many independent sums.
inline constexpr int kTilePixels = 8;
/// With a tile and one vector of the source, the weights of this many taps fill 16 registers.
inline constexpr int kLongestRun = 7;

/// How the lanes of a target's vector come by their elements of the source.
enum class Spread : uint8_t {
  Own,        ///< each from its own channel
  Shuffled,   ///< from each channel of its group in turn, where groups of two or four share a vector
  Broadcast,  ///< likewise, where a vector lies within one group
};

struct ChannelVector {
  int64_t channel;  ///< the first, in the target
  int64_t lanes;
  int64_t source_channel;
  int64_t filters;  ///< where its packed weights start: `[kernel row, channel of the group, place, lane]`
};

/// Taps of a kernel row such that tap `t` of point `p` reads the source at step `p + t`.
struct TapRun {
  int64_t place;  ///< of the first, in a packed row
  int64_t taps;
  int64_t start;  ///< floats from the start of a source row to step 0
  int64_t begin;  ///< the first step that is within the image
  int64_t end;
};

/// Evenly spaced pixels of a target row, called points, that all meet the same taps.
struct RowPhase {
  int64_t first_pixel;
  std::vector<TapRun> runs;
};

struct SourceRow {
  const float* pixels;  ///< whole vectors can be read from any channel, unless the spread is `Broadcast`
  int64_t filters;      ///< where its kernel row starts among a vector's packed weights
};

/// Memory that is fetched meanwhile, a few cache lines for each tile.
struct Lookahead {
  uintptr_t at = 0;
  int64_t lines = 0;
};

/// Some points of one target row, for some channels.
struct Slide {
  int64_t kernel_width;
  int64_t depth;        ///< the source's channels in a group
  int64_t source_step;  ///< in floats
  int64_t target_step;
  List<SourceRow> rows{};
  List<TapRun> runs{};
  List<ChannelVector> vectors{};
  int64_t target_start = 0;  ///< of point 0
  int64_t begin = 0;
  int64_t end = 0;
  std::array<Lookahead, 2> ahead{};
};

struct SlidingKernels {
  int64_t lanes;
  /// Writes the target. The activation is left to the caller.
  void (*filter)(Slide& slide, const float* filters, const Epilogue<float>& epilogue, float* target);
  /// Adds to the gradient of the packed weight.
  void (*correlate)(Slide& slide, float* filters, const float* target);
};

/// In the best instruction set that the processor has.
const SlidingKernels& sliding_kernels(Spread spread);

}  // namespace rushlight::cpu
