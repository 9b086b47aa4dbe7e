// How an elementwise kernel passes over operands that are too large for the caches.
#pragma once

#include "cpu/loop.h"

namespace rushlight::cpu {

/// A long sweep transposes by way of the L2 cache, and may store its results past the caches. Neither changes a result.
class Sweep {
 public:
  /// The first operand is the output, and the list must outlive the sweep. `cost` is as for `Loop::for_each_tile`.
  explicit Sweep(List<Strided> operands, int64_t cost = 1);

  bool is_long() const { return is_long_; }
  /// Whether the tile's results should go through `stream_bytes`. Each of its rows then starts a cache line.
  bool streams(const Loop::Tile& tile) const;

  /// As `Loop::for_each_tile`. The tiles of a long sweep are larger than `capacity`.
  void for_each_tile(int64_t capacity, Loop::Body body) const;

  /// Calls `body` for panels that cover the tile, in which copies with dense rows stand for inputs with dense columns.
  void for_each_panel(const Loop::Tile& tile, Loop::Body body) const;

 private:
  List<Strided> operands_;
  int64_t cost_;
  bool is_long_ = false;
  bool streams_ = false;
};

/// Copies to the start of a cache line, with stores that pass the caches by. Only for a tile that a sweep `streams`.
void stream_bytes(std::byte* to, const std::byte* from, int64_t bytes);

}  // namespace rushlight::cpu
