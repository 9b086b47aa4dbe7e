#pragma once

#include "cuda/device/lines.cuh"
#include "cuda/device/standardizing.cuh"

namespace rushlight::cuda {

template <class Line, class Weight>
typename Line::Lanes load_parameter(const Line& line, const void* parameter, auto first, int otherwise) {
  if (parameter != nullptr) return line.load(static_cast<const Weight*>(parameter), first, 0);
  typename Line::Lanes values;
#pragma unroll
  for (auto& value : values.lanes) value = otherwise;
  return values;
}

// The variance is taken about the mean that a first pass finds, and the second pass also finds that mean's error.
template <class Line, class T, class Weight>
struct LayerNorm {
  using Parameters = LayerNormParameters;
  using Number = Wide<T>;
  static constexpr int kMostThreads = kLineThreads;

  static void run(const Parameters& p) {
    const T* in = static_cast<const T*>(p.in);
    const Line line(p.lines, in);
    const Values<Line, T> x(line, in + line.origin, 0);
    const Number length = p.lines.length;
    Number centre = 0;
    if (p.centres) {
      line.for_each([&](int slot, auto first) {
        const auto values = x(slot, first);
#pragma unroll
        for (const Number value : values.lanes) centre += value;
      });
      centre = line.merge(centre, Adding()) / length;
    }
    Numbers<Number, 2> sums{};
    line.for_each([&](int slot, auto first) {
      const auto values = x(slot, first);
#pragma unroll
      for (int lane = 0; lane < Line::kWidth; ++lane) {
        const Number offset = line.covers(first + lane) ? values[lane] - centre : 0;
        sums = {sums[0] + offset, fma(offset, offset, sums[1])};
      }
    });
    sums = line.merge(sums, Adding());
    const Number miss = p.centres ? sums[0] / length : 0;
    const Number variance = sums[1] / length - miss * miss;
    const Number scale = 1 / sqrt((variance < 0 ? 0 : variance) + static_cast<Number>(p.eps));
    if (line.is_leader()) {
      p.statistics[line.number] = static_cast<double>(centre) + miss;
      p.statistics[p.lines.count + line.number] = scale;
    }
    line.for_each([&](int slot, auto first) {
      auto values = x(slot, first);
      const auto weights = load_parameter<Line, Weight>(line, p.weight, first, 1);
      const auto biases = load_parameter<Line, Weight>(line, p.bias, first, 0);
#pragma unroll
      for (int lane = 0; lane < Line::kWidth; ++lane)
        values[lane] = fma((values[lane] - centre - miss) * scale, weights[lane], biases[lane]);
      line.store(static_cast<T*>(p.out) + line.origin, first, values);
    });
  }
};

template <class Line, class T, class Weight>
struct LayerNormBackward {
  using Parameters = LayerNormParameters;
  using Number = Wide<T>;
  static constexpr int kMostThreads = kLineThreads;

  static void run(const Parameters& p) {
    const T* in = static_cast<const T*>(p.in);
    const Line line(p.lines, in);
    const Values<Line, T> x(line, in + line.origin, 0);
    const Values<Line, T> g(line, static_cast<const T*>(p.grad) + line.origin, 0);
    const int64_t row = lesser(line.number, p.lines.count - 1);
    const Standardizer<Number> standardize(p.statistics[row], p.statistics[p.lines.count + row]);
    const auto weighted = [&](int slot, auto first) {
      auto grads = g(slot, first);
      const auto weights = load_parameter<Line, Weight>(line, p.weight, first, 1);
#pragma unroll
      for (int lane = 0; lane < Line::kWidth; ++lane) grads[lane] *= weights[lane];
      return grads;
    };
    Numbers<Number, 2> sums{};
    line.for_each([&](int slot, auto first) {
      const auto values = x(slot, first);
      const auto grads = weighted(slot, first);
#pragma unroll
      for (int lane = 0; lane < Line::kWidth; ++lane)
        sums = {sums[0] + grads[lane], fma(grads[lane], standardize(values[lane]), sums[1])};
    });
    sums = line.merge(sums, Adding());
    const Number length = p.lines.length;
    const Number offset = p.centres ? sums[0] / length : 0;
    const Number slope = sums[1] / length;
    line.for_each([&](int slot, auto first) {
      const auto values = x(slot, first);
      auto grads = weighted(slot, first);
#pragma unroll
      for (int lane = 0; lane < Line::kWidth; ++lane)
        grads[lane] = fma(standardize(values[lane]), -slope, grads[lane] - offset) * standardize.scale;
      line.store(static_cast<T*>(p.out) + line.origin, first, grads);
    });
  }
};

}  // namespace rushlight::cuda
