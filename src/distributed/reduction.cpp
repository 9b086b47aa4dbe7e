#include "distributed/reduction.h"

#include <algorithm>
#include <array>
#include <complex>
#include <cstring>
#include <functional>

#include "core/error.h"
#include "cpu/element_runs.h"

namespace rushlight::distributed {
namespace {

// Two blocks of doubles fit any first-level cache.
constexpr int64_t kBlock = 1024;

/// One call's arrays, as real numbers unless `T` is complex.
template <class T>
class Fold {
 public:
  Fold(std::span<std::byte> result, std::span<const std::byte* const> terms, DType stored, DType computed)
      : result_(result),
        terms_(terms),
        itemsize_(itemsize(stored)),
        width_(sizeof(T) / itemsize(computed)),
        widen_(cpu::run_converter(computed, stored)),
        narrow_(cpu::run_converter(stored, computed)) {}

  /// `finish` sees each total once.
  template <class Step, class Finish = std::identity>
  void operator()(const Step& step, const Finish& finish = {}) {
    const int64_t count = std::ssize(result_) / (itemsize_ * width_);
    for (int64_t begin = 0; begin < count; begin += kBlock) {
      const int64_t length = std::min(kBlock, count - begin);
      const int64_t offset = begin * itemsize_ * width_;
      const T* so_far = load(terms_.front() + offset, total_.data(), length);
      for (const std::byte* term : terms_.subspan(1, terms_.size() - 2)) {
        apply(total_.data(), so_far, load(term + offset, term_.data(), length), length, step);
        so_far = total_.data();
      }
      T* target = narrow_ != nullptr ? total_.data() : reinterpret_cast<T*>(&result_[offset]);
      apply(target, so_far, load(terms_.back() + offset, term_.data(), length), length,
            [&](T a, T b) -> T { return finish(step(a, b)); });
      if (narrow_ != nullptr) narrow_(&result_[offset], target, length * width_);
    }
  }

 private:
  const T* load(const std::byte* from, T* spare, int64_t length) const {
    if (widen_ == nullptr) return reinterpret_cast<const T*>(from);
    widen_(spare, from, length * width_);
    return spare;
  }

  template <class Step>
  static void apply(T* out, const T* a, const T* b, int64_t length, const Step& step) {
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) out[i] = step(a[i], b[i]);
  }

  std::span<std::byte> result_;
  std::span<const std::byte* const> terms_;
  int64_t itemsize_;
  int64_t width_;
  cpu::RunConverter widen_;
  cpu::RunConverter narrow_;
  std::array<T, kBlock> total_;
  std::array<T, kBlock> term_;
};

template <class T>
void fold_reals(Fold<T> fold, ReduceOp op, int64_t terms) {
  // Integers wrap, as they do in every operator.
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  const auto sum = [](T a, T b) { return static_cast<T>(static_cast<Wrapping>(a) + static_cast<Wrapping>(b)); };
  const auto product = [](T a, T b) { return static_cast<T>(static_cast<Wrapping>(a) * static_cast<Wrapping>(b)); };
  switch (op) {
    case ReduceOp::Sum: return fold(sum);
    case ReduceOp::Average: return fold(sum, [divisor = static_cast<T>(terms)](T total) { return total / divisor; });
    case ReduceOp::Product: return fold(product);
    // A NaN on either side wins.
    case ReduceOp::Min: return fold([](T a, T b) { return a < b || a != a ? a : b; });  // NOLINT(misc-redundant-*)
    case ReduceOp::Max: return fold([](T a, T b) { return a > b || a != a ? a : b; });  // NOLINT(misc-redundant-*)
    default: break;
  }
  if constexpr (std::is_integral_v<T>) {
    if (op == ReduceOp::And) fold(std::bit_and<T>());
    if (op == ReduceOp::Or) fold(std::bit_or<T>());
    if (op == ReduceOp::Xor) fold(std::bit_xor<T>());
  }
}

}  // namespace

void append(std::string& out, ReduceOp op) {
  constexpr std::array kNames{"SUM", "AVG", "PRODUCT", "MIN", "MAX", "BAND", "BOR", "BXOR"};
  out += kNames.at(static_cast<size_t>(op));
}

void check_reducible(DType dtype, ReduceOp op) {
  const bool is_ordering = op == ReduceOp::Min || op == ReduceOp::Max;
  check<ErrorKind::Value>(!is_complex(dtype) || (!is_ordering && op < ReduceOp::And), "ReduceOp.", op,
                          " means nothing for ", dtype);
  check(op < ReduceOp::And || !is_inexact(dtype), "ReduceOp.", op, " needs integers or bools, but got ", dtype);
  check(op != ReduceOp::Average || dtype != DType::Bool, "ReduceOp.AVG means nothing for bool");
}

void combine(std::span<std::byte> result, std::span<const std::byte* const> terms, DType dtype, ReduceOp op) {
  if (result.empty()) return;
  if (terms.size() == 1) {
    if (result.data() != terms.front()) std::memcpy(result.data(), terms.front(), result.size());
    return;
  }
  const DType stored = real_dtype(dtype);
  if (dtype == DType::UInt64) return fold_reals<uint64_t>({result, terms, stored, stored}, op, std::ssize(terms));
  visit_compute(stored, [&]<class T>() {
    if constexpr (std::is_floating_point_v<T>) {
      if (is_complex(dtype) && op == ReduceOp::Product) {
        return Fold<std::complex<T>>(result, terms, stored, dtype_of<T>)(std::multiplies<std::complex<T>>());
      }
    }
    fold_reals<T>({result, terms, stored, dtype_of<T>}, op, std::ssize(terms));
  });
}

}  // namespace rushlight::distributed
