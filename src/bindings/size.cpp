#include "bindings/size.h"

#include <array>

namespace rushlight::python {
namespace {

PyTypeObject* size_type = nullptr;

nb::object filled(PyObject* new_tuple, Ints values) {
  nb::object tuple = owned(new_tuple);
  for (int64_t i = 0; i < values.size(); ++i)
    PyTuple_SET_ITEM(new_tuple, i, owned(PyLong_FromLongLong(values[i])).release().ptr());
  return tuple;
}

Dims integers_of(nb::handle iterable) {
  Dims values;
  for (const nb::handle item : iterable) {
    check<ErrorKind::Type>(PyIndex_Check(item.ptr()) != 0, "Size takes integers, but item ", values.size(), " is a ",
                           class_name(item));
    values.push_back(PyLong_AsLongLong(item.ptr()));
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
  }
  return values;
}

/// Tuples of integers that come from a `Size` are one too.
PyObject* as_size(PyObject* result) {
  if (result == nullptr || !PyTuple_Check(result)) return result;
  return guarded([&] {
    nb::object tuple = nb::steal(result);
    for (const nb::handle item : tuple) {
      if (!PyLong_Check(item.ptr())) return tuple.release().ptr();
    }
    return make_size(integers_of(tuple)).release().ptr();
  });
}

PyObject* construct(PyTypeObject* /*type*/, PyObject* args, PyObject* keywords) {
  return guarded([&] {
    check<ErrorKind::Type>(PyTuple_GET_SIZE(args) <= 1 && (keywords == nullptr || PyDict_Size(keywords) == 0),
                           "Size takes one iterable of integers");
    return make_size(PyTuple_GET_SIZE(args) == 0 ? Dims() : integers_of(PyTuple_GET_ITEM(args, 0))).release().ptr();
  });
}

PyObject* represent(PyObject* self) {
  return guarded([&] { return PyUnicode_FromString(text("rushlight.Size(", integers_of(self), ")").c_str()); });
}

PyObject* subscript(PyObject* self, PyObject* key) {
  return as_size(PyTuple_Type.tp_as_mapping->mp_subscript(self, key));
}

PyObject* concatenate(PyObject* a, PyObject* b) {
  if (!PyTuple_Check(a) || !PyTuple_Check(b)) Py_RETURN_NOTIMPLEMENTED;
  return as_size(PyTuple_Type.tp_as_sequence->sq_concat(a, b));
}

PyObject* repeat(PyObject* self, Py_ssize_t count) {
  return as_size(PyTuple_Type.tp_as_sequence->sq_repeat(self, count));
}

PyObject* numel(PyObject* self, PyObject* /*unused*/) {
  return guarded([&] { return PyLong_FromLongLong(checked_numel(integers_of(self))); });
}

}  // namespace

nb::object make_size(Ints sizes) {
  if constexpr (PY_VERSION_HEX < 0x030E0000) {
    return filled(size_type->tp_alloc(size_type, sizes.size()), sizes);
  } else {
    // Through tuple's own constructor, because these Pythons keep more than the items in a tuple.
    const nb::object items = make_int_tuple(sizes);
    return owned(PyTuple_Type.tp_new(size_type, nb::make_tuple(items).ptr(), nullptr));
  }
}

nb::object make_int_tuple(Ints values) { return filled(PyTuple_New(values.size()), values); }

bool is_size(nb::handle object) { return Py_TYPE(object.ptr()) == size_type; }

void bind_size(nb::module_& module) {
  static auto methods = std::to_array<PyMethodDef>(
      {{"numel", numel, METH_NOARGS, "The number of elements in a tensor of this shape."}, {}});
  static auto slots = std::to_array<PyType_Slot>({
      {Py_tp_doc, const_cast<char*>("The shape of a tensor: a tuple of integers.")},
      {Py_tp_new, reinterpret_cast<void*>(construct)},
      {Py_tp_repr, reinterpret_cast<void*>(represent)},
      {Py_tp_methods, methods.data()},
      {Py_mp_subscript, reinterpret_cast<void*>(subscript)},
      {Py_nb_add, reinterpret_cast<void*>(concatenate)},
      {Py_sq_repeat, reinterpret_cast<void*>(repeat)},
      {},
  });
  static PyType_Spec spec{"rushlight.Size", 0, 0, Py_TPFLAGS_DEFAULT, slots.data()};
  const nb::object type = owned(PyType_FromSpecWithBases(&spec, reinterpret_cast<PyObject*>(&PyTuple_Type)));
  size_type = reinterpret_cast<PyTypeObject*>(type.ptr());
  module.attr("Size") = type;
}

}  // namespace rushlight::python
