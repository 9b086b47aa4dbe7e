// What every kernel starts with: the types of elements, and the conversions between them.
//
// The files in this folder are compiled at run time, by NVRTC or by the emulator, and have no standard library. Their
// functions are for the device without saying so. The host shares those whose names end in .h.
#pragma once

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long long;

#ifdef __CUDACC_RTC__
#define RUSHLIGHT_ENTRY(name, Kernel)                                \
  extern "C" __global__ void __launch_bounds__(Kernel::kMostThreads) \
      name(const __grid_constant__ Kernel::Parameters parameters) {  \
    Kernel::run(parameters);                                         \
  }
inline void expect_aligned(const void*, unsigned) {}
#endif

namespace rushlight::cuda {

constexpr int kWarp = 32;

/// Memory from outside may hold any byte where a bool belongs.
struct Bool {
  uint8_t byte;
};
struct Half {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};
struct alignas(16) Bits128 {
  uint64_t low, high;
};

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;
template <class T>
constexpr bool kIsFloating = kSame<T, float> || kSame<T, double>;

template <class To, class From>
To bit_cast(From from) {
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

inline uint32_t bits_of(float x) { return bit_cast<uint32_t>(x); }
inline uint64_t bits_of(double x) { return bit_cast<uint64_t>(x); }
inline uint64_t bits_of(int64_t x) { return x; }

template <class T>
T infinity() {
  return bit_cast<float>(0x7f800000);
}

template <class T>
T lesser(T a, T b) {
  return a < b ? a : b;
}
template <class T>
T greater(T a, T b) {
  return a > b ? a : b;
}

/// An element as a type that has arithmetic.
template <class T>
T widen(T x) {
  return x;
}
inline bool widen(Bool x) { return x.byte != 0; }
inline float widen(BFloat16 x) { return bit_cast<float>(static_cast<uint32_t>(x.bits) << 16); }

#ifdef __CUDACC_RTC__
inline float widen(Half x) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}
inline Half to_half(float x) {
  Half narrow;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(x));
  return narrow;
}
#else
inline float widen(Half x) { return RUSHLIGHT_MACHINE.half_to_float(x.bits); }
inline Half to_half(float x) { return {RUSHLIGHT_MACHINE.float_to_half(x)}; }
#endif

inline BFloat16 to_bfloat16(float x) {
  BFloat16 narrow;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(x));
#else
  const auto word = bit_cast<uint32_t>(x);
  narrow.bits = x != x ? 0x7fff : (word + 0x7fff + (word >> 16 & 1)) >> 16;
#endif
  return narrow;
}

template <class T>
using Wide = decltype(widen(T()));

/// As the host's `element_cast`: defined for every value, and floats truncate and then wrap.
template <class To, class From>
To cast(From from) {
  if constexpr (kSame<To, From>) {
    return from;
  } else {
    const auto x = widen(from);
    if constexpr (kSame<To, Bool> || kSame<To, bool>) {
      return To{x != 0};
    } else if constexpr (kSame<To, Half>) {
      return to_half(static_cast<float>(x));
    } else if constexpr (kSame<To, BFloat16>) {
      return to_bfloat16(static_cast<float>(x));
    } else if constexpr (kIsFloating<Wide<From>> && !kIsFloating<To>) {
      constexpr Wide<From> kLimit = 0x1p63;
      if (kSame<To, uint64_t> && x >= kLimit && x < 2 * kLimit) return static_cast<To>(x);
      return static_cast<To>(x >= -kLimit && x < kLimit ? static_cast<int64_t>(x) : -0x7fffffffffffffff - 1);
    } else {
      return static_cast<To>(x);
    }
  }
}

template <class To, class From>
void assign(To& to, From from) {
  to = cast<To>(from);
}

/// Neighbouring elements, aligned so that one instruction moves up to 16 bytes of them.
template <class T, int Count>
struct alignas(sizeof(T) * Count < 16 ? sizeof(T) * Count : 16) Vector {
  T lanes[Count];

  T& operator[](int lane) { return lanes[lane]; }
  const T& operator[](int lane) const { return lanes[lane]; }

  static bool can_start_at(const T* address) { return reinterpret_cast<uint64_t>(address) % alignof(Vector) == 0; }
  static Vector load(const T* from) {
    expect_aligned(from, alignof(Vector));
    return *reinterpret_cast<const Vector*>(from);
  }
  void store(T* to) const {
    expect_aligned(to, alignof(Vector));
    *reinterpret_cast<Vector*>(to) = *this;
  }
};

/// An argument that is known to the compiler.
template <int Value>
struct Constant {};

}  // namespace rushlight::cuda

using namespace rushlight::cuda;
