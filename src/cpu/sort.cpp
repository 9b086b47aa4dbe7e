#include "ops/sort.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <span>

#include "core/threads.h"
#include "cpu/backend.h"
#include "cpu/convert.h"
#include "ops/sum.h"

namespace rushlight::cpu {
namespace {

// From this many entries on, a radix sort beats comparing them.
constexpr int64_t kRadixFrom = 64;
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

/// The entries of rank `first` and the next ones, `count` in all. They start in the order of their indices.
std::span<Entry> by_rank(std::span<Entry> entries, std::span<Entry> spare, int64_t first, int64_t count) {
  const int64_t length = std::ssize(entries);
  const auto end = entries.begin() + first + count;
  if ((first + count) * kHeapRatio < length) {
    std::partial_sort(entries.begin(), end, entries.end());
  } else if (count >= kRadixFrom) {
    entries = radix_sort(entries, spare);
  } else {
    if (end != entries.end() || first > 0) std::nth_element(entries.begin(), end - 1, entries.end());
    if (count > 1) std::sort(entries.begin(), end);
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
    visit_compute(dtype_, [&]<class T>() {
      const Plane numbers{reinterpret_cast<std::byte*>(spare.data()), sizeof(T), 0};
      converter(dtype_of<T>, dtype_)(numbers, lines.input, 1, length_);
      for (int64_t i = 0; i < length_; ++i) {
        T number;
        std::memcpy(&number, numbers.data + i * sizeof(T), sizeof(T));
        entries[i] = {key_of(number) ^ flip_, i};
      }
    });
    const std::span ranked = by_rank(entries, spare, first, count);
    visit_bits(dtype_, [&]<class Bits>() {
      for (int64_t i = 0; i < count; ++i) {
        lines.values.at<Bits>(0, i) = lines.input.at<Bits>(0, ranked[i].index);
        lines.indices.at<int64_t>(0, i) = ranked[i].index;
      }
    });
  }

 private:
  static int64_t bytes_for(int64_t length) {
    int64_t bytes = 0;
    check<ErrorKind::OutOfMemory>(!__builtin_mul_overflow(length, 2 * sizeof(Entry), &bytes),
                                  "there is not enough memory to sort ", length, " elements");
    return bytes;
  }

  DType dtype_;
  int64_t length_;
  uint64_t flip_;
  Allocation memory_;
};

/// Fills `values` and `indices`, which have the input's rank, with the elements from rank `first` on.
void rank_lines(const Tensor& values, const Tensor& indices, const Tensor& input, int64_t dim, int64_t first,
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

const KernelFamily family([] {
  implement(ops::sort, [](const Launch& launch, const Tensor& input, int64_t dim, bool descending) {
    rank_lines(launch.results[0], launch.results[1], input, dim, 0, descending);
  });
  implement(ops::topk, [](const Launch& launch, const Tensor& input, int64_t /*k*/, int64_t dim, bool largest) {
    rank_lines(launch.results[0], launch.results[1], input, dim, 0, largest);
  });
  implement(ops::kthvalue, [](const Launch& launch, const Tensor& input, int64_t k, int64_t dim) {
    const Dims shape = ops::reduced_shape(input.sizes(), DimSet({dim}, input.dim()), true);
    const auto with_dim = [&](const Tensor& result) { return result.alias(shape, contiguous_strides(shape), 0); };
    rank_lines(with_dim(launch.results[0]), with_dim(launch.results[1]), input, dim, k - 1, false);
  });
});

}  // namespace
}  // namespace rushlight::cpu
