#include "dispatch/node.h"

#include "core/device_backend.h"
#include "core/observer.h"
#include "dispatch/backlog.h"
#include "dispatch/history.h"
#include "dispatch/modes.h"
#include "dispatch/sparse.h"

namespace rushlight {
namespace {

std::atomic<uint64_t> next_sequence{0};

}  // namespace

void Hooks::remove(const Hook& hook) {
  std::erase_if(hooks_, [&](const Ref<Hook>& entry) { return entry.get() == &hook; });
}

void Hooks::run(Tensors& grads, TensorList context) const {
  // A copy, because a hook may add hooks.
  for (const Ref<Hook>& hook : std::vector(hooks_)) hook->run(grads, context);
}

void Node::destroy(Node* node) {
  struct Queue {
    Node* first = nullptr;
    bool is_draining = false;
  };
  static constinit thread_local Queue queue;
  node->next_to_destroy_ = std::exchange(queue.first, node);
  if (std::exchange(queue.is_draining, true)) return;
  while (queue.first != nullptr) delete std::exchange(queue.first, queue.first->next_to_destroy_);
  queue.is_draining = false;
}

Edge Node::add_output(const Tensor& tensor) {
  if (outputs.empty()) {
    sequence_ = next_sequence.fetch_add(1, std::memory_order_relaxed);
    if (is_observed(Spans) && !is_leaf()) observer->note_node(sequence_);
    if (find_origin != nullptr) origin = find_origin();
    if (const Device device = tensor.device(); device.type == DeviceType::CUDA)
      stream = backend_of(device).current_stream(device);
    if (modes.backlog != nullptr && !is_leaf()) scope = modes.backlog->backward_scope();
  }
  outputs.push_back({.sizes = tensor.sizes(), .dtype = tensor.dtype(), .device = tensor.device()});
  return {Ref<Node>::share(this), static_cast<int32_t>(outputs.size() - 1)};
}

SavedTensor::SavedTensor(const Tensor& tensor) : version_(content_version(tensor)) {
  if (pack_saved_tensor != nullptr) [[unlikely]] {
    packed_ = pack_saved_tensor(tensor);
    check(content_version(tensor) == version_, "a pack hook must not change the tensor that it is given in place");
    if (!packed_->shares_memory_with(tensor)) return;
  }
  data_ = tensor.alias();
  if (modes.backlog != nullptr && !packed_) packed_ = modes.backlog->follow_saved(data_);
}

Tensor SavedTensor::unpack(const Node& owner, const Edge& history) const {
  if (!defined()) return {};
  if (data_.defined() && content_version(data_) != version_) {
    fail("a ", data_.dtype(), " tensor of shape ", data_.sizes(), " that ", owner.name(),
         " needs has been modified by an inplace operation: it was saved at version ", version_, " and is at version ",
         content_version(data_), ". Use the out-of-place form of that operation, or clone the tensor first.");
  }
  Tensor values = packed_ ? Ref<PackedTensor>(packed_)->unpack() : data_;
  if (!history || !modes.grad_enabled) return values;
  Tensor tensor = values.alias();
  set_history(tensor, history);
  return tensor;
}

void fail_released(const Node& node) {
  fail("cannot go backward through ", node.name(),
       " a second time: the first pass freed its saved tensors. Give the first pass retain_graph=True.");
}

}  // namespace rushlight
