#include "cpu/reduction.h"

#include <algorithm>

#include "core/threads.h"
#include "cpu/convert.h"

namespace rushlight::cpu {
namespace {

// Elements that need converting or gathering pass through a buffer of this size, which stays in the L1 cache.
constexpr int64_t kRowBufferBytes = 8192;
// Short rows are grouped until they fill that buffer, or have this many elements if that is more.
constexpr int64_t kGroupElements = 2048;
// Rows that are read where they lie need no buffer, and finding a group takes as long as reading 4 kB.
constexpr int64_t kDenseGroupElements = 8192;
// Columns take in several rows for each visit to their totals, so their buffer is larger.
constexpr int64_t kColumnBufferBytes = 32768;
// Dense rows of a few results are folded this many side by side, which fills vectors of any width.
constexpr int64_t kRowsAbreast = 16;
// An axis shorter than this leaves vectors so empty that it pays to gather along the other one.
constexpr int64_t kShortAxis = 8;
// A block with fewer elements costs less than the calls that lead to it.
constexpr int64_t kTinyBlock = 64;
// The most elements that go into a total at once. Sums of such runs keep float64 accurate without a wider type.
constexpr int64_t kLongestRun = 8192;
// Groups are cut into pieces until there are this many tasks, whatever the thread count.
constexpr int64_t kEnoughTasks = 128;

int64_t elements_at_once(DType dtype) { return std::max(kRowBufferBytes / itemsize(dtype), kGroupElements); }

/// Folds most of the `rows` dense rows of `width` elements into one total for each column. Returns how many.
int64_t fold_abreast(const Fold& fold, void* totals, const void* data, int64_t width, int64_t rows) {
  alignas(kAlignment) std::array<std::byte, kRowsAbreast * 2 * kShortAxis * sizeof(double)> partial;
  const int64_t columns = kRowsAbreast * width;
  fold.start(partial.data(), columns);
  fold.down_columns(partial.data(), {data, rows / kRowsAbreast, columns, columns});
  for (int64_t half = columns / 2; half >= width; half /= 2)
    fold.merge(partial.data(), &partial[half * itemsize(fold.total)], half);
  fold.merge(totals, partial.data(), width);
  return rows - rows % kRowsAbreast;
}

}  // namespace

Reduction::Reduction(const Tensor& input, DimSet dims, Positions positions)
    : access_(Access::read(input)), dtype_(input.dtype()) {
  int64_t results = 1;
  for (int64_t dim = input.dim() - 1; dim >= 0; --dim) {
    const int64_t size = input.sizes()[dim];
    if (size == 1) continue;
    if (dims.contains(dim)) {
      reduced_.push_back({size, access_.strides()[dim], positions == Positions::Tracked ? length_ : 0});
      length_ *= size;
    } else {
      kept_.push_back({size, access_.strides()[dim], results});
      results *= size;
    }
  }
  arrange(kept_);
  arrange(reduced_);
  choose_blocks();
  group_count_ = results / kept_[0].size * ceil_div(kept_[0].size, group_width_);
  piece_count_ = std::max<int64_t>(1, std::min(length_ * group_width_ / kGrain, kEnoughTasks / group_count_));
}

/// Sorts the axes from the innermost in memory to the broadcast ones, and merges those that continue each other.
void Reduction::arrange(Axes& axes) {
  if (axes.empty()) axes.push_back({.size = 1, .stride = 0, .index_step = 0});
  if (axes.size() == 1) return;
  std::ranges::sort(axes, {}, [](const Axis& a) { return std::tuple(a.stride == 0, a.stride, a.index_step); });
  for (int64_t i = axes.size() - 1; i > 0; --i) {
    Axis& inner = axes[i - 1];
    if (axes[i].stride != inner.stride * inner.size || axes[i].index_step != inner.index_step * inner.size) continue;
    inner.size *= axes[i].size;
    axes.erase(i);
  }
}

void Reduction::choose_blocks() {
  Axis& kept = kept_[0];
  Axis& reduced = reduced_[0];
  if (kept.size * reduced.size < kTinyBlock) {
    Axis& longest_kept = *std::ranges::max_element(kept_, {}, &Axis::size);
    Axis& longest_reduced = *std::ranges::max_element(reduced_, {}, &Axis::size);
    if (longest_kept.size > longest_reduced.size) {
      std::swap(kept, longest_kept);
    } else {
      std::swap(reduced, longest_reduced);
    }
  }
  folds_rows_ = kept.stride == 0 || (reduced.stride != 0 && reduced.stride <= kept.stride);
  const auto [inner, outer] = folds_rows_ ? std::pair(reduced.size, kept.size) : std::pair(kept.size, reduced.size);
  const bool transposes = inner == 1 || (inner < kShortAxis && outer > kTinyBlock);
  if (transposes) folds_rows_ = !folds_rows_;
  // A group of few rows is still in the cache for a second fold. Rows that interleave in memory stay together.
  const bool is_direct = reduced.stride == 1 && itemsize(dtype_) >= itemsize(DType::Float32);
  const int64_t elements = is_direct ? kDenseGroupElements : elements_at_once(dtype_);
  const int64_t rows = std::max(elements / std::max<int64_t>(reduced.size, 1), transposes ? kShortAxis : 1);
  group_width_ = std::min({kept.size, kWidestGroup, folds_rows_ ? rows : kWidestGroup});
}

void Reduction::for_each_group(FunctionRef<void(const Group&)> body) const {
  const auto run = [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) body(Group(*this, index));
  };
  // With few groups for each thread, the pieces share out more evenly.
  if (piece_count_ > 1 && group_count_ < 4 * int64_t{available_threads()}) {
    run(0, group_count_);
  } else {
    parallel_for(group_count_, grain_for((length_ + 1) * group_width_), run);
  }
}

Reduction::Group::Group(const Reduction& reduction, int64_t index) : reduction_(reduction) {
  const Axes& kept = reduction.kept_;
  const int64_t groups_across = ceil_div(kept[0].size, reduction.group_width_);
  const int64_t first = index % groups_across * reduction.group_width_;
  int64_t offset = first * kept[0].stride;
  first_result_ = first * kept[0].index_step;
  for (int64_t axis = 1, rest = index / groups_across; rest > 0; rest /= kept[axis++].size) {
    offset += rest % kept[axis].size * kept[axis].stride;
    first_result_ += rest % kept[axis].size * kept[axis].index_step;
  }
  size_ = std::min(reduction.group_width_, kept[0].size - first);
  data_ = reduction.access_.data() + offset * itemsize(reduction.dtype_);
}

void Reduction::Group::fold_pieces(List<Task> tasks, const void* centres) const {
  const int64_t length = reduction_.length_;
  const int64_t pieces = reduction_.piece_count_;
  if (pieces == 1) {
    fold_range(tasks, centres, 0, length);
    return;
  }
  const int64_t piece_length = ceil_div(length, pieces);
  const int64_t piece_bytes = round_up(size_ * itemsize(tasks[0].fold->total), kAlignment);
  const Allocation partial(tasks.size() * pieces * piece_bytes);
  const auto totals_of = [&](int64_t task, int64_t piece) {
    return partial.data() + (task * pieces + piece) * piece_bytes;
  };
  parallel_for(pieces, 1, [&](int64_t begin, int64_t end) {
    SmallVector<Task, 2> own(tasks);
    for (int64_t i = begin; i < end; ++i) {
      for (int64_t task = 0; task < own.size(); ++task) own[task].totals = totals_of(task, i);
      fold_range(own, centres, i * piece_length, std::min(length, (i + 1) * piece_length));
    }
  });
  for (int64_t task = 0; task < tasks.size(); ++task) {
    const auto [fold, totals] = tasks[task];
    fold->start(totals, size_);
    for (int64_t i = 0; i < pieces; ++i) fold->merge(totals, totals_of(task, i), size_);
  }
}

/// `begin` and `end` count the elements of one result, in the order of the reduced axes.
void Reduction::Group::fold_range(List<Task> tasks, const void* centres, int64_t begin, int64_t end) const {
  const Axes& reduced = reduction_.reduced_;
  for (const Task& task : tasks) task.fold->start(task.totals, size_);
  // What one fold has read is still in the cache for the next.
  const int64_t longest = tasks.size() == 1 ? kLongestRun : std::min(kLongestRun, kGrain / size_);
  while (begin < end) {
    int64_t offset = 0;
    FoldBlock block{.centres = centres, .position_step = reduced[0].index_step};
    for (int64_t axis = 0, rest = begin; rest > 0; rest /= reduced[axis++].size) {
      offset += rest % reduced[axis].size * reduced[axis].stride;
      block.first_position += rest % reduced[axis].size * reduced[axis].index_step;
    }
    block.data = data_ + offset * itemsize(reduction_.dtype_);
    const int64_t length = std::min({end - begin, reduced[0].size - begin % reduced[0].size, longest});
    for (const Task& task : tasks) fold_run(*task.fold, task.totals, block, length);
    begin += length;
  }
}

/// Folds `length` steps along the first reduced axis. `block` says where they start.
void Reduction::Group::fold_run(const Fold& fold, void* totals, FoldBlock block, int64_t length) const {
  const bool folds_rows = reduction_.folds_rows_;
  const DType dtype = reduction_.dtype_;
  const int64_t step = reduction_.reduced_[0].stride;
  const int64_t result_step = reduction_.kept_[0].stride;
  const bool is_narrow = size_ > 1 && size_ < 2 * kShortAxis && result_step == 1 && step == size_;
  if (is_narrow && dtype == fold.element && block.centres == nullptr && length > kTinyBlock) {
    const int64_t done = fold_abreast(fold, totals, block.data, size_, length);
    if (done == length) return;
    block.data = static_cast<const std::byte*>(block.data) + done * step * itemsize(dtype);
    length -= done;
  }
  const auto [row_stride, column_stride] = folds_rows ? std::pair(result_step, step) : std::pair(step, result_step);
  const auto fold_block = folds_rows ? fold.along_rows : fold.down_columns;
  block.rows = size_;
  block.columns = size_;
  int64_t& steps = folds_rows ? block.columns : block.rows;
  if (dtype == fold.element && column_stride == 1) {
    steps = length;
    block.row_stride = row_stride;
    fold_block(totals, block);
    return;
  }

  alignas(kAlignment) std::array<std::byte, kColumnBufferBytes> buffer;
  const Converter convert = converter(fold.element, dtype);
  const int64_t unit = itemsize(fold.element);
  const int64_t most_steps = (folds_rows ? elements_at_once(fold.element) : kColumnBufferBytes / unit) / size_;
  Plane source{static_cast<std::byte*>(const_cast<void*>(block.data)), column_stride * itemsize(dtype),
               row_stride * itemsize(dtype)};
  block.data = buffer.data();
  for (; length > 0; length -= steps) {
    steps = std::min(length, most_steps);
    block.row_stride = block.columns;
    convert({buffer.data(), unit, block.columns * unit}, source, block.rows, block.columns);
    fold_block(totals, block);
    source.data += steps * step * itemsize(dtype);
    block.first_position += steps * block.position_step;
  }
}

void Reduction::Group::convert_into(const Tensor& out, const void* totals, DType dtype) const {
  const Plane target{out.data() + first_result_ * out.itemsize(), reduction_.kept_[0].index_step * out.itemsize(), 0};
  converter(out.dtype(), dtype)(target, {static_cast<std::byte*>(const_cast<void*>(totals)), itemsize(dtype), 0}, 1,
                                size_);
}

}  // namespace rushlight::cpu
