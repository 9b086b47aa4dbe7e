#include "cpu/sweep.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <emmintrin.h>
#endif

#include <algorithm>
#include <cstring>

#include "core/threads.h"
#include "cpu/element_runs.h"

namespace rushlight::cpu {
namespace {

// The constants here were measured on Zen 3 with 32 MB of L3 cache, on copies and sums of 1 to 32 MB an operand.

// Operands that are smaller than this in all come from the L3 cache, where panels gain nothing.
constexpr int64_t kLongBytes = 16 << 20;
constexpr int64_t kLineBytes = 64;
// The elements in a tile of a long sweep, which make several panels.
constexpr int64_t kLongTile = 2 * kGrain;
constexpr int64_t kTilesForAThread = 4;
// A panel's copies stay in the L2 cache, and its rows are long enough for the prefetcher to follow.
constexpr int64_t kPanelBytes = 128 << 10;
constexpr int64_t kPanelColumns = 512;
// Below this, `plane_copier` has no square to transpose.
constexpr int64_t kSquareBytes = 16;
constexpr int64_t kCoresForACache = 8;

/// The size of one L3 cache if streaming stores are known to pay on this processor, and otherwise 0. Only AMD's answer
/// this query; on Intel's servers, one core is reported to write more slowly with such stores than without.
int64_t cache_to_bypass() {
#ifdef __x86_64__
  constexpr uint32_t kCacheLeaf = 0x8000001d;
  constexpr uint32_t kThirdLevel = 3;
  uint32_t kind = 0;
  uint32_t geometry = 0;
  uint32_t sets = 0;
  uint32_t unused = 0;
  if (__get_cpuid_count(kCacheLeaf, kThirdLevel, &kind, &geometry, &sets, &unused) == 0 || kind == 0) return 0;
  const int64_t ways = (geometry >> 22U) + 1;
  const int64_t line = (geometry & 0xfffU) + 1;
  return ways * line * (int64_t{sets} + 1);
#else
  return 0;
#endif
}

/// Streaming stores are not ordered with others, such as those that tell another thread that the work is done.
void finish_streaming() {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

int64_t distinct_bytes(const Strided& operand) {
  int64_t bytes = itemsize(operand.dtype);
  for (int64_t dim = 0; dim < operand.sizes.size(); ++dim) bytes *= operand.strides[dim] != 0 ? operand.sizes[dim] : 1;
  return bytes;
}

}  // namespace

void stream_bytes(std::byte* to, const std::byte* from, int64_t bytes) {
  int64_t done = 0;
#ifdef __x86_64__
  for (; done + kLineBytes <= bytes; done += kLineBytes) {
    const auto* source = reinterpret_cast<const __m128i*>(from + done);
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i)
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + done) + i, _mm_loadu_si128(source + i));
  }
#endif
  if (done < bytes) std::memcpy(to + done, from + done, bytes - done);
}

Sweep::Sweep(List<Strided> operands, int64_t cost) : operands_(operands), cost_(cost) {
  const int64_t elements = product(operands[0].sizes);
  if (elements < kTilesForAThread * kLongTile || elements < available_threads() * kTilesForAThread * kLongTile) return;
  const int64_t written = distinct_bytes(operands[0]);
  int64_t read = 0;
  bool updates = false;
  for (const Strided& input : operands.from(1)) {
    updates = updates || input.data == operands[0].data;
    const bool is_counted =
        std::any_of(operands.begin(), &input, [&](auto& other) { return other.data == input.data; });
    read += is_counted ? 0 : distinct_bytes(input);
  }
  is_long_ = read + written >= kLongBytes;
  // A streaming store saves reading the line first, which takes a quarter off a copy or a sum. But it is slower than
  // the L3 cache, no quicker for a fill, and stalls a long formula. Threads that share a cache also share its way to
  // memory, so for them it pays later.
  static const int64_t cache = cache_to_bypass();
  const int threads = available_threads();
  const int64_t least = threads == 1 ? cache : cache * 3 / 2 * ceil_div(threads, kCoresForACache);
  streams_ = is_long_ && cache > 0 && cost == 1 && !updates && read >= written && read + written >= least;
}

bool Sweep::streams(const Loop::Tile& tile) const {
  // Only whole lines: an ordinary store at each end of a row would cost more than streaming saves.
  const Plane out = tile.planes[0];
  const int64_t unit = itemsize(operands_[0].dtype);
  const bool has_lines = out.row_step % kLineBytes == 0 && tile.columns * unit % kLineBytes == 0;
  return streams_ && out.column_step == unit && reinterpret_cast<uintptr_t>(out.data) % kLineBytes == 0 &&
         (tile.rows == 1 || has_lines);
}

void Sweep::for_each_tile(int64_t capacity, Loop::Body body) const {
  const Loop loop(operands_[0].sizes, operands_);
  if (!streams_) return loop.for_each_tile(is_long() ? kLongTile : capacity, body, cost_);
  const auto fenced = [&](const Loop::Tile& tile) {
    body(tile);
    finish_streaming();
  };
  loop.for_each_tile(kLongTile, fenced, cost_);
}

void Sweep::for_each_panel(const Loop::Tile& tile, Loop::Body body) const {
  SmallVector<int64_t, Loop::kMostOperands> transposed;
  int64_t element_bytes = 0;
  for (int64_t i = 1; i < operands_.size() && is_long(); ++i) {
    const int64_t unit = itemsize(operands_[i].dtype);
    const bool has_squares = std::min(tile.rows, tile.columns) * unit >= kSquareBytes;
    if (!has_squares || tile.planes[i].row_step != unit || std::abs(tile.planes[i].column_step) <= unit) continue;
    transposed.push_back(i);
    element_bytes += unit;
  }
  if (transposed.empty()) return body(tile);

  const int64_t widest = std::min(tile.columns, kPanelColumns);
  const int64_t tallest = std::min(tile.rows, std::max(kPanelBytes / element_bytes / widest, kSquareBytes));
  // Rows that are a power of two apart would evict each other.
  const int64_t padding = widest == kPanelColumns ? int64_t{kAlignment} : 0;
  const auto bytes_of = [&](int64_t unit) { return round_up(tallest * (widest * unit + padding), kAlignment); };
  int64_t bytes = 0;
  for (const int64_t i : transposed) bytes += bytes_of(itemsize(operands_[i].dtype));
  const Allocation copies(bytes);
  Loop::Tile panel;
  for (int64_t column = 0; column < tile.columns; column += widest) {
    for (int64_t row = 0; row < tile.rows; row += tallest) {
      panel.rows = std::min(tallest, tile.rows - row);
      panel.columns = std::min(widest, tile.columns - column);
      for (int64_t i = 0; i < operands_.size(); ++i) panel.planes[i] = tile.planes[i].from(row, column);
      std::byte* next = copies.data();
      for (const int64_t i : transposed) {
        const int64_t unit = itemsize(operands_[i].dtype);
        const Plane copy{next, unit, panel.columns * unit + padding};
        plane_copier(operands_[i].dtype)(copy, std::exchange(panel.planes[i], copy), panel.rows, panel.columns);
        next += bytes_of(unit);
      }
      body(panel);
    }
  }
}

}  // namespace rushlight::cpu
