#include "cpu/peak.h"

#include <atomic>
#include <chrono>

#include "core/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/peak.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {

/// Returns the number of operations.
int64_t multiply_and_add(int64_t rounds) {
  // Independent sums that hide the latency of every unit, and leave a register for the factor.
  constexpr int kChains = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 24 : 12;
  const hwy::HWY_NAMESPACE::ScalableTag<float> tag;
  // Volatile, so that the compiler can neither work the sums out nor drop them.
  volatile float opaque = 1;
  const auto factor = Set(tag, opaque);
  decltype(Zero(tag)) sums[kChains];  // NOLINT(modernize-avoid-c-arrays): GCC keeps only plain arrays in registers
#pragma GCC unroll 24
  for (auto& sum : sums) sum = Set(tag, opaque);
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 24
    for (auto& sum : sums) sum = MulAdd(sum, factor, factor);
  }
#pragma GCC unroll 24
  for (const auto& sum : sums) opaque = ReduceSum(tag, sum);
  return 2 * rounds * kChains * static_cast<int64_t>(Lanes(tag));
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rushlight::cpu {

HWY_EXPORT(multiply_and_add);

double measure_peak_flops() {
  constexpr int64_t kRounds = 1 << 23;
  std::atomic<int64_t> operations = 0;
  const auto start = std::chrono::steady_clock::now();
  parallel_region(available_threads(), [&](int /*thread*/, int /*threads*/) {
    operations += HWY_DYNAMIC_DISPATCH(multiply_and_add)(kRounds);
  });
  return static_cast<double>(operations) /
         std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace rushlight::cpu
#endif
