#include "cpu/element_runs.h"
#include "cpu/normalization/parameters.h"
#include "cpu/normalization/shares.h"
#include "ops/normalization.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/normalization/layer_norm.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/family.h"
#include "cpu/simd/runs.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {
namespace {

// Rows that are taken together hold this many elements, well within any first-level cache.
constexpr int64_t kElementsInCache = 1024;

/// (x - mean) * scale, with the part of the mean that does not fit `T` taken off as well.
template <class T>
class Standardizer {
 public:
  Standardizer() = default;
  HWY_INLINE Standardizer(double mean, double scale)
      : centre_(mean), scale_(scale), offset_((static_cast<T>(mean) - mean) * scale) {}

  HWY_INLINE Pack<T> operator()(Pack<T> x) const { return mul_add(x - centre_, scale_, offset_); }

 private:
  Pack<T> centre_;
  Pack<T> scale_;
  Pack<T> offset_;
};

/// A dense array of any floating-point dtype, as blocks of `T`. One that is narrower is converted in the cache.
template <class T>
class Blocks {
 public:
  /// `data` may be null, if no block is used.
  Blocks(const std::byte* data, DType dtype, int64_t most_elements)
      : data_(const_cast<std::byte*>(data)),
        dtype_(dtype),
        copy_(is_native() ? Allocation() : Allocation::of<T>(most_elements)) {}

  /// The values are unspecified.
  T* open(int64_t first) const { return is_native() ? reinterpret_cast<T*>(data_) + first : copy_.data<T>(); }
  const T* read(int64_t first, int64_t count) const {
    if (!is_native()) run_converter(dtype_of<T>, dtype_)(open(first), data_ + first * itemsize(dtype_), count);
    return open(first);
  }
  /// Completes a write to what `open` gave.
  void close(int64_t first, int64_t count) const {
    if (!is_native()) run_converter(dtype_, dtype_of<T>)(data_ + first * itemsize(dtype_), open(first), count);
  }

 private:
  bool is_native() const { return dtype_ == dtype_of<T>; }

  std::byte* data_;
  DType dtype_;
  Allocation copy_;
};

struct Sums {
  double sum;
  double dot;
};

/// The sums of `a` and of `a * b` over a row, as `RunSums` finds them, but in two chains that stay in registers.
template <class T, class Function>
HWY_INLINE Sums sum_row(int64_t length, const Function& factors) {
  using V = Pack<T>;
  using Wide = Pack<double>;
  const auto widened = [](V terms) HWY_ATTR -> Wide {
    if constexpr (std::is_same_v<T, double>) {
      return terms;
    } else {
      return Wide(hn::PromoteLowerTo(Wide::Tag(), terms.raw)) + Wide(hn::PromoteUpperTo(Wide::Tag(), terms.raw));
    }
  };
  constexpr int64_t kStep = 2 * V::kLanes;
  Wide sum = 0;
  Wide dot = 0;
  for (int64_t at = 0; at < length;) {
    const int64_t end = std::min(at + kTermsInBlock * kStep, length);
    Factors<T> even{0, 0};
    Factors<T> odd{0, 0};
    const auto add = [&](Factors<T>& totals, int64_t index, int64_t lanes) HWY_ATTR {
      const Factors<T> pair = factors(index, lanes);
      totals = {totals.a + pair.a, mul_add(pair.a, pair.b, totals.b)};
    };
    for (; at + kStep <= end; at += kStep) {
      add(even, at, V::kLanes);
      add(odd, at + V::kLanes, V::kLanes);
    }
    for (; at < end; at += V::kLanes) add(even, at, end - at);
    sum = sum + widened(even.a + odd.a);
    dot = dot + widened(even.b + odd.b);
  }
  return {sum_of_lanes(sum), sum_of_lanes(dot)};
}

/// The sums of x - centre and of its square.
template <class T>
HWY_INLINE Sums sums_about(T centre, const T* x, int64_t length) {
  return sum_row<T>(length, [&](int64_t at, int64_t lanes) HWY_ATTR {
    const Pack<T> centred = Pack<T>::load(x + at, lanes, centre) - Pack<T>(centre);
    return Factors<T>{centred, centred};
  });
}

// The rows stay in cache, so the variance can afford a second read, about the mean that the first one finds. Each step
// takes all rows in turn, as the steps of one short row would mostly wait for each other.
template <class T>
HWY_FLATTEN void normalize_rows(T* out, const T* x, const T* weight, const T* bias, int64_t rows, int64_t length,
                                double eps, bool centres, double* means, double* scales) {
  using V = Pack<T>;
  const double share = 1 / static_cast<double>(length);
  for (int64_t row = 0; row < rows; ++row)
    means[row] = centres ? sums_about<T>(0, x + row * length, length).sum * share : 0;
  for (int64_t row = 0; row < rows; ++row) {
    const auto centre = static_cast<T>(means[row]);
    const Sums sums = sums_about(centre, x + row * length, length);
    const double miss = centres ? sums.sum * share : 0;
    means[row] = centre + miss;
    scales[row] = std::max(sums.dot * share - miss * miss, 0.0);
  }
  for (int64_t row = 0; row < rows; ++row) scales[row] = 1 / std::sqrt(scales[row] + eps);
  for (int64_t row = 0; row < rows; ++row) {
    const Standardizer<T> standardize(means[row], scales[row]);
    for_each_pack<T>(0, length, [&](int64_t at, int64_t lanes) HWY_ATTR {
      __builtin_prefetch(x + (rows + row) * length + at);
      const V normalized = standardize(V::load(x + row * length + at, lanes));
      mul_add(normalized, V::load(weight + at, lanes), V::load(bias + at, lanes)).store(out + row * length + at, lanes);
    });
  }
}

template <class T>
HWY_FLATTEN void differentiate_row(T* out, const T* grad, const T* x, const T* weight, int64_t length, double mean,
                                   double scale, bool centres) {
  using V = Pack<T>;
  const Standardizer<T> standardize(mean, scale);
  const auto factors = [&](int64_t at, int64_t lanes) HWY_ATTR {
    return Factors<T>{V::load(grad + at, lanes) * V::load(weight + at, lanes),
                      standardize(V::load(x + at, lanes, static_cast<T>(mean)))};
  };
  const Sums sums = sum_row<T>(length, factors);
  const double share = -1 / static_cast<double>(length);
  const V offset = centres ? sums.sum * share : 0;
  const V slope = sums.dot * share;
  const V gain = scale;
  const int64_t ahead = std::max(length, kElementsInCache / 2);
  for_each_pack<T>(0, length, [&](int64_t at, int64_t lanes) HWY_ATTR {
    __builtin_prefetch(x + ahead + at);
    __builtin_prefetch(grad + ahead + at);
    const auto [weighted, normalized] = factors(at, lanes);
    (mul_add(normalized, slope, weighted + offset) * gain).store(out + at, lanes);
  });
}

/// Adds a block of rows to the gradients of the weight and the bias.
template <class T>
HWY_FLATTEN void add_rows(double* grad_weight, double* grad_bias, const T* grad, const T* x, int64_t rows,
                          int64_t length, const double* means, const double* scales) {
  using V = Pack<T>;
  std::array<Standardizer<T>, kTermsInBlock> standardize;
  for (int64_t row = 0; row < rows; ++row) standardize[row] = {means[row], scales[row]};
  for_each_pack<T>(0, length, [&](int64_t at, int64_t lanes) HWY_ATTR {
    V sum = 0;
    V dot = 0;
    for (int64_t row = 0; row < rows; ++row) {
      const V g = V::load(grad + row * length + at, lanes);
      sum = sum + g;
      dot = mul_add(g, standardize[row](V::load(x + row * length + at, lanes)), dot);
    }
    add_widened(grad_weight + at, dot);
    add_widened(grad_bias + at, sum);
  });
}

template <class T>
void normalize(TensorList results, const Tensor& input, const Tensor& weight, const Tensor& bias, double eps,
               bool centres) {
  const int64_t rows = results[1].size(1);
  const int64_t length = input.numel() / rows;
  const DenseInput x(input, input.dtype());
  const ParameterValues<T> weights(weight, length, 1);
  const ParameterValues<T> biases(bias, length, 0);
  const DenseOutput out(results[0], input.dtype());
  auto* statistics = results[1].data<double>();
  const int64_t rows_at_once = std::max<int64_t>(kElementsInCache / length, 1);
  parallel_for(rows, grain_for(2 * length), [&](int64_t begin, int64_t end) {
    const Blocks<T> from(x.data<std::byte>(), input.dtype(), rows_at_once * length);
    const Blocks<T> to(out.data<std::byte>(), input.dtype(), rows_at_once * length);
    for (int64_t row = begin; row < end; row += rows_at_once) {
      const int64_t count = std::min(rows_at_once, end - row);
      normalize_rows(to.open(row * length), from.read(row * length, count * length), weights.data(), biases.data(),
                     count, length, eps, centres, statistics + row, statistics + rows + row);
      to.close(row * length, count * length);
    }
  });
  out.finish();
}

template <class T>
void differentiate(TensorList results, const Tensor& grad, const Tensor& input, const Tensor& weight,
                   const Tensor& statistics, int64_t dims, bool centres) {
  const int64_t rows = statistics.size(1);
  const int64_t length = product(input.sizes().last(dims));
  const double* means = statistics.data<double>();
  const double* scales = means + rows;
  const DenseInput x(input, input.dtype());
  const DenseInput g(grad, grad.dtype());
  const ParameterValues<T> weights(weight, length, 1);
  const DenseOutput out(results[0], input.dtype());
  const int64_t chunks = chunk_count(rows, std::max<int64_t>(32, 4096 / length));
  const int64_t width = results[1].defined() ? round_up(length, Pack<T>::kLanes) : 0;
  const Allocation shares = Allocation::of<double>(chunks * 2 * width);
  parallel_for(chunks, grain_for(2 * input.numel() / chunks), [&](int64_t begin, int64_t end) {
    const int64_t most = std::min(kTermsInBlock, rows) * length;
    const Blocks<T> inputs(x.data<std::byte>(), input.dtype(), most);
    const Blocks<T> grads(g.data<std::byte>(), grad.dtype(), most);
    const Blocks<T> to(out.data<std::byte>(), input.dtype(), most);
    for (int64_t chunk = begin; chunk < end; ++chunk) {
      double* share = shares.data<double>() + chunk * 2 * width;
      std::fill_n(share, 2 * width, 0);
      const int64_t end_row = rows * (chunk + 1) / chunks;
      for (int64_t first = rows * chunk / chunks; first < end_row; first += kTermsInBlock) {
        const int64_t count = std::min(kTermsInBlock, end_row - first);
        const T* values = inputs.read(first * length, count * length);
        const T* slopes = grads.read(first * length, count * length);
        if (results[0].defined()) {
          for (int64_t row = 0, at = 0; row < count; ++row, at += length) {
            differentiate_row(to.open(first * length) + at, slopes + at, values + at, weights.data(), length,
                              means[first + row], scales[first + row], centres);
          }
          to.close(first * length, count * length);
        }
        if (width > 0) add_rows(share, share + width, slopes, values, count, length, means + first, scales + first);
      }
    }
  });
  out.finish();
  add_up_shares(shares.data<double>(), chunks, 2 * width);
  store_gradient<T>(results[1], shares.data<double>());
  store_gradient<T>(results[2], shares.data<double>() + width);
}

void forward(const Launch& launch, const Tensor& input, const Tensor& weight, const Tensor& bias, double eps,
             int64_t /*dims*/, bool centres) {
  visit_floating(input.dtype(), [&]<class T>() { normalize<T>(launch.results, input, weight, bias, eps, centres); });
}

void backward(const Launch& launch, const Tensor& grad, const Tensor& input, const Tensor& weight,
              const Tensor& statistics, bool /*for_input*/, bool /*for_parameters*/, int64_t dims, bool centres) {
  visit_floating(input.dtype(),
                 [&]<class T>() { differentiate<T>(launch.results, grad, input, weight, statistics, dims, centres); });
}

}  // namespace

void implement_layer_norm() {
  implement(ops::layer_norm_forward, forward);
  implement(ops::layer_norm_backward, backward);
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

RUSHLIGHT_KERNEL_FAMILY(implement_layer_norm)
