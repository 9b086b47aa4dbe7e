// Each element takes a fixed number of words from the stream, at a place given by its row-major index. So threads,
// strides and hidden layouts change nothing.
#include "ops/random.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <vector>

#include "core/threads.h"
#include "cpu/backend.h"
#include "cpu/convert.h"
#include "cpu/dense.h"
#include "cpu/philox.h"
#include "cpu/searching.h"
#include "cpu/special/functions.h"

namespace rushlight::cpu {
namespace {

// Words are made and used this many at a time, within the L1 cache.
constexpr int64_t kBlockWords = 32 * kWordsPerStep;
/// The work for one word, where an addition is 1.
constexpr int64_t kWordCost = 4;

/// The words for `count` elements, claimed from a generator.
class Draws {
 public:
  /// `words` holds those of the `count` elements from `first`, and goes on to the end of the last counter.
  using Body = FunctionRef<void(const uint32_t* words, int64_t first, int64_t count)>;

  /// `words_each` is 1, 2 or 4.
  Draws(Generator* generator, int64_t count, int64_t words_each) : count_(count), words_each_(words_each) {
    Generator& source = generator != nullptr ? *generator : Generator::standard();
    seed_ = source.seed();
    first_counter_ = source.claim(ceil_div(count * words_each, kWordsPerCounter));
  }

  void for_each_block(Body body) const {
    parallel_for(block_count(), grain_for(kBlockWords * kWordCost),
                 [&](int64_t begin, int64_t end) { run_blocks(begin, end, body); });
  }
  void for_each_block_in_order(Body body) const { run_blocks(0, block_count(), body); }

 private:
  int64_t block_count() const { return ceil_div(count_ * words_each_, kBlockWords); }

  void run_blocks(int64_t begin, int64_t end, Body body) const {
    alignas(kAlignment) std::array<uint32_t, kBlockWords> words;
    const int64_t capacity = kBlockWords / words_each_;
    for (int64_t block = begin; block < end; ++block) {
      const int64_t count = std::min(capacity, count_ - block * capacity);
      philox_words(seed_, first_counter_ + block * (kBlockWords / kWordsPerCounter), words.data(), count * words_each_);
      body(words.data(), block * capacity, count);
    }
  }

  int64_t count_;
  int64_t words_each_;
  uint64_t seed_;
  uint64_t first_counter_;
};

/// Fills `out` through an array of `T`. `transform(words, values, count)` makes one block.
template <class T, class Transform>
void fill_from_words(const Tensor& out, Generator* generator, int64_t words_each, const Transform& transform) {
  const DenseOutput values(out, dtype_of<T>);
  Draws(generator, out.numel(), words_each).for_each_block([&](const uint32_t* words, int64_t first, int64_t count) {
    transform(words, values.data<T>() + first, count);
  });
  values.finish();
}

template <class T>
constexpr int64_t kWordsFor = sizeof(T) / sizeof(uint32_t);

/// From 0 up to 1, in the finest steps that `T` has near 1.
template <class T>
T unit_interval(const uint32_t* words) {
  if constexpr (std::is_same_v<T, float>) {
    return static_cast<float>(static_cast<int32_t>(words[0] >> 8U)) * 0x1p-24F;
  } else {
    return static_cast<double>(static_cast<int64_t>(join_words(words) >> 11U)) * 0x1p-53;
  }
}

/// Positive and finite, with a mean of 1. Takes two words.
double standard_exponential(const uint32_t* words) { return -std::log(open_unit_interval(words)); }

/// The upper half of a product of 128 bits.
uint64_t high_product(uint64_t a, uint64_t b) {
#ifdef __SIZEOF_INT128__
  return static_cast<uint64_t>(__uint128_t{a} * b >> 64U);
#else
  constexpr uint64_t kLow = UINT32_MAX;
  const uint64_t first = (a >> 32U) * (b & kLow) + ((a & kLow) * (b & kLow) >> 32U);
  const uint64_t second = (a & kLow) * (b >> 32U) + (first & kLow);
  return (a >> 32U) * (b >> 32U) + (first >> 32U) + (second >> 32U);
#endif
}

/// From 0 to `largest` inclusive. Scaling a fraction of four words needs no rejection, which would tie an element's
/// words to those before it, and leaves each probability within 2^-128 of the exact one.
uint64_t integer_up_to(uint64_t largest, const uint32_t* words) {
  const uint64_t range = largest + 1;
  const uint64_t upper = join_words(words + 2);
  if (range == 0) return upper;
  const uint64_t middle = range * upper;
  return high_product(range, upper) + (middle + high_product(range, join_words(words)) < middle ? 1 : 0);
}

/// Rounds to `Stored` here, as rounding can reach the upper bound. Such a value wraps around to the lower one.
template <class Stored, class T>
void fill_uniform(const Tensor& out, double from, double to, Generator* generator) {
  const auto rounded = [](auto value) { return element_cast<T>(element_cast<Stored>(value)); };
  const T low = rounded(from);
  const T high = rounded(to);
  fill_from_words<T>(out, generator, kWordsFor<T>, [=](const uint32_t* words, T* __restrict values, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      const T value = rounded(low + unit_interval<T>(words + i * kWordsFor<T>) * (high - low));
      values[i] = value < high ? value : low;
    }
  });
}

void uniform(const Tensor& out, const Tensor& /*input*/, double from, double to, Generator* generator) {
  switch (out.dtype()) {
    case DType::Float16: return fill_uniform<Half, float>(out, from, to, generator);
    case DType::BFloat16: return fill_uniform<BFloat16, float>(out, from, to, generator);
    case DType::Float32: return fill_uniform<float, float>(out, from, to, generator);
    default: return fill_uniform<double, double>(out, from, to, generator);
  }
}

/// As for float, but from four words for each pair.
void normals_from_words(const uint32_t* words, double* normals, int64_t count) {
  for (int64_t i = 0; i < count; i += 2, words += 4) {
    const double radius = std::sqrt(2 * standard_exponential(words));
    const double angle = 2 * std::numbers::pi * unit_interval<double>(words + 2);
    normals[i] = radius * std::cos(angle);
    normals[i + 1] = radius * std::sin(angle);
  }
}
using cpu::normals_from_words;

void normal(const Tensor& out, const Tensor& /*input*/, double mean, double deviation, Generator* generator) {
  visit_floating(out.dtype(), [&]<class T>() {
    fill_from_words<T>(out, generator, kWordsFor<T>, [&](const uint32_t* words, T* __restrict values, int64_t count) {
      alignas(kAlignment) std::array<T, kBlockWords / kWordsFor<T>> normals;
      normals_from_words(words, normals.data(), count);
      for (int64_t i = 0; i < count; ++i) values[i] = normals[i] * static_cast<T>(deviation) + static_cast<T>(mean);
    });
  });
}

void exponential(const Tensor& out, const Tensor& /*input*/, double rate, Generator* generator) {
  // Callers take the logarithm of these, so float16's narrow range must not round one to 0.
  const double least = out.dtype() == DType::Float16 && std::isfinite(rate) ? 0x1p-24 : 0;
  fill_from_words<double>(out, generator, 2, [&](const uint32_t* words, double* values, int64_t count) {
    for (int64_t i = 0; i < count; ++i) values[i] = std::max(standard_exponential(words + 2 * i) / rate, least);
  });
}

void cauchy(const Tensor& out, const Tensor& /*input*/, double median, double sigma, Generator* generator) {
  fill_from_words<double>(out, generator, 2, [&](const uint32_t* words, double* values, int64_t count) {
    for (int64_t i = 0; i < count; ++i)
      values[i] = median + sigma * std::tan(std::numbers::pi * (open_unit_interval(words + 2 * i) - 0.5));
  });
}

void geometric(const Tensor& out, const Tensor& /*input*/, double p, Generator* generator) {
  const double rate = -std::log1p(-p);
  // A count that an integer dtype can't hold stays at its top, and does not wrap around to a small one.
  const double beyond =
      is_floating(out.dtype())
          ? INFINITY
          : std::ldexp(1, 8 * static_cast<int>(out.itemsize()) - (info(out.dtype()).is_signed ? 1 : 0));
  const double most = is_floating(out.dtype()) ? beyond : std::floor(std::nextafter(beyond, 0));
  fill_from_words<double>(out, generator, 2, [&](const uint32_t* words, double* values, int64_t count) {
    for (int64_t i = 0; i < count; ++i)
      values[i] = std::min(std::ceil(standard_exponential(words + 2 * i) / rate), most);
  });
}

/// The least count at which the Poisson distribution function reaches `level`. Unlike rejection, this takes one draw.
double poisson_quantile(double rate, double level) {
  // Up to about this rate, adding the probabilities from 0 is quicker than an incomplete gamma function.
  constexpr double kSmallRate = 100;
  // From here on, the first estimate's error is far below the spacing of `level`, and soon a step of 1 is lost.
  constexpr double kHugeRate = 1e15;
  double count = 0;
  if (rate < kSmallRate) {
    // Rounding can leave the sum short of the highest levels, so the search also ends where the terms vanish.
    double term = std::exp(-rate);
    double sum = term;
    while (sum < level && (count < rate || term > 0x1p-60)) {
      term *= rate / ++count;
      sum += term;
    }
    return count;
  }
  const double z = special::ndtri(level);
  count = std::floor(rate + std::sqrt(rate) * z + (z * z + 2) / 6);
  if (rate > kHugeRate) return count;
  while (special::upper_gamma(count + 1, rate) < level) ++count;
  while (count > 0 && special::upper_gamma(count, rate) >= level) --count;
  return count;
}

void poisson(const Tensor& out, const Tensor& input, Generator* generator) {
  const DenseInput rates(input, DType::Float64);
  const DenseOutput counts(out, DType::Float64);
  Draws(generator, out.numel(), 2).for_each_block([&](const uint32_t* words, int64_t first, int64_t count) {
    for (int64_t i = first; i < first + count; ++i, words += 2) {
      const double rate = rates.data<double>()[i];
      check(rate >= 0 && std::isfinite(rate), "the rates must be finite and not negative, but one is ", rate);
      counts.data<double>()[i] = poisson_quantile(rate, open_unit_interval(words));
    }
  });
  counts.finish();
}

void integers(const Tensor& out, const Tensor& /*input*/, int64_t lowest, int64_t highest, Generator* generator) {
  const auto start = static_cast<uint64_t>(lowest);
  const uint64_t span = static_cast<uint64_t>(highest) - start;
  fill_from_words<int64_t>(out, generator, 4, [&](const uint32_t* words, int64_t* values, int64_t count) {
    for (int64_t i = 0; i < count; ++i) values[i] = static_cast<int64_t>(start + integer_up_to(span, words + 4 * i));
  });
}

void bernoulli_of_tensor(const Tensor& out, const Tensor& p, Generator* generator) {
  const Allocation memory = Allocation::of<double>(out.numel());
  auto* values = memory.data<double>();
  const Dims strides = contiguous_strides(out.sizes());
  const Strided dense(values, out.sizes(), strides, DType::Float64);
  copy_elements(dense, {p, Access::read(p)});
  Draws(generator, out.numel(), 1).for_each_block([&](const uint32_t* words, int64_t first, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      double& value = values[first + i];
      ops::check_probability(value);
      value = words[i] < value * 0x1p32 ? 1 : 0;
    }
  });
  copy_elements({out, Access::write(out)}, dense);
}

void bernoulli(const Tensor& out, const Tensor& /*input*/, const Value& p, Generator* generator) {
  if (p.is_tensor()) return bernoulli_of_tensor(out, p.tensor(), generator);
  // Compared as 32-bit words, which vectorises. The count of successful words only exceeds that for a certain event.
  const double successes = std::ceil(p.as<double>() * 0x1p32);
  const bool is_certain = successes == 0x1p32;
  const auto limit = is_certain ? 0U : static_cast<uint32_t>(successes);
  fill_from_words<bool>(out, generator, 1, [=](const uint32_t* words, bool* __restrict values, int64_t count) {
    for (int64_t i = 0; i < count; ++i) values[i] = (words[i] < limit) != is_certain;
  });
}

/// The Fisher-Yates shuffle, in the form that builds the permutation as it goes.
void randperm(const Tensor& out, int64_t n, Generator* generator) {
  const DenseOutput dense(out, DType::Int64);
  auto* values = dense.data<int64_t>();
  Draws(generator, n, 4).for_each_block_in_order([&](const uint32_t* words, int64_t first, int64_t count) {
    for (int64_t i = first; i < first + count; ++i, words += 4) {
      values[i] = i;
      std::swap(values[i], values[integer_up_to(i, words)]);
    }
  });
  dense.finish();
}

/// A copy of the weights, in which each row's largest is 1 so that no sum overflows.
Allocation relative_weights(const Tensor& input) {
  const DenseInput dense(input, DType::Float64);
  Allocation relative = Allocation::of<double>(input.numel());
  const int64_t categories = input.size(-1);
  parallel_for(input.numel() / categories, grain_for(categories), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const double* weights = dense.data<double>() + row * categories;
      double largest = 0;
      for (int64_t i = 0; i < categories; ++i) {
        check(weights[i] >= 0 && std::isfinite(weights[i]), "the weights must be finite and not negative, but row ",
              row, " has ", weights[i]);
        largest = std::max(largest, weights[i]);
      }
      check(largest > 0, "the weights in row ", row, " are all 0");
      double* scaled = relative.data<double>() + row * categories;
      for (int64_t i = 0; i < categories; ++i) scaled[i] = weights[i] / largest;
    }
  });
  return relative;
}

struct Sampling {
  int64_t rows;
  int64_t categories;
  int64_t samples;
  double* weights;  ///< overwritten
  int64_t* chosen;

  void with_replacement(Generator* generator) const {
    parallel_for(rows, grain_for(4 * categories), [&](int64_t begin, int64_t end) {
      for (double* sums = weights + begin * categories; sums < weights + end * categories; sums += categories)
        std::partial_sum(sums, sums + categories, sums);
    });
    Draws(generator, rows * samples, 2).for_each_block([&](const uint32_t* words, int64_t first, int64_t count) {
      std::array<double, kBlockWords / 2> targets;
      for (int64_t i = first, run = 0; i < first + count; i += run) {
        const List<double> sums(weights + i / samples * categories, categories);
        run = std::min(first + count, round_up(i + 1, samples)) - i;
        // Above 0 and at most the total, so that the first sum to reach it is of a category with some weight.
        for (int64_t k = 0; k < run; ++k, words += 2) targets[k] = (1 - unit_interval<double>(words)) * sums.back();
        search<double>(chosen + i, {targets.data(), run}, sums, std::less());
      }
    });
  }

  /// A race: each category arrives after an exponential time with its weight as the rate, and the first ones win.
  void without_replacement(Generator* generator) const {
    double* speeds = weights;
    Draws(generator, rows * categories, 2).for_each_block([&](const uint32_t* words, int64_t first, int64_t count) {
      for (int64_t i = 0; i < count; ++i) speeds[first + i] /= standard_exponential(words + 2 * i);
    });
    parallel_for(rows, grain_for(categories), [&](int64_t begin, int64_t end) {
      std::vector<std::pair<double, int64_t>> order(categories);
      for (int64_t row = begin; row < end; ++row) {
        for (int64_t i = 0; i < categories; ++i) order[i] = {-speeds[row * categories + i], i};
        std::partial_sort(order.begin(), order.begin() + samples, order.end());
        for (int64_t i = 0; i < samples; ++i) chosen[row * samples + i] = order[i].second;
      }
    });
  }
};

void multinomial(const Tensor& out, const Tensor& input, int64_t samples, bool replacement, Generator* generator) {
  const Allocation weights = relative_weights(input);
  const Sampling sampling{out.numel() / samples, input.size(-1), samples, weights.data<double>(), out.data<int64_t>()};
  if (replacement || samples == 1) {
    sampling.with_replacement(generator);
  } else {
    sampling.without_replacement(generator);
  }
}

const KernelFamily family([] {
  implement(ops::fill_uniform, uniform);
  implement(ops::fill_normal, normal);
  implement(ops::fill_exponential, exponential);
  implement(ops::fill_cauchy, cauchy);
  implement(ops::fill_geometric, geometric);
  implement(ops::poisson, poisson);
  implement(ops::fill_integers, integers);
  implement(ops::fill_bernoulli, bernoulli);
  implement(ops::randperm, randperm);
  implement(ops::multinomial, multinomial);
});

}  // namespace
}  // namespace rushlight::cpu
