#include "core/tasks.h"
#include "cpu/attention/problem.h"
#include "cpu/backend.h"
#include "cpu/dense.h"
#include "ops/attention.h"

namespace rushlight::cpu::attention {
namespace {

// A band is also the depth of two products, which want it longer than the forward pass does.
constexpr int64_t kBandQueries = 4 * kStairQueries;

/// What the pass has beside the forward one's arguments.
template <class T>
struct Arrays {
  Heads grad, output, of_query, of_key, of_value;
  const Statistics<T>* statistics;
};

/// A task: some queries of a group's heads, against some of its keys. Both ranges start where bands and blocks do.
struct Region {
  int64_t entry;
  int64_t group;
  int64_t first_query;
  int64_t end_query;
  int64_t first_key;
  int64_t end_key;
  bool for_queries;  ///< whether it finds their gradient, for which it must have all keys
  bool for_keys;     ///< and that of keys and values, for which it must have all queries
};

/// One thread's part of the pass.
template <class T>
class Gradients {
 public:
  Gradients(const Problem<T>& problem, const Arrays<T>& arrays, int64_t most_queries)
      : p_(problem),
        arrays_(arrays),
        band_(std::min(p_.queries, kBandQueries)),
        queries_(p_.query, band_),
        grads_(arrays.grad, band_),
        outputs_(arrays.output, band_),
        keys_(p_.key, p_.block()),
        values_(p_.value, p_.block()),
        of_queries_(arrays.of_query, p_.heads / p_.groups * most_queries),
        of_keys_(arrays.of_key, p_.block()),
        of_values_(arrays.of_value, p_.block()),
        by_flipped_keys_(p_.queries, p_.features, p_.block()),
        by_flipped_values_(p_.queries, p_.value_features, p_.block()),
        by_keys_(p_.queries, p_.block(), p_.features),
        by_band_(p_.keys, band_, std::max(p_.features, p_.value_features)),
        tiles_(Allocation::of<T>(2 * band_ * kTileStride)) {}

  void run(const Region& region) {
    const int64_t members = p_.heads / p_.groups;
    const int64_t count = region.end_query - region.first_query;
    const auto first_of = [&](int64_t member) -> Place {
      return {region.entry, region.group * members + member, region.first_query};
    };
    for (int64_t key = region.first_key; key < region.end_key; key += kBlockKeys) {
      const Place block{region.entry, region.group, key};
      const int64_t columns = p_.visible(region.end_query - 1, key);
      if (columns > 0) take_block(block, columns, region.for_queries);
      begun_keys_ = 0;
      for (int64_t member = 0; member < members; ++member) {
        const Rows<T> of_queries = of_queries_.open(first_of(member), member * count);
        // The last band sees the most keys, and so starts the sums for all of them.
        for (int64_t row = (count - 1) / band_ * band_; row >= 0; row -= band_) {
          const int64_t query = region.first_query + row;
          const int64_t rows = std::min(band_, count - row);
          const Tile tile{region.entry, first_of(member).head, query, rows, key, p_.visible(query + rows - 1, key)};
          if (tile.columns > 0) add(tile, region, {of_queries[row], of_queries.stride});
        }
      }
      if (region.for_keys) finish_block(block);
    }
    for (int64_t member = 0; member < members && region.for_queries; ++member)
      of_queries_.close(first_of(member), count, member * count);
  }

 private:
  Rows<T> weights() const { return {tiles_.data<T>(), kTileStride}; }
  Rows<T> slopes() const { return {weights()[band_], kTileStride}; }

  void take_block(Place block, int64_t columns, bool for_queries) {
    const Matrix<T> keys = keys_.read(block, columns).from(0);
    if (for_queries) by_keys_.set(keys, columns, p_.features);
    by_flipped_keys_.set(keys.transposed(), p_.features, columns);
    by_flipped_values_.set(values_.read(block, columns).from(0).transposed(), p_.value_features, columns);
  }

  void finish_block(Place block) const {
    const int64_t count = std::min(kBlockKeys, p_.keys - block.row);
    for (int64_t unseen = begun_keys_; unseen < count; ++unseen) {
      std::fill_n(of_keys_.open(block)[unseen], p_.features, 0);
      std::fill_n(of_values_.open(block)[unseen], p_.value_features, 0);
    }
    of_keys_.close(block, count);
    of_values_.close(block, count);
  }

  void add(const Tile& tile, const Region& region, Rows<T> of_queries) {
    const Rows<T> queries = queries_.read(tile.place(), tile.rows);
    const Rows<T> grads = grads_.read(tile.place(), tile.rows);
    const Rows<T> outputs = outputs_.read(tile.place(), tile.rows);
    for (int64_t row = 0; row < tile.rows;) {
      const Tile stair = p_.stair(tile, row);
      for (const int64_t top = row; row < top + stair.rows;) {
        const Tile strip = stair.strip(row - top);
        if (strip.columns > 0) {
          differentiate_strip(strip, row, queries, grads, outputs);
          p_.fetch_ahead(p_.key, strip);
          if (region.for_queries) {
            by_keys_.multiply(slopes().from(row), strip.rows, 0, strip.columns, p_.features, of_queries[row],
                              of_queries.stride, tile.key > 0);
          }
        }
        row += strip.rows;
      }
    }
    if (!region.for_keys) return;
    const Place block{tile.entry, region.group, tile.key};
    add_to_keys(tile, weights(), grads, p_.value_features, of_values_.open(block));
    add_to_keys(tile, slopes(), queries, p_.features, of_keys_.open(block));
    begun_keys_ = std::max(begun_keys_, tile.columns);
  }

  /// Fills the strip's rows of the two tiles. It starts at row `first` of the band.
  void differentiate_strip(const Tile& strip, int64_t first, Rows<T> queries, Rows<T> grads, Rows<T> outputs) const {
    const int64_t padded = by_flipped_keys_.padded(strip.columns);
    p_.fetch_ahead(p_.query, strip);
    p_.fetch_ahead(p_.value, strip);
    by_flipped_keys_.multiply(queries.from(first), strip.rows, 0, p_.features, padded, weights()[first], kTileStride,
                              false);
    p_.fetch_ahead(arrays_.grad, strip);
    p_.fetch_ahead(arrays_.output, strip);
    by_flipped_values_.multiply(grads.from(first), strip.rows, 0, p_.value_features, padded, slopes()[first],
                                kTileStride, false);
    for (int64_t row = first; row < first + strip.rows; ++row) {
      // The weighted mean of the weights' gradients is the product of the output and its gradient.
      const T mean = p_.kernels.dot(grads[row], outputs[row], p_.value_features);
      differentiate_row(strip, row - first, weights()[row], slopes()[row], mean);
    }
  }

  /// Adds the product of the transposed `scores` and `band`. A key takes the queries from the first stair that sees it.
  void add_to_keys(const Tile& tile, Rows<T> scores, Rows<T> band, int64_t features, Rows<T> sums) {
    by_band_.set(band.from(0), tile.rows, features);
    for (int64_t row = 0, key = 0; key < tile.columns;) {
      const Tile stair = p_.stair(tile, row);
      if (stair.columns > key) {
        by_band_.multiply({scores[row] + key, 1, kTileStride}, stair.columns - key, row, tile.rows - row, features,
                          sums[key], sums.stride, begun_keys_ > 0);
      }
      row += stair.rows;
      key = stair.columns;
    }
  }

  /// Leaves the weights as they met the values, and the gradients of the products of queries and keys.
  void differentiate_row(const Tile& tile, int64_t row, T* weights, T* slopes, T mean) const {
    const int64_t number = p_.row_number(tile.place(row));
    const Statistics<T>& statistics = arrays_.statistics[number];
    alignas(kAlignment) std::array<uint32_t, kBlockKeys> words;
    if (p_.dropout.is_active()) {
      p_.dropout.draw(words.data(), number, tile.key, tile.columns);
      p_.dropout.apply(slopes, words.data(), tile.columns);
    }
    p_.finish_row(weights, tile, row);
    p_.kernels.differentiate(weights, slopes, statistics.largest, statistics.denominator, mean, p_.scale, tile.columns);
    if (p_.dropout.is_active()) p_.dropout.apply(weights, words.data(), tile.columns);
  }

  const Problem<T>& p_;
  const Arrays<T>& arrays_;
  int64_t band_;
  Window<T> queries_, grads_, outputs_, keys_, values_, of_queries_, of_keys_, of_values_;
  Factor<T> by_flipped_keys_, by_flipped_values_, by_keys_, by_band_;
  Allocation tiles_;
  int64_t begun_keys_ = 0;  ///< how many of the block have sums so far
};

template <class T>
void differentiate(TensorList results, Args args) {
  const Problem<T> p(args);
  const DenseInput statistics(args[10].tensor(), dtype_of<T>);
  const Arrays<T> arrays{Heads(args[8].tensor()), Heads(args[9].tensor()), Heads(results[0]),
                         Heads(results[1]),       Heads(results[2]),       statistics.data<Statistics<T>>()};
  const int64_t groups = p.entries * p.groups;
  const int64_t cost = 2 * p.cost(p.queries) * (p.heads / p.groups);
  // No two threads may add to one gradient, so a task is a whole group of heads. If that leaves half of the threads
  // idle, keys and queries get tasks of their own. Those take seven products for five, and give the same bits.
  const int64_t blocks = ceil_div(p.keys, kBlockKeys);
  const bool splits = 2 * groups <= available_threads() && blocks > 1;
  const int64_t length = splits ? std::min(p.queries, 3 * kBandQueries) : p.queries;
  const int64_t parts = splits ? blocks + ceil_div(p.queries, length) : 1;
  const auto region_of = [&](int64_t task) -> Region {
    const int64_t entry = task / parts / p.groups;
    const int64_t group = task / parts % p.groups;
    const int64_t part = task % parts;
    if (!splits) return {entry, group, 0, p.queries, 0, p.keys, true, true};
    if (part < blocks) return {entry, group, 0, p.queries, part * kBlockKeys, (part + 1) * kBlockKeys, false, true};
    const int64_t first = (parts - 1 - part) * length;
    return {entry, group, first, std::min(first + length, p.queries), 0, p.keys, true, false};
  };
  share_tasks(groups * parts, grain_for(cost / parts), [&](Tasks& tasks) {
    Gradients<T> pass(p, arrays, length);
    while (const auto task = tasks.next()) pass.run(region_of(*task));
  });
}

const KernelFamily family([] {
  implement(ops::attention_backward, [](const Launch& launch, Args args) {
    visit_floating(launch.results[0].dtype(), [&]<class T>() { differentiate<T>(launch.results, args); });
  });
});

}  // namespace
}  // namespace rushlight::cpu::attention
