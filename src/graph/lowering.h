#pragma once

#include <unordered_map>

#include "graph/recomputing.h"

namespace rushlight::graph {

/// Builds a lowered graph from launches, and keeps track of the storages that they touch.
class Lowering {
 public:
  /// The storages that wait for a value or a write will name `debt`.
  explicit Lowering(Debt& debt) : debt_(&debt) {}
  Lowering(const Lowering&) = delete;
  Lowering& operator=(const Lowering&) = delete;
  /// Lets go of the storages. Those that have not been given values stay without.
  ~Lowering();

  bool knows(const Storage& storage) const { return index_.contains(&storage); }
  size_t step_count() const { return graph_.steps.size(); }
  /// Whether the steps should run now, so that a long loop holds a bounded amount of memory.
  /// A backward pass drops only what was held before it began.
  bool is_full(bool is_backward);
  /// Whether the tensor is a new one, which a launch may leave without memory.
  bool can_postpone(const Tensor& result) const;
  /// False for a waiting storage that is seen as another dtype than it will be computed in.
  bool can_name(const Tensor& tensor) const;

  /// The arguments are those of `Backlog::note`.
  void add(const Op& op, Args args, TensorList results, bool is_in_place);
  /// As `Backlog::follow_saved`.
  Ref<PackedTensor> follow_saved(const Tensor& saved);

  /// Ends the graph, whose outputs are the values that someone still holds.
  const Graph& close(bool is_training);
  /// For each of the first outputs, whether only the backward pass can come to it.
  std::vector<bool> private_outputs() const;
  /// A storage that nobody else holds passes to its tensors, so that it is freed after its last use.
  std::vector<Tensor> take_inputs();
  void deliver(const std::vector<Tensor>& outputs);
  void deliver_recipes(const std::vector<Recomputation>& recomputations, std::vector<Tensor> outputs);

 private:
  struct Known {
    Ref<Storage> storage;
    bool is_waiting = false;  // it has no memory, and `root` is the result of a step
    Id root = kAbsent;
    SmallVector<std::pair<Id, int64_t>, 2> recent{};  // variables for its tensors, each with the offset
    std::vector<Ref<SavedValue>> saved{};

    bool is_abandoned() const { return !is_waiting && storage->holders() == 0; }
  };
  struct Input {
    size_t known;
    int64_t offset;
    bool is_trainable;
  };

  size_t know(const Tensor& tensor);
  Id name(const Tensor& tensor);
  Argument argument_for(const Value& value);
  Id postpone(const Tensor& result);
  bool can_replace(const Op& op, const Tensor& target) const;
  void release(Known& known) const;

  Debt* debt_;
  Graph graph_;
  std::vector<Known> known_;
  std::unordered_map<const Storage*, size_t> index_;
  std::vector<Input> inputs_;
  int64_t unchecked_bytes_ = 0;  // of the inputs since `is_full` last counted
  std::vector<size_t> awaited_;  // for each of the first outputs
};

}  // namespace rushlight::graph
