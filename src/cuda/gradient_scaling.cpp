#include "ops/gradient_scaling.h"

#include <cmath>

#include "cuda/backend.h"
#include "cuda/convert.h"
#include "cuda/dense.h"
#include "cuda/parameter_pass.h"
#include "cuda/reduction.h"

namespace rushlight::cuda {
namespace {

/// The least float that rounds to infinity in this dtype.
double overflow_limit(DType dtype) {
  return dtype == DType::Float16 ? 0x1.ffep15 : dtype == DType::BFloat16 ? 0x1.ffp127 : INFINITY;
}

void unscale(const Tensor& are_finite, TensorList grads, const Tensor& scale) {
  const DenseInput divisor(scale, DType::Float64);
  const Opened verdict = Opened::write(are_finite);
  fill_strided(verdict, true);
  run_pass("Unscale", {.scaling = {divisor.data<double>(), reinterpret_cast<bool*>(verdict.data())}}, {{grads, true}},
           [&](int64_t entry) { return std::array{overflow_limit(grads[entry].dtype()), 0.0}; });
}

void scale_each(const Launch& /*launch*/, TensorList tensors, const Tensor& factor) {
  const DenseInput wide(factor, DType::Float64);
  run_pass("Scale", {.scaling = {wide.data<double>(), nullptr}}, {{tensors, true}}, kNoTerms);
}

void joint_norm(const Tensor& out, TensorList tensors) {
  const Dims shape{pass_blocks(tensors)};
  const Scratch sums(shape[0] * itemsize(DType::Float64));
  run_pass("Squares", {.squares = {sums.data<double>()}}, {{tensors, false}}, kNoTerms);
  const DimSet all({0}, 1);
  reduce(kAssign, shape, all, {}, {{"RootOfSum<double>", {ReducedResult(out, shape, all)}}},
         {Strided(sums.data(), shape, {1}, DType::Float64)});
}

const KernelFamily family([] {
  implement(ops::unscale, unscale);
  implement(ops::scale_each, scale_each);
  implement(ops::joint_norm, joint_norm);
});

}  // namespace
}  // namespace rushlight::cuda
