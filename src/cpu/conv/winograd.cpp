// Transformed filters are four times the size of the weight, so what matters most is that they never leave the cache.
// Small ones are made once, and each thread runs its own tiles past them. Large ones are made a block at a time, and
// each block meets a whole band of tiles before the next replaces it. Filters that were transformed ahead of time
// stream in from memory, each block while the one before it is multiplied.
#include "cpu/conv/winograd.h"

#include <algorithm>
#include <numeric>

#include "core/allocator.h"
#include "core/threads.h"
#include "cpu/conv/winograd_transforms.h"
#include "cpu/gemm/packed.h"

namespace rushlight::cpu {
namespace {

constexpr int64_t kLineFloats = 16;
// The work of transforming one channel of a tile, where streaming one element is 1.
constexpr int64_t kTransformCost = 64;
// Pairs of an input and an output channel: in a block that stays in the L2 cache, and in filters that count as small.
constexpr int64_t kBlockPairs = 2048;
constexpr int64_t kSmallPairs = 128 * 128;
// The output transform magnifies the rounding of the sums over channels, so they are made of runs no longer than this.
constexpr int64_t kMostDepth = 64;

/// A batch of channels-last images under a grid of tiles, the first of which starts `margin` before the corner.
struct TiledImages {
  int64_t batch;
  int64_t height;
  int64_t width;
  int64_t channels;
  int64_t tiles_down = ceil_div(height, kWinogradTile);
  int64_t tiles_across = ceil_div(width, kWinogradTile);
  int64_t margin_top = 0;
  int64_t margin_left = 0;

  int64_t tiles() const { return batch * tiles_down * tiles_across; }

  Window window(int64_t tile) const {
    const int64_t image = tile / (tiles_down * tiles_across);
    const int64_t y = tile / tiles_across % tiles_down * kWinogradTile - margin_top;
    const int64_t x = tile % tiles_across * kWinogradTile - margin_left;
    return {((image * height + y) * width + x) * channels, width * channels, channels, -y, height - y, -x, width - x};
  }

  /// The images that these tiles are computed from.
  TiledImages source(int64_t rows, int64_t columns, int64_t depth, int64_t top, int64_t left) const {
    return {batch, rows, columns, depth, tiles_down, tiles_across, top, left};
  }
};

/// Consecutive tiles that are transformed together.
struct Band {
  Band(int64_t tiles, int64_t bands, int64_t index)
      : first(tiles * index / bands), count(tiles * (index + 1) / bands - first) {}

  Band part(int64_t parts, int64_t index) const {
    Band found(count, parts, index);
    found.first += first;
    return found;
  }

  int64_t first;
  int64_t count;
};

/// For each of the 36 points, a matrix. Matrices and rows lie an odd number of cache lines apart, so that they use
/// different cache sets.
class PointMatrices {
 public:
  PointMatrices(int64_t rows, int64_t columns)
      : row_stride_(odd_lines(columns)),
        stride_(odd_lines(rows * row_stride_)),
        memory_(Allocation::of<float>(kWinogradPoints * stride_)) {}

  float* at(int64_t point, int64_t row = 0) const {
    return memory_.data<float>() + point * stride_ + row * row_stride_;
  }
  Matrix<float> matrix(int64_t point) const { return {at(point), row_stride_}; }
  Panels<float> panels(int64_t point) const { return {at(point), row_stride_}; }
  int64_t row_stride() const { return row_stride_; }
  int64_t stride() const { return stride_; }

 private:
  static int64_t odd_lines(int64_t size) { return (ceil_div(size, kLineFloats) | 1) * kLineFloats; }

  int64_t row_stride_;
  int64_t stride_;
  Allocation memory_;
};

/// Room for each point's right factor, with one panel to a row.
PointMatrices point_panels(int64_t depth, int64_t columns) {
  const int64_t width = tile_kernels<float>().width;
  return {ceil_div(columns, width), depth * width};
}

void transform_tiles(WinogradTransforms::ToPoints transform, const PointMatrices& to, const float* array,
                     const TiledImages& images, Band band) {
  parallel_for(band.count, grain_for(kTransformCost * images.channels), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      transform(to.at(0, i), to.stride(), array, images.window(band.first + i), images.channels);
  });
}

/// A tile is read a few channels of every pixel at a time, which the processor cannot foresee.
[[gnu::always_inline]] inline void prefetch_tile(const float* array, const Window& window, int64_t channels) {
  for (int64_t y = 0; y < std::min(kWinogradTile, window.bottom); ++y) {
    for (int64_t x = 0; x < std::min(kWinogradTile, window.right); ++x) {
      const float* pixel = array + window.offset + y * window.row_stride + x * window.pixel_stride;
      for (int64_t i = 0; i < channels; i += kLineFloats) __builtin_prefetch(pixel + i, 0, 2);
    }
  }
}

/// 3x3 filters from `depth` channels to `columns` others, and how blocks of them are transformed.
struct Filters {
  Matrix<float> first_tap;
  int64_t tap_step;
  int64_t depth;
  int64_t columns;

  const TileKernels<float>& kernels = tile_kernels<float>();
  int64_t block_depth = std::min(kMostDepth, kBlockPairs / kernels.width);
  int64_t block_columns = kBlockPairs / block_depth;
  /// Of each point, when all are transformed at once.
  PackedLayout<float> layout{depth, columns, block_depth};

  static Filters of_output(const ConvShape& shape, const float* weight) {
    return {{weight, 1, 9 * shape.in_channels}, shape.in_channels, shape.in_channels, shape.out_channels};
  }

  bool are_small() const { return depth * columns <= kSmallPairs; }
  /// One cache line more than is needed, so that the points use different cache sets.
  int64_t point_stride() const { return layout.size() + kLineFloats; }
  int64_t size() const { return kWinogradPoints * point_stride(); }

  void transform_all(float* to) const {
    parallel_for(ceil_div(columns, block_columns), 1, [&](int64_t begin, int64_t end) {
      const Allocation taps = room_for_taps();
      for (int64_t column = begin * block_columns; column < end * block_columns; column += block_columns) {
        for (int64_t k = 0; k < depth; k += block_depth)
          transform_block(layout.panels(to, k, column), point_stride(), taps, k, column);
      }
    });
  }

  static constexpr int64_t kTapSize = kBlockPairs + kLineFloats;
  static Allocation room_for_taps() { return Allocation::of<float>(9 * kTapSize); }

  /// Writes the block that starts at (`k`, `column`). `target` is its place at the first point.
  void transform_block(Panels<float> target, int64_t stride, const Allocation& taps, int64_t k, int64_t column) const {
    const int64_t rows = std::min(block_depth, depth - k);
    const int64_t width = std::min(block_columns, columns - column);
    const int64_t panel_size = rows * kernels.width;
    const Matrix<float> source = first_tap.from(k, column);
    for (int64_t tap = 0; tap < 9; ++tap) {
      kernels.pack({taps.data<float>() + tap * kTapSize, panel_size},
                   {source.data + tap * tap_step, source.row_stride, source.column_stride}, rows, width);
    }
    for (int64_t panel = 0; panel < ceil_div(width, kernels.width); ++panel) {
      winograd_transforms().filter(target.data + panel * target.stride, stride, taps.data<float>(),
                                   {panel * panel_size, 3 * kTapSize, kTapSize, 0, 3, 0, 3}, panel_size);
    }
  }
};

/// Filters 4x4 tiles of one batch of images out of 6x6 tiles of another: the output, or the input's gradient.
struct Filtering {
  const float* input;
  TiledImages from;
  Filters filters;
  Epilogue<float> epilogue;
  float* output;
  TiledImages to;

  const WinogradTransforms& transforms = winograd_transforms();

  // Enough tiles at a time that reading small filters again is cheap, and few enough to stay in cache between steps.
  static constexpr int64_t kSmallBand = 8 * kTileRows;
  // Enough that making or fetching large ones again is cheap.
  static constexpr int64_t kLargeBand = 128;

  /// `transformed` is null, or what `Filters::transform_all` wrote.
  void run(const float* transformed) const {
    const int64_t threads = available_threads();
    const bool threads_take_bands = filters.are_small() && to.tiles() >= threads * kSmallBand;
    if (transformed == nullptr && !threads_take_bands) {
      with_fresh_blocks();
      return;
    }
    Allocation own;
    if (transformed == nullptr) {
      own = Allocation::of<float>(filters.size());
      filters.transform_all(own.data<float>());
      transformed = own.data<float>();
    }
    const int64_t bands =
        threads_take_bands ? round_up(ceil_div(to.tiles(), kSmallBand), threads) : ceil_div(to.tiles(), kLargeBand);
    // Otherwise they share each step of a band.
    parallel_for(bands, threads_take_bands ? 1 : bands, [&](int64_t begin, int64_t end) {
      const PointMatrices inputs(ceil_div(to.tiles(), bands), from.channels);
      const PointMatrices outputs(ceil_div(to.tiles(), bands), to.channels);
      for (int64_t index = begin; index < end; ++index) {
        const Band band(to.tiles(), bands, index);
        transform_tiles(transforms.input, inputs, input, from, band);
        multiply_points(inputs, transformed, outputs, band);
        write_tiles(outputs, band, 0, to.channels);
      }
    });
  }

  void multiply_points(const PointMatrices& inputs, const float* transformed, const PointMatrices& outputs,
                       Band band) const {
    // The columns are cut, into whole panels, only as far as it takes to share the points evenly among the threads.
    const int64_t threads = available_threads();
    const int64_t panels = ceil_div(to.channels, filters.kernels.width);
    const int64_t width = ceil_div(panels, threads / std::gcd(threads, kWinogradPoints)) * filters.kernels.width;
    const int64_t parts = ceil_div(to.channels, width);
    const auto block = [&](int64_t item, int64_t k) {
      return filters.layout.panels(transformed + item / parts * filters.point_stride(), k, item % parts * width);
    };
    parallel_for(kWinogradPoints * parts, 1, [&](int64_t begin, int64_t end) {
      for (int64_t item = begin; item < end; ++item) {
        const int64_t column = item % parts * width;
        for (int64_t k = 0; k < from.channels; k += filters.block_depth) {
          Panels<float> right = block(item, k);
          if (k + filters.block_depth < from.channels) {
            right.next = block(item, k + filters.block_depth).data;
          } else if (item + 1 < end) {
            right.next = block(item + 1, 0).data;
          }
          multiply_at(item / parts, inputs, 0, k, right, outputs, band, column, std::min(width, to.channels - column));
        }
      }
    });
  }

  void with_fresh_blocks() const {
    const int64_t width = filters.block_columns;
    const int64_t blocks = ceil_div(to.channels, width);
    // Rather than leave threads idle, several make the same blocks, each for its own part of a band.
    const int64_t parts = std::clamp<int64_t>(available_threads() / blocks, 1, ceil_div(to.tiles(), kTileRows));
    const int64_t bands = ceil_div(to.tiles(), parts * kLargeBand);
    const PointMatrices inputs(ceil_div(to.tiles(), bands), from.channels);
    for (int64_t index = 0; index < bands; ++index) {
      const Band band(to.tiles(), bands, index);
      transform_tiles(transforms.input, inputs, input, from, band);
      parallel_for(parts * blocks, 1, [&](int64_t begin, int64_t end) {
        const Allocation taps = Filters::room_for_taps();
        const PointMatrices block = point_panels(filters.block_depth, width);
        const PointMatrices outputs(ceil_div(band.count, parts), width);
        for (int64_t item = begin; item < end; ++item) {
          const Band part = band.part(parts, item / blocks);
          const int64_t column = item % blocks * width;
          const int64_t columns = std::min(width, to.channels - column);
          for (int64_t k = 0; k < from.channels; k += filters.block_depth) {
            filters.transform_block(block.panels(0), block.stride(), taps, k, column);
            for (int64_t point = 0; point < kWinogradPoints; ++point)
              multiply_at(point, inputs, part.first - band.first, k, block.panels(point), outputs, part, 0, columns);
          }
          write_tiles(outputs, part, column, columns);
        }
      });
    }
  }

  /// Adds the share of the block of input channels that starts at `k`. The band's inputs start at `row`.
  void multiply_at(int64_t point, const PointMatrices& inputs, int64_t row, int64_t k, Panels<float> right,
                   const PointMatrices& outputs, Band band, int64_t column, int64_t columns) const {
    filters.kernels.multiply({.m = band.count,
                              .n = columns,
                              .k = std::min(filters.block_depth, from.channels - k),
                              .a = inputs.matrix(point).from(row, k),
                              .c = outputs.at(point) + column,
                              .c_stride = outputs.row_stride(),
                              .accumulates = k > 0},
                             right);
  }

  void write_tiles(const PointMatrices& outputs, Band band, int64_t column, int64_t columns) const {
    const Epilogue<float> own = epilogue.from(column, column);
    parallel_for(band.count, grain_for(kTransformCost * columns), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        if (own.gate != nullptr && i + 1 < end) prefetch_tile(own.gate, to.window(band.first + i + 1), columns);
        transforms.output(output + column, to.window(band.first + i), outputs.at(0, i), outputs.stride(), columns, own);
      }
    });
  }
};

/// The sum over tiles of the product of the output's gradient and the input, taken at each point.
struct WeightGradient {
  const float* grad;
  TiledImages outputs;
  const float* input;
  TiledImages inputs;
  float* result;

  const TileKernels<float>& kernels = tile_kernels<float>();
  const WinogradTransforms& transforms = winograd_transforms();

  void run() const {
    constexpr int64_t kBandTiles = 128;
    const int64_t bands = ceil_div(outputs.tiles(), kBandTiles);
    const int64_t most_tiles = ceil_div(outputs.tiles(), bands);
    const PointMatrices grads(most_tiles, outputs.channels);
    const PointMatrices values(most_tiles, inputs.channels);
    const PointMatrices panels = point_panels(most_tiles, inputs.channels);
    // With one band, each block of sums is complete at once, and goes from the cache straight to the result.
    const PointMatrices sums(bands > 1 ? outputs.channels : 0, inputs.channels);
    for (int64_t index = 0; index < bands; ++index) {
      const Band band(outputs.tiles(), bands, index);
      transform_tiles(transforms.output_gradient, grads, grad, outputs, band);
      transform_tiles(transforms.input, values, input, inputs, band);
      parallel_for(kWinogradPoints, 1, [&](int64_t begin, int64_t end) {
        for (int64_t point = begin; point < end; ++point) {
          // Only a later step needs the panels of every point; otherwise one place serves, and stays in cache.
          const Panels<float> right = panels.panels(bands > 1 ? begin : point);
          kernels.pack(right, values.matrix(point), band.count, inputs.channels);
          if (bands == 1) continue;
          kernels.multiply({outputs.channels,
                            inputs.channels,
                            band.count,
                            grads.matrix(point).transposed(),
                            {},
                            sums.at(point),
                            sums.row_stride(),
                            nullptr,
                            index > 0},
                           right);
        }
      });
    }
    if (bands == 1) {
      finish_by_blocks(grads, panels);
      return;
    }
    parallel_for(outputs.channels, grain_for(kTransformCost * inputs.channels), [&](int64_t begin, int64_t end) {
      for (int64_t filter = begin; filter < end; ++filter)
        write_filter(filter, 0, inputs.channels, sums.at(0, filter), sums.stride());
    });
  }

  void finish_by_blocks(const PointMatrices& grads, const PointMatrices& panels) const {
    constexpr int64_t kColumns = 64;
    constexpr int64_t kFilters = kBlockPairs / kColumns;
    const int64_t across = ceil_div(inputs.channels, kColumns);
    parallel_for(ceil_div(outputs.channels, kFilters) * across, 1, [&](int64_t begin, int64_t end) {
      const PointMatrices sums(kFilters, kColumns);
      for (int64_t block = begin; block < end; ++block) {
        const int64_t filter = block / across * kFilters;
        const int64_t column = block % across * kColumns;
        const int64_t filters = std::min(kFilters, outputs.channels - filter);
        const int64_t columns = std::min(kColumns, inputs.channels - column);
        for (int64_t point = 0; point < kWinogradPoints; ++point) {
          kernels.multiply({filters,
                            columns,
                            outputs.tiles(),
                            grads.matrix(point).transposed().from(filter, 0),
                            {},
                            sums.at(point),
                            sums.row_stride()},
                           {panels.at(point, column / kernels.width), panels.row_stride()});
        }
        for (int64_t i = 0; i < filters; ++i) write_filter(filter + i, column, columns, sums.at(0, i), sums.stride());
      }
    });
  }

  void write_filter(int64_t filter, int64_t column, int64_t columns, const float* sums, int64_t point_stride) const {
    const int64_t channels = inputs.channels;
    transforms.filter_gradient(result, {9 * filter * channels + column, 3 * channels, channels, 0, 3, 0, 3}, sums,
                               point_stride, columns, {});
  }
};

}  // namespace

bool winograd_can_compute(const ConvShape& shape) {
  const auto suits = [](const ConvAxis& axis) { return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1; };
  return suits(shape.height) && suits(shape.width) && shape.groups == 1 &&
         shape.in_channels % kWinogradChannelUnit == 0 && shape.out_channels % kWinogradChannelUnit == 0;
}

bool winograd_pays(const ConvShape& shape) {
  // The transforms' costs in multiply-adds, fitted to benchmarks/convolutions.py.
  constexpr double kPerTileChannel = 400;
  constexpr double kPerPair = 500;
  const auto inputs = static_cast<double>(shape.in_channels);
  const auto outputs = static_cast<double>(shape.out_channels);
  const auto tiles = static_cast<double>(TiledImages{shape.batch, shape.height.output, shape.width.output, 0}.tiles());
  const double cost =
      inputs * outputs * (kWinogradPoints * tiles + kPerPair) + kPerTileChannel * tiles * (inputs + outputs);
  return cost < 9 * inputs * outputs * static_cast<double>(shape.output_pixels());
}

void convolve_by_winograd(const ConvProblem<float>& problem) {
  const ConvShape& shape = problem.shape;
  const ConvAxis& y = shape.height;
  const ConvAxis& x = shape.width;
  const int64_t channels = shape.in_channels;
  const Epilogue<float> epilogue =
      problem.epilogue != nullptr ? *problem.epilogue : Epilogue<float>{.shift = problem.bias};
  if (problem.pass == ConvPass::InputGradient) {
    // The same convolution from the output back to the input, with each filter turned half way round.
    const TiledImages inputs{shape.batch, y.input, x.input, channels};
    const TiledImages outputs = inputs.source(y.output, x.output, shape.out_channels, 2 - y.padding, 2 - x.padding);
    const Filters turned{{problem.second + 8 * channels, 9 * channels, 1}, -channels, shape.out_channels, channels};
    Filtering{problem.first, outputs, turned, epilogue, problem.result, inputs}.run(nullptr);
    return;
  }
  const TiledImages outputs{shape.batch, y.output, x.output, shape.out_channels};
  const TiledImages inputs = outputs.source(y.input, x.input, channels, y.padding, x.padding);
  if (problem.pass == ConvPass::WeightGradient) {
    WeightGradient{problem.first, outputs, problem.second, inputs, problem.result}.run();
  } else {
    Filtering{problem.first, inputs, Filters::of_output(shape, problem.second), epilogue, problem.result, outputs}.run(
        problem.packed);
  }
}

int64_t winograd_packed_size(const ConvShape& shape) { return Filters::of_output(shape, nullptr).size(); }

void pack_for_winograd(float* to, const ConvShape& shape, const float* weight) {
  Filters::of_output(shape, weight).transform_all(to);
}

}  // namespace rushlight::cpu
