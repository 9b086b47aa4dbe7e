#include "ops/pairwise.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/threads.h"
#include "cpu/backend.h"
#include "cpu/dense.h"

namespace rushlight::cpu {
namespace {

/// A batch of sets of points, in panels that each hold a few points coordinate by coordinate. The distances to a panel
/// are summed in vector registers, and it stays in the cache while the other set goes by.
template <class T>
class Panels {
 public:
  /// Eight of the narrowest vectors.
  static constexpr int64_t kPoints = 128 / sizeof(T);

  Panels(const T* points, int64_t sets, int64_t count, int64_t width)
      : width_(width), pitch_(std::min(count, kPoints)), per_set_(ceil_div(count, kPoints)) {
    // Panels of fewer points are read at full width too, so the last one needs something behind it.
    const int64_t total = checked_numel({sets, per_set_, pitch_, width});
    memory_ = Allocation::of<T>(total + kPoints);
    std::fill_n(memory_.data<T>() + total, kPoints, T{0});
    parallel_for(sets * per_set_, grain_for(pitch_ * width), [&](int64_t begin, int64_t end) {
      for (int64_t panel = begin; panel < end; ++panel) {
        const int64_t first = panel % per_set_ * kPoints;
        const T* from = points + (panel / per_set_ * count + first) * width;
        T* to = memory_.data<T>() + panel * pitch_ * width;
        for (int64_t k = 0; k < width; ++k) {
          for (int64_t i = 0; i < pitch_; ++i) to[k * pitch_ + i] = first + i < count ? from[i * width + k] : 0;
        }
      }
    });
  }

  /// Writes the distances from `point` to a set's points from `begin` up to `end`, which lie in one panel.
  void measure(T* distances, const T* point, int64_t set, int64_t begin, int64_t end, T p) const {
    const T* panel = memory_.data<T>() + (set * per_set_ + begin / kPoints) * pitch_ * width_;
    const int64_t skipped = begin % kPoints;
    const int64_t count = end - begin;
    const auto fold_by = [&](auto fold) {
      std::copy_n(fold_gaps(point, panel, fold).data() + skipped, count, distances);
    };
    if (p == 0) {
      fold_by([](T total, T gap) { return total + (gap > 0 ? 1 : gap); });
    } else if (p == 1) {
      fold_by([](T total, T gap) { return total + gap; });
    } else if (p == 2) {
      fold_by([](T total, T gap) { return total + gap * gap; });
      for (int64_t i = 0; i < count; ++i) distances[i] = std::sqrt(distances[i]);
    } else if (std::isinf(p)) {
      fold_by([](T total, T gap) { return std::isnan(gap) ? gap : std::max(total, gap); });
    } else {
      for (int64_t i = 0; i < count; ++i) {
        T total = 0;
        for (int64_t k = 0; k < width_; ++k) total += std::pow(std::abs(point[k] - panel[k * pitch_ + skipped + i]), p);
        distances[i] = std::pow(total, 1 / p);
      }
    }
  }

 private:
  template <class Fold>
  std::array<T, kPoints> fold_gaps(const T* point, const T* panel, Fold fold) const {
    std::array<T, kPoints> totals{};
    for (int64_t k = 0; k < width_; ++k, panel += pitch_) {
      const T own = point[k];
      for (int64_t i = 0; i < kPoints; ++i) totals[i] = fold(totals[i], std::abs(own - panel[i]));
    }
    return totals;
  }

  int64_t width_;
  int64_t pitch_;
  int64_t per_set_;
  Allocation memory_;
};

// The points that meet a panel before the next panel comes. Their rows of the result are written side by side.
constexpr int64_t kRowsAtOnce = 16;

template <class T>
void row_distances(const Tensor& out, const Tensor& x1, const Tensor& x2, T p) {
  const int64_t rows = x1.size(1);
  const int64_t columns = x2.size(1);
  const int64_t width = x1.size(2);
  const DenseInput points(x1, dtype_of<T>);
  const Panels<T> targets(DenseInput(x2, dtype_of<T>).data<T>(), x2.size(0), columns, width);
  const DenseOutput distances(out, dtype_of<T>);
  parallel_for(x1.size(0) * rows, grain_for(columns * (width + 1)), [&](int64_t begin, int64_t end) {
    for (; begin < end; begin += kRowsAtOnce) {
      for (int64_t first = 0; first < columns; first += Panels<T>::kPoints) {
        for (int64_t row = begin; row < std::min(begin + kRowsAtOnce, end); ++row) {
          targets.measure(distances.data<T>() + row * columns + first, points.data<T>() + row * width, row / rows,
                          first, std::min(first + Panels<T>::kPoints, columns), p);
        }
      }
    }
  });
  distances.finish();
}

/// Adds `grad` times the gradient of one distance with respect to `point`.
template <class T>
void add_slopes(T* __restrict totals, List<T> point, const T* target, T grad, T distance, T p) {
  if (p == 0 || distance == 0) return;
  const auto add_each = [&](auto slope) {
    for (int64_t k = 0; k < point.size(); ++k) totals[k] += slope(point[k] - target[k]);
  };
  const auto signed_grad = [grad](T gap) { return (gap > 0 ? grad : 0) - (gap < 0 ? grad : 0); };
  if (p == 1) {
    add_each(signed_grad);
  } else if (p == 2) {
    add_each([scale = grad / distance](T gap) { return scale * gap; });
  } else if (std::isinf(p)) {
    add_each([&](T gap) { return std::abs(gap) == distance ? signed_grad(gap) : 0; });
  } else {
    add_each([&](T gap) { return gap == 0 ? 0 : signed_grad(gap) * std::pow(std::abs(gap) / distance, p - 1); });
  }
}

template <class T>
void row_distances_backward(const Tensor& out, const Tensor& grad, const Tensor& x1, const Tensor& x2,
                            const Tensor& result, T p) {
  const int64_t rows = x1.size(1);
  const int64_t columns = x2.size(1);
  const int64_t width = x1.size(2);
  const DenseInput grads(grad, dtype_of<T>);
  const DenseInput points(x1, dtype_of<T>);
  const DenseInput targets(x2, dtype_of<T>);
  const DenseInput distances(result, dtype_of<T>);
  const DenseOutput totals(out, dtype_of<T>);
  parallel_for(x1.size(0) * rows, grain_for((columns + 1) * width), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      T* total = totals.data<T>() + row * width;
      const T* target = targets.data<T>() + row / rows * columns * width;
      std::fill_n(total, width, T{0});
      for (int64_t pair = row * columns; pair < (row + 1) * columns; ++pair, target += width) {
        add_slopes<T>(total, {points.data<T>() + row * width, width}, target, grads.data<T>()[pair],
                      distances.data<T>()[pair], p);
      }
    }
  });
  totals.finish();
}

/// Where the distance between the points `first` < `second` lies among those of all pairs.
int64_t pair_index(int64_t first, int64_t second, int64_t count) {
  return first * (2 * count - first - 1) / 2 + (second - first - 1);
}

template <class T>
void pdist(const Tensor& out, const Tensor& input, T p) {
  const int64_t count = input.size(0);
  const int64_t width = input.size(1);
  const DenseInput points(input, dtype_of<T>);
  const Panels<T> targets(points.data<T>(), 1, count, width);
  const DenseOutput distances(out, dtype_of<T>);
  const int64_t groups = ceil_div(count, kRowsAtOnce);
  parallel_for(groups, grain_for(kRowsAtOnce * count * (width + 1) / 2), [&](int64_t begin, int64_t end) {
    for (int64_t turn = begin; turn < end; ++turn) {
      // Early rows have many pairs and late ones few, so they alternate to give each thread the same work.
      const int64_t top = (turn % 2 == 0 ? turn / 2 : groups - 1 - turn / 2) * kRowsAtOnce;
      for (int64_t start = top - top % Panels<T>::kPoints; start < count; start += Panels<T>::kPoints) {
        const int64_t stop = std::min(start + Panels<T>::kPoints, count);
        for (int64_t row = top; row < std::min(top + kRowsAtOnce, stop - 1); ++row) {
          const int64_t first = std::max(start, row + 1);
          targets.measure(distances.data<T>() + pair_index(row, first, count), points.data<T>() + row * width, 0, first,
                          stop, p);
        }
      }
    }
  });
  distances.finish();
}

template <class T>
void pdist_backward(const Tensor& out, const Tensor& grad, const Tensor& input, const Tensor& result, T p) {
  const int64_t count = input.size(0);
  const int64_t width = input.size(1);
  const DenseInput grads(grad, dtype_of<T>);
  const DenseInput points(input, dtype_of<T>);
  const DenseInput distances(result, dtype_of<T>);
  const DenseOutput totals(out, dtype_of<T>);
  parallel_for(count, grain_for(count * width), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      T* total = totals.data<T>() + row * width;
      std::fill_n(total, width, T{0});
      for (int64_t other = 0; other < count; ++other) {
        if (other == row) continue;
        const int64_t pair = pair_index(std::min(row, other), std::max(row, other), count);
        add_slopes<T>(total, {points.data<T>() + row * width, width}, points.data<T>() + other * width,
                      grads.data<T>()[pair], distances.data<T>()[pair], p);
      }
    }
  });
  totals.finish();
}

const KernelFamily family([] {
  implement(ops::pdist, [](const Tensor& out, const Tensor& input, double p) {
    visit_floating(out.dtype(), [&]<class T>() { pdist(out, input, static_cast<T>(p)); });
  });
  implement(ops::pdist_backward, [](const Tensor& out, const Tensor& grad, const Tensor& input, const Tensor& result,
                                    double p) {
    visit_floating(out.dtype(), [&]<class T>() { pdist_backward(out, grad, input, result, static_cast<T>(p)); });
  });
  implement(ops::row_distances, [](const Tensor& out, const Tensor& x1, const Tensor& x2, double p) {
    visit_floating(out.dtype(), [&]<class T>() { row_distances(out, x1, x2, static_cast<T>(p)); });
  });
  implement(ops::row_distances_backward, [](const Tensor& out, const Tensor& grad, const Tensor& x1, const Tensor& x2,
                                            const Tensor& result, double p) {
    visit_floating(out.dtype(),
                   [&]<class T>() { row_distances_backward(out, grad, x1, x2, result, static_cast<T>(p)); });
  });
});

}  // namespace
}  // namespace rushlight::cpu
