// Process groups on MPI.
#pragma once

#include "distributed/mpi/collective.h"

namespace rushlight::distributed::mpi {

class Group final : public ProcessGroup {
 public:
  /// All ranks of the job, as a parent for other groups, or null if they have not all come within `limit`, after which
  /// it may be called again. `loaded` is the MPI library, from `dlopen`.
  static std::shared_ptr<Group> join(void* loaded, Seconds limit);
  /// A job of one process, which needs no MPI.
  static std::shared_ptr<Group> alone();

  explicit Group(std::shared_ptr<Channel> channel)
      : ProcessGroup(channel->rank, channel->size()), channel_(std::move(channel)) {}

  /// A group of these ranks, in this order. They alone call it, and wait for each other.
  std::shared_ptr<Group> subgroup(const std::vector<int>& ranks, Seconds timeout);
  Pending barrier_within(Seconds timeout);

  std::shared_ptr<ProcessGroup> duplicate() override;
  Pending barrier() override { return barrier_within(channel_->timeout); }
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
  /// The others, starting after this rank, so that not all ranks turn to the same one first.
  std::vector<int> peers() const;
  std::shared_ptr<Collective> prepare(const Terms& terms) const;
  /// Each run goes to, or comes from, the rank at its index.
  Pending exchange(const std::shared_ptr<Collective>& task, const std::vector<Bytes>& outputs,
                   const std::vector<Bytes>& inputs) const;
  /// Adds the rounds in which each rank `r` reduces everyone's `parts[r]` to its `result`. Ranks for which `wants`
  /// holds also get the others' results, over their `parts`.
  void plan_reduction(Collective& task, const std::vector<Bytes>& parts, Bytes result, DType dtype, ReduceOp op,
                      FunctionRef<bool(int)> wants) const;
  /// Nearly equal parts, one for each rank.
  std::vector<Bytes> share_out(Bytes whole, DType dtype) const;
  Pending start(std::shared_ptr<Task> task) const;

  std::shared_ptr<Channel> channel_;
};

}  // namespace rushlight::distributed::mpi
