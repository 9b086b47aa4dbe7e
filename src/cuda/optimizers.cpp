#include "ops/optimizers.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "cuda/backend.h"
#include "cuda/convert.h"
#include "cuda/parameter_pass.h"

namespace rushlight::cuda {
namespace {

/// A 0-d parameter may stay on the CPU among those of a GPU.
bool has_host_tensor(std::initializer_list<TensorList> lists) {
  const auto is_on_host = [](const Tensor& tensor) { return tensor.device().type == DeviceType::CPU; };
  return std::ranges::any_of(lists, [&](TensorList list) { return std::ranges::any_of(list, is_on_host); });
}

Tensors sgd_step(const Launch& launch, TensorList params, TensorList grads, TensorList buffers, Ints fresh, double lr,
                 double momentum, double dampening, double weight_decay, bool nesterov, bool maximize, Args args) {
  if (has_host_tensor({params, buffers})) return through_cpu(launch, args);
  std::vector<double> is_fresh(params.size());
  for (const int64_t i : fresh) is_fresh[i] = 1;
  run_pass("Sgd", {.sgd = {lr, momentum, dampening, weight_decay, nesterov, maximize}},
           {{params, true}, {grads, false}, {buffers, true}}, [&](int64_t i) { return std::array{is_fresh[i], 0.0}; });
  return {};
}

/// Then the host need not know them, and a graph can capture the step.
bool are_counted_on_device(TensorList steps) {
  const auto fits = [](const Tensor& x) { return x.device().type == DeviceType::CUDA && x.dtype() == DType::Float32; };
  return std::ranges::all_of(steps, fits) && !any_may_overlap({{steps, true}});
}

double count_step(const Tensor& counter) {
  const double step = counter.item().to<double>() + 1;
  if (counter.device().type == DeviceType::CPU) {
    Scalar(step).store(counter.data(), counter.dtype());
  } else {
    fill_elements(counter, step);
  }
  return step;
}

Tensors adam_step(const Launch& launch, TensorList params, TensorList grads, TensorList means, TensorList squares,
                  TensorList peaks, TensorList steps, double lr, double beta1, double beta2, double eps,
                  double weight_decay, bool decoupled, bool maximize, Args args) {
  if (has_host_tensor({params, means, squares, peaks})) return through_cpu(launch, args);
  const PassParameters::Options options{.adam = {lr, beta1, beta2, eps, weight_decay, decoupled, maximize}};
  const SmallVector<PassList, kMostArrays> lists{
      {params, true}, {grads, false}, {means, true}, {squares, true}, {peaks, true}};
  if (are_counted_on_device(steps)) {
    run_pass("Increment", {}, {{steps, true}}, kNoTerms);
    run_pass("Adam", options, lists, [&](int64_t) { return std::array{std::log(beta1), std::log(beta2)}; }, steps);
    return {};
  }
  std::vector<double> counts;
  for (const Tensor& counter : steps) counts.push_back(count_step(counter));
  run_pass("Adam", options, lists, [&](int64_t i) {
    return std::array{1 / (1 - std::pow(beta1, counts[i])), 1 / std::sqrt(1 - std::pow(beta2, counts[i]))};
  });
  return {};
}

const KernelFamily family([] {
  implement(ops::sgd_step, sgd_step);
  implement(ops::adam_step, adam_step);
});

}  // namespace
}  // namespace rushlight::cuda
