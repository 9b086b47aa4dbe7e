// Processes that exchange tensors, whatever carries them.
#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "core/tensor.h"

namespace rushlight::distributed {

using Seconds = std::chrono::duration<double>;

enum class ReduceOp : uint8_t { Sum, Average, Product, Min, Max, And, Or, Xor };

/// An operation that goes on in the background. Until it ends, its tensors must be left alone. It keeps their memory
/// alive, and goes on even if this handle is dropped.
class Work {
 public:
  Work() = default;
  Work(const Work&) = delete;
  Work& operator=(const Work&) = delete;
  virtual ~Work() = default;

  /// Whether it has ended, well or badly.
  virtual bool is_completed() const = 0;
  /// Raises if it failed, or if `limit` passes first. Gives up the host's lock meanwhile, and answers interrupts.
  virtual void wait(std::optional<Seconds> limit = {}) = 0;
  /// The rank that a completed receive heard from.
  virtual int source() const = 0;
};

/// Every rank starts the same collectives in the same order. Ranks count within the group. Tensors may have any strides
/// and hidden layout, which need not agree between ranks; they are matched in logical order, and no history is
/// recorded.
///
/// A list has one tensor for each rank. Only the root of `gather` and `scatter` has a list; the others pass an empty
/// one.
class ProcessGroup {
 public:
  using Pending = std::shared_ptr<Work>;

  ProcessGroup(int rank, int size) : rank_(rank), size_(size) {}
  ProcessGroup(const ProcessGroup&) = delete;
  ProcessGroup& operator=(const ProcessGroup&) = delete;
  virtual ~ProcessGroup() = default;

  int rank() const { return rank_; }
  int size() const { return size_; }

  /// A group of the same ranks, whose operations need no order relative to this one's. Every rank calls it, and waits.
  virtual std::shared_ptr<ProcessGroup> duplicate() = 0;

  virtual Pending barrier() = 0;
  virtual Pending broadcast(const Tensor& tensor, int root) = 0;
  /// In place. Every rank gets the same bits.
  virtual Pending all_reduce(const Tensor& tensor, ReduceOp op) = 0;
  /// In place at the root. The other ranks' tensors stay as they are.
  virtual Pending reduce(const Tensor& tensor, ReduceOp op, int root) = 0;
  virtual Pending reduce_scatter(const Tensor& output, TensorList inputs, ReduceOp op) = 0;
  virtual Pending all_gather(TensorList outputs, const Tensor& input) = 0;
  virtual Pending gather(TensorList outputs, const Tensor& input, int root) = 0;
  virtual Pending scatter(const Tensor& output, TensorList inputs, int root) = 0;
  virtual Pending all_to_all(TensorList outputs, TensorList inputs) = 0;

  /// Messages between two ranks that have the same tag arrive in order.
  virtual Pending send(const Tensor& tensor, int destination, int tag) = 0;
  /// With no `source`, from whichever rank sends first.
  virtual Pending receive(const Tensor& tensor, std::optional<int> source, int tag) = 0;

 protected:
  void check_rank(int rank) const;
  /// `model` is the tensor that this rank's own entry is copied from or to.
  void check_list(TensorList list, const Tensor& model) const;

 private:
  int rank_;
  int size_;
};

}  // namespace rushlight::distributed
