// Every operator record as a Python function and a Tensor method, with its in-place and `out=` forms.
#include "bindings/operators.h"

#include <structmember.h>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "api/by_name.h"
#include "bindings/callables.h"
#include "bindings/overrides.h"
#include "bindings/pinning.h"
#include "dispatch/call.h"
#include "dispatch/history.h"
#include "ops/sparse/entries.h"

namespace rushlight::python {
namespace {

/// The overloads that answer to one name.
struct OverloadSet {
  std::string name;
  bool is_in_place = false;
  std::vector<Overload> overloads;
};

struct OperatorObject {
  PyObject head;
  vectorcallfunc vectorcall;
  const OverloadSet* set;
};

using Namespace = std::map<std::string, OverloadSet>;

PyTypeObject* function_type = nullptr;
PyTypeObject* method_type = nullptr;
PyObject* ops_module = nullptr;
PyObject* return_types_module = nullptr;

const OverloadSet& set_of(PyObject* self) { return *reinterpret_cast<OperatorObject*>(self)->set; }

/// Made on first use, to keep the import short.
PyTypeObject* named_tuple_type(const Op& op) {
  static std::unordered_map<const Op*, PyTypeObject*> types;
  PyTypeObject*& type = types[&op];
  if (type != nullptr) return type;
  const auto lasting = [](const std::string& name) { return PyUnicode_AsUTF8(nb::str(name.c_str()).release().ptr()); };
  std::vector<PyStructSequence_Field> fields;
  for (const std::string_view name : op.schema().result_names) fields.push_back({lasting(std::string(name)), nullptr});
  const auto count = static_cast<int>(fields.size());
  fields.push_back({});
  PyStructSequence_Desc description{lasting(text("rushlight.return_types.", op.name())), nullptr, fields.data(), count};
  type = PyStructSequence_NewType(&description);
  if (type == nullptr) throw nb::python_error();
  nb::setattr(return_types_module, nb::str(op.name().data(), op.name().size()), reinterpret_cast<PyObject*>(type));
  return type;
}

nb::object present(const Op& op, Tensors results) {
  switch (op.schema().result_form) {
    case ResultForm::Tensor: return to_python(std::move(results[0]));
    case ResultForm::Tuple: return to_python(results);
    case ResultForm::Bool: return nb::bool_(results[0].item().to<bool>());
    case ResultForm::None: return nb::none();
    case ResultForm::NamedTuple: break;
  }
  nb::object tuple = owned(PyStructSequence_New(named_tuple_type(op)));
  for (int64_t i = 0; i < results.size(); ++i)
    PyStructSequence_SetItem(tuple.ptr(), i, to_python(results[i]).release().ptr());
  return tuple;
}

Tensors output_tensors(nb::handle out) {
  if (is_tensor(out)) return {tensor_of(out)};
  check<ErrorKind::Type>(PyTuple_Check(out.ptr()) || PyList_Check(out.ptr()),
                         "out must be a Tensor or a tuple of them, not ", class_name(out));
  Tensors tensors;
  for (const nb::handle item : out) {
    check<ErrorKind::Type>(is_tensor(item), "out must hold Tensors, not ", class_name(item));
    tensors.push_back(tensor_of(item));
  }
  return tensors;
}

/// What `zeros` and its like give for a sparse layout.
Tensor without_entries(const Op& op, const Arguments& arguments, Sparsity layout) {
  check<ErrorKind::NotImplemented>(!arguments.out().is_valid(), "out cannot be combined with a sparse layout");
  Values values(arguments.values());
  Value& device = values[op.schema().find("device")];
  const Tensor source = values[0].is_tensor() ? values[0].tensor() : Tensor();
  const Device place = device.as<std::optional<Device>>().value_or(source.defined() ? source.device() : Device());
  check<ErrorKind::NotImplemented>(place == Device(), "sparse tensors can only be on the cpu, but got ", place);
  // Only the shape and the dtype are wanted, as the dense tensor might not fit in memory.
  if (!source.defined() || !source.is_sparse()) device = Device{DeviceType::Meta};
  Tensor model = call(op, values)[0];
  if (model.sparsity() == layout) return model;
  check(layout == Sparsity::Coo || model.dim() == 2, "sparse_csr needs 2 dimensions, but got ", model.sizes());
  return ops::sparse_zeros(layout, model.sizes(), model.dim(), model.dtype());
}

[[gnu::noinline]] nb::object run_in_any_form(const OverloadSet& set, const Op& op, const Arguments& arguments) {
  if (set.is_in_place) {
    check<ErrorKind::Type>(arguments.values()[0].is_tensor() && !arguments.out().is_valid(),
                           "expected a Tensor to change, and no out");
    call_in_place(op, arguments.values());
    return to_python(arguments.values()[0].tensor());
  }
  const std::optional<Sparsity> layout = arguments.sparse_layout();
  Tensors results = layout                       ? Tensors{without_entries(op, arguments, *layout)}
                    : arguments.out().is_valid() ? output_tensors(arguments.out())
                                                 : call(op, arguments.values());
  if (arguments.out().is_valid()) api::call_into(op, arguments.values(), results);
  if (arguments.pins_memory()) {
    check(!arguments.out().is_valid(), "pin_memory=True cannot be combined with out");
    results[0] = pinned_copy(results[0]);
  }
  if (arguments.requires_grad()) set_requires_grad(results[0], true);
  return present(op, std::move(results));
}

nb::object dispatch(const OverloadSet& set, const PythonCall& call) {
  Arguments arguments;
  for (const Overload& overload : set.overloads) {
    if (!arguments.match(overload, call)) continue;
    const Op& op = *overload.op;
    // Only keywords can ask for `out`, a layout or a gradient.
    const bool is_plain =
        call.keyword_names == nullptr && !set.is_in_place && op.schema().result_form == ResultForm::Tensor;
    return is_plain ? to_python(std::move(rushlight::call(op, arguments.values())[0]))
                    : run_in_any_form(set, op, arguments);
  }
  return {};
}

[[noreturn]] void complain(const OverloadSet& set, const PythonCall& call) {
  std::string message = set.overloads.size() > 1 ? "the arguments fit none of these forms" : "";
  for (const Overload& overload : set.overloads) {
    std::string reason;
    Arguments().match(overload, call, &reason);
    message += set.overloads.size() > 1 ? text("\n  ", overload.op->signature, ": ", reason) : reason;
  }
  fail<ErrorKind::Type>(message);
}

PyObject* vectorcall(PyObject* self, PyObject* const* arguments, size_t count, PyObject* keyword_names) {
  const OverloadSet& set = set_of(self);
  const auto body = [&] {
    const PythonCall call{arguments, PyVectorcall_NARGS(count), keyword_names};
    if (is_diverted(call)) [[unlikely]]
      return divert(self, call).release().ptr();
    nb::object result = dispatch(set, call);
    if (!result.is_valid()) complain(set, call);
    return result.release().ptr();
  };
  return guarded(body, set.name);
}

PyObject* get_name(PyObject* self, void* /*closure*/) { return PyUnicode_FromString(set_of(self).name.c_str()); }

PyObject* get_doc(PyObject* self, void* /*closure*/) {
  const OverloadSet& set = set_of(self);
  std::string doc;
  for (const Overload& overload : set.overloads) {
    const Op& op = *overload.op;
    doc += text(set.name, op.signature + op.name().size(), "\n", *op.doc != '\0' ? text("    ", op.doc, "\n") : "");
  }
  if (set.is_in_place) doc += "\nThe result is written to the tensor itself, which is returned.\n";
  return PyUnicode_FromString(doc.c_str());
}

PyObject* get_signatures(PyObject* self, void* /*closure*/) {
  return guarded([&] {
    nb::list signatures;
    for (const Overload& overload : set_of(self).overloads)
      signatures.append(
          nb::make_tuple(overload.op->signature, overload.op->has(Factory), overload.op->has(View | MethodOnly)));
    return signatures.release().ptr();
  });
}

PyObject* represent(PyObject* self) {
  return PyUnicode_FromFormat("<rushlight operator %s>", set_of(self).name.c_str());
}

/// Pickled, like any function, by where it can be found.
PyObject* reduce(PyObject* self, PyObject* /*unused*/) {
  return guarded([&] {
    const char* owner = Py_TYPE(self) == method_type ? "rushlight:Tensor." : "rushlight._C:ops.";
    std::string name = set_of(self).name;
    if (const size_t colons = name.find("::"); colons != std::string::npos) {
      owner = "rushlight.ops:";
      name = text(name.substr(0, colons), ".", name.substr(colons + 2));
    }
    return reduce_by_name(nb::str(text(owner, name).c_str())).release().ptr();
  });
}

PyTypeObject* make_type(const char* name, bool is_method) {
  static auto members = std::to_array<PyMemberDef>(
      {{"__vectorcalloffset__", T_PYSSIZET, offsetof(OperatorObject, vectorcall), READONLY, nullptr}, {}});
  static auto methods = std::to_array<PyMethodDef>({{"__reduce__", reduce, METH_NOARGS, nullptr}, {}});
  static auto properties = std::to_array<PyGetSetDef>({
      {"__name__", get_name, nullptr, nullptr, nullptr},
      {"__qualname__", get_name, nullptr, nullptr, nullptr},
      {"__doc__", get_doc, nullptr, nullptr, nullptr},
      {"_signatures", get_signatures, nullptr,
       "For each overload: its signature, whether it is a factory, and whether it refuses out.", nullptr},
      {},
  });
  return make_callable_type(name, sizeof(OperatorObject), is_method,
                            {
                                {Py_tp_repr, reinterpret_cast<void*>(represent)},
                                {Py_tp_members, members.data()},
                                {Py_tp_methods, methods.data()},
                                {Py_tp_getset, properties.data()},
                            });
}

/// PyTorch offers in-place functions for most operators of one tensor; the others it has only as methods.
bool has_public_in_place_function(const Op& op, std::string_view name) {
  constexpr auto kExceptions =
      std::to_array<std::string_view>({"absolute", "bitwise_not", "cumprod", "cumsum", "digamma", "erfinv", "lgamma",
                                       "logical_not", "mvlgamma", "renorm", "sgn", "sign", "tril", "triu"});
  const auto is_required_tensor = [](const Parameter& parameter) {
    return parameter.takes_tensors() && !parameter.has_default();
  };
  return op.has(InPlace) && !op.has(MethodOnly | Internal | View) && std::ranges::count(kExceptions, name) == 0 &&
         std::ranges::count_if(op.schema().parameters, is_required_tensor) == 1;
}

void add_overload(Namespace& space, const Op& op, std::string_view name, bool is_in_place) {
  const std::string full_name = text(name, is_in_place ? "_" : "");
  OverloadSet& set = space[full_name];
  set.name = full_name;
  set.is_in_place = is_in_place;
  set.overloads.emplace_back(op);
}

nb::object make_callable(const OverloadSet& set, PyTypeObject* type) {
  auto* object = PyObject_New(OperatorObject, type);
  nb::object callable = owned(reinterpret_cast<PyObject*>(object));
  object->vectorcall = vectorcall;
  object->set = &set;
  return callable;
}

void publish(const Namespace& space, PyTypeObject* type, nb::handle owner) {
  for (const auto& [name, set] : space) owner.attr(name.c_str()) = make_callable(set, type);
}

}  // namespace

nb::handle python_operator(const char* name) { return nb::object(nb::handle(ops_module).attr(name)).release(); }

nb::object python_function(const Op& op) {
  // Python objects point into these until the process ends.
  static auto& functions = *new Namespace;
  const std::string name(op.name());
  if (!functions.contains(name)) add_overload(functions, op, name, false);
  return make_callable(functions[name], function_type);
}

nb::object try_call(nb::handle callable, std::initializer_list<PyObject*> arguments) {
  const OverloadSet& set = set_of(callable.ptr());
  try {
    return dispatch(set, {arguments.begin(), std::ssize(arguments), nullptr});
  } catch (Error& error) {
    error.blame(set.name);
    throw;
  }
}

void bind_operators(nb::module_& module) {
  // Python objects point into these until the process ends.
  static auto& functions = *new Namespace;
  static auto& methods = *new Namespace;
  nb::list public_names;
  for (const Op* op : all_ops()) {
    const std::vector<Parameter>& parameters = op->schema().parameters;
    const bool is_method =
        !op->has(FunctionOnly | Internal) && !parameters.empty() && parameters[0].type <= ParameterType::Operand;
    std::vector<std::string_view> names = split_trimmed(op->aliases, ',');
    names.push_back(op->name());
    for (const std::string_view name : names) {
      if (!op->has(InPlaceOnly | MethodOnly)) add_overload(functions, *op, name, false);
      if (!op->has(InPlaceOnly | MethodOnly | Internal)) public_names.append(nb::str(name.data(), name.size()));
      if (has_public_in_place_function(*op, name)) public_names.append(text(name, "_").c_str());
      if (!op->has(InPlaceOnly) && is_method) add_overload(methods, *op, name, false);
      if (op->has(InPlace | InPlaceOnly)) add_overload(functions, *op, name, true);
      if (op->has(InPlace | InPlaceOnly) && is_method) add_overload(methods, *op, name, true);
    }
  }
  function_type = make_type("rushlight._C.Operator", false);
  method_type = make_type("rushlight._C.OperatorMethod", true);

  nb::module_ ops = module.def_submodule("ops", "Every operator as a function. `__all__` names the public ones.");
  publish(functions, function_type, ops);
  publish(methods, method_type, reinterpret_cast<PyObject*>(tensor_type));
  ops.attr("__all__") = public_names;
  ops_module = ops.release().ptr();

  nb::module_ return_types = module.def_submodule("return_types", "The named tuples that operators return.");
  return_types.def("__getattr__", [](const char* name) {
    for (const Op* op : all_ops()) {
      if (op->name() == name && op->schema().result_form == ResultForm::NamedTuple)
        return nb::borrow(reinterpret_cast<PyObject*>(named_tuple_type(*op)));
    }
    throw nb::attribute_error(text("no operator named '", name, "' returns a named tuple").c_str());
  });
  return_types_module = return_types.release().ptr();
}

}  // namespace rushlight::python
