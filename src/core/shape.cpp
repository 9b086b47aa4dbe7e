#include "core/shape.h"

#include <algorithm>
#include <array>

namespace rushlight {
namespace {

/// The dimensions from the smallest stride to the largest. Of equal strides, the smaller dimension comes first.
Dims innermost_first(Ints sizes, Ints strides) {
  Dims order;
  for (int64_t dim = sizes.size() - 1; dim >= 0; --dim) {
    const auto is_inside = [&](int64_t other) {
      return strides[dim] != strides[other] ? strides[dim] < strides[other] : sizes[dim] < sizes[other];
    };
    int64_t position = order.size();
    while (position > 0 && is_inside(order[position - 1])) --position;
    order.insert(position, dim);
  }
  return order;
}

}  // namespace

const char* format_name(MemoryFormat format) {
  static constexpr std::array kNames{"preserve_format", "contiguous_format", "channels_last", "channels_last_3d"};
  return kNames[static_cast<size_t>(format)];
}

int64_t checked_numel(Ints sizes) {
  check(sizes.size() <= kMaxDims, "a tensor has at most ", kMaxDims, " dimensions, but got ", sizes.size());
  // Zeros are left out of the product, because strides are products of the other sizes.
  int64_t count = 1;
  bool is_empty = false;
  for (const int64_t size : sizes) {
    check(size >= 0, "the shape ", sizes, " has the negative dimension ", size);
    is_empty = is_empty || size == 0;
    check(size == 0 || !__builtin_mul_overflow(count, size, &count), "the element count of the shape ", sizes,
          " overflows 64 bits");
  }
  return is_empty ? 0 : count;
}

DimSet::DimSet(Ints dims, int64_t rank) {
  for (const int64_t given : dims) {
    const int64_t dim = wrap_dim(given, rank);
    check(!contains(dim), "dimension ", dim, " appears more than once in ", dims);
    insert(dim);
  }
}

DimSet DimSet::or_all(Ints dims, int64_t rank) {
  DimSet set(dims, rank);
  if (dims.empty()) set.bits_ = ~uint64_t{0};
  return set;
}

void broadcast_with(Dims& shape, Ints other) {
  const int64_t common = std::min(shape.size(), other.size());
  for (int64_t i = 1; i <= common; ++i) {
    const int64_t a = shape[shape.size() - i];
    const int64_t b = other[other.size() - i];
    check(a == b || a == 1 || b == 1, "the shapes ", shape, " and ", other, " do not broadcast: size ", a,
          " must match size ", b, " at dimension ", std::max(shape.size(), other.size()) - i);
  }
  while (shape.size() < other.size()) shape.insert(0, 1);
  for (int64_t i = 1; i <= other.size(); ++i) {
    if (other[other.size() - i] != 1) shape[shape.size() - i] = other[other.size() - i];
  }
}

bool broadcasts_to(Ints from, Ints to) {
  if (from.size() > to.size()) return false;
  const Ints aligned = to.last(from.size());
  for (int64_t i = 0; i < from.size(); ++i) {
    if (from[i] != 1 && from[i] != aligned[i]) return false;
  }
  return true;
}

Dims per_dimension(const char* name, Ints values, int64_t count) {
  if (values.size() == 1) return Dims(count, values[0]);
  check(values.size() == count, name, " must be one integer or ", count, " of them, but got ", values);
  return values;
}

Dims contiguous_strides(Ints sizes) {
  Dims strides(sizes.size());
  int64_t stride = 1;
  for (int64_t dim = sizes.size() - 1; dim >= 0; --dim) {
    strides[dim] = stride;
    stride *= std::max<int64_t>(sizes[dim], 1);
  }
  return strides;
}

Dims channels_last_strides(Ints sizes) {
  Dims strides(sizes.size(), 1);
  int64_t stride = sizes[1];
  for (int64_t dim = sizes.size() - 1; dim >= 2; --dim) {
    strides[dim] = stride;
    stride *= sizes[dim];
  }
  strides[0] = stride;
  return strides;
}

Dims strides_for(Ints sizes, MemoryFormat format) {
  if (format == MemoryFormat::Contiguous) return contiguous_strides(sizes);
  check(format != MemoryFormat::Preserve, "preserve_format needs a tensor to take the format from");
  const int64_t rank = format == MemoryFormat::ChannelsLast ? 4 : 5;
  check(sizes.size() == rank, "this channels-last format needs a tensor of rank ", rank, ", but the shape is ", sizes);
  return channels_last_strides(sizes);
}

Dims dense_strides_like(Ints sizes, Ints model) {
  // A broadcast dimension says nothing about order, so it keeps its place while the others are sorted.
  Dims order;
  Dims sorted;
  for (const int64_t dim : innermost_first(sizes, model)) {
    if (model[dim] != 0) sorted.push_back(dim);
  }
  for (int64_t dim = sizes.size() - 1, next = 0; dim >= 0; --dim) {
    order.push_back(model[dim] == 0 ? dim : sorted[next++]);
  }
  Dims strides(sizes.size());
  int64_t stride = 1;
  for (const int64_t dim : order) {
    strides[dim] = stride;
    stride *= std::max<int64_t>(sizes[dim], 1);
  }
  return strides;
}

bool same_strides(Ints sizes, Ints a, Ints b) {
  for (int64_t dim = 0; dim < sizes.size(); ++dim) {
    if (sizes[dim] > 1 && a[dim] != b[dim]) return false;
  }
  return true;
}

bool is_dense(Ints sizes, Ints strides) {
  int64_t expected = 1;
  for (const int64_t dim : innermost_first(sizes, strides)) {
    if (sizes[dim] > 1 && strides[dim] != expected) return false;
    expected *= sizes[dim];
  }
  return true;
}

bool may_overlap_itself(Ints sizes, Ints strides) {
  if (product(sizes) == 0) return false;
  int64_t reach = 0;
  for (const int64_t dim : innermost_first(sizes, strides)) {
    if (sizes[dim] > 1 && strides[dim] <= reach) return true;
    reach += (sizes[dim] - 1) * strides[dim];
  }
  return false;
}

int64_t extent(Ints sizes, Ints strides) {
  if (product(sizes) == 0) return 0;
  int64_t total = 1;
  for (int64_t dim = 0; dim < sizes.size(); ++dim) {
    int64_t reach = 0;
    check(
        !__builtin_mul_overflow(sizes[dim] - 1, strides[dim], &reach) && !__builtin_add_overflow(total, reach, &total),
        "the shape ", sizes, " with strides ", strides, " overflows 64 bits");
  }
  return total;
}

}  // namespace rushlight
