// The part of CUDA C++ that our kernels use, for the host's compiler.
#pragma once

#include "cuda/emulator/machine.h"

extern "C" {
extern rushlight::cuda::emulator::Image rushlight_image;
[[gnu::visibility("hidden")]] extern char __ehdr_start[], __bss_start[], _end[];
}

#define RUSHLIGHT_MACHINE (*rushlight_image.machine)
#define RUSHLIGHT_ENTRY(name, Kernel)                                                                                  \
  static void run_thread(const void* parameters) { Kernel::run(*static_cast<const Kernel::Parameters*>(parameters)); } \
  rushlight::cuda::emulator::Image rushlight_image{                                                                    \
      #name, run_thread, Kernel::kMostThreads, sizeof(Kernel::Parameters), __ehdr_start, __bss_start, _end};

#define threadIdx RUSHLIGHT_MACHINE.thread
#define blockIdx RUSHLIGHT_MACHINE.block
#define blockDim RUSHLIGHT_MACHINE.block_size
#define gridDim RUSHLIGHT_MACHINE.grid_size
#define __shared__ static
#define __noinline__ [[gnu::noinline]]
#define __syncthreads() RUSHLIGHT_MACHINE.wait_for_block(__LINE__)
#define memcpy __builtin_memcpy

// The sanitizer calls these before each access.
#ifdef __SANITIZE_ADDRESS__
#define RUSHLIGHT_ON_ACCESS(name, ...)                                                               \
  extern "C" [[gnu::no_sanitize_address, gnu::visibility("hidden")]] void name(const char* address,  \
                                                                               unsigned long size) { \
    RUSHLIGHT_MACHINE.check_access(address, __VA_ARGS__);                                            \
  }
#define RUSHLIGHT_ON_ACCESSES(suffix, bytes) \
  RUSHLIGHT_ON_ACCESS(__asan_load##suffix##_noabort, bytes) RUSHLIGHT_ON_ACCESS(__asan_store##suffix##_noabort, bytes)
// clang-format off
RUSHLIGHT_ON_ACCESSES(1, 1) RUSHLIGHT_ON_ACCESSES(2, 2) RUSHLIGHT_ON_ACCESSES(4, 4) RUSHLIGHT_ON_ACCESSES(8, 8)
RUSHLIGHT_ON_ACCESSES(16, 16) RUSHLIGHT_ON_ACCESSES(N, size)
#endif
    // clang-format on

    inline unsigned lane_number() {
  return (threadIdx.y * blockDim.x + threadIdx.x) % 32;
}

inline unsigned word_of_lane(unsigned mask, unsigned word, unsigned lane, int site) {
  if (mask != ~0U) RUSHLIGHT_MACHINE.fail("the emulator only shuffles whole warps");
  return RUSHLIGHT_MACHINE.exchange_in_warp(word, site)[lane < 32 ? lane : lane_number()];
}
#define __shfl_sync(mask, word, lane) word_of_lane(mask, word, (lane) % 32, __LINE__)
#define __shfl_xor_sync(mask, word, bits) word_of_lane(mask, word, lane_number() ^ (bits), __LINE__)

inline void expect_aligned(const void* address, unsigned bytes) {
  if (reinterpret_cast<unsigned long>(address) % bytes != 0) RUSHLIGHT_MACHINE.fail("a vector is misaligned");
}

// Only one fiber runs at a time.
inline void __threadfence_system() {}
template <class T>
T atomicAdd(T* address, T value) {
  const T old = *address;
  *address = old + value;
  return old;
}
template <class T>
T atomicCAS(T* address, decltype(+T()) expected, decltype(+T()) value) {
  const T old = *address;
  if (old == expected) *address = value;
  return old;
}

inline unsigned __umulhi(unsigned a, unsigned b) { return static_cast<unsigned long>(a) * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<unsigned __int128>(a) * b >> 64;
}

#define RUSHLIGHT_UNARY(name)                                   \
  inline float name(float x) { return __builtin_##name##f(x); } \
  inline double name(double x) { return __builtin_##name(x); }
#define RUSHLIGHT_BINARY(name)                                              \
  inline float name(float x, float y) { return __builtin_##name##f(x, y); } \
  inline double name(double x, double y) { return __builtin_##name(x, y); }

// In a namespace, so that they are not taken for the C library's own, which they call.
namespace rushlight::cuda {

// clang-format off
RUSHLIGHT_UNARY(fabs) RUSHLIGHT_UNARY(sqrt) RUSHLIGHT_UNARY(trunc) RUSHLIGHT_UNARY(floor) RUSHLIGHT_UNARY(ceil)
RUSHLIGHT_UNARY(rint) RUSHLIGHT_UNARY(exp) RUSHLIGHT_UNARY(exp2) RUSHLIGHT_UNARY(expm1) RUSHLIGHT_UNARY(log)
RUSHLIGHT_UNARY(log2) RUSHLIGHT_UNARY(log10) RUSHLIGHT_UNARY(log1p) RUSHLIGHT_UNARY(sin) RUSHLIGHT_UNARY(cos)
RUSHLIGHT_UNARY(tan) RUSHLIGHT_UNARY(asin) RUSHLIGHT_UNARY(acos) RUSHLIGHT_UNARY(atan) RUSHLIGHT_UNARY(sinh)
RUSHLIGHT_UNARY(cosh) RUSHLIGHT_UNARY(tanh) RUSHLIGHT_UNARY(asinh) RUSHLIGHT_UNARY(acosh) RUSHLIGHT_UNARY(atanh)
RUSHLIGHT_UNARY(erf) RUSHLIGHT_UNARY(erfc)
RUSHLIGHT_BINARY(fmod) RUSHLIGHT_BINARY(pow) RUSHLIGHT_BINARY(atan2) RUSHLIGHT_BINARY(copysign) RUSHLIGHT_BINARY(fmax)
inline float fma(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
// clang-format on
inline double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }

template <class T>
void sincospi(T x, T* sine, T* cosine) {
  constexpr double kPi = 3.141592653589793;
  *sine = sin(kPi * x);
  *cosine = cos(kPi * x);
}

/// By bisection, as the C library has no such function.
template <class T>
T erfinv(T y) {
  const double size = fabs(y);
  if (!(size < 1)) return y / (size == 1 ? 0.0 : __builtin_nan(""));
  double low = 0;
  double high = size < 0.5 ? size : 6;
  for (int step = 0; step < 64; ++step) {
    const double middle = (low + high) / 2;
    const bool is_below = size < 0.5 ? erf(middle) < size : erfc(middle) > 1 - size;
    (is_below ? low : high) = middle;
  }
  return copysign(static_cast<T>(high), y);
}

}  // namespace rushlight::cuda
