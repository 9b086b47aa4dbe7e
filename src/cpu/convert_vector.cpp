#include "cpu/convert_vector.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/convert_vector.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
constexpr int64_t kLanes = hn::MaxLanes(Floats());
// Highway's emulation of the float16 instructions handles neither infinities nor rounding as they do.
constexpr bool kHasHalfInstructions = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;

void widen_half(float* to, const Half* from, int64_t count) {
  const hn::Rebind<hwy::float16_t, Floats> halves;
  int64_t i = 0;
  for (; kHasHalfInstructions && i + kLanes <= count; i += kLanes) {
    hn::StoreU(hn::PromoteTo(Floats(), hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(from + i))), Floats(),
               to + i);
  }
  for (; i < count; ++i) to[i] = from[i];
}

void narrow_to_half(Half* to, const float* from, int64_t count) {
  const hn::Rebind<hwy::float16_t, Floats> halves;
  int64_t i = 0;
  for (; kHasHalfInstructions && i + kLanes <= count; i += kLanes) {
    hn::StoreU(hn::DemoteTo(halves, hn::LoadU(Floats(), from + i)), halves, reinterpret_cast<hwy::float16_t*>(to + i));
  }
  for (; i < count; ++i) to[i] = Half(from[i]);
}

void narrow_to_bfloat16(BFloat16* to, const float* from, int64_t count) {
  const hn::RebindToUnsigned<Floats> words;
  const hn::Rebind<uint16_t, Floats> halves;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const auto values = hn::LoadU(Floats(), from + i);
    const auto bits = hn::BitCast(words, values);
    const auto bias = hn::Add(hn::Set(words, 0x7fff), hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1)));
    const auto rounded = hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(values)), hn::Set(words, 0x7fc0),
                                        hn::ShiftRight<16>(hn::Add(bits, bias)));
    hn::StoreU(hn::TruncateTo(halves, rounded), halves, reinterpret_cast<uint16_t*>(to + i));
  }
  for (; i < count; ++i) to[i] = BFloat16(from[i]);
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rushlight::cpu {

HWY_EXPORT(widen_half);
HWY_EXPORT(narrow_to_half);
HWY_EXPORT(narrow_to_bfloat16);

void convert_run(float* to, const Half* from, int64_t count) { HWY_DYNAMIC_DISPATCH(widen_half)(to, from, count); }
void convert_run(Half* to, const float* from, int64_t count) { HWY_DYNAMIC_DISPATCH(narrow_to_half)(to, from, count); }
void convert_run(BFloat16* to, const float* from, int64_t count) {
  HWY_DYNAMIC_DISPATCH(narrow_to_bfloat16)(to, from, count);
}

}  // namespace rushlight::cpu
#endif
