// A rule takes one element of each of `kArrays` arrays, and changes those that have a bit in `kWritten`.
#pragma once

#include "cuda/device/parameter_pass.h"
#include "cuda/device/tables.cuh"
#include "cuda/device/team.cuh"

namespace rushlight::cuda {

template <class Rule, class T>
struct ParameterPass {
  using Parameters = PassParameters;
  static constexpr int kMostThreads = kPassThreads;
  static constexpr int kWidth = sizeof(T) == 2 ? 8 : 4;

  template <int Width>
  static void update(Rule& rule, const PassMember& member, int64_t first) {
    Vector<T, Width> vectors[Rule::kArrays];
#pragma unroll
    for (int i = 0; i < Rule::kArrays; ++i)
      vectors[i] = Vector<T, Width>::load(static_cast<T*>(member.arrays[i]) + first);
#pragma unroll
    for (int lane = 0; lane < Width; ++lane) {
      Wide<T> values[Rule::kArrays];
#pragma unroll
      for (int i = 0; i < Rule::kArrays; ++i) values[i] = widen(vectors[i][lane]);
      rule.apply(values);
#pragma unroll
      for (int i = 0; i < Rule::kArrays; ++i) assign(vectors[i][lane], values[i]);
    }
#pragma unroll
    for (int i = 0; i < Rule::kArrays; ++i) {
      if ((Rule::kWritten >> i & 1) != 0) vectors[i].store(static_cast<T*>(member.arrays[i]) + first);
    }
  }

  static void run(const Parameters& p) {
    const PassMember& member = entry_of_block(p.members, p.count);
    const int64_t start = static_cast<int64_t>(blockIdx.x - member.first_block) * kPassElements;
    const int count = lesser<int64_t>(member.count - start, kPassElements);
    bool is_aligned = true;
#pragma unroll
    for (int i = 0; i < Rule::kArrays; ++i)
      is_aligned &= Vector<T, kWidth>::can_start_at(static_cast<T*>(member.arrays[i]));
    const int in_vectors = is_aligned ? count / kWidth * kWidth : 0;
    Rule rule(p.options, member);
    for (int i = threadIdx.x * kWidth; i < in_vectors; i += kPassThreads * kWidth)
      update<kWidth>(rule, member, start + i);
    for (int i = in_vectors + threadIdx.x; i < count; i += kPassThreads) update<1>(rule, member, start + i);
    if constexpr (requires { rule.finish(p); }) rule.finish(p);
  }
};

/// The parameter, the gradient and perhaps a buffer. The first term tells whether that has no values yet.
template <class T, int Arrays>
struct Sgd {
  static constexpr int kArrays = Arrays;
  static constexpr int kWritten = ~2;
  const SgdOptions& o;
  bool is_fresh;

  Sgd(const PassParameters::Options& options, const PassMember& member)
      : o(options.sgd), is_fresh(member.terms[0] != 0) {}
  void apply(T* values) const {
    T direction = o.maximize ? -values[1] : values[1];
    // Skipped rather than multiplied by 0, which would turn an infinite parameter into NaN.
    if (o.weight_decay != 0) direction = fma(T(o.weight_decay), values[0], direction);
    if constexpr (Arrays > 2) {
      values[2] = is_fresh ? direction : fma(T(1 - o.dampening), direction, T(o.momentum) * values[2]);
      direction = o.nesterov ? fma(T(o.momentum), values[2], direction) : values[2];
    }
    values[0] = fma(T(-o.lr), direction, values[0]);
  }
};

/// The parameter, the gradient, their averages and perhaps the peaks. The terms make up for averages that start at 0.
/// If the steps are counted on the device, they are instead the logarithms of the betas.
template <class T, int Arrays>
struct Adam {
  static constexpr int kArrays = Arrays;
  static constexpr int kWritten = ~2;
  const AdamOptions& o;
  T rate;
  T correction_of_root;

  Adam(const PassParameters::Options& options, const PassMember& member)
      : o(options.adam), rate(-o.lr * member.terms[0]), correction_of_root(member.terms[1]) {
    if (member.steps == nullptr) return;
    rate = T(o.lr) / expm1(*member.steps * T(member.terms[0]));
    correction_of_root = 1 / sqrt(-expm1(*member.steps * T(member.terms[1])));
  }
  void apply(T* values) const {
    T grad = o.maximize ? -values[1] : values[1];
    if (!o.decoupled && o.weight_decay != 0) grad = fma(T(o.weight_decay), values[0], grad);
    values[2] = fma(T(1 - o.beta1), grad, T(o.beta1) * values[2]);
    T square = values[3] = fma(T(1 - o.beta2) * grad, grad, T(o.beta2) * values[3]);
    if constexpr (Arrays > 4) square = values[4] = values[4] > square || values[4] != values[4] ? values[4] : square;
    const T shrink = o.decoupled ? 1 - o.lr * o.weight_decay : 1;
    values[0] = fma(rate, values[2] / fma(sqrt(square), correction_of_root, T(o.eps)), shrink * values[0]);
  }
};

template <class T, int>
struct Increment {
  static constexpr int kArrays = 1;
  static constexpr int kWritten = 1;

  Increment(const PassParameters::Options&, const PassMember&) {}
  void apply(T* values) const { values[0] += 1; }
};

template <class T, int>
struct Scale {
  static constexpr int kArrays = 1;
  static constexpr int kWritten = 1;
  T factor;

  Scale(const PassParameters::Options& options, const PassMember&) : factor(*options.scaling.factor) {}
  void apply(T* values) const { values[0] *= factor; }
};

/// The first term is the least size that the tensor's own dtype rounds to infinity.
template <class T, int>
struct Unscale {
  static constexpr int kArrays = 1;
  static constexpr int kWritten = 1;
  T divisor;
  T limit;
  bool is_finite = true;

  Unscale(const PassParameters::Options& options, const PassMember& member)
      : divisor(*options.scaling.factor), limit(member.terms[0]) {}
  void apply(T* values) {
    values[0] /= divisor;
    is_finite &= fabs(values[0]) < limit;
  }
  void finish(const PassParameters& p) const {
    if (!is_finite) *p.options.scaling.are_finite = false;
  }
};

template <class T, int>
struct Squares {
  static constexpr int kArrays = 1;
  static constexpr int kWritten = 0;
  double sum = 0;

  Squares(const PassParameters::Options&, const PassMember&) {}
  void apply(const T* values) { sum = fma(double(values[0]), double(values[0]), sum); }
  void finish(const PassParameters& p) const {
    const double total = merge_along_x(sum, [](double a, double b) { return a + b; });
    if (threadIdx.x == 0) p.options.squares.sums[p.earlier_blocks + blockIdx.x] = total;
  }
};

}  // namespace rushlight::cuda
