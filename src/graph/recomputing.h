// Large values that only the backward pass will read, and that one pass over other such values can make again.
#pragma once

#include <mutex>

#include "dispatch/node.h"
#include "graph/graph.h"

namespace rushlight::graph {

/// An output that a plan does not keep. It is what `ops::renormalize` gives for these other outputs.
struct Recomputation {
  size_t output;
  size_t input;
  std::optional<size_t> addend;
  size_t statistics;
  std::optional<size_t> weight;
  std::optional<size_t> bias;
  bool rectifies;
};

/// Takes such values out of the outputs, and appends the operands that are not yet there. Positions are those from
/// before anything was taken out, and ascend. `is_private` marks the outputs that nothing but `SavedValue`s holds.
std::vector<Recomputation> cut_out_recomputations(Graph& graph, const std::vector<bool>& is_private);

/// How one value is made again. Nothing else can write to its operands.
class Recipe : public RefCounted {
 public:
  /// `outputs` are the plan's, on the storages that they were delivered to.
  Recipe(const Recomputation& recomputation, const std::vector<Tensor>& outputs);

  /// Computed on first use.
  Ref<Storage> storage();

 private:
  std::mutex mutex_;
  Tensors operands_;
  bool rectifies_;
  Tensor value_;
};

/// A tensor that autograd saved while its storage waited for a kernel.
class SavedValue final : public PackedTensor {
 public:
  /// `saved` is the handle that the `SavedTensor` has.
  explicit SavedValue(Tensor saved) : saved_(std::move(saved)) {}
  static bool is_worth_following(const Tensor& tensor);

  Tensor unpack() const override;
  bool shares_memory_with(const Tensor& /*tensor*/) const override { return true; }

  const Storage& storage() const { return saved_.storage(); }
  bool is_handed_out() const { return saved_.impl()->use_count() > 2; }
  void make_from(Ref<Recipe> recipe) { recipe_ = std::move(recipe); }

 private:
  Tensor saved_;
  Ref<Recipe> recipe_;
};

}  // namespace rushlight::graph
