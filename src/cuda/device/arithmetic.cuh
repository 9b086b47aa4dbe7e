// What formulas need beyond CUDA's mathematical functions.
#pragma once

#include "cuda/device/faults.cuh"

namespace rushlight::cuda {

/// Rounds toward zero.
inline int64_t divide(int64_t a, int64_t b, Faults faults) {
  if (b == 0) {
    report(faults, FaultKind::DivisionByZero);
    return 0;
  }
  return b == -1 ? 0 - static_cast<uint64_t>(a) : a / b;
}

/// Wraps around on overflow. A negative exponent gives the reciprocal, rounded toward zero.
inline int64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  uint64_t square = base;
  for (uint64_t bits = exponent; bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  return result;
}

template <class T>
__noinline__ T general_power(T base, T exponent) {
  return pow(base, exponent);
}

/// For an exponent that is the same in every thread, so that the branches cost nothing. As in PyTorch, ±½ then means a
/// square root.
template <class T>
T power_by_number(T x, T exponent) {
  if (exponent == 2) return x * x;
  if (exponent == 3) return x * x * x;
  if (exponent == 1) return x;
  const T degree = fabs(exponent);
  if (degree != T(0.5) && exponent != -1 && exponent != -2) return general_power(x, exponent);
  const T positive = degree == 1 ? x : degree == 2 ? x * x : sqrt(x);
  return exponent < 0 ? 1 / positive : positive;
}

}  // namespace rushlight::cuda
