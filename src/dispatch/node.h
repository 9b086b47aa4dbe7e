#pragma once

#include <string>
#include <vector>

#include "core/function_ref.h"
#include "core/tensor.h"

namespace rushlight {

class Node;

/// Where a tensor's gradient goes: to one output of the node that made the tensor.
struct Edge {
  Ref<Node> node;
  int32_t output = 0;

  explicit operator bool() const { return static_cast<bool>(node); }
};

/// A user's function that sees gradients on their way, and may replace them.
class Hook : public RefCounted {
 public:
  virtual ~Hook() = default;
  virtual void run(Tensors& grads, TensorList context) = 0;
};

class Hooks {
 public:
  void add(Ref<Hook> hook) { hooks_.push_back(std::move(hook)); }
  void remove(const Hook& hook);
  void run(Tensors& grads, TensorList context = {}) const;
  bool empty() const { return hooks_.empty(); }
  const std::vector<Ref<Hook>>& all() const { return hooks_; }

 private:
  std::vector<Ref<Hook>> hooks_;
};

/// The place in the user's program that made a node.
class Origin : public RefCounted {
 public:
  virtual ~Origin() = default;
  virtual std::string describe() const = 0;
};

using FindOrigin = Ref<Origin> (*)();
/// While this is set, each new node on any thread keeps what it returns. The host's lock guards it.
inline constinit FindOrigin find_origin = nullptr;

/// How a backward pass goes on once it has come to a node that a compiled call made.
class BackwardScope : public RefCounted {
 public:
  virtual ~BackwardScope() = default;
  virtual void run_backward(FunctionRef<void()> rest_of_pass) = 0;
};

/// One step of a recorded computation. Its outputs are those of the forward pass; its edges lead to the inputs.
class Node : public RefCounted {
 public:
  struct Output {
    Dims sizes;
    DType dtype;
    Device device;
    Hooks hooks{};
    /// The tensor whose `.grad` receives this output's gradient. It clears the pointer when it ends.
    TensorImpl* keeper = nullptr;
  };

  /// Ends a node without recursing along its edges, which a long chain would overflow the stack with.
  static void destroy(Node* node);

  virtual std::string name() const = 0;
  /// Returns a gradient for each edge. `grads` has one for each output, with zeros for unused floating-point outputs
  /// unless `wants_zeros` is false.
  virtual Tensors backward(TensorList grads, List<bool> needed) = 0;
  /// Drops the saved tensors.
  virtual void release_saved() {}
  virtual bool wants_zeros() const { return true; }
  virtual bool is_leaf() const { return false; }

  /// Grows with each node made, so an edge always leads to a lower number.
  uint64_t sequence() const { return sequence_; }
  /// Call it only once the edges are in place.
  Edge add_output(const Tensor& tensor);

  SmallVector<Edge, 2> edges;
  SmallVector<Output, 1> outputs;
  Hooks before;  ///< given the outputs' gradients
  Hooks after;   ///< given the inputs' gradients, with the outputs' as context
  Ref<Origin> origin;
  Ref<BackwardScope> scope;
  void* stream = nullptr;  ///< on a GPU, that of the forward pass

 protected:
  Node() = default;
  virtual ~Node() = default;

 private:
  uint64_t sequence_ = 0;
  Node* next_to_destroy_ = nullptr;
};

/// Where the gradient of a tensor that the user made arrives.
class LeafNode final : public Node {
 public:
  std::string name() const override { return "AccumulateGrad"; }
  Tensors backward(TensorList /*grads*/, List<bool> /*needed*/) override { return {}; }
  bool is_leaf() const override { return true; }

  Hooks after_accumulation;  ///< given the tensor as context
  Hooks settled;             ///< the same, once the user's hooks are done with `.grad`
};

/// What a user's hook keeps in place of a saved tensor.
class PackedTensor : public RefCounted {
 public:
  virtual ~PackedTensor() = default;
  /// The result has no history.
  virtual Tensor unpack() const = 0;
  /// Whether this is known to hold the tensor's own memory, which a later write would spoil.
  virtual bool shares_memory_with(const Tensor& tensor) const = 0;
};

using PackTensor = Ref<PackedTensor> (*)(const Tensor&);
/// While this is set, it is given each tensor that this thread saves.
inline constinit thread_local PackTensor pack_saved_tensor = nullptr;

/// A tensor kept for a backward pass. It holds no history, so a node can save its own result without a cycle.
class SavedTensor {
 public:
  SavedTensor() = default;
  explicit SavedTensor(const Tensor& tensor);

  /// Raises if the tensor was changed since. If gradients are being recorded, the result has `history`.
  /// A user's hook may run, and may even end this object by starting another pass through `owner`.
  Tensor unpack(const Node& owner, const Edge& history) const;
  bool defined() const { return data_.defined() || packed_; }

 private:
  Tensor data_;  // undefined if `packed_` has the values elsewhere
  Ref<PackedTensor> packed_;
  uint32_t version_ = 0;
};

[[noreturn]] void fail_released(const Node& node);

}  // namespace rushlight
