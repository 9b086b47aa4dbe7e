#include "cpu/conv/winograd.h"

#include "core/allocator.h"
#include "core/threads.h"
#include "cpu/conv/winograd_transforms.h"
#include "cpu/gemm/tiles.h"

namespace rushlight::cpu {
namespace {

constexpr int64_t kLineFloats = 16;
// The work of transforming one channel of a tile, where streaming one element is 1.
constexpr int64_t kTransformCost = 64;

/// A batch of channels-last images under a grid of tiles, the first of which starts `margin` before the corner.
struct TiledImages {
  int64_t height;
  int64_t width;
  int64_t channels;
  int64_t tiles_down;
  int64_t tiles_across;
  int64_t margin_top = 0;
  int64_t margin_left = 0;

  Window window(int64_t tile) const {
    const int64_t image = tile / (tiles_down * tiles_across);
    const int64_t y = tile / tiles_across % tiles_down * kWinogradTile - margin_top;
    const int64_t x = tile % tiles_across * kWinogradTile - margin_left;
    return {((image * height + y) * width + x) * channels, width * channels, channels, -y, height - y, -x, width - x};
  }
};

TiledImages tiled(int64_t height, int64_t width, int64_t channels) {
  return {height, width, channels, ceil_div(height, kWinogradTile), ceil_div(width, kWinogradTile)};
}

/// The images that the tiles of `target` are computed from.
TiledImages source_of(const TiledImages& target, int64_t height, int64_t width, int64_t channels, int64_t top,
                      int64_t left) {
  return {height, width, channels, target.tiles_down, target.tiles_across, top, left};
}

/// For each of the 36 points, a matrix. They lie an odd number of cache lines apart, so they use different cache sets.
class PointMatrices {
 public:
  explicit PointMatrices(int64_t size)
      : stride_(round_up(size, 2 * kLineFloats) + kLineFloats),
        memory_(Allocation::of<float>(kWinogradPoints * stride_)) {}

  float* at(int64_t point) const { return memory_.data<float>() + point * stride_; }
  int64_t stride() const { return stride_; }

 private:
  int64_t stride_;
  Allocation memory_;
};

void transform_tiles(WinogradTransforms::ToPoints transform, const PointMatrices& to, const float* array,
                     const TiledImages& images, int64_t first, int64_t count) {
  parallel_for(count, grain_for(kTransformCost * images.channels), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      transform(to.at(0) + i * images.channels, to.stride(), array, images.window(first + i), images.channels);
  });
}

/// The filters at each point, as the packed right factor of a product.
class PackedFilters {
 public:
  /// Tap `t` is the matrix `first_tap`, moved on by `t * tap_step` elements.
  PackedFilters(Matrix<float> first_tap, int64_t tap_step, int64_t depth, int64_t columns)
      : panel_stride_(kernels_.panel_stride(depth)), points_(ceil_div(columns, kernels_.width) * panel_stride_) {
    // Blocks that are long in the direction in which the weight is contiguous.
    const bool is_by_rows = first_tap.column_stride == 1;
    const int64_t block_depth = is_by_rows ? kWinogradChannelUnit : std::min<int64_t>(depth, 128);
    const int64_t block_columns =
        is_by_rows ? round_up(std::min<int64_t>(columns, 128), kernels_.width) : kernels_.width;
    const int64_t across = ceil_div(columns, block_columns);
    const int64_t down = ceil_div(depth, block_depth);
    parallel_for(
        across * down, grain_for(kTransformCost * block_depth * block_columns), [&](int64_t begin, int64_t end) {
          const int64_t tap_size = block_depth * block_columns + kLineFloats;
          const Allocation taps = Allocation::of<float>(9 * tap_size);
          for (int64_t block = begin; block < end; ++block) {
            const int64_t k = (is_by_rows ? block / across : block % down) * block_depth;
            const int64_t column = (is_by_rows ? block % across : block / down) * block_columns;
            const int64_t rows = std::min(block_depth, depth - k);
            const int64_t count = std::min(block_columns, columns - column);
            const int64_t panel_size = rows * kernels_.width;
            for (int64_t tap = 0; tap < 9; ++tap) {
              Matrix<float> source = first_tap.from(k, column);
              source.data += tap * tap_step;
              kernels_.pack({taps.data<float>() + tap * tap_size, panel_size}, source, rows, count);
            }
            for (int64_t panel = 0; panel < ceil_div(count, kernels_.width); ++panel) {
              float* to = points_.at(0) + (column / kernels_.width + panel) * panel_stride_ + k * kernels_.width;
              winograd_transforms().filter(to, points_.stride(), taps.data<float>(),
                                           {panel * panel_size, 3 * tap_size, tap_size, 0, 3, 0, 3}, panel_size);
            }
          }
        });
  }

  /// `product.b` is taken to be the filters at `point`.
  void multiply(int64_t point, Product<float> product) const {
    // The output transform magnifies the rounding of these sums, so they are made of short runs.
    constexpr int64_t kMostDepth = 128;
    const Matrix<float> a = product.a;
    const int64_t depth = product.k;
    for (int64_t k = 0; k < depth; k += kMostDepth) {
      product.a = a.from(0, k);
      product.k = std::min(kMostDepth, depth - k);
      product.accumulates = k > 0;
      kernels_.multiply(product, {points_.at(point) + k * kernels_.width, panel_stride_});
    }
  }

 private:
  const TileKernels<float>& kernels_ = tile_kernels<float>();
  int64_t panel_stride_;
  PointMatrices points_;
};

void filter_images(const float* input, const TiledImages& from, const PackedFilters& filters, const float* bias,
                   float* output, const TiledImages& to, int64_t batch) {
  // Enough tiles at a time that reading the filters again is cheap, and few enough to stay in cache between steps.
  constexpr int64_t kBandTiles = 8 * kTileRows;
  const int64_t tiles = batch * to.tiles_down * to.tiles_across;
  // Each thread takes bands of its own if there are enough. If not, all work on each step of one band.
  const int64_t threads = available_threads();
  const int64_t bands = tiles >= threads * kBandTiles / 2 ? round_up(ceil_div(tiles, kBandTiles), threads) : 1;
  parallel_for(bands, 1, [&](int64_t first_band, int64_t last_band) {
    const PointMatrices inputs(ceil_div(tiles, bands) * from.channels);
    const PointMatrices outputs(ceil_div(tiles, bands) * to.channels);
    for (int64_t band = first_band; band < last_band; ++band) {
      const int64_t first = tiles * band / bands;
      const int64_t count = tiles * (band + 1) / bands - first;
      transform_tiles(winograd_transforms().input, inputs, input, from, first, count);
      parallel_for(kWinogradPoints, 1, [&](int64_t begin, int64_t end) {
        for (int64_t point = begin; point < end; ++point) {
          filters.multiply(point, {count,
                                   to.channels,
                                   from.channels,
                                   {inputs.at(point), from.channels},
                                   {},
                                   outputs.at(point),
                                   to.channels});
        }
      });
      parallel_for(count, grain_for(kTransformCost * to.channels), [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          winograd_transforms().output(output, to.window(first + i), outputs.at(0) + i * to.channels, outputs.stride(),
                                       to.channels, bias);
        }
      });
    }
  });
}

void weight_gradient(const float* grad, const TiledImages& outputs, const float* input, const TiledImages& inputs,
                     float* result, int64_t batch) {
  constexpr int64_t kBandTiles = 128;
  const int64_t tiles = batch * outputs.tiles_down * outputs.tiles_across;
  const int64_t bands = ceil_div(tiles, kBandTiles);
  const PointMatrices grads(ceil_div(tiles, bands) * outputs.channels);
  const PointMatrices values(ceil_div(tiles, bands) * inputs.channels);
  const PointMatrices sums(outputs.channels * inputs.channels);
  for (int64_t band = 0; band < bands; ++band) {
    const int64_t first = tiles * band / bands;
    const int64_t count = tiles * (band + 1) / bands - first;
    transform_tiles(winograd_transforms().output_gradient, grads, grad, outputs, first, count);
    transform_tiles(winograd_transforms().input, values, input, inputs, first, count);
    parallel_for(kWinogradPoints, 1, [&](int64_t begin, int64_t end) {
      for (int64_t point = begin; point < end; ++point) {
        multiply<float>({outputs.channels,
                         inputs.channels,
                         count,
                         {grads.at(point), 1, outputs.channels},
                         {values.at(point), inputs.channels},
                         sums.at(point),
                         inputs.channels,
                         nullptr,
                         band > 0});
      }
    });
  }
  const int64_t channels = inputs.channels;
  parallel_for(outputs.channels, grain_for(kTransformCost * channels), [&](int64_t begin, int64_t end) {
    for (int64_t filter = begin; filter < end; ++filter) {
      winograd_transforms().filter_gradient(result, {9 * filter * channels, 3 * channels, channels, 0, 3, 0, 3},
                                            sums.at(0) + filter * channels, sums.stride(), channels, nullptr);
    }
  });
}

}  // namespace

bool winograd_can_compute(const ConvShape& shape) {
  const auto suits = [](const ConvAxis& axis) { return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1; };
  return suits(shape.height) && suits(shape.width) && shape.groups == 1 &&
         shape.in_channels % kWinogradChannelUnit == 0 && shape.out_channels % kWinogradChannelUnit == 0;
}

bool winograd_pays(const ConvShape& shape) {
  // In multiply-adds, fitted to benchmarks/convolutions.py.
  constexpr double kPerTileChannel = 400;
  constexpr double kPerFilter = 1800;
  const auto inputs = static_cast<double>(shape.in_channels);
  const auto outputs = static_cast<double>(shape.out_channels);
  const auto tiles = static_cast<double>(shape.batch * ceil_div(shape.height.output, kWinogradTile) *
                                         ceil_div(shape.width.output, kWinogradTile));
  const double cost =
      inputs * outputs * (kWinogradPoints * tiles + kPerFilter) + kPerTileChannel * tiles * (inputs + outputs);
  return cost < 9 * inputs * outputs * static_cast<double>(shape.output_pixels());
}

void convolve_by_winograd(const ConvProblem<float>& problem) {
  const ConvShape& shape = problem.shape;
  const ConvAxis& y = shape.height;
  const ConvAxis& x = shape.width;
  const int64_t channels = shape.in_channels;
  if (problem.pass == ConvPass::InputGradient) {
    // The same convolution from the output back to the input, with each filter turned half way round.
    const TiledImages inputs = tiled(y.input, x.input, channels);
    const PackedFilters filters({problem.second + 8 * channels, 9 * channels, 1}, -channels, shape.out_channels,
                                channels);
    filter_images(problem.first,
                  source_of(inputs, y.output, x.output, shape.out_channels, 2 - y.padding, 2 - x.padding), filters,
                  nullptr, problem.result, inputs, shape.batch);
    return;
  }
  const TiledImages outputs = tiled(y.output, x.output, shape.out_channels);
  const TiledImages inputs = source_of(outputs, y.input, x.input, channels, y.padding, x.padding);
  if (problem.pass == ConvPass::WeightGradient) {
    weight_gradient(problem.first, outputs, problem.second, inputs, problem.result, shape.batch);
  } else {
    const PackedFilters filters({problem.second, 1, 9 * channels}, channels, channels, shape.out_channels);
    filter_images(problem.first, inputs, filters, problem.bias, problem.result, outputs, shape.batch);
  }
}

}  // namespace rushlight::cpu
