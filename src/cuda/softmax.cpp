#include "ops/softmax.h"

#include "cuda/backend.h"
#include "cuda/dense.h"
#include "cuda/lines.h"

namespace rushlight::cuda {
namespace {

/// Works in the order in which the new result lies. `grad` may be undefined.
void run(const char* kernel, bool is_log, const Tensor& out, const Tensor& input, const Tensor& grad, int64_t dim) {
  const Opened target = Opened::write(out);
  const DenseInput values(input, out.dtype(), target.strides());
  const DenseInput grads(grad, out.dtype(), target.strides());
  const int64_t length = out.size(dim);
  const LineShape shape{out.numel() / length, length, length > 1 ? target.strides()[wrap_dim(dim, out.dim())] : 1};
  const LinePlan plan(shape, out.dtype(), values.data());
  DeviceKernel("cuda/device/softmax.cuh", kernel, {plan.line, out.dtype(), is_log})
      .launch(plan.grid, plan.block, SoftmaxParameters{shape, target.data(), values.data(), grads.data()});
}

template <bool IsLog>
void implement_pair(const Op& op, const Op& backward_op) {
  implement(op,
            [](const Tensor& out, const Tensor& input, int64_t dim) { run("Softmax", IsLog, out, input, {}, dim); });
  implement(backward_op, [](const Tensor& out, const Tensor& grad, const Tensor& output, int64_t dim) {
    run("SoftmaxBackward", IsLog, out, output, grad, dim);
  });
}

const KernelFamily family([] {
  implement_pair<false>(ops::plain_softmax, ops::softmax_backward);
  implement_pair<true>(ops::plain_log_softmax, ops::log_softmax_backward);
});

}  // namespace
}  // namespace rushlight::cuda
