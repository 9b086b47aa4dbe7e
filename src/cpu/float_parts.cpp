#include "ops/float_parts.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "core/threads.h"
#include "cpu/loop.h"
#include "ops/complex.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/float_parts.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/family.h"
#include "cpu/simd/formula.h"
#include "cpu/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kCost = 2;

HWY_INLINE Pack<double> binary_exponent(Pack<double> x) {
  using namespace double_precision;
  const auto is_subnormal = abs(x) < std::numeric_limits<double>::min();
  const Doubles size = select(is_subnormal, abs(x) * 0x1p52, abs(x));
  const Doubles biased = from_bits(bits_of(kRounder) + hn::ShiftRight<52>(bits_of(size).raw)) - kRounder;
  return select(is_positive_normal(size), biased - select(is_subnormal, 1022 + 52, 1022), 0);
}

double scale_one(double x, double exponent) {
  // Enough to take any double to 0 or to infinity.
  constexpr double kFarthest = 4096;
  return std::ldexp(x, static_cast<int>(std::clamp(exponent, -kFarthest, kFarthest)));
}

HWY_INLINE Pack<double> scale_binary(Pack<double> x, Pack<double> exponent) {
  using namespace double_precision;
  const Doubles power = from_bits(hn::ShiftLeft<52>(bits_of(exponent + (kRounder + 1023)).raw));
  return or_by_lane(abs(exponent) <= 1022, x * power, scale_one, x, exponent);
}

struct Angle {
  template <class V>
  static V apply(V x) {
    return select(x < 0, std::numbers::pi, select(is_nan(x), x, 0));
  }
};

/// Floats of one sign are in the order of their bits.
template <class T>
T next_toward(T from, T to) {
  if constexpr (is_16_bit_float<T>) {
    const auto x = static_cast<float>(from);
    const auto y = static_cast<float>(to);
    if (std::isnan(x)) return from;
    if (std::isnan(y) || x == y) return to;
    const int bits = x == 0 ? (y < 0 ? 0x8001 : 1) : std::bit_cast<uint16_t>(from) + ((x < y) == (x > 0) ? 1 : -1);
    return std::bit_cast<T>(static_cast<uint16_t>(bits));
  } else {
    return std::nextafter(from, to);
  }
}

template <class T>
HWY_INLINE Pack<T> next_toward(Pack<T> from, Pack<T> to) {
  using V = Pack<T>;
  using Bits = Pack<hwy::MakeSigned<T>>;
  const auto shrinks = hn::VecFromMask(typename V::Tag(), ((from < to) ^ (from > 0)).raw);
  const Bits bits =
      Bits(hn::BitCast(typename Bits::Tag(), from.raw)) + (Bits(hn::BitCast(typename Bits::Tag(), shrinks)) | 1);
  const V moved = select(from == 0, copysign(V(std::numeric_limits<T>::denorm_min()), to),
                         hn::BitCast(typename V::Tag(), bits.raw));
  return select(is_nan(from), from, select(is_nan(to) | (from == to), to, moved));
}

template <class T>
void step_through(const Loop::Tile& tile) {
  const Plane out = tile.planes[0];
  const Plane from = tile.planes[1];
  const Plane to = tile.planes[2];
  for (int64_t row = 0; row < tile.rows; ++row) {
    int64_t i = 0;
    if constexpr (!is_16_bit_float<T>) {
      using V = Pack<T>;
      const auto is_loadable = [](Plane plane) { return plane.column_step == sizeof(T) || plane.column_step == 0; };
      const auto load = [&](Plane plane) HWY_ATTR {
        return plane.column_step == 0 ? V(plane.at<T>(row, 0)) : V::load(&plane.at<T>(row, i));
      };
      if (out.column_step == sizeof(T) && is_loadable(from) && is_loadable(to)) {
        for (; i + V::kLanes <= tile.columns; i += V::kLanes)
          next_toward(load(from), load(to)).store(&out.at<T>(row, i));
      }
    }
    for (; i < tile.columns; ++i) out.at<T>(row, i) = next_toward(from.at<T>(row, i), to.at<T>(row, i));
  }
}

/// Not a formula, since those see a 16-bit float as a float32, whose neighbours are others.
void next_float(const Tensor& out, const Tensor& input, const Tensor& other) {
  const Access from = Access::read(input);
  const Access to = Access::read(other);
  const Access result = Access::write(out);
  visit(out.dtype(), [&]<class T>() {
    if constexpr (!std::is_integral_v<T>) {
      Loop(out.sizes(), {Strided(out, result), Strided(input, from), Strided(other, to)})
          .for_each_tile(grain_for(kCost), [](const Loop::Tile& tile) { step_through<T>(tile); }, kCost);
    }
  });
}

}  // namespace

void implement_float_parts() {
  implement_formula<InDouble<binary_exponent>, Domain::Floating>(ops::binary_exponent, kCost);
  implement_formula<InDouble<scale_binary>, Domain::Floating>(ops::scale_binary, kCost);
  implement_formula<Angle, Domain::Floating>(ops::angle);
  implement(ops::next_float, next_float);
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

RUSHLIGHT_KERNEL_FAMILY(implement_float_parts)
