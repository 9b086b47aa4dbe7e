#include "ops/random.h"

#include <cmath>

#include "cuda/attention_dropout.h"
#include "cuda/backend.h"
#include "cuda/convert.h"
#include "cuda/cumulative.h"
#include "cuda/dense.h"
#include "cuda/device/random.h"
#include "cuda/jit/faults.h"
#include "cuda/reduction.h"
#include "cuda/runtime/generator.h"
#include "cuda/sort.h"
#include "ops/attention.h"

namespace rushlight::cuda {
namespace {

constexpr const char* kSource = "#include \"cuda/device/random.cuh\"";

RandomStream claim(Generator* generator, int64_t counters) {
  const RandomClaim claimed = claim_random(generator, counters);
  return {claimed.seed, claimed.first, claimed.replayed};
}

/// `words_each` must be the distribution's.
void draw(const Tensor& out, const char* distribution, int64_t words_each, Generator* generator, DrawParameters p) {
  const DenseOutput values(out, out.dtype());
  const int64_t counters = ceil_div(out.numel() * words_each, kWordsPerCounter);
  p.stream = claim(generator, counters);
  p.out = values.data();
  p.count = out.numel();
  DeviceKernel("cuda/device/random.cuh", "Draw", {specialization(distribution, {out.dtype()}), out.dtype()})
      .launch({ceil_div(counters, kDrawThreads)}, {kDrawThreads}, p);
  values.finish();
}

int64_t words_for_a_float(const Tensor& out) { return out.dtype() == DType::Float64 ? 2 : 1; }

void uniform(const Tensor& out, const Tensor& /*input*/, double from, double to, Generator* generator) {
  draw(out, "Uniform", words_for_a_float(out), generator, {.reals = {from, to}});
}

void normal(const Tensor& out, const Tensor& /*input*/, double mean, double deviation, Generator* generator) {
  draw(out, "Normal", words_for_a_float(out), generator, {.reals = {mean, deviation}});
}

void exponential(const Tensor& out, const Tensor& /*input*/, double rate, Generator* generator) {
  // Callers take the logarithm of these, so float16's narrow range must not round one to 0.
  const double least = out.dtype() == DType::Float16 && std::isfinite(rate) ? 0x1p-24 : 0;
  draw(out, "Exponential", 2, generator, {.reals = {rate, least}});
}

void integers(const Tensor& out, const Tensor& /*input*/, int64_t lowest, int64_t highest, Generator* generator) {
  const auto start = static_cast<uint64_t>(lowest);
  draw(out, "Integers", 4, generator, {.integers = {start, static_cast<uint64_t>(highest) - start}});
}

void bernoulli(const Launch& launch, const Tensor& /*input*/, const Value& p, Generator* generator) {
  const Tensor& out = launch.results[0];
  if (!p.is_tensor() || p.tensor().device().type == DeviceType::CPU) {
    const auto chance = (p.is_tensor() ? p.tensor().item() : p.scalar()).to<double>();
    ops::check_probability(chance);
    return draw(out, "Bernoulli", 1, generator, {.integers = {static_cast<uint64_t>(std::ceil(chance * 0x1p32))}});
  }
  const Opened chances = Opened::read(p.tensor());
  const RandomStream stream = claim(generator, ceil_div(out.numel(), kWordsPerCounter));
  for_each_element({"succeed_with", kSource}, out.sizes(), {Opened::write(out)},
                   {chances, Input::positions(out.sizes(), contiguous_strides(out.sizes())),
                    Input::value("RandomStream", stream), faults_of(launch.op)});
}

void multinomial(const Launch& launch, const Tensor& input, int64_t samples, bool replacement, Generator* generator) {
  constexpr const char* kFunctions = "#include \"cuda/device/multinomial.cuh\"";
  const int64_t categories = input.size(-1);
  const int64_t rows = input.numel() / categories;
  const Dims shape{rows, categories};
  const Dims row_major{categories, 1};
  const DenseInput dense(input, input.dtype());
  const Strided given(dense.data(), shape, row_major, input.dtype());
  const Scratch memory(checked_numel({rows, 2 * categories + 1, itemsize(DType::Float64)}));
  const Strided weights(memory.data(), shape, row_major, DType::Float64);
  auto* sums = memory.data<double>() + rows * categories;
  const Dims by_row{1, 0};
  const Strided largest(sums + rows * categories, shape, by_row, DType::Float64);
  reduce(kAssign, shape, DimSet({1}, 2), {}, {{"Extreme<double, true>", {largest}}}, {given});
  for_each_element({"relative_weight", kFunctions}, shape, {weights}, {given, largest, faults_of(launch.op)});

  const DenseOutput out(launch.results[0], DType::Int64);
  const Dims drawn{rows, samples};
  const Dims drawn_strides{samples, 1};
  const Strided chosen(out.data(), drawn, drawn_strides, DType::Int64);
  const auto stream_for = [&](Ints sizes) {
    return Input::value("RandomStream", claim(generator, ceil_div(product(sizes), 2)));
  };
  if (replacement || samples == 1) {
    sum_along_rows(sums, weights.data, DType::Float64, rows, categories);
    for_each_element({"choose_category", kFunctions}, drawn, {chosen},
                     {Input::positions(drawn, drawn_strides), Input::positions(drawn, {categories, 0}),
                      Input::pointer(sums, DType::Float64), Input::integer(categories), stream_for(drawn)});
  } else {
    for_each_element({"race", kFunctions}, shape, {weights},
                     {weights, Input::positions(shape, row_major), stream_for(shape)});
    const Ranking ranking = rank_rows(weights.data, DType::Float64, rows, categories, samples, true);
    copy_strided(drawn, chosen, {ranking.entries.data(), drawn, {2 * categories, 2}, ranking.dtype});
  }
  out.finish();
}

void attention_dropout(const Tensor& out, const Tensor& seed, Ints /*size*/, double p) {
  const DenseInput key(seed, DType::Int64);
  const DenseOutput factors(out, out.dtype());
  write_dropout_factors(factors.data(), out.dtype(), key.data(), p, 0, out.numel() / out.size(-1), out.size(-1));
  factors.finish();
}

const KernelFamily family([] {
  implement(ops::fill_uniform, uniform);
  implement(ops::fill_normal, normal);
  implement(ops::fill_exponential, exponential);
  implement(ops::fill_integers, integers);
  implement(ops::fill_bernoulli, bernoulli);
  implement(ops::multinomial, multinomial);
  implement(ops::attention_dropout, attention_dropout);
});

}  // namespace

void write_dropout_factors(void* out, DType dtype, const void* seed, double p, int64_t first_row, int64_t rows,
                           int64_t columns) {
  const Dims shape{rows, columns};
  const int64_t counters_in_row = ceil_div(columns, kWordsPerCounter);
  for_each_element({"attention_factor", kSource}, shape, {{out, shape, {columns, 1}, dtype}},
                   {Input::positions(shape, {counters_in_row, 0}), Input::positions(shape, {0, 1}),
                    Input::pointer(seed, DType::Int64), Input::integer(first_row * counters_in_row),
                    Input::number(std::min(p * 0x1p32, 0x1p32 - 1), DType::UInt32),
                    Input::number(p < 1 ? 1 / (1 - p) : 0, compute_dtype(dtype))});
}

}  // namespace rushlight::cuda
