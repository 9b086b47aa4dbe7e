#include <cmath>

#include "core/tasks.h"
#include "cpu/attention/problem.h"
#include "cpu/backend.h"
#include "cpu/dense.h"
#include "ops/attention.h"

namespace rushlight::cpu::attention {
namespace {

// A task packs every block of keys for its queries. It has at most the first number of them, and a multiple of the
// second unless it is the last.
constexpr int64_t kChunkQueries = 96 * kTileRows;
constexpr int64_t kChunkUnit = 8 * kTileRows;

/// One thread's part of the pass.
template <class T>
class Forward {
 public:
  Forward(const Problem<T>& problem, const Heads& output, Statistics<T>* statistics, int64_t chunk)
      : p_(problem),
        statistics_(statistics),
        queries_(p_.query, chunk),
        keys_(p_.key, p_.block()),
        values_(p_.value, p_.block()),
        sums_(output, chunk),
        by_keys_(p_.queries, p_.features, p_.block()),
        by_values_(p_.queries, p_.block(), p_.value_features),
        scores_(Allocation::of<T>(kTileRows * kTileStride)) {}

  void run(Place first, int64_t count) {
    const Rows<T> queries = queries_.read(first, count);
    const Rows<T> sums = sums_.open(first);
    const int64_t last = first.row + count - 1;
    for (int64_t key = 0; p_.visible(last, key) > 0; key += kBlockKeys) {
      const int64_t columns = p_.visible(last, key);
      const Place block{first.entry, p_.group_of(first.head), key};
      by_keys_.set(keys_.read(block, columns).from(0).transposed(), p_.features, columns);
      by_values_.set(values_.read(block, columns).from(0), columns, p_.value_features);
      for (int64_t row = 0; row < count;) {
        Tile tile = Tile{first.entry, first.head, first.row, count, key, 0}.strip(row);
        tile.columns = p_.visible(tile.query + tile.rows - 1, key);
        if (tile.columns > 0) add(tile, queries.from(row), {sums[row], sums.stride});
        row += tile.rows;
      }
    }
    Statistics<T>* totals = statistics_ + p_.row_number(first);
    for (int64_t row = 0; row < count; ++row) {
      totals[row] = {totals[row].shift(), totals[row].denominator == 0 ? 0 : 1 / totals[row].denominator};
      p_.kernels.rescale(sums[row], totals[row].denominator, p_.value_features);
    }
    sums_.close(first, count);
  }

 private:
  void add(const Tile& tile, Matrix<T> queries, Rows<T> sums) const {
    const Rows<T> scores{scores_.data<T>(), kTileStride};
    Statistics<T>* const running = statistics_ + p_.row_number(tile.place());
    p_.fetch_ahead(p_.query, tile);
    by_keys_.multiply(queries, tile.rows, 0, p_.features, by_keys_.padded(tile.columns), scores.data, kTileStride,
                      false);
    p_.fetch_ahead(p_.key, tile);
    // A loop of its own, so that the exponentials need not wait for their row's maximum.
    for (int64_t row = 0; row < tile.rows; ++row) {
      const T largest = p_.finish_row(scores[row], tile, row);
      if (tile.key == 0) {
        running[row] = {largest, 0};
      } else if (largest > running[row].largest) {
        const T factor = std::exp(running[row].largest - largest);
        running[row] = {largest, running[row].denominator * factor};
        p_.kernels.rescale(sums[row], factor, p_.value_features);
      }
    }
    for (int64_t row = 0; row < tile.rows; ++row) {
      running[row].denominator += p_.kernels.exponentiate(scores[row], running[row].shift(), tile.columns);
      if (p_.dropout.is_active()) {
        alignas(kAlignment) std::array<uint32_t, kBlockKeys> words;
        p_.dropout.draw(words.data(), p_.row_number(tile.place(row)), tile.key, tile.columns);
        p_.dropout.apply(scores[row], words.data(), tile.columns);
      }
    }
    p_.fetch_ahead(p_.value, tile);
    by_values_.multiply(scores.from(0), tile.rows, 0, tile.columns, p_.value_features, sums.data, sums.stride,
                        tile.key > 0);
  }

  const Problem<T>& p_;
  Statistics<T>* statistics_;
  Window<T> queries_, keys_, values_, sums_;
  Factor<T> by_keys_, by_values_;
  Allocation scores_;
};

template <class T>
void attend(TensorList results, Args args) {
  const Problem<T> problem(args);
  const Heads output(results[0]);
  auto* statistics = results[1].data<Statistics<T>>();
  const int64_t heads = problem.entries * problem.heads;
  // The length of chunks changes no bit of a result, so it may follow the number of threads.
  const int64_t wanted = std::max(ceil_div(problem.queries, kChunkQueries), ceil_div(available_threads(), heads));
  const int64_t length = std::min(problem.queries, round_up(ceil_div(problem.queries, wanted), kChunkUnit));
  const int64_t chunks = ceil_div(problem.queries, length);
  share_tasks(heads * chunks, grain_for(problem.cost(length)), [&](Tasks& tasks) {
    Forward<T> pass(problem, output, statistics, length);
    while (const auto task = tasks.next()) {
      // The late chunks come first, because with a causal mask they are more work.
      const int64_t first = (chunks - 1 - *task % chunks) * length;
      const int64_t head = *task / chunks;
      pass.run({head / problem.heads, head % problem.heads, first}, std::min(length, problem.queries - first));
    }
  });
}

template <class T>
void write_dropout_factors(const Tensor& out, const Tensor& seed, double p) {
  const int64_t columns = out.size(-1);
  const Dropout<T> dropout(seed, p, columns);
  const DenseOutput factors(out, dtype_of<T>);
  parallel_for(out.numel() / columns, grain_for(4 * columns), [&](int64_t begin, int64_t end) {
    alignas(kAlignment) std::array<uint32_t, kBlockKeys> words;
    for (int64_t row = begin; row < end; ++row) {
      T* values = factors.data<T>() + row * columns;
      std::fill_n(values, columns, 1);
      for (int64_t i = 0; i < columns && dropout.is_active(); i += kBlockKeys) {
        dropout.draw(words.data(), row, i, std::min(kBlockKeys, columns - i));
        dropout.apply(values + i, words.data(), std::min(kBlockKeys, columns - i));
      }
    }
  });
  factors.finish();
}

const KernelFamily family([] {
  implement(ops::attention, [](const Launch& launch, Args args) {
    visit_floating(launch.results[0].dtype(), [&]<class T>() { attend<T>(launch.results, args); });
  });
  implement(ops::attention_dropout, [](const Tensor& out, const Tensor& seed, Ints /*size*/, double p) {
    visit_floating(out.dtype(), [&]<class T>() { write_dropout_factors<T>(out, seed, p); });
  });
});

}  // namespace
}  // namespace rushlight::cpu::attention
