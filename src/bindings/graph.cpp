#include "bindings/graph.h"

#include <unordered_map>

#include "bindings/casters.h"
#include "bindings/function.h"
#include "bindings/hooks.h"

namespace rushlight::python {
namespace {

// Never destroyed, because objects can end after the library's static data has.
auto& live_objects = *new std::unordered_map<const Node*, PyObject*>;

struct NodeObject {
  explicit NodeObject(Ref<Node> held) : node(std::move(held)) {}
  NodeObject(const NodeObject&) = delete;
  NodeObject& operator=(const NodeObject&) = delete;
  ~NodeObject() { live_objects.erase(node.get()); }

  Ref<Node> node;
};

nb::handle class_named(const std::string& name) {
  static auto& classes = *new std::unordered_map<std::string, nb::handle>;
  nb::handle& type = classes[name];
  if (!type.is_valid()) {
    const nb::handle base = nb::type<NodeObject>();
    nb::dict members;
    members["__module__"] = "builtins";  // which repr leaves out
    members["__slots__"] = nb::tuple();
    type = base.type()(name, nb::make_tuple(base), members).release();
  }
  return type;
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  return nb::inst_ready(self) ? traverse_node(*nb::inst_ptr<NodeObject>(self)->node, visit, arg) : 0;
}

nb::tuple next_functions(const NodeObject& self) {
  nb::list pairs;
  for (const Edge& edge : self.node->edges) pairs.append(nb::make_tuple(to_python(edge.node), edge.output));
  return nb::tuple(pairs);
}

nb::object missing_attribute(const NodeObject& self, const char* name) {
  const Node& node = *self.node;
  if (node.is_leaf() && std::string_view(name) == "variable") {
    return to_python(Tensor(Ref<TensorImpl>::share(node.outputs[0].keeper)));
  }
  if (const nb::handle context = function_context(node)) return context.attr(name);
  throw nb::attribute_error(text("'", node.name(), "' object has no attribute '", name, "'").c_str());
}

}  // namespace

nb::object to_python(const Ref<Node>& node) {
  if (!node) return nb::none();
  const auto found = live_objects.find(node.get());
  if (found != live_objects.end() && Py_REFCNT(found->second) > 0) return nb::borrow(found->second);
  nb::object object = nb::inst_alloc(class_named(node->name()));
  new (nb::inst_ptr<NodeObject>(object)) NodeObject(node);
  nb::inst_mark_ready(object);
  live_objects[node.get()] = object.ptr();
  return object;
}

namespace {

const Part part([](nb::module_& module) {
  static auto slots = std::to_array<PyType_Slot>({{Py_tp_traverse, reinterpret_cast<void*>(traverse)}, {}});
  nb::class_<NodeObject>(module, "_Node", nb::type_slots(slots.data()),
                         "One step of a recorded computation. That of a leaf has the leaf as `variable`, and that of a "
                         "custom Function has the attributes of its ctx.")
      .def("name", [](const NodeObject& self) { return self.node->name(); })
      .def_prop_ro("next_functions", next_functions,
                   "For each input, the node that made it and the number of that node's output.")
      .def(
          "register_prehook",
          [](const NodeObject& self, const nb::callable& hook) {
            return add_hook(self.node->before, HookKind::BeforeNode, hook);
          },
          nb::arg("fn"), "Calls fn(grad_outputs) before this node runs. It may return replacements.")
      .def(
          "register_hook",
          [](const NodeObject& self, const nb::callable& hook) {
            return add_hook(self.node->after, HookKind::AfterNode, hook);
          },
          nb::arg("fn"), "Calls fn(grad_inputs, grad_outputs) after this node runs. It may return new grad_inputs.")
      .def("__getattr__", missing_attribute);
});

}  // namespace
}  // namespace rushlight::python
