// Reading and writing 16-bit floats as `Pack<float>`.
//
// Include this after <hwy/foreach_target.h>. Its guard toggles, so that it is compiled once for each instruction set.
#if defined(RUSHLIGHT_CPU_SIMD_HALVES_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RUSHLIGHT_CPU_SIMD_HALVES_H
#undef RUSHLIGHT_CPU_SIMD_HALVES_H
#else
#define RUSHLIGHT_CPU_SIMD_HALVES_H
#endif

#include "core/half.h"
#include "cpu/simd/pack.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {

/// Whether the functions here serve this type. Highway's emulation of the float16 instructions handles neither
/// infinities nor rounding as they do.
template <class Narrow>
inline constexpr bool kHasVectorForm =
    std::is_same_v<Narrow, BFloat16> || HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;

/// Touches only the first `count` elements, or a whole vector if there are more.
template <class Narrow>
HWY_INLINE Pack<float> load_widened(const Narrow* from, int64_t count = Pack<float>::kLanes) {
  using Lane = std::conditional_t<std::is_same_v<Narrow, Half>, hwy::float16_t, hwy::bfloat16_t>;
  const hn::Rebind<uint16_t, Pack<float>::Tag> words;
  const auto bits = count >= Pack<float>::kLanes ? hn::LoadU(words, &from->bits) : hn::LoadN(words, &from->bits, count);
  return hn::PromoteTo(Pack<float>::Tag(), hn::BitCast(hn::Rebind<Lane, Pack<float>::Tag>(), bits));
}

/// Rounds and stores two vectors, which is quicker than one at a time.
HWY_INLINE void store_narrowed(Half* to, Pack<float> lower, Pack<float> upper) {
  const hn::Rebind<hwy::float16_t, Pack<float>::Tag> halves;
  hn::StoreU(hn::DemoteTo(halves, lower.raw), halves, reinterpret_cast<hwy::float16_t*>(to));
  hn::StoreU(hn::DemoteTo(halves, upper.raw), halves, reinterpret_cast<hwy::float16_t*>(to + Pack<float>::kLanes));
}

/// Rounding to bfloat16 could carry a NaN's payload into its exponent.
HWY_INLINE void settle_nans(Pack<float>& a, Pack<float>& b) {
  if (HWY_LIKELY(hn::AllFalse(Pack<float>::Tag(), hn::IsEitherNaN(a.raw, b.raw)))) return;
  a = select(is_nan(a), std::numeric_limits<float>::quiet_NaN(), a);
  b = select(is_nan(b), std::numeric_limits<float>::quiet_NaN(), b);
}

HWY_INLINE void store_narrowed(BFloat16* to, Pack<float> lower, Pack<float> upper) {
  using V = Pack<float>;
  using Bits = Pack<int32_t>;
  settle_nans(lower, upper);
  const auto rounded = [](V x) HWY_ATTR {
    const Bits bits = hn::BitCast(Bits::Tag(), x.raw);
    return hn::ShiftRight<16>((bits + 0x7fff + (Bits(hn::ShiftRight<16>(bits.raw)) & 1)).raw);
  };
  const hn::Repartition<int16_t, V::Tag> halves;
  hn::StoreU(hn::OrderedDemote2To(halves, rounded(lower), rounded(upper)), halves, reinterpret_cast<int16_t*>(to));
}

/// The elements of one vector of 16-bit floats, in an order that only `store_pair` relies on.
struct WidenedPair {
  Pack<float> first;
  Pack<float> second;
};

HWY_INLINE WidenedPair load_pair(const Half* from) {
  return {load_widened(from), load_widened(from + Pack<float>::kLanes)};
}

HWY_INLINE void store_pair(Half* to, WidenedPair pair) { store_narrowed(to, pair.first, pair.second); }

/// The even elements and the odd ones, because then none has to cross to another lane.
HWY_INLINE WidenedPair load_pair(const BFloat16* from) {
  const Pack<float>::Tag floats;
  const Pack<uint32_t> both = hn::BitCast(Pack<uint32_t>::Tag(), Pack<uint16_t>::load(&from->bits).raw);
  return {hn::BitCast(floats, hn::ShiftLeft<16>(both.raw)), hn::BitCast(floats, (both & 0xffff0000).raw)};
}

HWY_INLINE void store_pair(BFloat16* to, WidenedPair pair) {
  using Words = Pack<int16_t>;
  const auto words = [](auto vector) HWY_ATTR { return hn::BitCast(Words::Tag(), vector); };
  settle_nans(pair.first, pair.second);
  const auto even = hn::BitCast(Pack<uint32_t>::Tag(), pair.first.raw);
  const auto odd = hn::BitCast(Pack<uint32_t>::Tag(), pair.second.raw);
  const Words kept = hn::OddEven(words(odd), words(hn::ShiftRight<16>(even)));
  const Words dropped = hn::OddEven(words(hn::ShiftLeft<16>(odd)), words(even));
  const Condition<int16_t> rounds_up = ((dropped ^ INT16_MIN) | (kept & 1)) > 0;
  (kept - hn::VecFromMask(Words::Tag(), rounds_up.raw)).store(reinterpret_cast<int16_t*>(to));
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
