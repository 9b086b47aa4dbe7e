// The vector code of attention: what happens to one row of a tile of scores between the matrix products.
#pragma once

#include <cstdint>

namespace rushlight::cpu {

/// The first three treat whole vectors, so a row of scores must have room up to the end of a cache line.
template <class T>
struct ScoreKernels {
  /// Multiplies the first `count` by `scale`, adds `mask` unless it is null, and returns the largest. The rest of the
  /// `columns` become -inf.
  T (*finish)(T* scores, const T* mask, T scale, int64_t count, int64_t columns);
  /// Replaces each with `exp(score - shift)`, and returns their sum.
  T (*exponentiate)(T* scores, T shift, int64_t columns);
  /// Turns scores into weights, `exp(score - shift) * factor`, and the weights' gradients into those of the products of
  /// queries and keys, `weight * (slope - mean) * scale`.
  void (*differentiate)(T* scores, T* slopes, T shift, T factor, T mean, T scale, int64_t columns);
  T (*dot)(const T* a, const T* b, int64_t count);
  /// Multiplies by `factor` those whose word is at least `threshold`, and the others by zero.
  void (*drop)(T* values, const uint32_t* words, uint32_t threshold, T factor, int64_t count);
  void (*rescale)(T* values, T factor, int64_t count);
};

/// For float and double, in the best instruction set that the processor has.
template <class T>
const ScoreKernels<T>& score_kernels();
template <>
const ScoreKernels<float>& score_kernels();
template <>
const ScoreKernels<double>& score_kernels();

}  // namespace rushlight::cpu
