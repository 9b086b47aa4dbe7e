// An epilogue on sums that are in registers.
//
// Include this after <hwy/foreach_target.h>. Its guard toggles, so that it is compiled once for each instruction set.
#if defined(RUSHLIGHT_CPU_GEMM_EPILOGUE_VECTORS_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RUSHLIGHT_CPU_GEMM_EPILOGUE_VECTORS_H
#undef RUSHLIGHT_CPU_GEMM_EPILOGUE_VECTORS_H
#else
#define RUSHLIGHT_CPU_GEMM_EPILOGUE_VECTORS_H
#endif

#include "cpu/gemm/epilogue.h"
#include "cpu/simd/pack.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {

// A tile is a plain array of rows of vectors, as GCC keeps only those in registers.
// NOLINTBEGIN(modernize-avoid-c-arrays)

template <class T, size_t Rows, size_t Vectors>
HWY_INLINE void add_to_tile(Pack<T> (&sums)[Rows][Vectors], const T* from, int64_t stride,
                            int64_t lanes = Pack<T>::kLanes) {
#pragma GCC unroll 6
  for (size_t row = 0; row < Rows; ++row) {
#pragma GCC unroll 12
    for (size_t v = 0; v < Vectors; ++v)
      sums[row][v] = sums[row][v] + Pack<T>::load(from + row * stride + v * Pack<T>::kLanes, lanes);
  }
}

template <class T, size_t Rows, size_t Vectors>
HWY_INLINE void store_tile(const Pack<T> (&sums)[Rows][Vectors], T* to, int64_t stride,
                           int64_t lanes = Pack<T>::kLanes) {
#pragma GCC unroll 6
  for (size_t row = 0; row < Rows; ++row) {
#pragma GCC unroll 12
    for (size_t v = 0; v < Vectors; ++v) sums[row][v].store(to + row * stride + v * Pack<T>::kLanes, lanes);
  }
}

/// Finishes and stores a tile that starts `offset` elements into `result`, in this column. Only `lanes` of each vector
/// exist. The activation is left to the caller, who has longer runs to give it.
template <class T, size_t Rows, size_t Vectors>
HWY_INLINE void finish_tile(const Epilogue<T>& epilogue, Pack<T> (&sums)[Rows][Vectors], T* result, int64_t offset,
                            int64_t stride, int64_t column, int64_t lanes = Pack<T>::kLanes) {
  using V = Pack<T>;
  if (epilogue.scale != nullptr || epilogue.shift != nullptr) {
#pragma GCC unroll 12
    for (size_t v = 0; v < Vectors; ++v) {
      const V scale = epilogue.scale != nullptr ? V::load(epilogue.scale + column + v * V::kLanes, lanes) : V(1);
      const V shift = epilogue.shift != nullptr ? V::load(epilogue.shift + column + v * V::kLanes, lanes) : V(-0.0);
#pragma GCC unroll 6
      for (size_t row = 0; row < Rows; ++row) sums[row][v] = mul_add(sums[row][v], scale, shift);
    }
  }
  if (epilogue.addend != nullptr) add_to_tile(sums, epilogue.addend + offset, stride, lanes);
  if (epilogue.gate != nullptr) {
#pragma GCC unroll 24
    for (size_t i = 0; i < Rows * Vectors; ++i) {
      const V gate = V::load(epilogue.gate + offset + i / Vectors * stride + i % Vectors * V::kLanes, lanes);
      sums[i / Vectors][i % Vectors] = select(gate <= 0, 0, sums[i / Vectors][i % Vectors]);
    }
  }
  if (epilogue.bounds) {
    const V low = epilogue.bounds->low;
#pragma GCC unroll 24
    for (size_t i = 0; i < Rows * Vectors; ++i)
      sums[i / Vectors][i % Vectors] = greater(low, sums[i / Vectors][i % Vectors]);
    if (epilogue.bounds->high < std::numeric_limits<T>::infinity()) {
      const V high = epilogue.bounds->high;
#pragma GCC unroll 24
      for (size_t i = 0; i < Rows * Vectors; ++i)
        sums[i / Vectors][i % Vectors] = lesser(high, sums[i / Vectors][i % Vectors]);
    }
  }
  store_tile(sums, result + offset, stride, lanes);
}

// NOLINTEND(modernize-avoid-c-arrays)

/// Activates rows that are `stride` apart, as one run if they are adjacent.
template <class T>
HWY_INLINE void activate_rows(const Epilogue<T>& epilogue, T* values, int64_t stride, int64_t rows, int64_t columns) {
  if (epilogue.activation == nullptr) return;
  if (stride == columns) {
    (*epilogue.activation)(values, rows* columns);
    return;
  }
  for (int64_t row = 0; row < rows; ++row) (*epilogue.activation)(values + row * stride, columns);
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
