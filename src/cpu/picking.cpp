// The strided loop walks three operands over the picked shape: an index, the listed elements (the result, or the
// values), and the indexed tensor, whose indexed dimensions stand still. Where the index is constant along a row, the
// row is an ordinary run of memory. Several indices are first merged into one, of byte offsets.
#include "cpu/picking.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "core/complex.h"
#include "core/threads.h"
#include "cpu/convert.h"
#include "cpu/dense.h"
#include "cpu/innermost.h"

namespace rushlight::cpu {
namespace {

using ops::Picking;

// Threads that divide a dimension each get at least this many bytes of it. Adding rows of 4 kB, two threads with half
// of each row were slower than one: 5.0 against 3.0 ms for 8,192 rows.
constexpr int64_t kNarrowestShare = 8192;
// Threads that divide the places all read the whole index, so there is at most one for this many bytes of a row.
constexpr int64_t kRunForAThread = 128;
// The bytes of the narrowest vector.
constexpr size_t kShortestRun = 16;
// Elements that are picked one by one from distant rows are first copied together, in strips that are this many bytes
// wide. Rows of 8 kB share a few cache sets, and scattering to 2,048 of them in place took 33 ms against 14 ms.
constexpr int64_t kStripWidth = 128;
// That pays if the rows span more than the second-level cache, as long as a strip is not much larger than it.
constexpr int64_t kCachedBytes = 512 << 10;
constexpr int64_t kLargestStrip = 4 * kCachedBytes;
// Enough for the offsets of small operations, which then allocate nothing.
constexpr int64_t kInlineOffsets = 32;

/// Turns the entries of an index into byte offsets. Each is checked as it is used, so that not even another thread
/// that changes the index can lead a kernel out of bounds.
struct Ruler {
  int64_t size = INT64_MAX;
  int64_t step = 1;
  int64_t dim = 0;
  Picking::Bounds bounds = Picking::Bounds::FromZero;

  int64_t offset_of(int64_t index) const {
    if (static_cast<uint64_t>(index) < static_cast<uint64_t>(size)) [[likely]] {
      return index * step;
    }
    if (bounds != Picking::Bounds::Wrapping || index >= 0 || index < -size) refuse(*this, index);
    return (index + size) * step;
  }
  /// Whether all are from 0 to `size - 1`. With no branch, this is vectorised.
  bool covers(const int64_t* indices, int64_t count) const {
    const auto last = static_cast<uint64_t>(size - 1);
    uint64_t signs = 0;
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) {
      const auto index = static_cast<uint64_t>(indices[i]);
      signs |= index | (last - index);
    }
    return static_cast<int64_t>(signs) >= 0;
  }
  [[noreturn, gnu::noinline]] static void refuse(Ruler ruler, int64_t index) {
    raise(ruler.bounds == Picking::Bounds::Elementwise ? ErrorKind::Runtime : ErrorKind::Index,
          {"index ", index, " is out of bounds for dimension ", ruler.dim, " with size ", ruler.size});
  }
};

using Apply = FunctionRef<void(const Loop::Tile&, Ruler)>;

/// Goes through a strip in the order of its index. Rows lie too far apart for the processor to fetch the next itself.
void apply_to_strip(Loop::Tile strip, Ruler ruler, Apply apply) {
  if (strip.planes[0].row_step < strip.planes[0].column_step) {
    std::swap(strip.rows, strip.columns);
    for (Plane& plane : strip.planes) std::swap(plane.row_step, plane.column_step);
    apply(strip, ruler);
    return;
  }
  constexpr int64_t kRowsAtOnce = 4;
  constexpr int64_t kRowsAhead = 12;
  Loop::Tile part = strip;
  for (int64_t first = 0; first < strip.rows; first += kRowsAtOnce) {
    for (int operand = 0; operand < 2; ++operand) {
      const Plane plane = strip.planes[operand];
      const int64_t bytes = std::min(strip.columns * plane.column_step, 2 * kStripWidth);
      for (int64_t row = first + kRowsAhead; row < std::min(first + kRowsAhead + kRowsAtOnce, strip.rows); ++row) {
        for (int64_t at = 0; at < bytes; at += kAlignment) __builtin_prefetch(plane.from(row, 0).data + at);
      }
      part.planes[operand] = plane.from(first, 0);
    }
    part.rows = std::min(kRowsAtOnce, strip.rows - first);
    apply(part, ruler);
  }
}

/// Where the picked elements of a tensor lie.
class Places {
 public:
  Places(const Tensor& tensor, const Access& access, const Picking& picking)
      : picking_(picking),
        first_(access.data()),
        dtype_(tensor.dtype()),
        strides_(picking.strides_over(access.strides())),
        index_strides_(picking.sizes.size(), 0) {
    SmallVector<Ruler, 4> rulers;
    for (int64_t dim = 0; dim < picking.indices.size(); ++dim) {
      if (!picking.indices[dim].defined()) continue;
      const int64_t step = tensor.size(dim) > 1 ? access.strides()[dim] * tensor.itemsize() : 0;
      rulers.push_back({tensor.size(dim), step, dim, picking.bounds});
    }
    if (rulers.size() == 1 && can_use_directly(picking.indices[rulers[0].dim])) {
      ruler_ = rulers[0];
      index_ = own_index_.emplace(Access::read(picking.indices[ruler_.dim])).data<int64_t>();
      std::ranges::copy(own_index_->strides(), index_strides_.begin() + picking.position);
    } else {
      merge(rulers);
    }
  }
  Places(const Places&) = delete;
  Places& operator=(const Places&) = delete;

  const Ruler& ruler() const { return ruler_; }
  Ints strides() const { return strides_; }

  /// Raises now what a loop would raise halfway.
  void check_all() const {
    if (!own_index_) return;
    const Loop loop(picking_.index_sizes, {{index_, picking_.index_sizes, own_index_->strides(), DType::Int64}});
    loop.for_each_tile(kGrain, [&](const Loop::Tile& tile) {
      const Ruler ruler = ruler_;
      for (int64_t row = 0; row < tile.rows; ++row) {
        const Plane entries = tile.planes[0].from(row, 0);
        if (entries.column_step == sizeof(int64_t) && ruler.covers(&entries.at<int64_t>(0, 0), tile.columns)) continue;
        for (int64_t i = 0; i < tile.columns; ++i) ruler.offset_of(tile.planes[0].at<int64_t>(row, i));
      }
    });
  }

  /// The loop over `shape`: the picked shape, or the part of it that starts at `start` along `dim`.
  Loop loop(Ints shape, const void* listed, Ints listed_strides, int64_t dim = -1, int64_t start = 0) const {
    const auto operand = [&](const void* data, Ints strides, DType dtype) {
      const int64_t skipped = dim >= 0 ? start * strides[dim] * itemsize(dtype) : 0;
      return Strided(static_cast<const std::byte*>(data) + skipped, shape, strides, dtype);
    };
    return {shape,
            {operand(index_, index_strides_, DType::Int64), operand(listed, listed_strides, dtype_),
             operand(first_, strides_, dtype_)}};
  }

  /// Runs `apply` on a dense copy of each strip, if that pays. Threads take whole strips, and meet each one's elements
  /// in order.
  bool try_in_strips(const void* listed, Ints listed_strides, bool writes, Apply apply) const {
    const bool is_elementwise = picking_.bounds == Picking::Bounds::Elementwise;
    if (product(picking_.sizes) <= kGrain || !own_index_ || (!is_elementwise && picking_.index_sizes.size() != 1))
      return false;
    const int64_t along = is_elementwise ? ruler_.dim : picking_.position;
    const int64_t across = across_strips(along, listed_strides);
    if (across < 0) return false;
    const int64_t size = itemsize(dtype_);
    const int64_t width = kStripWidth / size;
    Dims strips(picking_.sizes);
    strips[along] = 1;
    strips[across] = ceil_div(strips[across], width);
    const Converter copy(dtype_, dtype_);
    parallel_for(product(strips), grain_for(ruler_.size * width), [&](int64_t begin, int64_t end) {
      const Allocation memory(ruler_.size * kStripWidth);
      const Plane dense{memory.data(), size, kStripWidth};
      for (int64_t strip = begin; strip < end; ++strip) {
        Dims corner(strips);
        for (int64_t d = strips.size() - 1, rest = strip; d >= 0; rest /= strips[d--]) corner[d] = rest % strips[d];
        corner[across] *= width;
        const auto plane = [&](const void* data, Ints strides, int64_t bytes) {
          const int64_t skipped = std::inner_product(corner.begin(), corner.end(), strides.begin(), int64_t{0});
          auto* start = static_cast<std::byte*>(const_cast<void*>(data)) + skipped * bytes;
          return Plane{start, strides[across] * bytes, strides[along] * bytes};
        };
        const Loop::Tile tile{picking_.sizes[along],
                              std::min(width, picking_.sizes[across] - corner[across]),
                              {plane(index_, index_strides_, sizeof(int64_t)), plane(listed, listed_strides, size),
                               Plane{dense.data, size, 0}}};
        Plane rows = plane(first_, strides_, size);
        rows.row_step = ruler_.step;
        copy(dense, rows, ruler_.size, tile.columns);
        apply_to_strip(tile, {ruler_.size, kStripWidth, ruler_.dim, ruler_.bounds}, apply);
        if (writes) copy(rows, dense, ruler_.size, tile.columns);
      }
    });
    return true;
  }

  /// The dimension along which the indexed tensor has long runs that the listed elements would break up, or -1.
  int64_t broken_runs(Ints listed_strides) const {
    for (int64_t d = 0; d < strides_.size(); ++d) {
      const bool has_runs = strides_[d] == 1 && index_strides_[d] == 0;
      if (has_runs && std::min(picking_.sizes[d], listed_strides[d]) * itemsize(dtype_) >= kStripWidth) return d;
    }
    return -1;
  }

  /// The bytes that lie together in the indexed tensor and follow one entry of the index.
  int64_t run_bytes() const {
    int64_t run = 1;
    for (int64_t d = strides_.size() - 1; d >= 0 && index_strides_[d] == 0 && strides_[d] == run; --d)
      run *= picking_.sizes[d];
    return run * itemsize(dtype_);
  }

 private:
  /// The dimension to cut into strips, or -1 if neighbours in the loop lie close enough as they are.
  int64_t across_strips(int64_t along, Ints listed_strides) const {
    const Ints sizes = picking_.sizes;
    const int64_t size = itemsize(dtype_);
    if (ruler_.size > kLargestStrip / kStripWidth || 4 * sizes[along] < ruler_.size) return -1;
    const auto are_distant = [](int64_t count, int64_t step) {
      return step >= 4 * kStripWidth && count * step > kCachedBytes;
    };
    for (int64_t d = 0; d < sizes.size(); ++d) {
      if (sizes[d] * size < kStripWidth) continue;
      const bool jumps_between_rows = strides_[d] == 1 && index_strides_[d] != 0;
      if (jumps_between_rows && are_distant(ruler_.size, ruler_.step)) return d;
      const bool is_fill = listed_strides[d] == 0 && index_strides_[d] == 0;
      const bool is_transposed = ruler_.step == size && (listed_strides[d] == 1 || is_fill);
      if (is_transposed && are_distant(sizes[d], strides_[d] * size)) return d;
    }
    return -1;
  }

  /// The loop follows the index's order in memory. That must not reorder entries that can pick the same element.
  bool can_use_directly(const Tensor& index) const {
    const bool is_in_order = index.dim() <= 1 || (index.is_contiguous() && !index.storage().layout());
    return index.dtype() == DType::Int64 && (is_in_order || picking_.bounds == Picking::Bounds::Elementwise);
  }

  void merge(List<Ruler> rulers) {
    const Ints shape = picking_.index_sizes;
    const int64_t count = product(shape);
    std::ranges::copy(contiguous_strides(shape), index_strides_.begin() + picking_.position);
    if (count > kInlineOffsets) spilled_ = Allocation(checked_numel({count, sizeof(int64_t)}));
    int64_t* offsets = count > kInlineOffsets ? spilled_.data<int64_t>() : inline_.data();
    index_ = offsets;
    offsets[0] = 0;
    for (const Ruler& ruler : rulers) {
      const DenseInput dense(broadcast(picking_.indices[ruler.dim], shape), DType::Int64);
      const bool is_first = &ruler == rulers.begin();
      parallel_for(count, kGrain, [=, entries = dense.data<int64_t>()](int64_t begin, int64_t end) {
        const Ruler own = ruler;
        for (int64_t i = begin; i < end; ++i) offsets[i] = (is_first ? 0 : offsets[i]) + own.offset_of(entries[i]);
      });
    }
  }

  static Tensor broadcast(const Tensor& index, Ints shape) {
    if (index.numel() == product(shape)) return index;
    Dims strides(shape.size() - index.dim(), 0);
    for (int64_t d = 0; d < index.dim(); ++d) strides.push_back(index.sizes()[d] == 1 ? 0 : index.strides()[d]);
    return index.alias(shape, strides, index.offset());
  }

  const Picking& picking_;
  std::byte* first_;
  DType dtype_;
  Dims strides_;
  Ruler ruler_;
  const int64_t* index_ = nullptr;
  Dims index_strides_;
  std::optional<Access> own_index_;
  std::array<int64_t, kInlineOffsets> inline_;
  Allocation spilled_;
};

/// Calls `one(listed, placed)` for each element of a tile, or `run(listed, placed, count)` where both lie densely.
template <class T, class One, class Run>
void for_each_pair(const Loop::Tile& tile, const Ruler ruler, const One& one, const Run& run) {
  const Plane index = tile.planes[0];
  const Plane listed = tile.planes[1];
  const Plane placed = tile.planes[2];
  const int64_t columns = tile.columns;
  const bool has_runs = index.column_step == 0 && listed.column_step == sizeof(T) && placed.column_step == sizeof(T) &&
                        columns * sizeof(T) >= kShortestRun;
  const auto place = [&](int64_t row, int64_t column) {
    return reinterpret_cast<T*>(placed.data + row * placed.row_step + column * placed.column_step +
                                ruler.offset_of(index.at<int64_t>(row, column)));
  };
  for (int64_t row = 0; row < tile.rows; ++row) {
    if (has_runs) {
      run(&listed.at<T>(row, 0), place(row, 0), columns);
    } else if (index.column_step == 0) {
      const Plane line{reinterpret_cast<std::byte*>(place(row, 0)), placed.column_step, 0};
#pragma GCC unroll 4
      for (int64_t i = 0; i < columns; ++i) one(listed.at<T>(row, i), line.at<T>(0, i));
    } else if (index.column_step == sizeof(int64_t) && placed.column_step == 0) {
      // Gathering or scattering along the row, which has few enough pointers for the registers.
      const int64_t* entries = &index.at<int64_t>(row, 0);
      std::byte* line = placed.from(row, 0).data;
      std::byte* element = listed.from(row, 0).data;
#pragma GCC unroll 4
      for (int64_t i = 0; i < columns; ++i, element += listed.column_step)
        one(*reinterpret_cast<T*>(element), *reinterpret_cast<T*>(line + ruler.offset_of(entries[i])));
    } else {
#pragma GCC unroll 4
      for (int64_t i = 0; i < columns; ++i) one(listed.at<T>(row, i), *place(row, i));
    }
  }
}

/// Copies at least `kShortestRun` bytes. A short run takes a few moves, of which the last may overlap, and no call.
inline void copy_run(void* to, const void* from, size_t bytes) {
  if (bytes > 4 * kShortestRun) {
    std::memcpy(to, from, bytes);
    return;
  }
  const auto move = [&](size_t at) {
    std::memcpy(static_cast<std::byte*>(to) + at, static_cast<const std::byte*>(from) + at, kShortestRun);
  };
  move(0);
  if (bytes > 2 * kShortestRun) {
    move(kShortestRun);
    move(bytes - 2 * kShortestRun);
  }
  move(bytes - kShortestRun);
}

/// The strides that see `values` in the picked shape.
Dims strides_as_picked(const Tensor& values, const Access& access, int64_t rank) {
  Dims strides(rank, 0);
  for (int64_t i = 1; i <= std::min(rank, values.dim()); ++i) {
    if (values.size(-i) > 1) strides[rank - i] = access.strides()[values.dim() - i];
  }
  return strides;
}

/// Every thread goes through all rows, and takes those whose place hashes to it.
void apply_to_own_rows(const Loop::Tile& tile, Ruler ruler, int thread, int threads, Apply apply) {
  if (tile.planes[0].column_step != 0) {
    if (thread == 0) apply(tile, ruler);
    return;
  }
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  Loop::Tile one = tile;
  one.rows = 1;
  for (int64_t row = 0; row < tile.rows; ++row) {
    const uint64_t hash = static_cast<uint64_t>(ruler.offset_of(tile.planes[0].at<int64_t>(row, 0))) * kGoldenRatio;
    if (static_cast<int>((hash >> 32U) * threads >> 32U) != thread) continue;
    for (int operand = 0; operand < 3; ++operand) one.planes[operand] = tile.planes[operand].from(row, 0);
    apply(one, ruler);
  }
}

/// Runs `apply` over the picked elements so that those that coincide are met by one thread, in order. Threads divide a
/// dimension that no index touches, or if that is too narrow, the places that the index picks.
void update(const Tensor& target, const Picking& picking, const Tensor& values, Apply apply, bool is_new = false) {
  const Ints sizes = picking.sizes;
  const int64_t count = product(sizes);
  if (count == 0) return;
  const Access source = Access::read(values);
  // An index may share the target's storage and convert its layout, which must happen before the target is opened.
  for (const Tensor& index : picking.indices) {
    if (index.defined() && &index.storage() == &target.storage()) index.data();
  }
  const Access destination = Access::write(target);
  const Places places(target, destination, picking);
  if (!is_new) places.check_all();
  const Dims strides = strides_as_picked(values, source, sizes.size());
  const auto body = [&](const Loop::Tile& tile) { apply(tile, places.ruler()); };

  const bool may_overlap = count > kGrain && may_overlap_itself(target.sizes(), target.strides());
  if (!may_overlap && places.try_in_strips(source.data(), strides, true, apply)) return;

  int64_t shared = -1;
  for (int64_t dim = 0; dim < sizes.size() && count > kGrain; ++dim) {
    if (sizes[dim] > 1 && places.strides()[dim] > (shared >= 0 ? places.strides()[shared] : 0)) shared = dim;
  }
  if (shared < 0 || may_overlap) {
    places.loop(sizes, source.data(), strides).for_each_tile_in_order(body);
    return;
  }
  const int64_t grain =
      std::max(grain_for(count / sizes[shared]), kNarrowestShare / (places.strides()[shared] * target.itemsize()));
  const int64_t owners = std::min({int64_t{available_threads()}, count / kGrain, places.run_bytes() / kRunForAThread});
  if (owners > std::max<int64_t>(sizes[shared] / grain, 1)) {
    const Loop loop = places.loop(sizes, source.data(), strides);
    parallel_region(static_cast<int>(owners), [&](int thread, int threads) {
      loop.for_each_tile_in_order(
          [&](const Loop::Tile& tile) { apply_to_own_rows(tile, places.ruler(), thread, threads, apply); });
    });
    return;
  }
  parallel_for(sizes[shared], grain, [&](int64_t begin, int64_t end) {
    Dims part(sizes);
    part[shared] = end - begin;
    places.loop(part, source.data(), strides, shared, begin).for_each_tile_in_order(body);
  });
}

void read_places(const Places& places, const Picking& picking, void* listed, Ints strides, DType dtype) {
  visit_bits(dtype, [&]<class T>() {
    const auto apply = [](const Loop::Tile& tile, Ruler ruler) {
      for_each_pair<T>(
          tile, ruler, [](T& to, const T& placed) { to = placed; },
          [](T* to, const T* placed, int64_t count) { copy_run(to, placed, count * sizeof(T)); });
    };
    if (places.try_in_strips(listed, strides, false, apply)) return;
    places.loop(picking.sizes, listed, strides).for_each_tile(kGrain / 2, [&](const Loop::Tile& tile) {
      apply(tile, places.ruler());
    });
  });
}

Tensor converted(const Tensor& tensor, DType dtype) {
  Tensor result = Tensor::empty_like(tensor, dtype);
  copy_elements(result, tensor);
  return result;
}

/// Replaces each picked element with `fold(element, value)`.
template <class T, class Fold>
void fold_into(const Tensor& target, const Picking& picking, const Tensor& values, Fold fold, bool is_new = false) {
  if (const DType wide = compute_dtype(target.dtype()); wide != target.dtype() && target.itemsize() != sizeof(T)) {
    // Rounded once, at the end: a running sum of ones in bfloat16 would stop growing at 256.
    const Tensor totals = converted(target, wide);
    fold_into<T>(totals, picking, converted(values, wide), fold, true);
    copy_elements(target, totals);
    return;
  }
  const auto apply = [&](const Loop::Tile& tile, Ruler ruler) {
    for_each_pair<T>(
        tile, ruler, [fold](const T& listed, T& placed) { placed = fold(placed, listed); },
        [fold](const T* __restrict listed, T* __restrict placed, int64_t count) {
          for (int64_t i = 0; i < count; ++i) placed[i] = fold(placed[i], listed[i]);
        });
  };
  update(target, picking, values, apply, is_new);
}

template <class U>
void add_wrapping(const Tensor& target, const Picking& picking, const Tensor& values, uint32_t factor) {
  fold_into<U>(target, picking, values, [factor](U total, U value) { return static_cast<U>(total + factor * value); });
}

/// What `T` adds and multiplies in, so that integers wrap.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

}  // namespace

void read_picked(const Tensor& out, const Tensor& input, const Picking& picking) {
  const Access source = Access::read(input);
  const Places places(input, source, picking);
  const Access target = Access::write(out);
  const Dims strides = strides_as_picked(out, target, picking.sizes.size());
  const bool is_large = out.numel() > kGrain && out.dim() == strides.size();
  if (const int64_t dim = is_large ? places.broken_runs(strides) : -1; dim >= 0) {
    // Whole runs and then a transposition are several times as quick as one element at a time.
    const Tensor runs = empty_with_innermost(out, dim);
    const Access staged = Access::write(runs);
    read_places(places, picking, staged.data(), runs.strides(), out.dtype());
    copy_elements({out, target}, {runs, staged});
  } else {
    read_places(places, picking, target.data(), strides, out.dtype());
  }
}

void write_picked(const Tensor& target, const Picking& picking, const Tensor& values, bool is_new) {
  visit_bits(target.dtype(), [&]<class T>() {
    const auto apply = [](const Loop::Tile& tile, Ruler ruler) {
      for_each_pair<T>(
          tile, ruler, [](const T& listed, T& placed) { placed = listed; },
          [](const T* listed, T* placed, int64_t count) { copy_run(placed, listed, count * sizeof(T)); });
    };
    update(target, picking, values, apply, is_new);
  });
}

void add_to_picked(const Tensor& target, const Picking& picking, const Tensor& values, Scalar scale, bool is_new) {
  const auto add = [&]<class T>() {
    using U = Wrapping<T>;
    // A complex product would turn an infinity into NaN even with a factor of 1.
    const auto plus = [factor = number_as<U>(scale)](U total, U value) {
      return total + (is_complex(dtype_of<U>) && factor == U{1} ? value : factor * value);
    };
    fold_into<U>(target, picking, values, plus, is_new);
  };
  if (is_complex(target.dtype())) {
    visit_complex(target.dtype(), add);
  } else if (is_integer(target.dtype()) && target.itemsize() < 8) {
    // They wrap alike in their own width, so the target needs no wider copy.
    visit(target.dtype(), [&]<class T>() {
      if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool> && sizeof(T) < 8)
        add_wrapping<std::make_unsigned_t<T>>(target, picking, values, scale.to<uint32_t>());
    });
  } else {
    visit_compute(target.dtype(), add);
  }
}

void combine_with_picked(const Tensor& target, const Picking& picking, const Tensor& values, Combination how) {
  visit_compute(target.dtype(), [&]<class T>() {
    if (how == Combination::Product) {
      fold_into<Wrapping<T>>(target, picking, values, [](auto a, auto b) { return a * b; });
    } else if (how == Combination::Greatest) {
      fold_into<T>(target, picking, values, [](T a, T b) { return std::isnan(b) ? b : std::max(a, b); });
    } else {
      fold_into<T>(target, picking, values, [](T a, T b) { return std::isnan(b) ? b : std::min(a, b); });
    }
  });
}

}  // namespace rushlight::cpu
