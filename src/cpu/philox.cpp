#include "cpu/philox.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/philox.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {

using Words = Pack<uint32_t>;
static_assert(kWordsPerStep % (kWordsPerCounter * Words::kLanes) == 0);

// Each lane works on a counter of its own.
void write_philox_words(uint64_t seed, uint64_t first_counter, uint32_t* words, int64_t count) {
  constexpr int kRounds = 10;
  constexpr std::array<uint32_t, 2> kMultipliers{0xD2511F53, 0xCD9E8D57};
  constexpr std::array<uint32_t, 2> kKeySteps{0x9E3779B9, 0xBB67AE85};
  const Words::Tag tag;
  for (int64_t i = 0; i < count; i += kWordsPerCounter * Words::kLanes) {
    const uint64_t counter = first_counter + i / kWordsPerCounter;
    const Words low = Words(counter) + hn::Iota(tag, 0);
    std::array<Words, kWordsPerCounter> x{low, Words(counter >> 32U) + indicator(low < counter), 0, 0};
    std::array<Words, 2> key{seed, seed >> 32U};
    HWY_UNROLL(10)
    for (int round = 0; round < kRounds; ++round) {
      x = {Words(hn::MulHigh(x[2].raw, hn::Set(tag, kMultipliers[1]))) ^ x[1] ^ key[0], x[2] * kMultipliers[1],
           Words(hn::MulHigh(x[0].raw, hn::Set(tag, kMultipliers[0]))) ^ x[3] ^ key[1], x[0] * kMultipliers[0]};
      key = {key[0] + kKeySteps[0], key[1] + kKeySteps[1]};
    }
    hn::StoreInterleaved4(x[0].raw, x[1].raw, x[2].raw, x[3].raw, tag, words + i);
  }
}

HWY_INLINE Pack<float> as_signed_number(Words words) {
  return hn::ConvertTo(Pack<float>::Tag(), hn::BitCast(Pack<int32_t>::Tag(), words.raw));
}

void write_normals(const uint32_t* words, float* normals, int64_t count) {
  constexpr bool kFuses = false;  // so that the bits are the same on every processor
  for (int64_t i = 0; i < count; i += 2 * Words::kLanes) {
    Words first;
    Words second;
    hn::LoadInterleaved2(Words::Tag(), words + i, first.raw, second.raw);
    // The half keeps the logarithm finite.
    const Pack<float> radius = sqrt(-2 * log<kFuses>((as_signed_number(hn::ShiftRight<1>(first.raw)) + 0.5) * 0x1p-31));
    const Pack<float> angle = as_signed_number(second) * (std::numbers::pi * 0x1p-31);
    hn::StoreInterleaved2((radius * cos<kFuses>(angle)).raw, (radius * sin<kFuses>(angle)).raw, Pack<float>::Tag(),
                          normals + i);
  }
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rushlight::cpu {

HWY_EXPORT(write_philox_words);
HWY_EXPORT(write_normals);

void philox_words(uint64_t seed, uint64_t first_counter, uint32_t* words, int64_t count) {
  HWY_DYNAMIC_DISPATCH(write_philox_words)(seed, first_counter, words, count);
}

void normals_from_words(const uint32_t* words, float* normals, int64_t count) {
  HWY_DYNAMIC_DISPATCH(write_normals)(words, normals, count);
}

}  // namespace rushlight::cpu
#endif
