#include "bindings/function.h"

#include <algorithm>

#include "autograd/custom_result.h"
#include "bindings/casters.h"
#include "bindings/hooks.h"
#include "dispatch/history.h"
#include "dispatch/modes.h"
#include "ops/creation.h"

namespace rushlight::python {
namespace {

class FunctionNode;

/// The base of `ctx`. The node owns the context, so this pointer back is cleared when the node ends.
struct Context {
  FunctionNode* node = nullptr;
  bool materializes_grads = true;
};

bool contains(TensorList tensors, const Tensor& tensor) {
  return std::ranges::any_of(tensors, [&](const Tensor& entry) { return entry.is(tensor); });
}

class FunctionNode final : public Node {
 public:
  FunctionNode(nb::handle context, const nb::tuple& args) : context_(context.inc_ref()) {
    for (const nb::handle argument : args) {
      takes_tensor_.push_back(is_tensor(argument));
      if (is_tensor(argument)) edges.push_back(gradient_edge(tensor_of(argument)));
    }
    state().node = this;
  }
  ~FunctionNode() override {
    if (Py_IsInitialized() == 0) return;
    const nb::gil_scoped_acquire lock;
    state().node = nullptr;
    saved_.clear();
    context_.dec_ref();
  }

  nb::handle context() const { return context_; }
  std::string name() const override { return class_name(context_); }
  bool wants_zeros() const override { return false; }

  /// `result` is undefined for a result that is not a tensor.
  Edge add_result(const Tensor& result) {
    gave_tensor_.push_back(result.defined());
    return add_output(result.defined() ? result : Tensor::empty({0}, DType::Bool));
  }

  /// `output` is the number of the differentiable result that `tensor` is, or -1.
  void save(const Tensor& tensor, int32_t output) {
    // First, because a pack hook may raise or start a pass.
    SavedTensor data = tensor.defined() ? SavedTensor(tensor) : SavedTensor();
    Saved& entry = saved_.emplace_back();
    if (!tensor.defined()) return;
    entry.data = std::move(data);
    entry.original = nb::weakref(to_python(tensor));
    entry.output = output;
    if (output < 0) entry.history = gradient_edge(tensor);
  }

  Tensors saved_tensors() {
    if (is_released_) fail_released(*this);
    // With their history even under no_grad, because a backward may recompute part of the forward from them.
    const GradMode with_history(true);
    Tensors tensors;
    for (const Saved& entry : saved_) {
      const Edge history = entry.output < 0 ? entry.history : Edge{Ref<Node>::share(this), entry.output};
      const Tensor unpacked = entry.data.unpack(*this, history);
      // An unpack hook lets other passes run.
      if (is_released_) fail_released(*this);
      const nb::object original = unpacked.defined() ? entry.original() : nb::none();
      tensors.push_back(!original.is_none() && is_unchanged(tensor_of(original), unpacked) ? tensor_of(original)
                                                                                           : unpacked);
    }
    return tensors;
  }

  Tensors backward(TensorList grads, List<bool> /*needed*/) override {
    if (is_released_) fail_released(*this);
    Tensors given(grads);
    for (int64_t i = 0; i < given.size() && state().materializes_grads; ++i) {
      const Output& output = outputs[i];
      if (gave_tensor_[i] && !given[i].defined()) given[i] = ops::zeros(output.sizes, output.dtype, output.device);
    }
    nb::object result = context_.attr("_backward")(*to_python(given));
    if (!PyTuple_Check(result.ptr())) result = nb::make_tuple(result);
    Tensors returned;
    for (const nb::handle grad : result) {
      check(grad.is_none() || is_tensor(grad), "function ", class_name(context_),
            " must return Tensors or None, but returned a ", class_name(grad));
      returned.push_back(grad.is_none() ? Tensor() : tensor_of(grad));
    }
    // Spare Nones are allowed, for a forward whose last arguments are optional.
    while (returned.size() > takes_tensor_.size() && !returned.back().defined()) returned.pop_back();
    check(returned.size() == takes_tensor_.size(), "function ", class_name(context_),
          " returned an incorrect number of gradients (expected ", takes_tensor_.size(), ", got ", returned.size(),
          ")");
    Tensors results;
    for (int64_t i = 0; i < returned.size(); ++i) {
      check(takes_tensor_[i] || !returned[i].defined(), "function ", class_name(context_),
            " returned a gradient for argument ", i, ", which was not a Tensor");
      if (takes_tensor_[i]) results.push_back(std::move(returned[i]));
    }
    return results;
  }

  void release_saved() override {
    is_released_ = is_released_ || !saved_.empty();
    saved_.clear();
  }

 private:
  struct Saved {
    SavedTensor data;
    Edge history;
    int32_t output = -1;
    /// Weak, since the tensor's history may come to lead here. While it lives, the user gets it back with its class,
    /// attributes and `.grad`.
    nb::object original;
  };

  static bool is_unchanged(const Tensor& original, const Tensor& unpacked) {
    return &original.storage() == &unpacked.storage() && original.offset() == unpacked.offset() &&
           original.sizes() == unpacked.sizes() && original.strides() == unpacked.strides() &&
           original.requires_grad() == unpacked.requires_grad() && current_node(original) == current_node(unpacked);
  }
  Context& state() const { return *nb::inst_ptr<Context>(context_); }

  nb::handle context_;
  SmallVector<bool, 8> takes_tensor_;
  SmallVector<bool, 8> gave_tensor_;
  std::vector<Saved> saved_;
  bool is_released_ = false;
};

/// What the forward pass told its `ctx` about the results.
struct Marks {
  Tensors inputs;
  Tensors dirty;
  Tensors non_differentiable;
};

Tensor connect(const Tensor& result, const Marks& marks, const Edge& edge) {
  if (contains(marks.dirty, result)) {
    if (edge || result.requires_grad()) {
      check_write_is_recordable(result);
      record_write(result, edge);
    }
    return result;
  }
  if (!edge) return result.requires_grad() ? result.alias() : result;
  Tensor connected = autograd::fresh_result(result, marks.inputs);
  set_history(connected, edge);
  return connected;
}

/// Finishes `Function.apply` once the forward pass has run, and returns the results that the caller gets.
nb::tuple record(nb::handle context, const nb::tuple& args, const nb::tuple& results, nb::handle to_save,
                 nb::handle dirty, nb::handle non_differentiable) {
  check<ErrorKind::Type>(
      nb::isinstance<Context>(context) && nb::inst_ready(context) && nb::inst_ptr<Context>(context)->node == nullptr,
      "expected a new ctx");
  Marks marks{.inputs = {},
              .dirty = optional_tensors(dirty, "the arguments of mark_dirty"),
              .non_differentiable = optional_tensors(non_differentiable, "the arguments of mark_non_differentiable")};
  for (const nb::handle argument : args) {
    if (is_tensor(argument)) marks.inputs.push_back(tensor_of(argument));
  }
  Tensors raw;
  for (const nb::handle result : results) raw.push_back(is_tensor(result) ? tensor_of(result) : Tensor());
  for (const Tensor& tensor : marks.dirty) {
    check(tensor.defined() && contains(marks.inputs, tensor) && contains(raw, tensor),
          "a tensor marked as dirty must be both an input and an output of the Function");
    tensor.bump_version();
  }

  const bool records = modes.grad_enabled && std::ranges::any_of(marks.inputs, &Tensor::requires_grad);
  const Ref<FunctionNode> node = records ? make_ref<FunctionNode>(context, args) : Ref<FunctionNode>();
  nb::list finished;
  Tensors differentiable(raw.size());
  for (int64_t i = 0; i < raw.size(); ++i) {
    Edge edge = records ? node->add_result(raw[i]) : Edge();
    if (!raw[i].defined() || (!records && contains(marks.dirty, raw[i]))) {
      finished.append(results[i]);
      continue;
    }
    if (!is_inexact(raw[i].dtype()) || contains(marks.non_differentiable, raw[i])) edge = {};
    const Tensor connected = connect(raw[i], marks, edge);
    if (edge) differentiable[i] = connected;
    const nb::object object = to_python(connected);
    // The ctx may keep this result as an attribute.
    track_for_cycles(object);
    finished.append(object);
  }
  if (!records) return nb::tuple(finished);

  for (const Tensor& tensor : optional_tensors(to_save, "the arguments of save_for_backward")) {
    // An input that is returned as it is keeps its own history.
    const bool is_input = contains(marks.inputs, tensor) && !contains(marks.dirty, tensor);
    const auto output = std::ranges::find(raw, tensor.impl(), &Tensor::impl) - raw.begin();
    if (is_input || output == raw.size() || !differentiable[output].defined()) {
      node->save(tensor, -1);
    } else {
      node->save(differentiable[output], static_cast<int32_t>(output));
    }
  }
  return nb::tuple(finished);
}

nb::object saved_tensors(const Context& self) {
  check(self.node != nullptr, "saved tensors can only be read after a recorded forward pass, while its graph lives");
  return to_python(self.node->saved_tensors());
}

}  // namespace

nb::handle function_context(const Node& node) {
  const auto* function = dynamic_cast<const FunctionNode*>(&node);
  return function != nullptr ? function->context() : nb::handle();
}

namespace {

const Part part([](nb::module_& module) {
  nb::class_<Context>(module, "_FunctionContext")
      .def(nb::init<>())
      .def_prop_ro("saved_tensors", saved_tensors,
                   "What save_for_backward was given. Raises if a tensor has been changed since.")
      .def(
          "set_materialize_grads", [](Context& self, bool value) { self.materializes_grads = value; }, nb::arg("value"),
          "Sets whether backward gets zeros, as by default, or None for an output that has no gradient.");
  module.def("_record_function", record);
});

}  // namespace
}  // namespace rushlight::python
