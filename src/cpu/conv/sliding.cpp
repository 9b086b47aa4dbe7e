#include "cpu/conv/sliding.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <numeric>

#include "core/shape.h"
#include "core/threads.h"
#include "cpu/conv/sliding_tiles.h"

namespace rushlight::cpu {
namespace {

constexpr int64_t kLineFloats = 16;
// Of the larger array, in a block, which stays in the L2 cache beside the next one. Half or twice this measured alike.
constexpr int64_t kBlockFloats = 16384;
// The packed weights of a band of channels, which stay in cache along a block. A quarter of this measured alike.
constexpr int64_t kBandFloats = 8192;

int64_t lanes() { return sliding_kernels(Spread::Own).lanes; }

/// The first whole number `n` such that `n * step >= distance`.
int64_t steps_to(int64_t distance, int64_t step) { return distance > 0 ? ceil_div(distance, step) : distance / step; }

/// Tiles lie along the width, so an image of one column is taken as one row, which it is in memory too.
ConvShape lying_flat(ConvShape shape) {
  if (shape.width.input == 1 && shape.width.output == 1 && shape.width.kernel == 1 && shape.width.padding == 0)
    std::swap(shape.height, shape.width);
  return shape;
}

/// The channels of a pass, and their places in the packed weight.
class Channels {
 public:
  Channels(const ConvShape& shape, ConvPass pass)
      : shape_(shape),
        is_backward_(pass == ConvPass::InputGradient),
        breadth_(is_backward_ ? shape.group_inputs() : shape.group_outputs()),
        depth_(is_backward_ ? shape.group_outputs() : shape.group_inputs()) {
    if (breadth_ == depth_ && breadth_ < lanes() && 4 % breadth_ == 0)
      spread_ = breadth_ == 1 ? Spread::Own : Spread::Shuffled;
  }

  Spread spread() const { return spread_; }
  int64_t depth() const { return depth_; }
  int64_t in_target() const { return breadth_ * shape_.groups; }
  int64_t in_source() const { return depth_ * shape_.groups; }
  int64_t vector_count() const { return in_target() / run() * ceil_div(run(), lanes()); }
  int64_t floats_for_a_vector() const { return shape_.taps() * depth_ * lanes(); }
  int64_t packed_size() const { return vector_count() * floats_for_a_vector(); }

  std::vector<ChannelVector> vectors() const {
    std::vector<ChannelVector> all;
    all.reserve(vector_count());
    const int64_t most = lanes();
    const int64_t floats = floats_for_a_vector();
    for (int64_t first = 0, group = 0; first < in_target(); first += run(), ++group) {
      for (int64_t i = 0; i < run(); i += most) {
        all.push_back({first + i, std::min(most, run() - i), spread_ == Spread::Broadcast ? group * depth_ : i,
                       std::ssize(all) * floats});
      }
    }
    return all;
  }

  /// Calls `visit(packed, plain)` with the two indices of each weight of a vector. `columns` has the kernel's column
  /// for each place in a packed row.
  template <class Visit>
  void for_each_weight(const ChannelVector& vector, Ints columns, const Visit& visit) const {
    const int64_t inputs = shape_.group_inputs();
    const int64_t filter = shape_.taps() * inputs;
    const int64_t step = lanes();
    for (int64_t lane = 0; lane < vector.lanes; ++lane) {
      const int64_t channel = vector.channel + lane;
      const int64_t first = is_backward_ ? channel / breadth_ * depth_ * filter + channel % breadth_ : channel * filter;
      int64_t packed = vector.filters + lane;
      for (int64_t row = 0; row < shape_.height.kernel; ++row) {
        for (int64_t other = 0; other < depth_; ++other) {
          const int64_t line = first + row * columns.size() * inputs + other * (is_backward_ ? filter : 1);
          for (const int64_t column : columns) {
            visit(packed, line + column * inputs);
            packed += step;
          }
        }
      }
    }
  }

 private:
  /// The adjacent channels that vectors may share.
  int64_t run() const { return spread_ == Spread::Broadcast ? breadth_ : in_target(); }

  const ConvShape& shape_;
  bool is_backward_;
  int64_t breadth_;  // the target's channels in a group
  int64_t depth_;    // the source's
  Spread spread_ = Spread::Broadcast;
};

/// One axis, as the target sees it.
struct Reach {
  Reach(const ConvAxis& given, ConvPass pass)
      : axis(given),
        is_backward(pass == ConvPass::InputGradient),
        target(is_backward ? axis.input : axis.output),
        source(is_backward ? axis.output : axis.input) {}

  /// Where a tap of a target's pixel reads, which may be beyond the image. Nothing if that is between two pixels.
  std::optional<int64_t> source_of(int64_t pixel, int64_t tap) const {
    if (!is_backward) return pixel * axis.stride + tap * axis.dilation - axis.padding;
    const int64_t distance = pixel + axis.padding - tap * axis.dilation;
    if (axis.stride == 1) return distance;
    return distance % axis.stride == 0 ? std::optional(distance / axis.stride) : std::nullopt;
  }

  ConvAxis axis;
  bool is_backward;
  int64_t target;
  int64_t source;
};

/// Taps this far apart read the same pixels of the source, for different outputs.
int64_t tap_period(const ConvAxis& axis) { return axis.stride / std::gcd(axis.stride, axis.dilation); }

/// The kernel's columns in the order of a packed row, in which those that share pixels are adjacent.
Dims packed_columns(const ConvAxis& axis, ConvPass pass) {
  Dims columns;
  const int64_t period = tap_period(axis);
  for (int64_t first = 0; first < std::min(period, axis.kernel); ++first) {
    for (int64_t column = first; column < axis.kernel; column += period) columns.push_back(column);
  }
  if (pass == ConvPass::InputGradient) std::ranges::reverse(columns);
  return columns;
}

/// A row of the target as phases. Strides and dilations are both gone within one: its taps slide by one step.
struct Phases {
  Phases(const Reach& across, Ints columns, int64_t source_channels, int64_t longest_run) {
    const ConvAxis& axis = across.axis;
    // Outputs this far apart share pixels of a dilated kernel, but there must be enough of them to fill a tile.
    int64_t gap = axis.dilation / std::gcd(axis.stride, axis.dilation);
    if (gap * (kTilePixels - 1) > axis.output) gap = 1;
    target_step = across.is_backward ? gap * axis.stride : gap;
    source_step = across.is_backward ? gap : gap * axis.stride;
    for (int64_t first = 0; first < std::min(target_step, across.target); ++first) {
      std::vector<TapRun> runs;
      for (int64_t place = 0; place < columns.size(); ++place) {
        const std::optional<int64_t> pixel = across.source_of(first, columns[place]);
        if (!pixel) continue;
        const auto is_continued = [&](const TapRun& run) {
          return run.taps < longest_run && run.place + run.taps == place &&
                 run.start + run.taps * source_step * source_channels == *pixel * source_channels;
        };
        if (!runs.empty() && is_continued(runs.back())) {
          ++runs.back().taps;
        } else {
          runs.push_back({place, 1, *pixel * source_channels, steps_to(-*pixel, source_step),
                          steps_to(across.source - *pixel, source_step)});
        }
      }
      all.push_back({first, std::move(runs)});
    }
  }

  int64_t target_step;  // in pixels
  int64_t source_step;
  std::vector<RowPhase> all;
};

/// The rows of a batch of images. Those from which a last, partial vector would reach beyond the array are copies.
class SourceRows {
 public:
  SourceRows(const float* data, int64_t rows, int64_t row_size, int64_t overhang)
      : data_(data), row_size_(row_size), first_copied_(std::max<int64_t>(rows - ceil_div(overhang, row_size), 0)) {
    if (overhang == 0) return;
    const int64_t size = (rows - first_copied_) * row_size;
    copy_ = Allocation::of<float>(size + overhang);
    std::fill_n(std::copy_n(data + first_copied_ * row_size, size, copy_.data<float>()), overhang, 0.0F);
  }

  const float* operator[](int64_t row) const {
    return row < first_copied_ ? data_ + row * row_size_ : copy_.data<float>() + (row - first_copied_) * row_size_;
  }

 private:
  const float* data_;
  int64_t row_size_;
  int64_t first_copied_;
  Allocation copy_;
};

struct Range {
  int64_t size() const { return end - begin; }

  int64_t begin;
  int64_t end;
};

/// Walks the target, in segments: rows, or pieces of rows that would not fit the cache.
class Walk {
 public:
  Walk(const ConvShape& shape, ConvPass pass, const float* source, const float* target, int64_t longest_run)
      : shape_(shape),
        channels_(shape, pass),
        vectors_(channels_.vectors()),
        down_(shape.height, pass),
        across_(shape.width, pass),
        columns_(packed_columns(shape.width, pass)),
        phases_(across_, columns_, channels_.in_source(), longest_run),
        source_(source),
        target_(target),
        source_rows_(source, shape.batch * down_.source, across_.source * channels_.in_source(),
                     channels_.spread() == Spread::Broadcast ? 0 : lanes() - vectors_.back().lanes),
        band_(round_up(ceil_div(kBandFloats, channels_.floats_for_a_vector()), vectors_in_a_line())) {
    const int64_t row_floats = std::max(across_.target * channels_.in_target(),
                                        down_.source * across_.source * channels_.in_source() / down_.target);
    const int64_t pieces = std::max<int64_t>(row_floats / (4 * kBlockFloats), 1);
    segment_pixels_ = round_up(ceil_div(across_.target, pieces), kTilePixels * phases_.target_step);
    pieces_ = ceil_div(across_.target, segment_pixels_);
    block_ = ceil_div(kBlockFloats, row_floats);
  }

  const Channels& channels() const { return channels_; }
  Ints columns() const { return columns_; }
  const ChannelVector& vector(int64_t index) const { return vectors_[index]; }
  int64_t segments() const { return shape_.batch * down_.target * pieces_; }
  int64_t blocks() const { return ceil_div(segments(), block_); }
  /// Counted over the whole batch.
  int64_t first_pixel(int64_t segment) const {
    return segment / pieces_ * across_.target + segment % pieces_ * segment_pixels_;
  }

  /// Cuts the segments into `parts`, and calls `body(part, segments, vectors)` on several threads until each part has
  /// met each vector. A thread gets all the vectors of a part where it can.
  template <class Body>
  void share_out(int64_t parts, const Body& body) const {
    const int64_t unit = vectors_in_a_line();
    const int64_t lines = ceil_div(std::ssize(vectors_), unit);
    // A multiply-add costs about a quarter of what streaming an element does.
    const int64_t work = shape_.output_pixels() / parts * unit * channels_.floats_for_a_vector() / 4;
    parallel_for(parts * lines, grain_for(work), [&](int64_t begin, int64_t end) {
      for (int64_t part = begin / lines; part * lines < end; ++part) {
        body(part, Range{segments() * part / parts, segments() * (part + 1) / parts},
             Range{std::max<int64_t>(begin - part * lines, 0) * unit,
                   std::min<int64_t>((end - part * lines) * unit, std::ssize(vectors_))});
      }
    });
  }

  /// Calls `kernel(slide)` until these segments and vectors are done.
  void slide(Range segments, Range vectors, FunctionRef<void(Slide&)> kernel) const {
    Slide slide{.kernel_width = shape_.width.kernel,
                .depth = channels_.depth(),
                .source_step = phases_.source_step * channels_.in_source(),
                .target_step = phases_.target_step * channels_.in_target()};
    const int64_t band = round_up(ceil_div(vectors.size(), ceil_div(vectors.size(), band_)), vectors_in_a_line());
    for (int64_t first = segments.begin; first < segments.end; first += block_) {
      const Range block{first, std::min(first + block_, segments.end)};
      if (vectors.size() == std::ssize(vectors_)) slide.ahead = what_follows(block);
      for (int64_t vector = vectors.begin; vector < vectors.end; vector += band) {
        slide.vectors = {&vectors_[vector], std::min(band, vectors.end - vector)};
        for (int64_t segment = block.begin; segment < block.end; ++segment) slide_along(segment, slide, kernel);
      }
    }
  }

 private:
  static int64_t vectors_in_a_line() { return ceil_div(kLineFloats, lanes()); }

  /// The processor cannot tell from the order of a block's accesses what the next block needs, which is simply the
  /// stretch of each array that follows.
  std::array<Lookahead, 2> what_follows(Range block) const {
    const int64_t tiles = block.size() * std::ssize(vectors_) * std::ssize(phases_.all) *
                          ceil_div(std::min(segment_pixels_, across_.target), kTilePixels * phases_.target_step);
    const auto stretch = [&](const float* array, int64_t begin, int64_t end) {
      return Lookahead{reinterpret_cast<uintptr_t>(array) + static_cast<uintptr_t>(begin) * sizeof(float),
                       ceil_div(end - begin, tiles * kLineFloats)};
    };
    // Roughly the first that a segment reads and none before it did: about half of a kernel lies below its row.
    const int64_t lead = down_.axis.kernel / 2 / (down_.is_backward ? down_.axis.stride : 1);
    const auto source_read_by = [&](int64_t segment) {
      const int64_t row = segment / pieces_;
      const int64_t rows = row / down_.target * down_.source + row % down_.target * down_.source / down_.target;
      return ((rows + lead) * across_.source + segment % pieces_ * across_.source / pieces_) * channels_.in_source();
    };
    const int64_t end = block.end + block.size();
    return {stretch(source_, source_read_by(block.end), source_read_by(end)),
            stretch(target_, first_pixel(block.end) * channels_.in_target(), first_pixel(end) * channels_.in_target())};
  }

  void slide_along(int64_t segment, Slide& slide, FunctionRef<void(Slide&)> kernel) const {
    const int64_t row = segment / pieces_;
    const int64_t image = row / down_.target;
    const int64_t row_floats = channels_.depth() * shape_.width.kernel * lanes();
    SmallVector<SourceRow, 16> rows;
    for (int64_t tap = 0; tap < shape_.height.kernel; ++tap) {
      const int64_t y = down_.source_of(row - image * down_.target, tap).value_or(-1);
      if (y >= 0 && y < down_.source) rows.push_back({source_rows_[image * down_.source + y], tap * row_floats});
    }
    slide.rows = rows;
    const int64_t left = segment % pieces_ * segment_pixels_;
    const int64_t right = std::min(left + segment_pixels_, across_.target);
    slide.begin = left / phases_.target_step;
    for (const RowPhase& phase : phases_.all) {
      slide.runs = {phase.runs.data(), std::ssize(phase.runs)};
      slide.target_start = (row * across_.target + phase.first_pixel) * channels_.in_target();
      slide.end = ceil_div(right - phase.first_pixel, phases_.target_step);
      kernel(slide);
    }
  }

  const ConvShape& shape_;
  Channels channels_;
  std::vector<ChannelVector> vectors_;
  Reach down_;
  Reach across_;
  Dims columns_;
  Phases phases_;
  const float* source_;
  const float* target_;
  SourceRows source_rows_;
  int64_t band_;  // in vectors
  int64_t segment_pixels_;
  int64_t pieces_;  // of a row
  int64_t block_;   // in segments
};

void pack(float* to, const ConvShape& shape, ConvPass pass, const float* weight) {
  const Channels channels(shape, pass);
  const std::vector<ChannelVector> vectors = channels.vectors();
  const Dims columns = packed_columns(shape.width, pass);
  const int64_t floats = channels.floats_for_a_vector();
  parallel_for(std::ssize(vectors), grain_for(4 * floats), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      if (vectors[i].lanes < lanes()) std::fill_n(to + vectors[i].filters, floats, 0.0F);
      channels.for_each_weight(vectors[i], columns, [&](int64_t packed, int64_t plain) { to[packed] = weight[plain]; });
    }
  });
}

void filter(const ConvProblem<float>& problem) {
  const Walk walk(problem.shape, problem.pass, problem.first, problem.result, kLongestRun);
  const Allocation own =
      problem.packed != nullptr ? Allocation() : Allocation::of<float>(walk.channels().packed_size());
  if (problem.packed == nullptr) pack(own.data<float>(), problem.shape, problem.pass, problem.second);
  const float* filters = problem.packed != nullptr ? problem.packed : own.data<float>();
  const Epilogue<float> epilogue =
      problem.epilogue != nullptr ? *problem.epilogue : Epilogue<float>{.shift = problem.bias};
  const SlidingKernels& kernels = sliding_kernels(walk.channels().spread());
  const int64_t channels = walk.channels().in_target();
  walk.share_out(walk.blocks(), [&](int64_t /*part*/, Range segments, Range vectors) {
    walk.slide(segments, vectors, [&](Slide& slide) { kernels.filter(slide, filters, epilogue, problem.result); });
    if (epilogue.activation == nullptr) return;
    const int64_t first = walk.vector(vectors.begin).channel;
    const int64_t count = walk.vector(vectors.end - 1).channel + walk.vector(vectors.end - 1).lanes - first;
    const Range pixels{walk.first_pixel(segments.begin), walk.first_pixel(segments.end)};
    const int64_t at_once = count == channels ? pixels.size() : 1;
    for (int64_t pixel = pixels.begin; pixel < pixels.end; pixel += at_once)
      (*epilogue.activation)(problem.result + pixel * channels + first, at_once * count);
  });
}

/// Each part of the batch has sums of its own, and they are added in double. The parts depend on the shape alone.
/// Returns whether the result is free of NaN.
bool correlate_in_runs(const ConvProblem<float>& problem, int64_t longest_run) {
  // Few enough that a sum in float stays accurate, and enough that the parts' sums are small beside the activations.
  constexpr int64_t kFewestPixels = 1024;
  constexpr int64_t kPixelsForAWeight = 16;
  const ConvShape& shape = problem.shape;
  const Walk walk(shape, problem.pass, problem.second, problem.first, longest_run);
  const Channels& channels = walk.channels();
  const int64_t size = channels.packed_size();
  const int64_t floats = channels.floats_for_a_vector();
  const int64_t pixels = std::max(kFewestPixels, kPixelsForAWeight * shape.taps() * channels.depth());
  const int64_t parts = std::min(ceil_div(shape.output_pixels(), pixels), walk.segments());
  const Allocation sums = Allocation::of<float>(parts * size);
  const SlidingKernels& kernels = sliding_kernels(channels.spread());
  walk.share_out(parts, [&](int64_t part, Range segments, Range vectors) {
    float* filters = sums.data<float>() + part * size;
    std::fill_n(filters + vectors.begin * floats, vectors.size() * floats, 0.0F);
    walk.slide(segments, vectors, [&](Slide& slide) { kernels.correlate(slide, filters, problem.first); });
  });
  std::atomic<bool> has_nan = false;
  parallel_for(channels.vector_count(), grain_for((4 + parts) * floats), [&](int64_t begin, int64_t end) {
    std::vector<double> totals(floats);
    for (int64_t i = begin; i < end; ++i) {
      const float* first = sums.data<float>() + i * floats;
      std::copy_n(first, floats, totals.begin());
      for (int64_t part = 1; part < parts; ++part) {
        for (int64_t j = 0; j < floats; ++j) totals[j] += first[part * size + j];
      }
      channels.for_each_weight(walk.vector(i), walk.columns(), [&](int64_t packed, int64_t plain) {
        problem.result[plain] = static_cast<float>(totals[packed - i * floats]);
        if (std::isnan(problem.result[plain])) has_nan = true;
      });
    }
  });
  return !has_nan;
}

void correlate(const ConvProblem<float>& problem) {
  // A row's last tile is filled up with zeros. In a run they meet pixels that only later taps see, and would pass an
  // infinity or a NaN on to the earlier ones.
  if (!correlate_in_runs(problem, kLongestRun)) correlate_in_runs(problem, 1);
}

}  // namespace

bool can_slide(const ConvShape& shape) {
  // Beyond this, offsets that are never read could overflow.
  constexpr int64_t kLongestStep = 1 << 12;
  const auto is_moderate = [](const ConvAxis& axis) {
    return std::max({axis.stride, axis.dilation, axis.padding}) <= kLongestStep;
  };
  return shape.batch > 0 && shape.in_channels > 0 && is_moderate(shape.height) && is_moderate(shape.width);
}

bool suits_sliding(const ConvShape& shape) {
  // Such groups fill no tile of a product. Other layers gain only if their windows overlap.
  constexpr int64_t kTinyGroup = 8;
  const bool has_tiny_groups = shape.groups > 1 && std::max(shape.group_inputs(), shape.group_outputs()) <= kTinyGroup;
  const ConvAxis across = lying_flat(shape).width;
  return can_slide(shape) && (has_tiny_groups || across.kernel > across.stride);
}

bool sliding_pays(const ConvShape& shape, ConvPass pass) {
  // From here on, the library uses each element that it loads for two vectors of the result.
  constexpr int64_t kBroadGroup = 16;
  // Beyond this, the sums of one vector's weights crowd the L1 cache.
  constexpr int64_t kDeepGroup = 64;
  if (pass == ConvPass::Output) return shape.group_outputs() < kBroadGroup;
  if (pass == ConvPass::InputGradient) return shape.group_inputs() < kBroadGroup || shape.width.stride > 1;
  return shape.group_outputs() < kBroadGroup || shape.group_inputs() <= kDeepGroup;
}

void convolve_by_sliding(const ConvProblem<float>& problem) {
  ConvProblem<float> flat = problem;
  flat.shape = lying_flat(problem.shape);
  problem.pass == ConvPass::WeightGradient ? correlate(flat) : filter(flat);
}

PackedFormat sliding_format(const ConvShape& shape) {
  return {Channels(shape, ConvPass::Output).packed_size(), static_cast<uint64_t>(tap_period(lying_flat(shape).width))};
}

void pack_for_sliding(float* to, const ConvShape& shape, const float* weight) {
  pack(to, lying_flat(shape), ConvPass::Output, weight);
}

}  // namespace rushlight::cpu
