#include "cpu/fused/boxes.h"

#include <algorithm>

#include "cpu/fused/links.h"

namespace rushlight::cpu::fused {
namespace {

// Moving on to the next box takes about 50 ns. On two Zen 3 cores, sums of short programs ran a fifth slower with
// 1,024.
constexpr int64_t kBoxElements = 4096;
// The sides of a box when tensors disagree on the inner axis: all of them then use whole cache lines.
constexpr int64_t kSquareSide = 64;
// A row is cut at multiples of this, which are whole chunks of float32 or float64.
constexpr int64_t kCutAlignment = kChunkBytes / sizeof(float);
// A box with fewer elements costs more in calls than it would to gather a full one.
constexpr int64_t kTinyBox = 64;
// Rows of fewer results than this would leave a fold's vectors partly empty. So many side by side fill any.
constexpr int64_t kNarrowGroup = 64;
constexpr int64_t kRowsAbreast = 16;

}  // namespace

Boxes::Boxes(Ints shape, DimSet reduced, List<Strided> tensors, int64_t first_output) : tensors_(tensors) {
  for (int64_t i = first_output; i < tensors.size(); ++i) {
    if (tensors[i].sizes == shape) by_say_.push_back(i);
  }
  for (int64_t i = 0; i < first_output; ++i) by_say_.push_back(i);
  for (int64_t dim = shape.size() - 1; dim >= 0; --dim) {
    if (shape[dim] == 1) continue;
    Axis axis{.size = shape[dim], .is_reduced = reduced.contains(dim)};
    for (int64_t i = 0; i < tensors.size(); ++i) {
      const int64_t own = dim - (shape.size() - tensors[i].sizes.size());
      if (own >= 0 && tensors[i].sizes[own] != 1) axis.steps[i] = tensors[i].strides[own] * itemsize(tensors[i].dtype);
    }
    int64_t position = axes_.size();
    while (position > 0 && is_inside(axis, axes_[position - 1])) --position;
    axes_.insert(position, axis);
  }
  merge_axes();
  axes_.resize(std::max<int64_t>(axes_.size(), 2));
  if (has_windows() || !choose_square()) choose_extents();
  count_boxes();
}

bool Boxes::is_inside(const Axis& a, const Axis& b) const {
  for (const int64_t i : by_say_) {
    if (a.steps[i] != 0 && b.steps[i] != 0 && a.steps[i] != b.steps[i]) return a.steps[i] < b.steps[i];
  }
  return false;
}

void Boxes::merge_axes() {
  for (int64_t outer = axes_.size() - 1; outer > 0; --outer) {
    Axis& inner = axes_[outer - 1];
    bool continues = inner.is_reduced == axes_[outer].is_reduced;
    for (int64_t i = 0; i < tensors_.size(); ++i)
      continues = continues && axes_[outer].steps[i] == inner.steps[i] * inner.size;
    if (!continues) continue;
    inner.size *= axes_[outer].size;
    axes_.erase(outer);
  }
}

bool Boxes::choose_square() {
  for (const int64_t i : by_say_) {
    const int64_t unit = itemsize(tensors_[i].dtype);
    if (axes_[0].steps[i] <= unit) continue;
    Axis* across = std::ranges::find(axes_, unit, [&](const Axis& axis) { return axis.steps[i]; });
    if (across == axes_.end() || across->size * axes_[0].size < kBoxElements) continue;
    std::swap(axes_[1], *across);
    const int64_t area = kSquareSide * kSquareSide;
    axes_[0].extent = std::min(axes_[0].size, area / std::min(axes_[1].size, kSquareSide));
    axes_[1].extent = std::min(axes_[1].size, area / axes_[0].extent);
    return true;
  }
  return false;
}

/// Whether some tensor's elements along a reduced axis are among those along a longer, kept one.
bool Boxes::has_windows() const {
  for (const Axis& taps : axes_) {
    for (const Axis& positions : axes_) {
      if (!taps.is_reduced || positions.is_reduced || taps.size >= positions.size) continue;
      const auto slides = [&](int64_t i) { return taps.steps[i] != 0 && taps.steps[i] == positions.steps[i]; };
      if (std::ranges::any_of(by_say_, slides)) return true;
    }
  }
  return false;
}

void Boxes::choose_extents() {
  const auto has_first_kind = [&, kind = reduces_rows()](const Axis& axis) { return axis.is_reduced == kind; };
  Axis* second_run = std::ranges::find_if_not(axes_, has_first_kind);
  Axis* third_run = std::find_if(second_run, axes_.end(), has_first_kind);
  int64_t elements = 1;
  for (const Axis* axis = axes_.begin(); axis != third_run; ++axis) elements *= axis->size;
  // Sliding windows are gathered in any case, and best along the positions, which outnumber the taps.
  if (has_windows()) {
    std::stable_partition(axes_.begin(), axes_.end(), [](const Axis& axis) { return !axis.is_reduced; });
    third_run = axes_.end();
  } else if (elements < kTinyBox && third_run != axes_.end()) {
    std::stable_partition(axes_.begin(), axes_.end(), has_first_kind);
    third_run = axes_.end();
  }
  int64_t room = kBoxElements;
  for (Axis* axis = axes_.begin(); axis != third_run && room > 1 && axis->size > 0; ++axis) {
    spanned_ = std::max<int64_t>(spanned_, axis - axes_.begin() + 1);
    if (axis->size > room) {
      const int64_t even_share = ceil_div(axis->size, ceil_div(axis->size, room));
      axis->extent = axis == axes_.begin() ? round_up(even_share, kCutAlignment) : even_share;
      return;
    }
    axis->extent = axis->size;
    room /= axis->size;
  }
}

void Boxes::count_boxes() {
  int64_t reduced_axes = 0;
  for (int64_t i = 0; i < axes_.size(); ++i) {
    Axis& axis = axes_[i];
    axis.count = axis.size == axis.extent ? 1 : ceil_div(axis.size, axis.extent);
    capacity_ *= axis.extent;
    group_width_ *= axis.is_reduced ? 1 : axis.extent;
    (axis.is_reduced ? boxes_in_group_ : group_count_) *= axis.count;
    if (axis.count > 1) order_.insert(axis.is_reduced ? reduced_axes++ : order_.size(), i);
  }
  // Reductions of nothing still have results, and the walk then takes one step for each group.
  if (boxes_in_group_ == 0) order_ = Dims(Ints(order_).from(reduced_axes));
}

bool Boxes::is_dense(int64_t tensor) const {
  int64_t expected = itemsize(tensors_[tensor].dtype);
  bool is_cut = false;
  for (int64_t i = 0; i < spanned_; ++i) {
    if (axes_[i].extent == 1) continue;
    if (is_cut || axes_[i].steps[tensor] != expected) return false;
    expected *= axes_[i].extent;
    is_cut = axes_[i].count > 1;
  }
  return true;
}

bool Boxes::is_uniform(int64_t tensor) const {
  return std::ranges::all_of(axes_, [&](const Axis& axis) { return axis.extent == 1 || axis.steps[tensor] == 0; });
}

const std::byte* Boxes::end_of(int64_t tensor) const {
  const std::byte* last = tensors_[tensor].data;
  for (const Axis& axis : axes_) last += (axis.size - 1) * axis.steps[tensor];
  return last + itemsize(tensors_[tensor].dtype);
}

int64_t Boxes::rows_abreast() const {
  return !reduces_rows() && group_width_ < kNarrowGroup && capacity_ >= 2 * kRowsAbreast * group_width_ ? kRowsAbreast
                                                                                                        : 1;
}

Boxes::Cursor::Cursor(const Boxes& boxes, int64_t box)
    : boxes_(boxes), index_(boxes.axes_.size()), extents_(boxes.spanned_) {
  for (int64_t i = 0; i < boxes.tensors_.size(); ++i) data_[i] = boxes.tensors_[i].data;
  for (const int64_t place : boxes.order_) {
    const Axis& axis = boxes.axes_[place];
    index_[place] = box % axis.count;
    box /= axis.count;
    for (int64_t i = 0; i < boxes.tensors_.size(); ++i) data_[i] += index_[place] * axis.extent * axis.steps[i];
  }
  measure();
}

void Boxes::Cursor::advance() {
  for (const int64_t place : boxes_.order_) {
    const Axis& axis = boxes_.axes_[place];
    const int64_t move = index_[place] + 1 < axis.count ? 1 : 1 - axis.count;
    index_[place] += move;
    for (int64_t i = 0; i < boxes_.tensors_.size(); ++i) data_[i] += move * axis.extent * axis.steps[i];
    if (move == 1) break;
  }
  measure();
}

void Boxes::Cursor::measure() {
  int64_t size = 1;
  int64_t result_count = 1;
  for (int64_t i = 0; i < extents_.size(); ++i) {
    const Axis& axis = boxes_.axes_[i];
    extents_[i] = std::min(axis.extent, axis.size - index_[i] * axis.extent);
    size *= extents_[i];
    result_count *= axis.is_reduced ? 1 : extents_[i];
  }
  size_ = size;
  result_count_ = result_count;
}

/// Calls `move(in the tensor, in the dense array, rows, columns)`.
template <class Move>
void Boxes::Cursor::for_each_plane(int64_t tensor, Ints extents, std::byte* dense, int64_t unit,
                                   const Move& move) const {
  const auto step = [&](int64_t axis) { return boxes_.axes_[axis].steps[tensor]; };
  Plane strided{data_[tensor], step(0), step(1)};
  Plane compact{dense, unit, extents[0] * unit};
  Dims index(extents.size());
  for (int64_t axis = 0; axis < extents.size(); compact.data += extents[1] * compact.row_step) {
    move(strided, compact, extents[1], extents[0]);
    for (axis = 2; axis < extents.size(); ++axis) {
      strided.data += step(axis);
      if (++index[axis] < extents[axis]) break;
      strided.data -= std::exchange(index[axis], 0) * step(axis);
    }
  }
}

void Boxes::Cursor::gather(int64_t tensor, std::byte* to) const {
  const DType dtype = boxes_.tensors_[tensor].dtype;
  for_each_plane(tensor, extents_, to, itemsize(dtype),
                 [copy = plane_copier(dtype)](Plane strided, Plane compact, int64_t rows, int64_t columns) {
                   copy(compact, strided, rows, columns);
                 });
}

void Boxes::Cursor::scatter(int64_t tensor, std::byte* from) const {
  const DType dtype = boxes_.tensors_[tensor].dtype;
  for_each_plane(tensor, extents_, from, itemsize(dtype), plane_copier(dtype));
}

void Boxes::Cursor::store_totals(int64_t tensor, std::byte* totals, DType dtype) const {
  Dims extents(extents_);
  for (int64_t i = 0; i < extents.size(); ++i) extents[i] = boxes_.axes_[i].is_reduced ? 1 : extents[i];
  for_each_plane(tensor, extents, totals, itemsize(dtype), converter(boxes_.tensors_[tensor].dtype, dtype));
}

}  // namespace rushlight::cpu::fused
