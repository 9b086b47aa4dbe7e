// `Pack<T>`: the CPU's value type for formulas, one vector of floats or integers.
//
// Include this after <hwy/foreach_target.h>. Its guard toggles, so that it is compiled once for each instruction set.
#if defined(RUSHLIGHT_CPU_SIMD_PACK_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RUSHLIGHT_CPU_SIMD_PACK_H
#undef RUSHLIGHT_CPU_SIMD_PACK_H
#else
#define RUSHLIGHT_CPU_SIMD_PACK_H
#endif

#include <hwy/highway.h>

#include <array>
#include <cmath>
#include <limits>
#include <tuple>

#include "core/error.h"

// GCC does not apply a target pragma to friends defined in a class, so they carry the attribute themselves.
#define RUSHLIGHT_FRIEND friend HWY_ATTR HWY_INLINE

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

/// Whether `mul_add` rounds only once.
inline constexpr bool kFusesMultiplyAdd = HWY_NATIVE_FMA != 0;

template <class T>
struct Condition {
  hn::Mask<hn::ScalableTag<T>> raw;

  RUSHLIGHT_FRIEND Condition operator&(Condition a, Condition b) { return {hn::And(a.raw, b.raw)}; }
  RUSHLIGHT_FRIEND Condition operator|(Condition a, Condition b) { return {hn::Or(a.raw, b.raw)}; }
  RUSHLIGHT_FRIEND Condition operator^(Condition a, Condition b) { return {hn::Xor(a.raw, b.raw)}; }
  RUSHLIGHT_FRIEND Condition operator!(Condition a) { return {hn::Not(a.raw)}; }
};

template <class T>
struct Pack {
  using Element = T;
  using Tag = hn::ScalableTag<T>;
  static constexpr int64_t kLanes = hn::MaxLanes(Tag());
  static constexpr bool kIsInteger = std::is_integral_v<T>;

  hn::Vec<Tag> raw;

  Pack() = default;
  HWY_INLINE Pack(hn::Vec<Tag> vector) : raw(vector) {}
  template <class Number>
    requires std::is_arithmetic_v<Number>
  HWY_INLINE Pack(Number value) : raw(hn::Set(Tag(), static_cast<T>(value))) {}

  static HWY_INLINE Pack load(const T* from) { return hn::LoadU(Tag(), from); }
  HWY_INLINE void store(T* to) const { hn::StoreU(raw, Tag(), to); }
  /// These touch only the first `count` elements, or a whole vector if there are more.
  static HWY_INLINE Pack load(const T* from, int64_t count, T padding = 0) {
    return HWY_LIKELY(count >= kLanes) ? hn::LoadU(Tag(), from)
                                       : hn::LoadNOr(hn::Set(Tag(), padding), Tag(), from, count);
  }
  HWY_INLINE void store(T* to, int64_t count) const {
    HWY_LIKELY(count >= kLanes) ? store(to) : hn::StoreN(raw, Tag(), to, count);
  }

  RUSHLIGHT_FRIEND Pack operator+(Pack a, Pack b) { return hn::Add(a.raw, b.raw); }
  RUSHLIGHT_FRIEND Pack operator-(Pack a, Pack b) { return hn::Sub(a.raw, b.raw); }
  RUSHLIGHT_FRIEND Pack operator*(Pack a, Pack b) {
    if constexpr (sizeof(T) == 1 && HWY_ARCH_X86 != 0) {
      // x86 multiplies no bytes. Taking the even and the odd ones in place is twice as quick as widening them.
      const hn::Repartition<uint16_t, Tag> pairs;
      const auto x = hn::BitCast(pairs, a.raw);
      const auto y = hn::BitCast(pairs, b.raw);
      const auto low = hn::Set(pairs, 0xff);
      return hn::BitCast(Tag(), hn::Or(hn::And(hn::Mul(x, y), low), hn::Mul(hn::ShiftRight<8>(x), hn::AndNot(low, y))));
    } else {
      return hn::Mul(a.raw, b.raw);
    }
  }
  RUSHLIGHT_FRIEND Pack operator/(Pack a, Pack b) { return divide(a, b); }
  RUSHLIGHT_FRIEND Pack operator-(Pack a) {
    if constexpr (std::is_signed_v<T>)
      return hn::Neg(a.raw);
    else
      return 0 - a;
  }
  RUSHLIGHT_FRIEND Pack operator&(Pack a, Pack b) { return hn::And(a.raw, b.raw); }
  RUSHLIGHT_FRIEND Pack operator|(Pack a, Pack b) { return hn::Or(a.raw, b.raw); }
  RUSHLIGHT_FRIEND Pack operator^(Pack a, Pack b) { return hn::Xor(a.raw, b.raw); }
  RUSHLIGHT_FRIEND Pack operator<<(Pack a, Pack b) { return hn::Shl(a.raw, b.raw); }
  RUSHLIGHT_FRIEND Pack operator>>(Pack a, Pack b) { return hn::Shr(a.raw, b.raw); }

  RUSHLIGHT_FRIEND Condition<T> operator==(Pack a, Pack b) { return {hn::Eq(a.raw, b.raw)}; }
  // Highway's Ne is false for NaN on some targets.
  RUSHLIGHT_FRIEND Condition<T> operator!=(Pack a, Pack b) { return {hn::Not(hn::Eq(a.raw, b.raw))}; }
  RUSHLIGHT_FRIEND Condition<T> operator<(Pack a, Pack b) { return {hn::Lt(a.raw, b.raw)}; }
  RUSHLIGHT_FRIEND Condition<T> operator<=(Pack a, Pack b) { return {hn::Le(a.raw, b.raw)}; }
  RUSHLIGHT_FRIEND Condition<T> operator>(Pack a, Pack b) { return {hn::Gt(a.raw, b.raw)}; }
  RUSHLIGHT_FRIEND Condition<T> operator>=(Pack a, Pack b) { return {hn::Ge(a.raw, b.raw)}; }

  /// a * b + c, with one rounding where the processor can.
  RUSHLIGHT_FRIEND Pack mul_add(Pack a, Pack b, Pack c) { return hn::MulAdd(a.raw, b.raw, c.raw); }
};

template <class T>
HWY_INLINE Pack<T> select(Condition<T> condition, std::type_identity_t<Pack<T>> yes, std::type_identity_t<Pack<T>> no) {
  return hn::IfThenElse(condition.raw, yes.raw, no.raw);
}

template <class T>
HWY_INLINE bool in_every_lane(Condition<T> condition) {
  return hn::AllTrue(typename Pack<T>::Tag(), condition.raw);
}

/// 1 where the condition holds, and 0 elsewhere.
template <class T>
HWY_INLINE Pack<T> indicator(Condition<T> condition) {
  return hn::IfThenElseZero(condition.raw, Pack<T>(1).raw);
}

template <class T>
HWY_INLINE Condition<T> is_nan(Pack<T> x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

/// Applies a scalar function to each lane, for what has no accurate vector form.
template <class T, class Function, class... Others>
HWY_INLINE Pack<T> each_lane(const Function& function, Pack<T> x, Others... others) {
  std::array<std::array<T, Pack<T>::kLanes>, 1 + sizeof...(Others)> lanes;
  x.store(lanes[0].data());
  [[maybe_unused]] size_t next = 1;
  (others.store(lanes[next++].data()), ...);
  for (int64_t i = 0; i < Pack<T>::kLanes; ++i)
    lanes[0][i] = std::apply([&](const auto&... arguments) { return function(arguments[i]...); }, lanes);
  return Pack<T>::load(lanes[0].data());
}

/// `value` where `is_valid`, and `function` of the arguments in the other lanes, which should be rare. The value may
/// rely on a fused `mul_add`: without one, every lane goes to the function.
template <class T, class... Arguments>
HWY_INLINE Pack<T> or_by_lane(Condition<T> is_valid, Pack<T> value,
                              std::type_identity_t<T (*)(typename Arguments::Element...)> function,
                              Arguments... arguments) {
  if constexpr (kFusesMultiplyAdd) {
    if (HWY_LIKELY(in_every_lane(is_valid))) return value;
    return each_lane([function](T valid, T kept, auto... lanes) { return valid != 0 ? kept : function(lanes...); },
                     indicator(is_valid), value, arguments...);
  } else {
    return each_lane(function, arguments...);
  }
}

/// `a` if it is greater than `b`, and otherwise `b`, even if that is NaN. This is one instruction on x86.
template <class T>
HWY_INLINE Pack<T> greater(std::type_identity_t<Pack<T>> a, Pack<T> b) {
  if constexpr (HWY_ARCH_X86 != 0 || Pack<T>::kIsInteger)
    return hn::Max(a.raw, b.raw);
  else
    return select(a > b, a, b);
}

template <class T>
HWY_INLINE Pack<T> lesser(std::type_identity_t<Pack<T>> a, Pack<T> b) {
  if constexpr (HWY_ARCH_X86 != 0 || Pack<T>::kIsInteger)
    return hn::Min(a.raw, b.raw);
  else
    return select(a < b, a, b);
}

template <class T>
HWY_INLINE Pack<T> abs(Pack<T> x) {
  if constexpr (std::is_signed_v<T>)
    return hn::Abs(x.raw);
  else
    return x;
}

/// Integers round toward zero, and raise for a divisor of zero.
template <class T>
HWY_INLINE Pack<T> divide(Pack<T> a, Pack<T> b) {
  if constexpr (Pack<T>::kIsInteger) {
    // Up to 2^53, a quotient in double never rounds up to the next integer.
    const typename Pack<T>::Tag tag;
    const hn::ScalableTag<double> wide;
    check(in_every_lane(b != 0), "ZeroDivisionError: an integer was divided by zero");
    if constexpr (sizeof(T) == sizeof(int32_t)) {
      const hn::Half<decltype(tag)> half;
      const auto lower = hn::DemoteTo(half, hn::Div(hn::PromoteLowerTo(wide, a.raw), hn::PromoteLowerTo(wide, b.raw)));
      const auto upper = hn::DemoteTo(half, hn::Div(hn::PromoteUpperTo(wide, a.raw), hn::PromoteUpperTo(wide, b.raw)));
      return select(b == -1, -a, hn::Combine(tag, upper, lower));
    } else {
      // Integers this small fit the low bits of the doubles near the offset.
      constexpr T kSmall = T{1} << 50;
      const auto offset = hn::Set(wide, 0x1.8p52);
      const Pack<T> offset_bits = hn::BitCast(tag, offset);
      if (in_every_lane((((a + kSmall) | (b + kSmall)) & (-2 * kSmall)) == 0)) {
        const auto quotient = hn::Div(hn::Sub(hn::BitCast(wide, (a + offset_bits).raw), offset),
                                      hn::Sub(hn::BitCast(wide, (b + offset_bits).raw), offset));
        return Pack<T>(hn::BitCast(tag, hn::Add(hn::Trunc(quotient), offset))) - offset_bits;
      }
      // The processor traps on the lowest integer over -1.
      return each_lane([](T x, T y) { return y == -1 ? static_cast<T>(0 - static_cast<uint64_t>(x)) : x / y; }, a, b);
    }
  } else {
    return hn::Div(a.raw, b.raw);
  }
}

template <class T>
HWY_INLINE Pack<T> fmod(Pack<T> a, Pack<T> b) {
  if constexpr (Pack<T>::kIsInteger) {
    return a - a / b * b;
  } else {
    // A quotient that a `T` can count is right or one too high, and either way the remainder is exact.
    const Pack<T> quotient = hn::Trunc((abs(a) / abs(b)).raw);
    const Pack<T> rest = mul_add(-quotient, abs(b), abs(a));
    const Pack<T> size = select(rest < 0, rest + abs(b), rest);
    const auto is_exact = (quotient < 1 / std::numeric_limits<T>::epsilon()) & !is_nan(rest);
    return or_by_lane(is_exact, Pack<T>(hn::CopySign(size.raw, a.raw)), std::fmod, a, b);
  }
}

template <class T>
HWY_INLINE Pack<T> copysign(Pack<T> magnitude, Pack<T> sign) {
  return hn::CopySign(magnitude.raw, sign.raw);
}

template <class T>
HWY_INLINE Pack<T> sqrt(Pack<T> x) {
  return hn::Sqrt(x.raw);
}

template <class T>
HWY_INLINE Pack<T> trunc(Pack<T> x) {
  if constexpr (Pack<T>::kIsInteger)
    return x;
  else
    return hn::Trunc(x.raw);
}

// This and `round` restore the sign, which Highway's emulation for SSE2 drops from a zero.
template <class T>
HWY_INLINE Pack<T> floor(Pack<T> x) {
  if constexpr (Pack<T>::kIsInteger) {
    return x;
  } else {
    return hn::CopySign(hn::Floor(x.raw), x.raw);
  }
}

/// To the nearest integer, and the even one of two.
template <class T>
HWY_INLINE Pack<T> round(Pack<T> x) {
  if constexpr (Pack<T>::kIsInteger)
    return x;
  else
    return hn::CopySign(hn::Round(x.raw), x.raw);
}

template <class T>
HWY_INLINE T sum_of_lanes(Pack<T> x) {
  return hn::ReduceSum(typename Pack<T>::Tag(), x.raw);
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_TARGET == HWY_EMU128
// Highway's emulation makes a quotient zero where the divisor is.
namespace rushlight::cpu::HWY_NAMESPACE {
HWY_INLINE Pack<float> divide(Pack<float> a, Pack<float> b) { return each_lane(std::divides(), a, b); }
HWY_INLINE Pack<double> divide(Pack<double> a, Pack<double> b) { return each_lane(std::divides(), a, b); }
}  // namespace rushlight::cpu::HWY_NAMESPACE
#endif

#endif
