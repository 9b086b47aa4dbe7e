#include "cpu/conv/winograd_transforms.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/winograd_transforms.cpp"
#include <hwy/foreach_target.h>

#include "cpu/gemm/epilogue_vectors.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {

using V = Pack<float>;
template <size_t Count>
using Line = std::array<V, Count>;

// The polynomials are evaluated at 0, ±kA, ±kB and infinity. These round several times less than the customary ±1 and
// ±2, and their powers are still exact in float.
constexpr double kA = 0.625;
constexpr double kB = 1.5;
constexpr double kA2 = kA * kA;
constexpr double kB2 = kB * kB;
// One over the product of each point's distances from the others.
constexpr double kScale0 = 1 / (kA2 * kB2);
constexpr double kScaleA = 1 / (2 * kA2 * (kA2 - kB2));
constexpr double kScaleB = 1 / (2 * kB2 * (kB2 - kA2));

HWY_INLINE Line<6> input_line(const Line<6>& d) {
  const V even_a = mul_add(d[2], -kB2, d[4]);
  const V odd_a = mul_add(d[1], -kB2, d[3]);
  const V even_b = mul_add(d[2], -kA2, d[4]);
  const V odd_b = mul_add(d[1], -kA2, d[3]);
  return {mul_add(mul_add(d[0], -kB2, d[2]), -kA2, even_a),
          mul_add(odd_a, kA, even_a),
          mul_add(odd_a, -kA, even_a),
          mul_add(odd_b, kB, even_b),
          mul_add(odd_b, -kB, even_b),
          mul_add(odd_a, -kA2, mul_add(d[3], -kB2, d[5]))};
}

HWY_INLINE Line<6> filter_line(const Line<3>& g) {
  const V even_a = mul_add(g[2], kA2 * kScaleA, g[0] * kScaleA);
  const V even_b = mul_add(g[2], kB2 * kScaleB, g[0] * kScaleB);
  return {g[0] * kScale0,
          mul_add(g[1], kA * kScaleA, even_a),
          mul_add(g[1], -kA * kScaleA, even_a),
          mul_add(g[1], kB * kScaleB, even_b),
          mul_add(g[1], -kB * kScaleB, even_b),
          g[2]};
}

HWY_INLINE Line<4> output_line(const Line<6>& m) {
  const V even_a = m[1] + m[2];
  const V odd_a = m[1] - m[2];
  const V even_b = m[3] + m[4];
  const V odd_b = m[3] - m[4];
  return {m[0] + even_a + even_b, mul_add(odd_a, kA, odd_b * kB), mul_add(even_a, kA2, even_b * kB2),
          mul_add(odd_a, kA * kA2, mul_add(odd_b, kB * kB2, m[5]))};
}

/// The transpose of `output_line`.
HWY_INLINE Line<6> output_gradient_line(const Line<4>& y) {
  const V even_a = mul_add(y[2], kA2, y[0]);
  const V odd_a = mul_add(y[3], kA2, y[1]);
  const V even_b = mul_add(y[2], kB2, y[0]);
  const V odd_b = mul_add(y[3], kB2, y[1]);
  return {y[0],
          mul_add(odd_a, kA, even_a),
          mul_add(odd_a, -kA, even_a),
          mul_add(odd_b, kB, even_b),
          mul_add(odd_b, -kB, even_b),
          y[3]};
}

/// The transpose of `filter_line`.
HWY_INLINE Line<3> filter_gradient_line(const Line<6>& u) {
  const V even_a = (u[1] + u[2]) * kScaleA;
  const V even_b = (u[3] + u[4]) * kScaleB;
  return {mul_add(u[0], kScale0, even_a + even_b), mul_add(u[1] - u[2], kA * kScaleA, (u[3] - u[4]) * (kB * kScaleB)),
          mul_add(even_a, kA2, mul_add(even_b, kB2, u[5]))};
}

template <size_t Side, Line<6> (*Transform)(const Line<Side>&)>
void to_points(float* points, int64_t point_stride, const float* array, const Window& window, int64_t channels) {
  // A pixel outside the image reads the same zeros for every channel.
  static constexpr std::array<float, V::kLanes> kZeros{};
  std::array<const float*, Side * Side> pixels;
  std::array<int64_t, Side * Side> masks;
  for (int64_t y = 0; y < int64_t{Side}; ++y) {
    for (int64_t x = 0; x < int64_t{Side}; ++x) {
      const bool exists = y >= window.top && y < window.bottom && x >= window.left && x < window.right;
      pixels[x * Side + y] =
          exists ? array + (window.offset + y * window.row_stride + x * window.pixel_stride) : kZeros.data();
      masks[x * Side + y] = exists ? -1 : 0;
    }
  }
  for (int64_t channel = 0; channel < channels; channel += V::kLanes) {
    std::array<Line<Side>, 6> rows;
    for (size_t x = 0; x < Side; ++x) {
      Line<Side> column;
#pragma GCC unroll 6
      for (size_t y = 0; y < Side; ++y) column[y] = V::load(pixels[x * Side + y] + (channel & masks[x * Side + y]));
      const Line<6> changed = Transform(column);
#pragma GCC unroll 6
      for (size_t y = 0; y < 6; ++y) rows[y][x] = changed[y];
    }
    float* to = points + channel;
    for (const Line<Side>& row : rows) {
      const Line<6> changed = Transform(row);
#pragma GCC unroll 6
      for (size_t x = 0; x < 6; ++x, to += point_stride) changed[x].store(to);
    }
  }
}

template <size_t Side, Line<Side> (*Transform)(const Line<6>&)>
void from_points(float* array, const Window& window, const float* points, int64_t point_stride, int64_t channels,
                 const Epilogue<float>& given) {
  const Window at = window;
  const Epilogue<float> epilogue = given;
  const int64_t height = std::min<int64_t>(Side, at.bottom);
  const int64_t width = std::min<int64_t>(Side, at.right);
  for (int64_t channel = 0; channel < channels; channel += V::kLanes) {
    std::array<Line<6>, Side> rows;
    for (int64_t x = 0; x < 6; ++x) {
      Line<6> column;
#pragma GCC unroll 6
      for (int64_t y = 0; y < 6; ++y) column[y] = V::load(points + (y * 6 + x) * point_stride + channel);
      const Line<Side> changed = Transform(column);
#pragma GCC unroll 4
      for (size_t y = 0; y < Side; ++y) rows[y][x] = changed[y];
    }
    for (int64_t y = 0; y < height; ++y) {
      const Line<Side> changed = Transform(rows[y]);
      const int64_t offset = at.offset + y * at.row_stride + channel;
      V pixels[Side][1];  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 4
      for (size_t x = 0; x < Side; ++x) pixels[x][0] = changed[x];
      if (width == Side) {
        finish_tile(epilogue, pixels, array, offset, at.pixel_stride, channel);
        continue;
      }
#pragma GCC unroll 3
      for (int64_t x = 0; x < int64_t{Side} - 1; ++x) {
        V pixel[1][1]{{pixels[x][0]}};  // NOLINT(modernize-avoid-c-arrays)
        if (x < width) finish_tile(epilogue, pixel, array, offset + x * at.pixel_stride, 0, channel);
      }
    }
  }
  for (int64_t y = 0; y < height; ++y)
    activate_rows(epilogue, array + at.offset + y * at.row_stride, at.pixel_stride, width, channels);
}

WinogradTransforms make_transforms() {
  static_assert(kWinogradChannelUnit % V::kLanes == 0);
  return {to_points<6, input_line>, to_points<3, filter_line>, to_points<4, output_gradient_line>,
          from_points<4, output_line>, from_points<3, filter_gradient_line>};
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rushlight::cpu {

HWY_EXPORT(make_transforms);

const WinogradTransforms& winograd_transforms() {
  static const WinogradTransforms transforms = HWY_DYNAMIC_DISPATCH(make_transforms)();
  return transforms;
}

}  // namespace rushlight::cpu
#endif
