#pragma once

#include "core/function_ref.h"
#include "cuda/nccl/communicator.h"
#include "distributed/process_group.h"

namespace rushlight::distributed::nccl {

/// A group whose collectives on a GPU go through NCCL, which the host's group starts when the first one comes. All else
/// is left to that group, which also carries single messages: those may have tags, and concern only two ranks.
///
/// Waiting for such a collective without a limit makes the current stream wait, and not the host.
class Group final : public ProcessGroup {
 public:
  explicit Group(std::shared_ptr<ProcessGroup> host)
      : ProcessGroup(host->rank(), host->size()), host_(std::move(host)) {}

  /// Waits for the collectives on the GPU so far, and returns the host's group.
  const std::shared_ptr<ProcessGroup>& settled_host() const;

  std::shared_ptr<ProcessGroup> duplicate() override { return std::make_shared<Group>(host_->duplicate()); }
  Pending barrier() override { return settled_host()->barrier(); }
  Pending broadcast(const Tensor& tensor, int root) override;
  Pending all_reduce(const Tensor& tensor, ReduceOp op) override;
  Pending reduce(const Tensor& tensor, ReduceOp op, int root) override;
  Pending reduce_scatter(const Tensor& output, TensorList inputs, ReduceOp op) override;
  Pending all_gather(TensorList outputs, const Tensor& input) override;
  Pending gather(TensorList outputs, const Tensor& input, int root) override;
  Pending scatter(const Tensor& output, TensorList inputs, int root) override;
  Pending all_to_all(TensorList outputs, TensorList inputs) override;
  Pending send(const Tensor& tensor, int destination, int tag) override;
  Pending receive(const Tensor& tensor, std::optional<int> source, int tag) override;

 private:
  using Sources = List<const void*>;
  using Targets = List<void*>;

  /// `queue` gets the tensors as dense arrays. With `keeps_values`, the outputs are read too.
  Pending run(const char* name, TensorList outputs, TensorList inputs, bool keeps_values,
              FunctionRef<void(const cuda::Communicator&, Targets, Sources)> queue);
  const std::shared_ptr<cuda::Communicator>& communicator_for(Device device);

  std::shared_ptr<ProcessGroup> host_;
  std::shared_ptr<cuda::Communicator> communicator_;
};

}  // namespace rushlight::distributed::nccl
