#include "cpu/conv/strips.h"

#include <algorithm>
#include <cstring>

#include "core/threads.h"
#include "cpu/gemm/epilogue.h"
#include "cpu/gemm/packed.h"

namespace rushlight::cpu {
namespace {

// A pixel is copied as this many floats, of which later copies overwrite the spare ones.
constexpr int64_t kMostChannels = 4;
// Outputs in a strip, which then stays in the L1 cache however wide the image is.
constexpr int64_t kMostOutputs = 20 * kTileRows;

int64_t depth_of(const ConvShape& shape) { return shape.taps() * shape.in_channels; }

PackedLayout<float> layout_of(const ConvShape& shape) { return {depth_of(shape), shape.out_channels, depth_of(shape)}; }

/// Writes the `count` columns of pixels from `first` on that lie under this row of the output, with zeros for padding.
/// `to` has room for `kMostChannels` more floats.
void fill_strip(float* to, const ConvShape& shape, const float* image, int64_t output_row, int64_t first,
                int64_t count) {
  const ConvAxis down = shape.height;
  const int64_t width = shape.width.input;
  const int64_t channels = shape.in_channels;
  const int64_t top = output_row * down.stride - down.padding;
  const bool has_all_rows = top >= 0 && top + (down.kernel - 1) * down.dilation < down.input;
  const int64_t row_step = down.dilation * width * channels;
  for (int64_t x = first; x < first + count; ++x) {
    const int64_t at = (top * width + x) * channels;
    if (has_all_rows && x >= 0 && x * channels + kMostChannels <= width * channels) {
      for (int64_t tap = 0; tap < down.kernel; ++tap, to += channels)
        std::memcpy(to, image + at + tap * row_step, kMostChannels * sizeof(float));
      continue;
    }
    for (int64_t tap = 0, y = top; tap < down.kernel; ++tap, y += down.dilation) {
      const bool exists = x >= 0 && x < width && y >= 0 && y < down.input;
      for (int64_t c = 0; c < channels; ++c) *to++ = exists ? image[at + tap * row_step + c] : 0;
    }
  }
}

}  // namespace

bool suits_strips(const ConvShape& shape) {
  // As one sum, a deeper patch would round worse than the blocks of a product do.
  constexpr int64_t kMostDepth = 512;
  const ConvAxis& across = shape.width;
  return shape.groups == 1 && shape.in_channels > 0 && shape.in_channels <= kMostChannels && shape.taps() > 1 &&
         depth_of(shape) <= kMostDepth && across.dilation == 1 && across.stride <= across.kernel &&
         across.output >= 2 * kTileRows;
}

int64_t strips_packed_size(const ConvShape& shape) { return layout_of(shape).size(); }

void pack_for_strips(float* to, const ConvShape& shape, const float* weight) {
  const int64_t depth = depth_of(shape);
  const int64_t channels = shape.in_channels;
  const Allocation turned = Allocation::of<float>(shape.out_channels * depth);
  auto* next = turned.data<float>();
  for (int64_t filter = 0; filter < shape.out_channels; ++filter) {
    for (int64_t x = 0; x < shape.width.kernel; ++x) {
      for (int64_t y = 0; y < shape.height.kernel; ++y)
        next = std::copy_n(weight + filter * depth + (y * shape.width.kernel + x) * channels, channels, next);
    }
  }
  tile_kernels<float>().pack(layout_of(shape).panels(to, 0, 0), {turned.data<float>(), 1, depth}, depth,
                             shape.out_channels);
}

void convolve_by_strips(const ConvProblem<float>& problem) {
  const ConvShape& shape = problem.shape;
  const Allocation own = problem.packed != nullptr ? Allocation() : Allocation::of<float>(strips_packed_size(shape));
  if (problem.packed == nullptr) pack_for_strips(own.data<float>(), shape, problem.second);
  const float* filters = problem.packed != nullptr ? problem.packed : own.data<float>();
  const Epilogue<float> finish =
      problem.epilogue != nullptr ? *problem.epilogue : Epilogue<float>{.shift = problem.bias};
  const ConvAxis& across = shape.width;
  const int64_t column_size = shape.height.kernel * shape.in_channels;
  const int64_t image_size = shape.height.input * across.input * shape.in_channels;
  const int64_t strips = ceil_div(across.output, kMostOutputs);
  const auto columns_for = [&](int64_t outputs) { return (outputs - 1) * across.stride + across.kernel; };
  const int64_t work = across.output / strips * shape.out_channels * ceil_div(depth_of(shape), 8);
  parallel_for(shape.batch * shape.height.output * strips, grain_for(work), [&](int64_t begin, int64_t end) {
    const Allocation strip = Allocation::of<float>(columns_for(kMostOutputs) * column_size + kMostChannels);
    for (int64_t item = begin; item < end; ++item) {
      const int64_t row = item / strips;
      const int64_t first = across.output * (item % strips) / strips;
      const int64_t outputs = across.output * (item % strips + 1) / strips - first;
      fill_strip(strip.data<float>(), shape, problem.first + row / shape.height.output * image_size,
                 row % shape.height.output, first * across.stride - across.padding, columns_for(outputs));
      const int64_t offset = (row * across.output + first) * shape.out_channels;
      const Epilogue<float> epilogue = finish.from(offset, 0);
      tile_kernels<float>().multiply({.m = outputs,
                                      .n = shape.out_channels,
                                      .k = depth_of(shape),
                                      .a = {strip.data<float>(), across.stride * column_size},
                                      .c = problem.result + offset,
                                      .c_stride = shape.out_channels,
                                      .epilogue = &epilogue},
                                     layout_of(shape).panels(filters, 0, 0));
    }
  });
}

}  // namespace rushlight::cpu
