#include "ops/optimizers.h"

#include <vector>

#include "cpu/parameter_pass.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/optimizers.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/family.h"
#include "cpu/simd/pack.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {
namespace {

// The options are passed by value: behind a reference, every store to an array could be a store to one of them.
struct Sgd {
  double lr, momentum, dampening, weight_decay;
  bool nesterov, maximize;
};

template <class T>
void descend(const ParameterRun& run, const Sgd sgd, bool is_fresh) {
  using V = Pack<T>;
  T* params = run.array<T>(0);
  const T* grads = run.array<T>(1);
  T* buffers = run.array<T>(2);
  const V sign = sgd.maximize ? -1 : 1;
  const V rate = -sgd.lr;
  const V momentum = sgd.momentum;
  const V share = 1 - sgd.dampening;
  const V decay = sgd.weight_decay;
  for (int64_t i = 0, left = run.count; left > 0; i += V::kLanes, left -= V::kLanes) {
    const V param = V::load(params + i, left);
    V direction = sign * V::load(grads + i, left);
    // Skipped rather than multiplied by 0, which would turn an infinite parameter into NaN.
    if (sgd.weight_decay != 0) direction = mul_add(decay, param, direction);
    if (buffers != nullptr) {
      const V buffer = is_fresh ? direction : mul_add(share, direction, momentum * V::load(buffers + i, left));
      buffer.store(buffers + i, left);
      direction = sgd.nesterov ? mul_add(momentum, buffer, direction) : buffer;
    }
    mul_add(rate, direction, param).store(params + i, left);
  }
}

void sgd_step(const Launch& /*launch*/, TensorList params, TensorList grads, TensorList buffers, Ints fresh, double lr,
              double momentum, double dampening, double weight_decay, bool nesterov, bool maximize) {
  const Sgd sgd{lr, momentum, dampening, weight_decay, nesterov, maximize};
  std::vector<bool> is_fresh(params.size());
  for (const int64_t i : fresh) is_fresh[i] = true;
  update_parameters(params, grads, {buffers}, [&](const ParameterRun& run) {
    (run.is_double ? descend<double> : descend<float>)(run, sgd, is_fresh[run.parameter]);
  });
}

struct Adam {
  double lr, beta1, beta2, eps, weight_decay;
  bool decoupled, maximize;
};

/// What makes up for averages that started at zero.
struct Correction {
  double of_mean, of_root;
};

template <class T>
void adapt(const ParameterRun& run, const Adam adam, Correction correction) {
  using V = Pack<T>;
  T* params = run.array<T>(0);
  const T* grads = run.array<T>(1);
  T* means = run.array<T>(2);
  T* squares = run.array<T>(3);
  T* peaks = run.array<T>(4);
  const bool decays_gradient = !adam.decoupled && adam.weight_decay != 0;
  const V sign = adam.maximize ? -1 : 1;
  const V shrink = adam.decoupled ? 1 - adam.lr * adam.weight_decay : 1;
  const V rate = -adam.lr * correction.of_mean;
  for (int64_t i = 0, left = run.count; left > 0; i += V::kLanes, left -= V::kLanes) {
    const V param = V::load(params + i, left);
    V grad = sign * V::load(grads + i, left);
    if (decays_gradient) grad = mul_add(V(adam.weight_decay), param, grad);
    const V mean = mul_add(V(1 - adam.beta1), grad, V(adam.beta1) * V::load(means + i, left));
    V square = mul_add(V(1 - adam.beta2) * grad, grad, V(adam.beta2) * V::load(squares + i, left));
    mean.store(means + i, left);
    square.store(squares + i, left);
    if (peaks != nullptr) {
      const V peak = V::load(peaks + i, left);
      square = select((peak > square) | is_nan(peak), peak, square);
      square.store(peaks + i, left);
    }
    const V scale = mul_add(sqrt(square), V(correction.of_root), V(adam.eps));
    mul_add(rate, mean / scale, shrink * param).store(params + i, left);
  }
}

void adam_step(const Launch& /*launch*/, TensorList params, TensorList grads, TensorList means, TensorList squares,
               TensorList peaks, TensorList steps, double lr, double beta1, double beta2, double eps,
               double weight_decay, bool decoupled, bool maximize) {
  const Adam adam{lr, beta1, beta2, eps, weight_decay, decoupled, maximize};
  std::vector<Correction> corrections;
  corrections.reserve(steps.size());
  for (const Tensor& counter : steps) {
    const double step = counter.item().to<double>() + 1;
    Scalar(step).store(counter.data(), counter.dtype());
    corrections.push_back({1 / (1 - std::pow(beta1, step)), 1 / std::sqrt(1 - std::pow(beta2, step))});
  }
  update_parameters(params, grads, {means, squares, peaks}, [&](const ParameterRun& run) {
    (run.is_double ? adapt<double> : adapt<float>)(run, adam, corrections[run.parameter]);
  });
}

}  // namespace

void implement_optimizers() {
  implement(ops::sgd_step, sgd_step);
  implement(ops::adam_step, adam_step);
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

RUSHLIGHT_KERNEL_FAMILY(implement_optimizers)
