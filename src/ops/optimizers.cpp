// One step of an optimizer over many parameters. Entry i of every list belongs to parameter i, and the result is that
// of updating the parameters in order.
#include "ops/optimizers.h"

#include "dispatch/writes.h"
#include "ops/flops.h"

namespace rushlight::ops {
namespace {

void check_count(const char* name, TensorList list, TensorList params) {
  check(list.size() == params.size(), "expected ", params.size(), " ", name, ", one for each parameter, but got ",
        list.size());
}

void check_like(const char* name, TensorList list, TensorList params) {
  check_count(name, list, params);
  for (int64_t i = 0; i < list.size(); ++i) {
    check(list[i].sizes() == params[i].sizes(), "parameter ", i, " has the shape ", params[i].sizes(), ", but its ",
          "entry in ", name, " has ", list[i].sizes());
    check(is_floating(list[i].dtype()), name, " must have floating point dtypes, but entry ", i, " is ",
          list[i].dtype());
  }
}

void check_written(const char* name, TensorList list, TensorList params) {
  check_like(name, list, params);
  for (const Tensor& tensor : list) check_elements_are_distinct(tensor);
}

/// Each parameter's own tensors must be apart, though a gradient may be the very elements of one of the others.
void check_apart(TensorList grads, std::initializer_list<TensorList> written) {
  for (const TensorList& list : written) {
    for (int64_t i = 0; i < list.size(); ++i) {
      bool overlaps = write_disturbs(list[i], grads[i], true);
      for (const TensorList* other = written.begin(); other != &list; ++other) {
        overlaps = overlaps || (!other->empty() && write_disturbs(list[i], (*other)[i], false));
      }
      check(!overlaps, "parameter ", i, ", its gradient and its state overlap in memory. Clone one of them.");
    }
  }
}

void check_sgd(TensorList params, TensorList grads, TensorList buffers, Ints fresh, double /*lr*/, double momentum) {
  check_written("params", params, params);
  check_like("grads", grads, params);
  if (momentum != 0 || !buffers.empty()) check_written("momentum_buffers", buffers, params);
  check_apart(grads, {params, buffers});
  for (const int64_t i : fresh) {
    check<ErrorKind::Index>(i >= 0 && i < buffers.size(), "fresh names entry ", i, " of ", buffers.size(), " buffers");
  }
}

void check_adam(TensorList params, TensorList grads, TensorList means, TensorList squares, TensorList peaks,
                TensorList steps) {
  check_written("params", params, params);
  check_like("grads", grads, params);
  check_written("exp_avgs", means, params);
  check_written("exp_avg_sqs", squares, params);
  if (!peaks.empty()) check_written("max_exp_avg_sqs", peaks, params);
  check_apart(grads, {params, means, squares, peaks});
  check_count("steps", steps, params);
  for (const Tensor& step : steps) {
    check(step.numel() == 1, "a count of steps must have one element, but has the shape ", step.sizes());
  }
}

}  // namespace

const Op sgd_step{{
    .signature = "_sgd_step(Tensor[]! params, Tensor[] grads, Tensor[]! momentum_buffers, int[] fresh, *, float lr, "
                 "float momentum, float dampening, float weight_decay, bool nesterov, bool maximize) -> None",
    .doc =
        "A step of gradient descent. There are no buffers without momentum; those that fresh lists have no values yet.",
    .traits = Internal | NoGradient,
    .check = check_sgd,
    .flops = flops::per_element<4>,
}};

const Op adam_step{{
    .signature = "_adam_step(Tensor[]! params, Tensor[] grads, Tensor[]! exp_avgs, Tensor[]! exp_avg_sqs, "
                 "Tensor[]! max_exp_avg_sqs, Tensor[]! steps, *, float lr, float beta1, float beta2, float eps, "
                 "float weight_decay, bool decoupled, bool maximize) -> None",
    .doc = "A step of Adam, which also adds 1 to each count of steps. It is AMSGrad unless max_exp_avg_sqs is empty.",
    .traits = Internal | NoGradient,
    .check = check_adam,
    .flops = flops::per_element<12>,
}};

}  // namespace rushlight::ops
