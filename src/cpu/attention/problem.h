// Attention a tile of scores at a time, so that memory is linear in the sequence (Dao and others, 2022).
//
// The forward pass keeps a running maximum and denominator for each query, and rescales what it has summed whenever
// the maximum rises. The backward pass makes each tile of weights again from the final two. This is what they share.
#pragma once

#include <limits>

#include "cpu/attention/dropout.h"
#include "cpu/attention/operands.h"
#include "dispatch/value.h"

namespace rushlight::cpu::attention {

// A block of keys is packed once for many queries, and meets them a band at a time. The tiles of a band and the packed
// blocks stay in the L2 cache.
inline constexpr int64_t kBlockKeys = 256;
inline constexpr int64_t kTileStride = kBlockKeys + 16;  // so that rows do not share cache sets
// A causal mask is followed in stairs of this many queries.
inline constexpr int64_t kStairQueries = 4 * kTileRows;
// Multiply-adds that take as long as streaming one element.
inline constexpr int64_t kProductsPerElement = 8;

/// Where some queries of one head meet some keys.
struct Tile {
  int64_t entry;
  int64_t head;
  int64_t query;
  int64_t rows;
  int64_t key;
  int64_t columns;

  Place place(int64_t row = 0) const { return {entry, head, query + row}; }
  /// As many rows from `row` on as a product keeps in registers.
  Tile strip(int64_t row) const { return {entry, head, query + row, next_tile_rows(rows - row), key, columns}; }
};

template <class T>
struct Statistics {
  T largest;
  T denominator;  ///< in the end, its reciprocal

  /// While a row has seen only hidden keys, any finite shift gives them their weights of zero.
  T shift() const { return largest == -std::numeric_limits<T>::infinity() ? 0 : largest; }
};

/// The arguments of both passes, and the way to a tile's scores.
template <class T>
struct Problem {
  explicit Problem(Args args)
      : query(args[0].tensor()),
        key(args[1].tensor()),
        value(args[2].tensor()),
        mask(args[3].tensor()),
        entries(args[0].tensor().size(0)),
        heads(args[0].tensor().size(1)),
        groups(args[1].tensor().size(1)),
        queries(args[0].tensor().size(2)),
        keys(args[1].tensor().size(2)),
        features(args[0].tensor().size(3)),
        value_features(args[2].tensor().size(3)),
        dropout(args[4].tensor(), args[5].as<double>(), keys),
        scale(args[6].as<T>()),
        is_causal(args[7].as<bool>()) {}

  int64_t group_of(int64_t head) const { return head / (heads / groups); }
  int64_t block() const { return std::min(keys, kBlockKeys); }
  int64_t row_number(Place at) const { return (at.entry * heads + at.head) * queries + at.row; }
  /// How many keys of the block that starts at `first` the query may see.
  int64_t visible(int64_t position, int64_t first) const {
    return std::clamp<int64_t>((is_causal ? std::min(position + 1, keys) : keys) - first, 0, kBlockKeys);
  }
  /// The work for so many queries of one head, where an addition is 1.
  int64_t cost(int64_t rows) const {
    return (rows + kTileRows) * keys * (features + value_features) / kProductsPerElement;
  }

  /// The tile's first rows from `row` on that see about the same keys.
  Tile stair(const Tile& tile, int64_t row) const {
    const int64_t first = tile.query + row;
    const int64_t rows = std::min(tile.rows - row, visible(first, tile.key) < tile.columns ? kStairQueries : tile.rows);
    return {tile.entry, tile.head, first, rows, tile.key, visible(first + rows - 1, tile.key)};
  }

  /// Turns one row of products into scores, and returns the largest.
  T finish_row(T* scores, const Tile& tile, int64_t row) const {
    const int64_t count = visible(tile.query + row, tile.key);
    if (!mask.defined()) return kernels.finish(scores, nullptr, scale, count, tile.columns);
    const Plane terms = mask.from(tile.place(row)).from(0, tile.key);
    if (mask.has_rows_of<T>()) return kernels.finish(scores, &terms.at<T>(0, 0), scale, count, tile.columns);
    std::array<T, kBlockKeys> gathered;
    for (int64_t i = 0; i < count; ++i) gathered[i] = terms.at<T>(0, i);
    return kernels.finish(scores, gathered.data(), scale, count, tile.columns);
  }

  /// Starts to fetch the tile's rows of the head that comes next, if this one is too short to hide the wait for them.
  /// A core can wait for only a few dozen lines at once, so each product is given the rows of one or two tensors.
  void fetch_ahead(const Heads& tensor, const Tile& tile) const {
    if (tile.key > 0 || std::max(queries, keys) > 2 * kBlockKeys || tensor.heads() < heads) return;
    const int64_t next = tile.entry * heads + tile.head + 1;
    if (next < entries * heads) tensor.prefetch({next / heads, next % heads, tile.query}, tile.rows);
  }

  const ScoreKernels<T>& kernels = score_kernels<T>();
  Heads query, key, value, mask;
  int64_t entries, heads, groups, queries, keys, features, value_features;
  Dropout<T> dropout;
  T scale;
  bool is_causal;
};

}  // namespace rushlight::cpu::attention
