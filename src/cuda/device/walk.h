// The parameters of the loops over strided operands.
#pragma once

#include <cstdint>

namespace rushlight::cuda {

constexpr int kMostAxes = 8;
/// A reduction has this many places for its reduced axes, and after them as many for the kept ones.
constexpr int kMostReducedAxes = kMostAxes / 2;

constexpr int kSweepThreads = 128;
constexpr int kTileSide = 32;
constexpr int kTileRows = 8;  ///< of threads
constexpr int kReductionThreads = 256;

/// For a dividend below 2^31, the quotient by `size` is `(umulhi(dividend, magic) + dividend) >> shift`.
struct Axis {
  int64_t size;
  uint32_t magic;
  uint32_t shift;
};

/// What one launch of a reduction does.
enum class Phase : int32_t { Whole, Parts, MergingParts };

/// Innermost axes come first. The one along which vectors lie counts whole vectors.
struct Walk {
  Axis axes[kMostAxes];
  int64_t count;  ///< of elements, or of those in each result
  int32_t rank;
  // The rest is for reductions.
  int32_t kept_rank;
  int64_t results;
  Phase phase;
  int32_t parts;
  char* partial_totals;
  double setting;
};

/// Steps are in elements. An operand that only counts positions has its first one in place of an address.
struct Stepper {
  int64_t origin;
  int64_t steps[kMostAxes];
};

/// Where the lanes of a vector are, for one operand.
enum class Reach : int32_t { Adjacent, Repeated, Scattered, Crosswise };

/// The most that the state of one total takes.
constexpr int kTotalBytes = 32;

}  // namespace rushlight::cuda
