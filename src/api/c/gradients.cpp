#include "api/c/boundary.h"
#include "autograd/engine.h"
#include "dispatch/history.h"
#include "dispatch/modes.h"

using namespace rushlight;
using namespace rushlight::api;
using namespace rushlight::api::c;

namespace {

autograd::Options options_of(uint32_t flags) {
  check<ErrorKind::Value>(flags <= (RL_RETAIN_GRAPH | RL_CREATE_GRAPH), "the flags ", flags, " have an unknown bit");
  return {.retain_graph = flags != 0, .create_graph = (flags & RL_CREATE_GRAPH) != 0};
}

}  // namespace

rl_status rl_tensor_requires_grad(rl_tensor* tensor, int32_t* requires_grad) {
  return guarded(__func__, [&] { required(requires_grad, "requires_grad") = required_tensor(tensor).requires_grad(); });
}

rl_status rl_tensor_set_requires_grad(rl_tensor* tensor, int32_t requires_grad) {
  return guarded(__func__, [&] { set_requires_grad(required_tensor(tensor), requires_grad != 0); });
}

rl_status rl_tensor_grad(rl_tensor* tensor, rl_tensor** grad) {
  return guarded(__func__, [&] {
    rl_tensor*& out = required(grad, "grad");
    out = to_handle(grad_of(required_tensor(tensor)));
  });
}

rl_status rl_tensor_set_grad(rl_tensor* tensor, rl_tensor* grad) {
  return guarded(__func__, [&] { set_grad(required_tensor(tensor), from_handle(grad)); });
}

rl_status rl_backward(rl_tensor* root, rl_tensor* seed, uint32_t flags) {
  return guarded(__func__,
                 [&] { autograd::backward({required_tensor(root, "root")}, {from_handle(seed)}, options_of(flags)); });
}

rl_status rl_grad(rl_tensor* root, rl_tensor* seed, rl_tensor* const* inputs, int64_t count, uint32_t flags,
                  rl_tensor** grads) {
  return guarded(__func__, [&] {
    Tensors wanted;
    for (rl_tensor* input : required_list(inputs, count, "inputs"))
      wanted.push_back(required_tensor(input, "an input"));
    check<ErrorKind::Value>(count > 0, "there are no inputs");
    required(grads, "grads");
    const Tensors found =
        autograd::grad({required_tensor(root, "root")}, {from_handle(seed)}, wanted, options_of(flags));
    for (int64_t i = 0; i < count; ++i) grads[i] = to_handle(found[i]);
  });
}

int32_t rl_is_grad_enabled() { return modes.grad_enabled; }

int32_t rl_set_grad_enabled(int32_t enabled) { return std::exchange(modes.grad_enabled, enabled != 0); }
