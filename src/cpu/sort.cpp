#include "ops/sort.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <span>

#include "core/threads.h"
#include "cpu/backend.h"
#include "cpu/convert.h"
#include "cpu/dense.h"
#include "cpu/innermost.h"
#include "ops/ranking.h"

namespace rushlight::cpu {
namespace {

// Up to this many entries, comparing each with every other beats sorts that branch on what they find.
constexpr int64_t kShortLine = 64;
// Up to this many, the best entries so far are kept in order as a line goes by.
constexpr int64_t kFewRanks = 64;
// A selection narrows the entries down to this many, which cost less to sort than another table of counts.
constexpr int64_t kFewCandidates = 16;
// A heap finds the first few entries fastest, as long as they are fewer than one in this many.
constexpr int64_t kHeapRatio = 64;
// The work for one element, where an addition is 1.
constexpr int64_t kCost = 32;

struct Entry {
  uint64_t key;
  int64_t index;

  bool operator<(const Entry& other) const { return key != other.key ? key < other.key : index < other.index; }
};

/// An unsigned integer that ranks as `value` does, with every NaN last and both zeros equal.
template <class T>
uint64_t key_of(T value) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  constexpr Bits kSign = Bits{1} << (8 * sizeof(T) - 1);
  if constexpr (std::is_integral_v<T>) {
    return static_cast<Bits>(value) ^ kSign;
  } else {
    const auto bits = std::bit_cast<Bits>(value + 0);  // -0 + 0 is +0
    const Bits key = bits ^ ((0 - bits / kSign) | kSign);
    return std::isnan(value) ? static_cast<Bits>(~Bits{0}) : key;
  }
}

/// Sorts stably by key, a byte at a time. The result is in `entries` or in `spare`, whichever is returned.
std::span<Entry> radix_sort(std::span<Entry> entries, std::span<Entry> spare) {
  uint64_t varying = 0;
  for (const Entry& entry : entries) varying |= entry.key ^ entries[0].key;
  for (uint64_t shift = 0; shift < 64; shift += 8) {
    const auto digit = [shift](uint64_t key) { return static_cast<uint8_t>(key >> shift); };
    if (digit(varying) == 0) continue;
    std::array<size_t, 256> next{};
    for (const Entry& entry : entries) ++next[digit(entry.key)];
    size_t start = 0;
    for (size_t& slot : next) start += std::exchange(slot, start);
    for (const Entry& entry : entries) spare[next[digit(entry.key)]++] = entry;
    std::swap(entries, spare);
  }
  return entries;
}

/// Sorts stably into `spare`, by counting for each entry those that go before it.
std::span<Entry> enumeration_sort(std::span<Entry> entries, std::span<Entry> spare) {
  for (size_t i = 0; i < entries.size(); ++i) {
    const uint64_t key = entries[i].key;
    size_t rank = i;
    for (size_t j = 0; j < i; ++j) rank -= static_cast<size_t>(key < entries[j].key);
    for (size_t j = i + 1; j < entries.size(); ++j) rank += static_cast<size_t>(entries[j].key < key);
    spare[rank] = entries[i];
  }
  return spare;
}

/// The entry that a stable sort would put at `rank`. Each round counts the keys in 256 equal parts of their range, and
/// keeps the part that holds the rank, so there are at most eight rounds and no branch depends on a key.
Entry radix_select(std::span<Entry> entries, std::span<Entry> spare, int64_t rank) {
  while (std::ssize(entries) > kFewCandidates) {
    uint64_t low = entries[0].key;
    uint64_t high = low;
    for (const Entry& entry : entries) {
      low = std::min(low, entry.key);
      high = std::max(high, entry.key);
    }
    if (low == high) return entries[rank];
    const uint64_t shift = std::bit_width((high - low) >> 8U);
    std::array<int64_t, 256> counts{};
    for (const Entry& entry : entries) ++counts[(entry.key - low) >> shift];
    uint64_t part = 0;
    for (; rank >= counts[part]; ++part) rank -= counts[part];
    size_t kept = 0;
    for (const Entry entry : entries) {
      entries[kept] = entry;
      kept += static_cast<size_t>((entry.key - low) >> shift == part);
    }
    entries = entries.first(kept);
  }
  return enumeration_sort(entries, spare)[rank];
}

/// Fills `best` with the entries that rank first. Most numbers cost one comparison, with the last of those so far.
template <bool Descending, class T>
void keep_best(std::span<Entry> best, const T* numbers, int64_t length) {
  const int64_t count = std::ssize(best);
  const auto entry = [&](int64_t i) { return Entry{Descending ? ~key_of(numbers[i]) : key_of(numbers[i]), i}; };
  const auto insert = [&](Entry newcomer, int64_t place) {
    for (; place > 0 && newcomer.key < best[place - 1].key; --place) best[place] = best[place - 1];
    best[place] = newcomer;
  };
  for (int64_t i = 0; i < count; ++i) insert(entry(i), i);
  T last = numbers[best.back().index];
  for (int64_t i = count; i < length; ++i) {
    // A NaN on either side gets past this test, and the keys decide.
    if (Descending ? numbers[i] <= last : numbers[i] >= last) continue;
    if (entry(i).key >= best.back().key) continue;
    insert(entry(i), count - 1);
    last = numbers[best.back().index];
  }
}

/// The entries of rank `first` and the next ones, `count` in all. They start in the order of their indices.
std::span<Entry> by_rank(std::span<Entry> entries, std::span<Entry> spare, int64_t first, int64_t count) {
  const int64_t length = std::ssize(entries);
  const auto end = entries.begin() + first + count;
  if (length <= kShortLine) {
    entries = enumeration_sort(entries, spare);
  } else if (count == 1) {
    entries[first] = radix_select(entries, spare, first);
  } else if ((first + count) * kHeapRatio < length) {
    std::partial_sort(entries.begin(), end, entries.end());
  } else {
    entries = radix_sort(entries, spare);
  }
  return entries.subspan(first, count);
}

/// One line of each operand: `Plane::column_step` leads along it.
struct Lines {
  Plane input;
  Plane values;
  Plane indices;
};

/// Ranks lines of one length, one after another, in memory that it keeps for the purpose.
class Ranker {
 public:
  Ranker(DType dtype, int64_t length, bool descending)
      : dtype_(dtype), length_(length), flip_(descending ? ~uint64_t{0} : 0), memory_(bytes_for(length)) {}

  void rank(const Lines& lines, int64_t first, int64_t count) const {
    const std::span entries(reinterpret_cast<Entry*>(memory_.data()), length_);
    const std::span spare(entries.data() + length_, length_);
    const std::span ranked = visit_compute(dtype_, [&]<class T>() {
      const T* numbers = numbers_of<T>(lines.input);
      if (first + count <= kFewRanks && 4 * (first + count) < length_) {
        const std::span best = entries.first(first + count);
        (flip_ != 0 ? keep_best<true, T> : keep_best<false, T>)(best, numbers, length_);
        return best.subspan(first);
      }
      for (int64_t i = 0; i < length_; ++i) entries[i] = {key_of(numbers[i]) ^ flip_, i};
      return by_rank(entries, spare, first, count);
    });
    visit_bits(dtype_, [&]<class Bits>() {
      for (int64_t i = 0; i < count; ++i) {
        lines.values.at<Bits>(0, i) = lines.input.at<Bits>(0, ranked[i].index);
        lines.indices.at<int64_t>(0, i) = ranked[i].index;
      }
    });
  }

 private:
  template <class T>
  const T* numbers_of(const Plane& line) const {
    if (dtype_ == dtype_of<T> && line.column_step == sizeof(T)) return &line.at<T>(0, 0);
    const Plane copy{memory_.data() + 2 * sizeof(Entry) * length_, sizeof(T), 0};
    converter(dtype_of<T>, dtype_)(copy, line, 1, length_);
    return &copy.at<T>(0, 0);
  }

  static int64_t bytes_for(int64_t length) {
    int64_t bytes = 0;
    check<ErrorKind::OutOfMemory>(!__builtin_mul_overflow(length, 2 * sizeof(Entry) + sizeof(double), &bytes),
                                  "there is not enough memory to sort ", length, " elements");
    return bytes;
  }

  DType dtype_;
  int64_t length_;
  uint64_t flip_;
  Allocation memory_;
};

void rank_each_line(const Tensor& values, const Tensor& indices, const Tensor& input, int64_t dim, int64_t first,
                    bool descending) {
  const std::array accesses{Access::read(input), Access::write(values), Access::write(indices)};
  const std::array dtypes{input.dtype(), values.dtype(), indices.dtype()};
  const int64_t length = input.size(dim);
  const int64_t count = values.size(dim);
  dim = wrap_dim(dim, input.dim());
  Dims starts(input.sizes());
  if (input.dim() > 0) starts[dim] = 1;
  const auto operand = [&](int i) { return Strided(accesses[i].data(), starts, accesses[i].strides(), dtypes[i]); };
  const auto rank_tile = [&](const Loop::Tile& tile) {
    const Ranker ranker(input.dtype(), length, descending);
    for (int64_t row = 0; row < tile.rows; ++row) {
      for (int64_t column = 0; column < tile.columns; ++column) {
        const auto line = [&](int i) {
          const int64_t stride = input.dim() > 0 ? accesses[i].strides()[dim] : 0;
          return Plane{&tile.planes[i].at<std::byte>(row, column), stride * itemsize(dtypes[i]), 0};
        };
        ranker.rank({line(0), line(1), line(2)}, first, count);
      }
    }
  };
  const int64_t cost = kCost * std::min(length, kGrain);
  Loop(starts, {operand(0), operand(1), operand(2)}).for_each_tile(grain_for(cost), rank_tile, cost);
}

/// The tensor, or else a new one whose lines are dense, if its own would use one element of each cache line.
Tensor with_close_lines(const Tensor& tensor, int64_t dim) {
  if (tensor.numel() <= kGrain || tensor.size(dim) <= kShortLine) return tensor;
  dim = wrap_dim(dim, tensor.dim());
  const bool is_close = Access::read(tensor).strides()[dim] * tensor.itemsize() < int64_t{kAlignment};
  return is_close ? tensor : empty_with_innermost(tensor, dim);
}

/// Fills `values` and `indices`, which have the input's rank, with the elements from rank `first` on.
void rank_lines(const Tensor& values, const Tensor& indices, const Tensor& input, int64_t dim, int64_t first,
                bool descending) {
  const Tensor lines = with_close_lines(input, dim);
  if (!lines.is(input)) copy_elements(lines, input);
  const Tensor ranked = with_close_lines(values, dim);
  const Tensor places = with_close_lines(indices, dim);
  rank_each_line(ranked, places, lines, dim, first, descending);
  if (!ranked.is(values)) copy_elements(values, ranked);
  if (!places.is(indices)) copy_elements(indices, places);
}

void order_rows(const Tensor& out, const Tensor& matrix) {
  const int64_t width = matrix.size(1);
  const Tensor keys = Tensor::empty(matrix.sizes(), DType::UInt64);
  auto* key = keys.data<uint64_t>();
  visit_compute(matrix.dtype(), [&]<class T>() {
    const DenseInput values(matrix, dtype_of<T>);
    std::transform(values.data<T>(), values.data<T>() + matrix.numel(), key, key_of<T>);
  });
  const std::span order(out.data<int64_t>(), out.numel());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [key, width](int64_t a, int64_t b) {
    const auto [in_a, in_b] = std::mismatch(key + a * width, key + (a + 1) * width, key + b * width);
    return in_a == key + (a + 1) * width ? a < b : *in_a < *in_b;
  });
}

const KernelFamily family([] {
  implement(ops::row_order, order_rows);
  ops::implement_ranking<rank_lines>(implement);
});

}  // namespace
}  // namespace rushlight::cpu
