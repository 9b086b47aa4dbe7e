// Training on several ranks, which mpiexec or srun has started. Every rank makes the same calls in the same order.
#pragma once

#include "rushlight/nn/module.h"

namespace rushlight::v1::distributed {

/// Loads MPI, waits for the other ranks, and takes this rank's share of the machine's cores. A process that no launcher
/// started is a job of one, and needs no MPI. The time limit also applies to each later exchange.
void init_process_group(double timeout_seconds = 1800);

int get_rank();
int get_world_size();

enum class ReduceOp : uint8_t { Sum, Average, Product, Min, Max };

// These work in place, record no history, and return when they are done.
void all_reduce(const Tensor& tensor, ReduceOp op = ReduceOp::Sum);
void broadcast(const Tensor& tensor, int source);
void barrier();

struct DataParallelOptions {
  /// Whether rank 0's buffers are copied to the others after each training step.
  bool broadcast_buffers = true;
  /// Otherwise a parameter that gets no gradient on some rank is an error in the next forward pass.
  bool find_unused_parameters = false;
};

}  // namespace rushlight::v1::distributed

namespace rushlight::v1::detail {

/// The part of `DistributedDataParallel` that does not depend on the model's type.
class Replica {
 public:
  Replica(const nn::Module& module, distributed::DataParallelOptions options);
  Replica(const Replica&) = delete;
  Replica& operator=(const Replica&) = delete;
  ~Replica();

  void before_forward(bool averages);
  void watch(const std::vector<Tensor>& outputs);
  void watch(const Tensor& output) { watch(std::vector<Tensor>{output}); }
  template <class... Parts>
  void watch(const std::tuple<Parts...>& outputs) {
    std::apply([this](const Parts&... parts) { (watch(parts), ...); }, outputs);
  }

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace rushlight::v1::detail

namespace rushlight::v1::distributed {

/// Gives every rank the parameters and buffers of rank 0's model. A backward pass after `forward` then leaves every
/// rank with the average of their gradients. The model must outlive this object.
template <std::derived_from<nn::Module> Model>
class DistributedDataParallel {
 public:
  explicit DistributedDataParallel(Model& model, DataParallelOptions options = {})
      : model_(&model), replica_(model, options) {}

  /// Calls the model's, which returns a tensor, or a vector or tuple of them.
  template <class... Inputs>
  auto forward(Inputs&&... inputs) {
    replica_.before_forward(require_backward_grad_sync);
    auto outputs = model_->forward(std::forward<Inputs>(inputs)...);
    replica_.watch(outputs);
    return outputs;
  }

  /// While this is off at a forward pass, its gradients only add up on each rank, until a later pass averages them all.
  bool require_backward_grad_sync = true;

 private:
  Model* model_;
  detail::Replica replica_;
};

}  // namespace rushlight::v1::distributed
