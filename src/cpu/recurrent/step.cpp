// On x86, GCC interleaves the vectors that an activation takes together only if it is asked to.
#ifndef __clang__
#pragma GCC optimize("schedule-insns", "sched-pressure", "fp-contract=off")
#endif

#include "cpu/recurrent/step.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/recurrent/step.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {
namespace {

using ops::CellKind;

// The activations are loops of their own. One loop over all gates would be a chain too long for the processor to
// overlap with the next vector's.

template <class T, class Function>
HWY_INLINE void apply(T* to, const T* from, int64_t count, const Function& function) {
  using V = Pack<T>;
  int64_t i = 0;
  if constexpr (std::is_same_v<T, float>) {
    for (; i + 3 * V::kLanes <= count; i += 3 * V::kLanes) {
      const V first = function(V::load(from + i));
      const V second = function(V::load(from + i + V::kLanes));
      const V third = function(V::load(from + i + 2 * V::kLanes));
      first.store(to + i);
      second.store(to + i + V::kLanes);
      third.store(to + i + 2 * V::kLanes);
    }
  }
  for (; i < count; i += V::kLanes) function(V::load(from + i, count - i)).store(to + i, count - i);
}

template <class T>
HWY_NOINLINE HWY_FLATTEN void apply_sigmoid(T* values, int64_t count) {
  apply(values, values, count, [](Pack<T> x) HWY_ATTR { return sigmoid(x); });
}

template <class T>
HWY_NOINLINE HWY_FLATTEN void apply_tanh(T* to, const T* from, int64_t count) {
  apply(to, from, count, [](Pack<T> x) HWY_ATTR { return tanh(x); });
}

/// One vector of each of several arrays, perhaps a partial one.
template <class T>
struct Lanes {
  int64_t start;
  int64_t count;

  HWY_INLINE Pack<T> operator()(const T* array) const { return Pack<T>::load(array + start, count); }
  HWY_INLINE void put(T* array, Pack<T> value) const { value.store(array + start, count); }
};

template <class T, class Body>
HWY_INLINE void for_each_vector(int64_t count, const Body& body) {
  for (int64_t i = 0; i < count; i += Pack<T>::kLanes) body(Lanes<T>{i, count - i});
}

template <class T>
void advance_plain(bool is_relu, const StepArrays<T>& x, int64_t count) {
  if (is_relu) {
    for_each_vector<T>(count, [&](Lanes<T> at) HWY_ATTR { at.put(x.gates, select(at(x.gates) < 0, 0, at(x.gates))); });
  } else {
    apply_tanh(x.gates, x.gates, count);
  }
  std::copy_n(x.gates, count, x.hidden);
}

template <class T>
void advance_gru(const StepArrays<T>& x, int64_t size) {
  const T* reset = x.gates;
  const T* update = x.gates + size;
  T* fresh = x.gates + 2 * size;
  apply_sigmoid(x.gates, 2 * size);
  for_each_vector<T>(size, [&](Lanes<T> at) HWY_ATTR { at.put(fresh, mul_add(at(reset), at(x.inner), at(fresh))); });
  apply_tanh(fresh, fresh, size);
  for_each_vector<T>(size, [&](Lanes<T> at) HWY_ATTR {
    at.put(x.hidden, mul_add(at(update), at(x.previous) - at(fresh), at(fresh)));
  });
}

template <class T>
void advance_lstm(const StepArrays<T>& x, int64_t size) {
  const T* input = x.gates;
  const T* forget = x.gates + size;
  T* candidate = x.gates + 2 * size;
  T* output = x.gates + 3 * size;
  apply_sigmoid(x.gates, 2 * size);
  apply_tanh(candidate, candidate, size);
  for_each_vector<T>(size, [&](Lanes<T> at) HWY_ATTR {
    const Pack<T> before = at(x.cell);
    at.put(x.inner, before);
    at.put(x.cell, mul_add(at(forget), before, at(input) * at(candidate)));
  });
  apply_sigmoid(output, size);
  apply_tanh(x.hidden, x.cell, size);
  for_each_vector<T>(size, [&](Lanes<T> at) HWY_ATTR { at.put(x.hidden, at(output) * at(x.hidden)); });
}

template <class T>
void advance(CellKind kind, StepArrays<T> x, int64_t rows, int64_t size) {
  if (ops::gate_count(kind) == 1) {
    advance_plain(kind == CellKind::Relu, x, rows * size);
    return;
  }
  for (int64_t row = 0; row < rows; ++row) {
    if (kind == CellKind::Lstm) {
      advance_lstm(x, size);
      x.cell += size;
    } else {
      advance_gru(x, size);
      x.previous += size;
    }
    x.gates += ops::gate_count(kind) * size;
    x.inner += size;
    x.hidden += size;
  }
}

template <class T>
HWY_INLINE Pack<T> through_sigmoid(Pack<T> grad, Pack<T> result) {
  return grad * (1 - result) * result;
}

template <class T>
HWY_INLINE Pack<T> through_tanh(Pack<T> grad, Pack<T> result) {
  return grad * mul_add(-result, result, Pack<T>(1));
}

template <class T>
HWY_INLINE Pack<T> incoming(const StepGradientArrays<T>& x, Lanes<T> at) {
  return x.grad_output != nullptr ? at(x.grad_hidden) + at(x.grad_output) : at(x.grad_hidden);
}

template <class T>
void differentiate_plain(bool is_relu, const StepGradientArrays<T>& x, int64_t count) {
  for_each_vector<T>(count, [&](Lanes<T> at) HWY_ATTR {
    const Pack<T> grad = incoming(x, at);
    at.put(x.grad_driven, is_relu ? select(at(x.gates) <= 0, 0, grad) : through_tanh(grad, at(x.gates)));
  });
}

template <class T>
void differentiate_gru(const StepGradientArrays<T>& x, int64_t size) {
  using V = Pack<T>;
  for_each_vector<T>(size, [&](Lanes<T> at) HWY_ATTR {
    const V reset = at(x.gates);
    const V update = at(x.gates + size);
    const V fresh = at(x.gates + 2 * size);
    const V grad = incoming(x, at);
    const V grad_fresh = through_tanh(grad * (1 - update), fresh);
    const V grad_reset = through_sigmoid(grad_fresh * at(x.inner), reset);
    const V grad_update = through_sigmoid(grad * (at(x.previous) - fresh), update);
    at.put(x.grad_driven, grad_reset);
    at.put(x.grad_driven + size, grad_update);
    at.put(x.grad_driven + 2 * size, grad_fresh);
    at.put(x.grad_recurrent, grad_reset);
    at.put(x.grad_recurrent + size, grad_update);
    at.put(x.grad_recurrent + 2 * size, grad_fresh * reset);
    at.put(x.grad_hidden, grad * update);
  });
}

template <class T>
void differentiate_lstm(const StepGradientArrays<T>& x, int64_t size) {
  using V = Pack<T>;
  // The squashed cell state was not kept. It waits in the place of the last gradient to be written.
  T* last = x.grad_driven + 3 * size;
  for_each_vector<T>(size, [&](Lanes<T> at) HWY_ATTR {
    at.put(last, mul_add(at(x.gates + size), at(x.inner), at(x.gates) * at(x.gates + 2 * size)));
  });
  apply_tanh(last, last, size);
  for_each_vector<T>(size, [&](Lanes<T> at) HWY_ATTR {
    const V input = at(x.gates);
    const V forget = at(x.gates + size);
    const V candidate = at(x.gates + 2 * size);
    const V output = at(x.gates + 3 * size);
    const V before = at(x.inner);
    const V squashed = at(last);
    const V grad = incoming(x, at);
    const V grad_cell = at(x.grad_cell) + through_tanh(grad * output, squashed);
    at.put(x.grad_driven, through_sigmoid(grad_cell * candidate, input));
    at.put(x.grad_driven + size, through_sigmoid(grad_cell * before, forget));
    at.put(x.grad_driven + 2 * size, through_tanh(grad_cell * input, candidate));
    at.put(last, through_sigmoid(grad * squashed, output));
    at.put(x.grad_cell, grad_cell * forget);
  });
}

template <class T>
void differentiate(CellKind kind, StepGradientArrays<T> x, int64_t rows, int64_t size) {
  if (ops::gate_count(kind) == 1) {
    differentiate_plain(kind == CellKind::Relu, x, rows * size);
    return;
  }
  for (int64_t row = 0; row < rows; ++row) {
    if (kind == CellKind::Lstm) {
      differentiate_lstm(x, size);
      x.grad_cell += size;
    } else {
      differentiate_gru(x, size);
      x.previous += size;
      x.grad_recurrent += 3 * size;
    }
    x.gates += ops::gate_count(kind) * size;
    x.grad_driven += ops::gate_count(kind) * size;
    x.inner += size;
    x.grad_hidden += size;
    if (x.grad_output != nullptr) x.grad_output += size;
  }
}

/// `Vectors` vectors of each row of the product, from `column` on. They may span several panels.
template <class T, int Rows, int Vectors>
HWY_NOINLINE void multiply_strip(const Product<T>& product, Panels<T> b, int64_t width, int64_t column) {
  using V = Pack<T>;
  V sums[Rows][Vectors];    // NOLINT(modernize-avoid-c-arrays): GCC keeps only plain arrays in registers
  const T* right[Vectors];  // NOLINT(modernize-avoid-c-arrays)
  const T* panel = b.data + column / width * b.stride;
  int64_t within = column % width;
#pragma GCC unroll 8
  for (int v = 0; v < Vectors; ++v) {
    right[v] = panel + within;
    within += V::kLanes;
    if (within == width) panel += b.stride;
    if (within == width) within = 0;
#pragma GCC unroll 2
    for (int row = 0; row < Rows; ++row) sums[row][v] = 0;
  }
  const Matrix<T> a = product.a;
  for (int64_t k = 0, at = 0, depth = product.k; k < depth; ++k, at += width) {
#pragma GCC unroll 2
    for (int row = 0; row < Rows; ++row) {
      const V left = a.data[row * a.row_stride + k];
#pragma GCC unroll 8
      for (int v = 0; v < Vectors; ++v) sums[row][v] = mul_add(left, V::load(right[v] + at), sums[row][v]);
    }
  }
  std::array<T, V::kLanes * Rows * Vectors> strip;
#pragma GCC unroll 16
  for (int i = 0; i < Rows * Vectors; ++i) sums[i / Vectors][i % Vectors].store(strip.data() + i * V::kLanes);
  for (int row = 0; row < Rows; ++row) {
    const T* found = strip.data() + row * Vectors * V::kLanes;
    T* c = product.c + row * product.c_stride + column;
    const T* start = product.accumulates ? c : product.bias != nullptr ? product.bias + column : nullptr;
    for_each_vector<T>(std::min(product.n - column, Vectors * V::kLanes),
                       [&](Lanes<T> at) HWY_ATTR { at.put(c, start != nullptr ? at(found) + at(start) : at(found)); });
  }
}

/// A tile of one row has too few sums to hide the latency of a multiply-add, so this keeps eight going.
template <class T>
void multiply_thin(const Product<T>& product, Panels<T> b, int64_t width) {
  const bool is_single = product.m == 1;
  // Panels are padded to an even number of vectors.
  for (int64_t vectors = round_up(ceil_div(product.n, Pack<T>::kLanes), 2), column = 0; vectors > 0;) {
    const int64_t taken = is_single && vectors >= 8 ? 8 : vectors >= 4 ? 4 : 2;
    const auto strip = taken == 8   ? multiply_strip<T, 1, 8>
                       : taken == 4 ? (is_single ? multiply_strip<T, 1, 4> : multiply_strip<T, 2, 4>)
                                    : (is_single ? multiply_strip<T, 1, 2> : multiply_strip<T, 2, 2>);
    strip(product, b, width, column);
    vectors -= taken;
    column += taken * Pack<T>::kLanes;
  }
}

}  // namespace

StepKernels<float> float_steps() { return {advance<float>, differentiate<float>, multiply_thin<float>}; }
StepKernels<double> double_steps() { return {advance<double>, differentiate<double>, multiply_thin<double>}; }

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rushlight::cpu {

HWY_EXPORT(float_steps);
HWY_EXPORT(double_steps);

template <>
const StepKernels<float>& step_kernels() {
  static const StepKernels<float> kernels = HWY_DYNAMIC_DISPATCH(float_steps)();
  return kernels;
}

template <>
const StepKernels<double>& step_kernels() {
  static const StepKernels<double> kernels = HWY_DYNAMIC_DISPATCH(double_steps)();
  return kernels;
}

}  // namespace rushlight::cpu
#endif
