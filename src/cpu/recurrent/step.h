// The vector code of one step of a recurrent layer.
#pragma once

#include "cpu/gemm/tiles.h"
#include "ops/recurrent/layer.h"

namespace rushlight::cpu {

// In the next two, each array is dense and starts at the same sequence. `RecurrentLayer::Kept` explains their names.

template <class T>
struct StepArrays {
  const T* previous;
  T* gates;  ///< before their activations, until the step applies those
  T* inner;  ///< which a GRU is given
  T* cell;   ///< updated in place
  T* hidden;
};

template <class T>
struct StepGradientArrays {
  const T* previous;
  const T* gates;
  const T* inner;
  const T* grad_output;  ///< may be null
  /// From later steps. A GRU replaces it by the share of the previous state's gradient that bypasses the weight.
  T* grad_hidden;
  T* grad_cell;  ///< updated in place
  T* grad_driven;
  T* grad_recurrent;  ///< for a GRU; in other cells it equals `grad_driven`
};

/// The most rows that `StepKernels::multiply_thin` takes.
inline constexpr int64_t kThinRows = 2;

template <class T>
struct StepKernels {
  /// `size` is the number of hidden units.
  void (*advance)(ops::CellKind kind, StepArrays<T> arrays, int64_t rows, int64_t size);
  void (*differentiate)(ops::CellKind kind, StepGradientArrays<T> arrays, int64_t rows, int64_t size);
  /// As `TileKernels::multiply`, to the bit, for rows too few to fill a tile. `width` is that of the panels.
  void (*multiply_thin)(const Product<T>& product, Panels<T> b, int64_t width);
};

/// For float and double, in the best instruction set that the processor has.
template <class T>
const StepKernels<T>& step_kernels();
template <>
const StepKernels<float>& step_kernels();
template <>
const StepKernels<double>& step_kernels();

}  // namespace rushlight::cpu
