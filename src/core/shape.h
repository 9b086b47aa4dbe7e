#pragma once

#include <cstdint>

#include "core/error.h"
#include "core/small_vector.h"

namespace rushlight {

/// Sizes, strides or dimension numbers: `Dims` owns them, `Ints` borrows them.
using Dims = SmallVector<int64_t, 6>;
using Ints = List<int64_t>;

/// So that a set of dimensions fits one word.
inline constexpr int64_t kMaxDims = 64;

enum class MemoryFormat : uint8_t { Preserve, Contiguous, ChannelsLast, ChannelsLast3d };
/// As Python spells it.
const char* format_name(MemoryFormat format);

inline bool operator==(Ints a, Ints b) {
  if (a.size() != b.size()) return false;
  for (int64_t i = 0; i < a.size(); ++i) {
    if (a[i] != b[i]) return false;
  }
  return true;
}

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

inline int64_t product(Ints sizes) {
  int64_t result = 1;
  for (const int64_t size : sizes) result *= size;
  return result;
}

/// The element count of a shape that came from a user. Raises for negative sizes and for overflow.
int64_t checked_numel(Ints sizes);

/// Turns a dimension that may count from the end into 0..rank-1. A 0-d tensor accepts 0 and -1.
inline int64_t wrap_dim(int64_t dim, int64_t rank) {
  const int64_t count = rank > 0 ? rank : 1;
  check<ErrorKind::Index>(dim >= -count && dim < count, "Dimension out of range: expected ", -count, " to ", count - 1,
                          ", but got ", dim);
  return dim < 0 ? dim + count : dim;
}

/// A set of a tensor's dimensions.
class DimSet {
 public:
  DimSet() = default;
  /// Wraps negative dimensions, and raises if one is named twice.
  DimSet(Ints dims, int64_t rank);
  /// As reductions read their argument: an empty list means every dimension.
  static DimSet or_all(Ints dims, int64_t rank);

  bool contains(int64_t dim) const { return ((bits_ >> static_cast<uint64_t>(dim)) & 1U) != 0; }
  void insert(int64_t dim) { bits_ |= uint64_t{1} << static_cast<uint64_t>(dim); }

 private:
  uint64_t bits_ = 0;
};

/// Widens `shape` so that `other` broadcasts to it, or raises.
void broadcast_with(Dims& shape, Ints other);
bool broadcasts_to(Ints from, Ints to);

/// Repeats a single value `count` times, as `stride=2` stands for `(2, 2)`. `name` is for the error.
Dims per_dimension(const char* name, Ints values, int64_t count);

Dims contiguous_strides(Ints sizes);
/// Dense strides with dimension 1 innermost, for any rank from 2.
Dims channels_last_strides(Ints sizes);
/// Raises if `format` does not suit the rank.
Dims strides_for(Ints sizes, MemoryFormat format);
/// Dense strides that keep the order of `model`'s.
Dims dense_strides_like(Ints sizes, Ints model);

/// Whether two sets of strides address the same elements. Strides of dimensions of size 1 do not matter.
bool same_strides(Ints sizes, Ints a, Ints b);
/// Whether the elements fill a block of memory exactly, in any order.
bool is_dense(Ints sizes, Ints strides);
/// False only when no two elements can share an address.
bool may_overlap_itself(Ints sizes, Ints strides);
/// The distance from the first element to one past the last; 0 without elements. Raises on overflow.
int64_t extent(Ints sizes, Ints strides);

}  // namespace rushlight
