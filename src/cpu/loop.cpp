#include "cpu/loop.h"

#include <algorithm>

#include "core/threads.h"

namespace rushlight::cpu {
namespace {

// The side of a tile when operands disagree on the inner dimension: both then use whole cache lines.
constexpr int64_t kTransposeSide = 64;

}  // namespace

Loop::Loop(Ints shape, List<Strided> operands) : operand_count_(operands.size()) {
  check(operand_count_ <= kMostOperands, "a loop has too many operands");
  for (int64_t dim = shape.size() - 1; dim >= 0; --dim) {
    if (shape[dim] == 1) continue;
    Axis axis{.size = shape[dim], .steps = {}};
    for (int64_t i = 0; i < operand_count_; ++i) {
      const Strided& operand = operands[i];
      const int64_t own = dim - (shape.size() - operand.sizes.size());
      if (own >= 0 && operand.sizes[own] != 1) axis.steps[i] = operand.strides[own] * itemsize(operand.dtype);
    }
    int64_t position = axes_.size();
    while (position > 0 && is_inside(axis, axes_[position - 1])) --position;
    axes_.insert(position, axis);
  }
  for (int64_t i = axes_.size() - 1; i > 0; --i) {
    if (!continues(axes_[i - 1], axes_[i])) continue;
    axes_[i - 1].size *= axes_[i].size;
    axes_.erase(i);
  }
  is_flat_ = axes_.size() == 1;
  while (axes_.size() < 2) axes_.push_back({.size = 1, .steps = {}});

  for (int64_t i = 0; i < operand_count_; ++i) {
    origins_[i] = operands[i].data;
    const int64_t unit = itemsize(operands[i].dtype);
    is_flat_ = is_flat_ && axes_[0].steps[i] == unit;
    for (int64_t axis = 1; axis < axes_.size() && !is_transposing_ && axes_[0].steps[i] > unit; ++axis) {
      if (axes_[axis].steps[i] != unit) continue;
      std::swap(axes_[1], axes_[axis]);
      is_transposing_ = true;
    }
  }
}

bool Loop::is_inside(const Axis& a, const Axis& b) const {
  for (int64_t i = 0; i < operand_count_; ++i) {
    if (a.steps[i] != 0 && b.steps[i] != 0 && a.steps[i] != b.steps[i]) return a.steps[i] < b.steps[i];
  }
  return false;
}

bool Loop::continues(const Axis& inner, const Axis& outer) const {
  for (int64_t i = 0; i < operand_count_; ++i) {
    if (outer.steps[i] != inner.steps[i] * inner.size) return false;
  }
  return true;
}

void Loop::for_each_tile(int64_t capacity, Body body, int64_t cost) const { walk(capacity, body, grain_for(cost)); }

void Loop::for_each_tile_in_order(Body body) const { walk(kGrain, body, INT64_MAX); }

void Loop::walk(int64_t capacity, Body body, int64_t elements_for_a_thread) const {
  if (std::ranges::any_of(axes_, [](const Axis& axis) { return axis.size == 0; })) return;
  // A caller that asks for more than a thread's least share cuts the tiles up itself, as `Sweep` does.
  if (is_transposing_ && capacity <= kGrain) capacity = std::min(capacity, kTransposeSide * kTransposeSide);
  const int64_t widest = is_transposing_ ? capacity / std::min({axes_[1].size, kTransposeSide, capacity}) : capacity;
  const int64_t columns = std::min(axes_[0].size, widest);
  const int64_t rows = std::min(axes_[1].size, capacity / columns);
  Dims counts{ceil_div(axes_[0].size, columns), ceil_div(axes_[1].size, rows)};
  for (int64_t axis = 2; axis < axes_.size(); ++axis) counts.push_back(axes_[axis].size);

  parallel_for(product(counts), std::max<int64_t>(1, elements_for_a_thread / (rows * columns)),
               [&](int64_t begin, int64_t end) {
                 Dims index(counts.size());
                 for (int64_t axis = 0, rest = begin; rest > 0; ++axis) {
                   index[axis] = rest % counts[axis];
                   rest /= counts[axis];
                 }
                 Tile tile;
                 for (int64_t item = begin; item < end; ++item) {
                   const int64_t column = index[0] * columns;
                   const int64_t row = index[1] * rows;
                   tile.columns = std::min(columns, axes_[0].size - column);
                   tile.rows = std::min(rows, axes_[1].size - row);
                   for (int64_t i = 0; i < operand_count_; ++i) {
                     int64_t offset = column * axes_[0].steps[i] + row * axes_[1].steps[i];
                     for (int64_t axis = 2; axis < axes_.size(); ++axis) offset += index[axis] * axes_[axis].steps[i];
                     tile.planes[i] = {origins_[i] + offset, axes_[0].steps[i], axes_[1].steps[i]};
                   }
                   body(tile);
                   for (int64_t axis = 0; axis < counts.size() && ++index[axis] == counts[axis]; ++axis)
                     index[axis] = 0;
                 }
               });
}

}  // namespace rushlight::cpu
