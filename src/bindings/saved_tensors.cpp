// Python functions that decide how the graph keeps its saved tensors.
#include "bindings/casters.h"
#include "dispatch/history.h"
#include "dispatch/modes.h"
#include "ops/copy.h"

namespace rushlight::python {
namespace {

// The innermost hooks, as an owned tuple of the pack hook, the unpack hook, and the next such tuple or None.
constinit thread_local PyObject* innermost_hooks = nullptr;

class PackedByPython final : public PackedTensor {
 public:
  explicit PackedByPython(const Tensor& tensor) : form_(tensor.stand_in()) {
    const auto hooks = nb::borrow<nb::tuple>(innermost_hooks);
    const GradMode no_grad(false);
    nb::object packed = hooks[0](to_python(tensor));
    // The tensor's history may lead to the node that keeps this, and the collector could not see that cycle.
    if (is_tensor(packed) && tensor_of(packed).is(tensor) && !is_leaf(tensor)) packed = to_python(tensor.alias());
    unpack_hook_ = nb::object(hooks[1]).release();
    packed_ = packed.release();
  }
  ~PackedByPython() override {
    release_anywhere(packed_.ptr());
    release_anywhere(unpack_hook_.ptr());
  }

  Tensor unpack() const override {
    const GradMode no_grad(false);
    const nb::object result = unpack_hook_(packed_);
    check<ErrorKind::Type>(is_tensor(result), "an unpack hook must return a Tensor, but returned ", class_name(result));
    const Tensor& tensor = tensor_of(result);
    check(tensor.sizes() == form_.sizes(), "a tensor of shape ", form_.sizes(),
          " was saved, but the unpack hook returned one of shape ", tensor.sizes());
    return ops::to(tensor, form_.device(), form_.dtype()).alias();
  }

  bool shares_memory_with(const Tensor& tensor) const override {
    return is_tensor(packed_) && &tensor_of(packed_).storage() == &tensor.storage();
  }

 private:
  Tensor form_;
  nb::handle packed_;
  nb::handle unpack_hook_;
};

Ref<PackedTensor> pack(const Tensor& tensor) { return make_ref<PackedByPython>(tensor); }

void set_innermost(nb::handle hooks) {
  const nb::object old = nb::steal(innermost_hooks);
  innermost_hooks = hooks.is_none() ? nullptr : hooks.inc_ref().ptr();
  pack_saved_tensor = hooks.is_none() ? nullptr : pack;
}

void push_hooks(nb::handle pack_hook, nb::handle unpack_hook) {
  set_innermost(
      nb::make_tuple(pack_hook, unpack_hook, nb::handle(innermost_hooks != nullptr ? innermost_hooks : Py_None)));
}

void pop_hooks() {
  check(innermost_hooks != nullptr, "this thread has no saved_tensors_hooks to leave");
  set_innermost(PyTuple_GET_ITEM(innermost_hooks, 2));
}

const Part part([](nb::module_& module) {
  module.def("_push_saved_tensors_hooks", push_hooks);
  module.def("_pop_saved_tensors_hooks", pop_hooks);
});

}  // namespace
}  // namespace rushlight::python
