#include "cuda/backend.h"
#include "cuda/dense.h"
#include "cuda/lines.h"
#include "cuda/reduction.h"
#include "ops/normalization.h"

namespace rushlight::cuda {
namespace {

constexpr const char* kHeader = "cuda/device/layer_norm.cuh";

void forward(const Launch& launch, const Tensor& input, const Tensor& weight, const Tensor& bias, double eps,
             int64_t /*dims*/, bool centres) {
  const DType dtype = input.dtype();
  const DType parameter_dtype = weight.defined() ? weight.dtype() : bias.defined() ? bias.dtype() : dtype;
  const int64_t rows = launch.results[1].size(1);
  const LineShape shape{rows, input.numel() / rows, 1};
  const DenseInput x(input, dtype);
  const DenseInput weights(weight, parameter_dtype);
  const DenseInput biases(bias, parameter_dtype);
  const DenseOutput out(launch.results[0], dtype);
  const DenseOutput statistics(launch.results[1], DType::Float64);
  const LinePlan plan(shape, dtype, x.data());
  DeviceKernel(kHeader, "LayerNorm", {plan.line, dtype, parameter_dtype})
      .launch(plan.grid, plan.block,
              LayerNormParameters{shape, out.data(), x.data(), nullptr, weights.data(), biases.data(),
                                  statistics.data<double>(), eps, centres});
  out.finish();
  statistics.finish();
}

void backward(const Launch& launch, const Tensor& grad, const Tensor& input, const Tensor& weight,
              const Tensor& statistics, bool /*for_input*/, bool /*for_parameters*/, int64_t dims, bool centres) {
  const DType dtype = input.dtype();
  const int64_t rows = statistics.size(1);
  const int64_t length = product(input.sizes().last(dims));
  const DenseInput x(input, dtype);
  const DenseInput g(grad, dtype);
  const DenseInput saved(statistics, DType::Float64);
  const auto* means = saved.data<double>();
  if (launch.results[0].defined() && rows > 0) {
    const DType parameter_dtype = weight.defined() ? weight.dtype() : dtype;
    const DenseInput weights(weight, parameter_dtype);
    const DenseOutput out(launch.results[0], dtype);
    const LineShape shape{rows, length, 1};
    const LinePlan plan(shape, dtype, x.data());
    DeviceKernel(kHeader, "LayerNormBackward", {plan.line, dtype, parameter_dtype})
        .launch(plan.grid, plan.block,
                LayerNormParameters{shape, out.data(), x.data(), g.data(), weights.data(), nullptr,
                                    const_cast<double*>(means), 0, centres});
    out.finish();
  }
  if (!launch.results[1].defined()) return;
  const Dims shape{rows, length};
  const Dims row_major{length, 1};
  const Dims by_row{1, 0};
  const DimSet over_rows({0}, 2);
  const ReducedResult of_weight(launch.results[1], shape, over_rows);
  const ReducedResult of_bias(launch.results[2], shape, over_rows);
  const char* sum = specialization("Sum", {compute_dtype(dtype)});
  reduce({"parameter_terms", "#include \"cuda/device/standardizing.cuh\""}, shape, over_rows, {},
         {{sum, {of_weight}}, {sum, {of_bias}}},
         {Strided(x.data(), shape, row_major, dtype), Strided(g.data(), shape, row_major, dtype),
          Strided(means, shape, by_row, DType::Float64), Strided(means + rows, shape, by_row, DType::Float64)});
}

const KernelFamily family([] {
  implement(ops::layer_norm_forward, forward);
  implement(ops::layer_norm_backward, backward);
});

}  // namespace
}  // namespace rushlight::cuda
