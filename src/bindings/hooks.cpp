#include "bindings/hooks.h"

#include "bindings/casters.h"
#include "bindings/function.h"
#include "dispatch/history.h"

namespace rushlight::python {
namespace {

/// All the Python functions at one place in the graph. They are in a dict, from which their handles remove them.
class PythonHooks final : public Hook {
 public:
  explicit PythonHooks(HookKind kind)
      : kind_(kind), functions_(nb::module_::import_("collections").attr("OrderedDict")().release()) {}
  ~PythonHooks() override { release_anywhere(functions_.ptr()); }

  nb::handle functions() const { return functions_; }

  void run(Tensors& grads, TensorList context) override {
    // A copy, because a hook may add or remove hooks.
    for (const nb::handle function : owned(PyMapping_Values(functions_.ptr()))) {
      const nb::object result = call(function, grads, context);
      if (!result.is_none()) replace(grads, result);
    }
  }

 private:
  nb::object call(nb::handle function, TensorList grads, TensorList context) const {
    switch (kind_) {
      case HookKind::Gradient: return function(to_python(grads[0]));
      case HookKind::Accumulated: return function(to_python(context[0]));
      case HookKind::BeforeNode: return function(to_python(grads));
      case HookKind::AfterNode: break;
    }
    return function(to_python(grads), to_python(context));
  }

  void replace(Tensors& grads, nb::handle result) const {
    check(kind_ != HookKind::Accumulated, "a post-accumulate hook must return None, but returned ", class_name(result));
    if (kind_ == HookKind::Gradient) {
      check<ErrorKind::Type>(is_tensor(result), "a hook must return a Tensor or None, but returned ",
                             class_name(result));
      grads[0] = tensor_of(result);
      return;
    }
    Tensors replaced = optional_tensors(result, "a hook's result");
    check(replaced.size() == grads.size(), "a hook returned ", replaced.size(), " gradients, but was given ",
          grads.size());
    for (int64_t i = 0; i < grads.size(); ++i) {
      const Tensor& old = grads[i];
      const Tensor& grad = replaced[i];
      if (!grad.defined() || !old.defined()) continue;
      check(grad.sizes() == old.sizes() && grad.dtype() == old.dtype(), "a hook must return a ", old.dtype(),
            " gradient of size ", old.sizes(), ", but returned ", grad.dtype(), " of size ", grad.sizes());
    }
    grads = std::move(replaced);
  }

  HookKind kind_;
  nb::handle functions_;
};

PythonHooks* find_python_hooks(const Hooks& hooks) {
  for (const Ref<Hook>& hook : hooks.all()) {
    if (auto* found = dynamic_cast<PythonHooks*>(hook.get())) return found;
  }
  return nullptr;
}

int traverse(const Hooks& hooks, visitproc visit, void* arg) {
  const PythonHooks* found = find_python_hooks(hooks);
  if (found != nullptr && found->use_count() == 1) Py_VISIT(found->functions().ptr());
  return 0;
}

Edge edge_for_hook(const Tensor& tensor) {
  Edge edge = gradient_edge(tensor);
  check(static_cast<bool>(edge), "cannot register a hook on a tensor that doesn't require gradient");
  track_for_cycles(to_python(tensor));
  return edge;
}

nb::object register_hook(const Tensor& self, const nb::callable& hook) {
  const Edge edge = edge_for_hook(self);
  return add_hook(edge.node->outputs[edge.output].hooks, HookKind::Gradient, hook);
}

nb::object register_post_accumulate_grad_hook(const Tensor& self, const nb::callable& hook) {
  const Edge edge = edge_for_hook(self);
  check(edge.node->is_leaf(), "post accumulate grad hooks cannot be registered on non-leaf tensors");
  return add_hook(static_cast<LeafNode&>(*edge.node).after_accumulation, HookKind::Accumulated, hook);
}

}  // namespace

nb::object add_hook(Hooks& hooks, HookKind kind, const nb::callable& function) {
  if (find_python_hooks(hooks) == nullptr) hooks.add(make_ref<PythonHooks>(kind));
  const nb::handle functions = find_python_hooks(hooks)->functions();
  nb::object handle = nb::module_::import_("rushlight.utils.hooks").attr("RemovableHandle")(functions);
  functions[nb::object(handle.attr("id"))] = function;
  return handle;
}

int traverse_node(const Node& node, visitproc visit, void* arg) {
  if (node.use_count() != 1) return 0;
  Py_VISIT(function_context(node).ptr());
  SmallVector<const Hooks*, 4> places{&node.before, &node.after};
  for (const Node::Output& output : node.outputs) places.push_back(&output.hooks);
  if (node.is_leaf()) places.push_back(&static_cast<const LeafNode&>(node).after_accumulation);
  for (const Hooks* hooks : places) {
    if (const int status = traverse(*hooks, visit, arg)) return status;
  }
  return 0;
}

int traverse_hooks(const Tensor& tensor, visitproc visit, void* arg) {
  const Node* node = current_node(tensor);
  return node != nullptr ? traverse_node(*node, visit, arg) : 0;
}

Tensors optional_tensors(nb::handle sequence, std::string_view what) {
  check<ErrorKind::Type>(PyTuple_Check(sequence.ptr()) || PyList_Check(sequence.ptr()), what,
                         " must be a tuple of Tensors, not ", class_name(sequence));
  Tensors tensors;
  for (const nb::handle item : sequence) {
    check<ErrorKind::Type>(item.is_none() || is_tensor(item), what, " must hold Tensors, but item ", tensors.size(),
                           " is a ", class_name(item));
    tensors.push_back(item.is_none() ? Tensor() : tensor_of(item));
  }
  return tensors;
}

namespace {

const Part part([](nb::module_& /*module*/) {
  add_method("register_hook", register_hook, nb::arg("hook"),
             "Calls hook(grad) with each gradient of this tensor. It may return a replacement.");
  add_method("register_post_accumulate_grad_hook", register_post_accumulate_grad_hook, nb::arg("hook"),
             "Calls hook(tensor) each time that a backward pass has updated this leaf's grad.");
});

}  // namespace
}  // namespace rushlight::python
