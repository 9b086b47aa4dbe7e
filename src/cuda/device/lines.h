// The parameters of the kernels that work on whole lines of a dense array.
#pragma once

#include <cstdint>

namespace rushlight::cuda {

constexpr int kLineThreads = 512;

/// How many elements a row's threads take at once.
constexpr int line_width(int itemsize) { return 16 / itemsize; }
/// How many such vectors a thread can keep in registers.
constexpr int line_slots(int itemsize) { return itemsize == 2 ? 2 : 4; }

/// The array is `[count / inner, length, inner]`.
struct LineShape {
  int64_t count;
  int64_t length;
  int64_t inner;
};

struct SoftmaxParameters {
  LineShape lines;
  void* out;
  const void* in;
  const void* grad;
};

struct LayerNormParameters {
  LineShape lines;
  void* out;
  const void* in;
  const void* grad;
  const void* weight;  ///< or null
  const void* bias;    ///< or null
  double* statistics;  ///< each line's mean, and then each line's scale
  double eps;
  bool centres;
};

}  // namespace rushlight::cuda
