// `Pack<T>`: the CPU's value type for formulas, one vector of float, double or int64_t.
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

#include "core/error.h"

// GCC does not apply a target pragma to friends defined in a class, so they carry the attribute themselves.
#define RUSHLIGHT_FRIEND friend HWY_ATTR HWY_INLINE

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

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
  RUSHLIGHT_FRIEND Pack operator*(Pack a, Pack b) { return hn::Mul(a.raw, b.raw); }
  RUSHLIGHT_FRIEND Pack operator/(Pack a, Pack b) { return divide(a, b); }
  RUSHLIGHT_FRIEND Pack operator-(Pack a) { return hn::Neg(a.raw); }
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
  for (int64_t i = 0; i < Pack<T>::kLanes; ++i) {
    if constexpr (sizeof...(Others) == 0)
      lanes[0][i] = function(lanes[0][i]);
    else
      lanes[0][i] = function(lanes[0][i], lanes[1][i]);
  }
  return Pack<T>::load(lanes[0].data());
}

/// Integers round toward zero, and raise for a divisor of zero.
template <class T>
HWY_INLINE Pack<T> divide(Pack<T> a, Pack<T> b) {
  if constexpr (Pack<T>::kIsInteger) {
    const auto quotient = [](T x, T y) {
      check(y != 0, "ZeroDivisionError: an integer was divided by zero");
      // The processor traps on the lowest integer over -1.
      return y == -1 ? static_cast<T>(0 - static_cast<uint64_t>(x)) : x / y;
    };
    return each_lane(quotient, a, b);
  } else {
    return hn::Div(a.raw, b.raw);
  }
}

template <class T>
HWY_INLINE Pack<T> fmod(Pack<T> a, Pack<T> b) {
  if constexpr (Pack<T>::kIsInteger)
    return a - a / b * b;
  else
    return each_lane([](T x, T y) { return std::fmod(x, y); }, a, b);
}

template <class T>
HWY_INLINE Pack<T> abs(Pack<T> x) {
  return hn::Abs(x.raw);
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

#endif
