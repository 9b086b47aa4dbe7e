// All passes over the data are the ordinary batch norm's kernels. Only a few float64 numbers for each channel travel.
#include "distributed/batch_norm.h"

#include "dispatch/history.h"
#include "dispatch/modes.h"
#include "distributed/process_group.h"
#include "ops/arithmetic.h"
#include "ops/copy.h"
#include "ops/creation.h"
#include "ops/exponential.h"
#include "ops/joining.h"
#include "ops/normalization.h"
#include "ops/splitting.h"
#include "ops/sum.h"
#include "ops/views.h"

namespace rushlight::distributed {
namespace {

Tensor wide(const Tensor& tensor) { return ops::to_dtype(tensor, DType::Float64); }
Tensor row(const Tensor& tensor, int64_t index) { return ops::select(tensor, 0, index); }

/// `(values - centre) * gain + shift`, with a float64 number of each for every channel.
Tensor map_channels(const Tensor& values, const Tensor& centre, const Tensor& gain, const Tensor& shift) {
  const DType dtype = compute_dtype(values.dtype());
  const Tensor rounded = ops::to_dtype(centre, dtype);
  const Tensor bias = shift + (wide(rounded) - centre) * gain;
  return ops::batch_norm_inference(values, ops::to_dtype(gain, dtype), ops::to_dtype(bias, dtype), 0.0, rounded,
                                   ops::ones_like(rounded));
}

struct Moments {
  double count;
  Tensor mean;
  Tensor variance;
};

/// Three rows: the count, the mean and the variance of each channel.
Tensor own_moments(const Tensor& input, double eps) {
  if (input.numel() == 0) return ops::zeros(Ints{3, input.size(1)}, DType::Float64, input.device());
  const Tensor none;
  const Tensor statistics = ops::batch_norm_training.results(input, none, none, eps, none, none, 0.0)[1];
  const Tensor mean = row(statistics, 0);
  const Tensor variance = ops::clamp_min(ops::reciprocal(ops::square(row(statistics, 1))) - eps, 0);
  return ops::stack(Tensors{ops::full_like(mean, input.numel() / input.size(1)), mean, variance});
}

// From each rank's mean and variance, and not from sums of squares, which cancel when the mean dwarfs the spread.
Moments joint_moments(ProcessGroup& group, const Tensor& input, double eps) {
  const Tensor all = Tensor::empty({group.size(), 3, input.size(1)}, DType::Float64, input.device());
  group.all_gather(ops::unbind.results(all), own_moments(input, eps))->wait();
  const Tensor counts = ops::select(all, 1, 0);
  const Tensor means = ops::select(all, 1, 1);
  const auto count = ops::sum(ops::select(counts, 1, 0)).item().to<double>();
  const auto average = [&](const Tensor& values) { return ops::sum(values * counts, Ints{0}) / std::max(count, 1.0); };
  const Tensor mean = average(means);
  return {count, mean, average(ops::select(all, 1, 2) + ops::square(means - mean))};
}

void update_running(const Tensor& running, const Tensor& batch, double momentum) {
  if (running.defined()) ops::copy.in_place(running, wide(running) * (1 - momentum) + batch * momentum);
}

class SyncBatchNormNode final : public Node {
 public:
  SyncBatchNormNode(std::shared_ptr<ProcessGroup> group, const Tensor& input, Tensor statistics, Tensor gain,
                    double count)
      : group_(std::move(group)),
        input_(input),
        statistics_(std::move(statistics)),
        gain_(std::move(gain)),
        count_(count) {}

  std::string name() const override { return "SyncBatchNormBackward"; }
  void release_saved() override { input_ = {}; }

  Tensors backward(TensorList grads, List<bool> needed) override {
    check<ErrorKind::NotImplemented>(!modes.grad_enabled, "SyncBatchNorm has no second derivative across ranks");
    if (!input_.defined()) fail_released(*this);
    const Tensor input = input_.unpack(*this, {});
    const Tensor& grad = grads[0];
    // The parameters' gradients stay this rank's own, to be averaged like any others.
    Tensors results = ops::batch_norm_backward.results(grad, input, Tensor(), statistics_, false, true, false, 0.0);
    if (!needed[0]) return results;
    const Tensor sums = wide(ops::stack(Tensors{results[1], results[2]}));
    group_->all_reduce(sums, ReduceOp::Sum)->wait();
    const Tensor means = sums / std::max(count_, 1.0);
    const Tensor zeros = ops::zeros_like(gain_);
    results[0] = map_channels(input, row(statistics_, 0), -gain_ * row(statistics_, 1) * row(means, 0), zeros);
    ops::add.in_place(results[0], map_channels(grad, row(means, 1), gain_, zeros));
    return results;
  }

 private:
  std::shared_ptr<ProcessGroup> group_;
  SavedTensor input_;
  Tensor statistics_;
  Tensor gain_;
  double count_;
};

}  // namespace

Tensor synchronized_batch_norm(const std::shared_ptr<ProcessGroup>& group, const Tensor& input,
                               const Tensor& running_mean, const Tensor& running_var, const Tensor& weight,
                               const Tensor& bias, double momentum, double eps) {
  check<ErrorKind::Value>(input.dim() >= 2 && input.size(1) > 0,
                          "expected an input of shape [batch, channels, ...], but got ", input.sizes());
  check<ErrorKind::Value>(eps > 0, "eps must be positive in training, but got ", eps);
  ops::check_batch_norm(input, running_mean, running_var, weight, bias, true);
  const auto requires_grad = [](const Tensor& tensor) { return tensor.defined() && tensor.requires_grad(); };
  const bool records = modes.grad_enabled && (input.requires_grad() || requires_grad(weight) || requires_grad(bias));

  const GradMode no_grad(false);
  const auto [count, mean, variance] = joint_moments(*group, input, eps);
  check<ErrorKind::Value>(count != 1, "Expected more than 1 value per channel when training, but all ", group->size(),
                          " ranks together have one");
  if (count > 0) {
    update_running(running_mean, mean, momentum);
    update_running(running_var, variance * (count / (count - 1)), momentum);
  }
  const Tensor scale = ops::rsqrt(variance + eps);
  const Tensor gain = weight.defined() ? scale * wide(weight) : scale;
  Tensor result = map_channels(input, mean, gain, bias.defined() ? wide(bias) : ops::zeros_like(mean));
  if (!records) return result;

  const auto node = make_ref<SyncBatchNormNode>(group, input, ops::stack(Tensors{mean, scale}), gain, count);
  for (const Tensor& source : {input, weight, bias}) {
    node->edges.push_back(source.defined() ? gradient_edge(source) : Edge());
  }
  set_history(result, node->add_output(result));
  return result;
}

}  // namespace rushlight::distributed
