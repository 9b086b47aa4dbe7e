#pragma once

#include "cuda/device/lines.cuh"

namespace rushlight::cuda {

// The maximum passes over NaN, which reaches every result through the sum.
template <class Line, class T, bool IsLog>
struct Softmax {
  using Parameters = SoftmaxParameters;
  using Number = Wide<T>;
  static constexpr int kMostThreads = kLineThreads;
  static constexpr bool kKeepsTerms = Line::kSlots > 0 && !IsLog;

  static Number largest_of(Number largest, const typename Line::Lanes& values) {
#pragma unroll
    for (int lane = 0; lane < Line::kWidth; ++lane) largest = fmax(largest, values[lane]);
    return largest;
  }

  static void run(const Parameters& p) {
    const T* in = static_cast<const T*>(p.in);
    const Line line(p.lines, in);
    const Number nothing = -infinity<Number>();
    const auto maximum = [](Number a, Number b) { return fmax(a, b); };
    const Values<Line, T> x(line, in + line.origin, nothing);
    typename Line::Lanes terms[kKeepsTerms ? Line::kSlots : 1];
    Number largest = nothing;
    Number sum = 0;
    if constexpr (Line::kSlots > 0) {
      line.for_each([&](int slot, int first) { largest = largest_of(largest, x(slot, first)); });
      largest = line.merge(largest, maximum);
      line.for_each([&](int slot, int first) {
        const auto values = x(slot, first);
#pragma unroll
        for (int lane = 0; lane < Line::kWidth; ++lane) {
          const Number term = exp(values[lane] - largest);
          if constexpr (kKeepsTerms) terms[slot][lane] = term;
          sum += term;
        }
      });
    } else {
      // One read finds both: the sum so far shrinks whenever the maximum grows.
      line.for_each([&](int slot, int64_t first) {
        const auto values = x(slot, first);
        const Number before = largest;
        largest = largest_of(largest, values);
        const Number shift = largest == nothing ? 0 : largest;
        sum *= exp(before - shift);
#pragma unroll
        for (int lane = 0; lane < Line::kWidth; ++lane) sum += exp(values[lane] - shift);
      });
      const Number own = largest;
      largest = line.merge(largest, maximum);
      sum *= exp(own - largest);
    }
    sum = line.merge(sum, Adding());
    const Number finisher = IsLog ? log(sum) : 1 / sum;
    line.for_each([&](int slot, auto first) {
      auto values = kKeepsTerms ? terms[slot] : x(slot, first);
#pragma unroll
      for (int lane = 0; lane < Line::kWidth; ++lane) {
        const Number value = values[lane];
        values[lane] = IsLog ? value - largest - finisher : (kKeepsTerms ? value : exp(value - largest)) * finisher;
      }
      line.store(static_cast<T*>(p.out) + line.origin, first, values);
    });
  }
};

template <class Line, class T, bool IsLog>
struct SoftmaxBackward {
  using Parameters = SoftmaxParameters;
  using Number = Wide<T>;
  static constexpr int kMostThreads = kLineThreads;

  static void run(const Parameters& p) {
    const T* result = static_cast<const T*>(p.in);
    const Line line(p.lines, result);
    const Values<Line, T> y(line, result + line.origin, 0);
    const Values<Line, T> g(line, static_cast<const T*>(p.grad) + line.origin, 0);
    Number sum = 0;
    line.for_each([&](int slot, auto first) {
      const auto grads = g(slot, first);
      const auto values = IsLog ? grads : y(slot, first);
#pragma unroll
      for (int lane = 0; lane < Line::kWidth; ++lane)
        sum = IsLog ? sum + grads[lane] : fma(grads[lane], values[lane], sum);
    });
    sum = line.merge(sum, Adding());
    line.for_each([&](int slot, auto first) {
      auto grads = g(slot, first);
      const auto values = y(slot, first);
#pragma unroll
      for (int lane = 0; lane < Line::kWidth; ++lane)
        grads[lane] = IsLog ? fma(-exp(values[lane]), sum, grads[lane]) : values[lane] * (grads[lane] - sum);
      line.store(static_cast<T*>(p.out) + line.origin, first, grads);
    });
  }
};

}  // namespace rushlight::cuda
