#include "ops/cumulative.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "core/threads.h"
#include "cpu/backend.h"
#include "cpu/convert.h"
#include "cpu/dense.h"
#include "cpu/lanes.h"

namespace rushlight::cpu {
namespace {

// Lines that lie side by side advance together, this many at most.
constexpr int64_t kStrip = 512;
// Each step along a row waits for the one before, so this many rows advance together.
constexpr int64_t kRowsAtOnce = 4;
// Fewer lines than this, side by side, would wait for their states to pass through memory. They take turns instead,
constexpr int64_t kFewLines = 8;
// for this many steps each.
constexpr int64_t kStepsInTurn = 8;

/// Unsigned, so that overflow wraps.
template <class T>
using Total = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;

/// The lines along one dimension of a contiguous tensor.
class Lines {
 public:
  Lines(const Tensor& tensor, int64_t dim, bool from_end = false)
      : length_(tensor.size(dim)),
        inner_(tensor.stride(dim)),
        outer_(tensor.numel() / (length_ * inner_)),
        first_(from_end ? length_ - 1 : 0),
        direction_(from_end ? -1 : 1) {}

  /// Calls `step(state, offset, index)` for each element of each line in turn, with a state for each line.
  template <class State, class Step>
  void scan(State start, const Step& step) const {
    const int64_t across = ceil_div(inner_, kStrip);
    parallel_for(outer_ * across, grain_for(length_ * std::min(inner_, kStrip)), [&](int64_t begin, int64_t end) {
      if (inner_ == 1) {
        // A step on anything else is over at once, and rows that advance together compete for the cache.
        for (; std::is_floating_point_v<State> && begin + kRowsAtOnce <= end; begin += kRowsAtOnce)
          scan_rows<kRowsAtOnce>(begin, start, step);
        for (; begin < end; ++begin) scan_rows<1>(begin, start, step);
        return;
      }
      for (int64_t i = begin; i < end; ++i) {
        const int64_t line = i % across * kStrip;
        scan_strip(i / across * length_ * inner_ + line, std::min(kStrip, inner_ - line), start, step);
      }
    });
  }

 private:
  template <int64_t Rows, class State, class Step>
  void scan_rows(int64_t first_row, State start, Step step) const {
    std::array<State, Rows> states;
    states.fill(start);
    const Lines lines = *this;  // the steps' stores could alias the original
    for (int64_t i = 0, index = first_; i < lines.length_; ++i, index += lines.direction_) {
#pragma GCC unroll 4
      for (int64_t row = 0; row < Rows; ++row) step(states[row], (first_row + row) * lines.length_ + index, index);
    }
  }

  template <class State, class Step>
  void scan_strip(int64_t origin, int64_t width, State start, Step step) const {
    std::array<State, kStrip> states;
    std::fill_n(states.begin(), width, start);
    const Lines lines = *this;  // the steps' stores could alias the original
    int64_t i = 0;
    int64_t index = first_;
    for (; width < kFewLines && i + kStepsInTurn <= lines.length_; i += kStepsInTurn) {
      for (int64_t line = 0; line < width; ++line) {
        State state = states[line];
#pragma GCC unroll 8
        for (int64_t turn = 0, at = index; turn < kStepsInTurn; ++turn, at += lines.direction_)
          step(state, origin + at * lines.inner_ + line, at);
        states[line] = state;
      }
      index += kStepsInTurn * lines.direction_;
    }
    for (; i < lines.length_; ++i, index += lines.direction_) {
      const int64_t offset = origin + index * lines.inner_;
      for (int64_t line = 0; line < width; ++line) step(states[line], offset + line, index);
    }
  }

  int64_t length_;
  int64_t inner_;
  int64_t outer_;
  int64_t first_;
  int64_t direction_;
};

/// The input and the result of a scan, as dense arrays. An input that needs a copy is copied to the result's array, and
/// scanned in place.
template <class T>
class Arrays {
 public:
  Arrays(const Tensor& out, const Tensor& input)
      : source_(Access::read(input)), results_(out, dtype_of<T>), values_(source_.data<T>()) {
    const Dims strides = contiguous_strides(input.sizes());
    if (input.dtype() == dtype_of<T> && same_strides(input.sizes(), source_.strides(), strides)) return;
    copy_elements({results(), input.sizes(), strides, dtype_of<T>}, {input, source_});
    values_ = results();
  }

  const T* values() const { return values_; }
  T* results() const { return results_.data<T>(); }
  void finish() const { results_.finish(); }

 private:
  Access source_;
  DenseOutput results_;
  const T* values_;
};

template <class T, class Combine>
void accumulate(const Tensor& out, const Tensor& input, const Lines& lines, Total<T> identity, Combine combine) {
  const Arrays<T> arrays(out, input);
  lines.scan(identity, [x = arrays.values(), y = arrays.results(), combine](Total<T>& total, int64_t at, int64_t) {
    total = combine(total, static_cast<Total<T>>(x[at]));
    y[at] = element_cast<T>(total);
  });
  arrays.finish();
}

void running_sum(const Tensor& out, const Tensor& input, int64_t dim, bool from_end) {
  const auto scan = [&]<class T>() { accumulate<T>(out, input, {out, dim, from_end}, 0, std::plus()); };
  // Along a single line, a bfloat16 is converted in the time that a step waits for the one before.
  const bool is_direct = out.dtype() == DType::BFloat16 && out.size(dim) == out.numel();
  is_direct ? scan.operator()<BFloat16>() : visit_compute(out.dtype(), scan);
}

void running_product(const Tensor& out, const Tensor& input, int64_t dim) {
  visit_compute(out.dtype(), [&]<class T>() { accumulate<T>(out, input, {out, dim}, 1, std::multiplies()); });
}

void logcumsumexp(const Tensor& out, const Tensor& input, int64_t dim) {
  accumulate<double>(out, input, {out, dim}, -std::numeric_limits<double>::infinity(), [](double a, double b) {
    // Equal infinities have no difference.
    return std::max(a, b) + std::log1p(a == b ? 1 : std::exp(-std::abs(a - b)));
  });
}

void recurrence(const Tensor& out, const Tensor& terms, int64_t dim, const Tensor& links, bool from_end) {
  const DenseInput dense_terms(terms, DType::Float64);
  const DenseInput dense_links(links, DType::Float64);
  const DenseOutput results(out, DType::Float64);
  const auto step = [x = dense_terms.data<double>(), link = dense_links.data<double>(), y = results.data<double>(),
                     from_end](double& carried, int64_t at, int64_t index) {
    y[at] = x[at] + (from_end || index == 0 ? carried : carried * link[at]);
    carried = from_end ? y[at] * link[at] : y[at];
  };
  Lines(out, dim, from_end).scan(0.0, step);
  results.finish();
}

template <class Loses>
void running_extreme(const Launch& launch, const Tensor& input, int64_t dim) {
  const DType dtype = input.dtype();
  const bool is_narrow = dtype != DType::UInt8 && holds_integers(DType::Int32, dtype);
  visit_lanes(is_narrow ? DType::Int32 : dtype, [&]<class T>() {
    struct Leader {
      T value;
      int64_t index;
    };
    const Arrays<T> arrays(launch.results[0], input);
    const auto step = [x = arrays.values(), y = arrays.results(), indices = launch.results[1].data<int64_t>()](
                          Leader& leader, int64_t at, int64_t index) {
      // One comparison turns most elements away, and nothing then waits for it.
      if (index == 0 || !Loses()(x[at], leader.value)) [[unlikely]] {
        if (!std::isnan(leader.value) || std::isnan(x[at])) leader = {x[at], index};
      }
      y[at] = leader.value;
      indices[at] = leader.index;
    };
    Lines(launch.results[0], dim).scan(Leader{}, step);
    arrays.finish();
  });
}

const KernelFamily family([] {
  implement(ops::running_sum, running_sum);
  implement(ops::running_product, running_product);
  implement(ops::logcumsumexp, logcumsumexp);
  implement(ops::recurrence, recurrence);
  implement(ops::cummax, running_extreme<std::less<>>);
  implement(ops::cummin, running_extreme<std::greater<>>);
});

}  // namespace
}  // namespace rushlight::cpu
