// All dimensions go in one pass. The gradient gathers too, with the transposed taps, so nothing is atomic.
#include <algorithm>

#include "cuda/backend.h"
#include "cuda/loop.h"
#include "cuda/transfer.h"
#include "ops/resampling_taps.h"

namespace rushlight::cuda {
namespace {

Tensor spans_on_device(const ops::Taps& taps) {
  const Tensor spans = Tensor::empty({taps.outputs(), 3}, DType::Int64);
  for (int64_t output = 0; output < taps.outputs(); ++output) {
    const auto [first, count, start] = taps.span(output);
    std::ranges::copy(std::array{first, count, start}, spans.data<int64_t>() + 3 * output);
  }
  return snapshot_on_device(spans);
}

Tensor weights_on_device(const ops::Taps& taps, DType dtype) {
  const Tensor weights = Tensor::empty({std::ssize(taps.weights())}, dtype);
  visit_floating(dtype, [&]<class T>() { std::ranges::copy(taps.weights(), weights.data<T>()); });
  return snapshot_on_device(weights);
}

Tensors resample(const Launch& launch, const Tensor& input, int64_t /*arrangement*/, bool is_adjoint, Args args) {
  if (!is_floating(input.dtype())) return through_cpu(launch, args);
  const Tensor& out = launch.results[0];
  const DType wide = compute_dtype(input.dtype());
  const Opened source = Opened::read(input);
  Dims plane_steps(source.strides());
  std::fill(plane_steps.begin() + 2, plane_steps.end(), 0);
  Inputs inputs{Input::positions(out.sizes(), plane_steps), Input::pointer(source.data(), input.dtype())};
  Tensors tables;
  for (int64_t dim = 2; dim < out.dim(); ++dim) {
    ops::Taps taps = ops::Taps::along(dim - 2, ops::Resampling::from(args), input.dtype());
    if (is_adjoint) taps = taps.transposed();
    inputs.extend({Input::coordinates(out.sizes(), dim), Input::integer(source.strides()[dim])});
    for (const Tensor& table : {spans_on_device(taps), weights_on_device(taps, wide)}) {
      tables.push_back(table);
      inputs.push_back(Input::pointer(Opened::read(table).data(), table.dtype()));
    }
  }
  for_each_element({"resample", "#include \"cuda/device/resampling.cuh\""}, out.sizes(), {Opened::write(out)}, inputs);
  return {};
}

const KernelFamily family([] { implement(ops::resample, resample); });

}  // namespace
}  // namespace rushlight::cuda
