// The properties and methods of a tensor that describe it, rather than compute with it.
#include "bindings/arguments.h"
#include "bindings/casters.h"
#include "bindings/graph.h"
#include "bindings/size.h"
#include "core/access.h"
#include "core/host.h"
#include "core/observer.h"
#include "dispatch/history.h"
#include "dispatch/sparse.h"
#include "io/bytes.h"
#include "ops/complex.h"
#include "ops/views.h"

namespace rushlight::python {
namespace {

nb::object box(nb::object value) { return value; }
nb::object box(bool value) { return nb::bool_(value); }
nb::object box(int64_t value) { return nb::int_(value); }
template <class T>
nb::object box(T value) {
  return to_python(std::move(value));
}

/// A CPython getter, or a method without arguments, from a captureless lambda that takes the tensor.
template <class Unused, class Read>
PyObject* read(PyObject* self, Unused* /*unused*/) {
  return guarded([&] { return box(Read()(tensor_of(self))).release().ptr(); });
}

template <class Read>
PyGetSetDef property(const char* name, const char* doc, Read /*read*/, setter write = nullptr) {
  return {name, read<void, Read>, write, doc, nullptr};
}

template <class Read>
PyMethodDef method(const char* name, const char* doc, Read /*read*/) {
  return {name, read<PyObject, Read>, METH_NOARGS, doc};
}

/// The tensor itself, for members that are about its memory.
Tensor strided(const Tensor& tensor, const char* member) {
  check_is_strided(tensor, member);
  return tensor;
}

/// `size` and `stride`: all dimensions, or the one that `dim` names.
template <Ints (Tensor::*Values)() const, nb::object (*MakeTuple)(Ints)>
PyObject* by_dimension(PyObject* self, PyObject* const* arguments, Py_ssize_t count, PyObject* keywords) {
  return guarded([&] {
    if constexpr (Values == &Tensor::strides) check_is_strided(tensor_of(self), "stride");
    const Ints values = (tensor_of(self).*Values)();
    const int64_t given = count + (keywords != nullptr ? PyTuple_GET_SIZE(keywords) : 0);
    const auto is_named = [&](const char* name) {
      return PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, 0), name) == 0;
    };
    check<ErrorKind::Type>(given <= 1 && (given == count || is_named("dim") || is_named("axis")),
                           "expected at most one argument, dim");
    if (given == 0 || arguments[0] == Py_None) return MakeTuple(values).release().ptr();
    const std::optional<int64_t> dim = as_integer(arguments[0]);
    if (!dim) fail<ErrorKind::Type>("dim must be an int, not ", class_name(arguments[0]));
    check<ErrorKind::Index>(!values.empty(), "dimension ", *dim, " was asked for, but the tensor has no dimensions");
    return PyLong_FromLongLong(values[wrap_dim(*dim, values.size())]);
  });
}

template <class Function>
PyMethodDef fast_method(const char* name, const char* doc, Function* function) {
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function)), METH_FASTCALL | METH_KEYWORDS,
          doc};
}

PyObject* require_grad(PyObject* self, PyObject* const* arguments, Py_ssize_t count, PyObject* keywords) {
  return guarded([&] {
    const int64_t given = count + (keywords != nullptr ? PyTuple_GET_SIZE(keywords) : 0);
    check<ErrorKind::Type>(given <= 1 && (given == count || PyUnicode_CompareWithASCIIString(
                                                                PyTuple_GET_ITEM(keywords, 0), "requires_grad") == 0),
                           "requires_grad_: expected at most one argument, requires_grad");
    if (given == 1 && !PyBool_Check(arguments[0]))
      fail<ErrorKind::Type>("requires_grad_: expected a bool, but got ", class_name(arguments[0]));
    set_requires_grad(tensor_of(self), given == 0 || arguments[0] == Py_True);
    return Py_NewRef(self);
  });
}

int assign_requires_grad(PyObject* self, PyObject* value, void* /*closure*/) {
  return guarded([&] {
    check(value != nullptr && PyBool_Check(value), "requires_grad must be a bool");
    check(is_leaf(tensor_of(self)), "requires_grad can only be set on leaf tensors. Use detach() to get one.");
    set_requires_grad(tensor_of(self), value == Py_True);
    return 0;
  });
}

int assign_grad(PyObject* self, PyObject* value, void* /*closure*/) {
  return guarded([&] {
    const bool clears = value == nullptr || value == Py_None;
    if (!clears && !is_tensor(value)) fail<ErrorKind::Type>("grad must be a Tensor or None, not ", class_name(value));
    set_grad(tensor_of(self), clears ? Tensor() : tensor_of(value));
    return 0;
  });
}

int assign_data(PyObject* self, PyObject* value, void* /*closure*/) {
  return guarded([&] {
    check<ErrorKind::Type>(value != nullptr && is_tensor(value), "data must be a Tensor");
    set_data(tensor_of(self), tensor_of(value));
    return 0;
  });
}

template <const Op& Part>
int assign_part(PyObject* self, PyObject* value, void* /*closure*/) {
  return guarded([&] {
    check<ErrorKind::Type>(value != nullptr, "a tensor's ", Part.name(), " part cannot be deleted");
    return PyObject_SetItem(to_python(Part(tensor_of(self))).ptr(), Py_Ellipsis, value);
  });
}

Tensor read_grad(const Tensor& tensor) {
  Tensor grad = grad_of(tensor);
  if (!grad.defined() && !is_leaf(tensor) && !retains_grad(tensor)) {
    warn(
        "The .grad attribute of a Tensor that is not a leaf Tensor is not filled by backward(). To keep its gradient, "
        "call retain_grad() on it first.");
  }
  return grad;
}

nb::object read_grad_fn(const Tensor& tensor) {
  // The node may be given hooks that refer to this tensor.
  track_for_cycles(to_python(tensor));
  return to_python(grad_fn(tensor));
}

nb::object nested_list(const Tensor& tensor, const Access& access, const std::byte* first, int64_t dim) {
  if (dim == tensor.dim()) return number_to_python(Scalar::load(first, tensor.dtype()));
  nb::object list = owned(PyList_New(tensor.sizes()[dim]));
  const int64_t step = access.strides()[dim] * tensor.itemsize();
  const auto fill = [&, length = tensor.sizes()[dim]](const auto& item_at) {
    for (int64_t i = 0; i < length; ++i) PyList_SET_ITEM(list.ptr(), i, item_at(first + i * step).release().ptr());
  };
  const bool is_innermost = dim == tensor.dim() - 1;
  if (is_innermost && tensor.dtype() == DType::Float32) {
    fill([](const std::byte* at) { return owned(PyFloat_FromDouble(*reinterpret_cast<const float*>(at))); });
  } else if (is_innermost && tensor.dtype() == DType::Int64) {
    fill([](const std::byte* at) { return owned(PyLong_FromLongLong(*reinterpret_cast<const int64_t*>(at))); });
  } else {
    fill([&](const std::byte* at) { return nested_list(tensor, access, at, dim + 1); });
  }
  return list;
}

Tensor reversed_dims(const Tensor& tensor) {
  Dims order;
  for (int64_t dim = tensor.dim() - 1; dim >= 0; --dim) order.push_back(dim);
  return ops::permute(tensor, order);
}

Tensor matrix_transpose(const Tensor& tensor) {
  if (tensor.dim() == 0) return tensor;
  check(tensor.dim() >= 2, "mT needs a matrix or a batch of them, but the shape is ", tensor.sizes());
  return ops::transpose(tensor, -2, -1);
}

Tensor hermitian(const Tensor& tensor) {
  check(tensor.dim() == 2 || tensor.dim() == 0, "H needs a matrix, but the shape is ", tensor.sizes(),
        ". For a batch, use mH.");
  return ops::adjoint(tensor);
}

void add_description() {
  using T = const Tensor&;
  static std::array properties{
      property("shape", "The size of each dimension.", [](T t) { return make_size(t.sizes()); }),
      property("ndim", "The number of dimensions.", [](T t) { return t.dim(); }),
      property("dtype", "The type of the elements.", [](T t) { return t.dtype(); }),
      property("device", "Where the elements are.", [](T t) { return t.device(); }),
      property("layout", "How the elements are stored.", [](T t) { return to_python(t.sparsity()); }),
      property("itemsize", "The bytes of one element.", [](T t) { return t.itemsize(); }),
      property("nbytes", "The bytes of all elements.", [](T t) { return strided(t, "nbytes").numel() * t.itemsize(); }),
      property("is_cpu", nullptr, [](T t) { return t.device().type == DeviceType::CPU; }),
      property("is_cuda", nullptr, [](T t) { return t.device().type == DeviceType::CUDA; }),
      property("is_meta", nullptr, [](T t) { return t.device().type == DeviceType::Meta; }),
      property(
          "real", "The real part, which for a real dtype is the tensor itself.", [](T t) { return ops::real(t); },
          assign_part<ops::real>),
      property(
          "imag", "A view of the imaginary part of a complex tensor.", [](T t) { return ops::imag(t); },
          assign_part<ops::imag>),
      property("H", "The conjugate transpose of a matrix.", [](T t) { return hermitian(t); }),
      property("mH", "The conjugate, with the last two dimensions swapped.", [](T t) { return ops::adjoint(t); }),
      property("T", "A view with the dimensions reversed.", [](T t) { return reversed_dims(t); }),
      property("mT", "A view with the last two dimensions swapped.", [](T t) { return matrix_transpose(t); }),
      property(
          "requires_grad", "Whether operations on this tensor are recorded.", [](T t) { return t.requires_grad(); },
          assign_requires_grad),
      property(
          "grad", "The gradient that backward passes have accumulated, or None.", [](T t) { return read_grad(t); },
          assign_grad),
      property(
          "data", "The same memory, with writes that autograd does not see.", [](T t) { return data_of(t); },
          assign_data),
      property("is_leaf", "Whether no recorded operation made this tensor.", [](T t) { return is_leaf(t); }),
      property("grad_fn", "The node of the recorded operation that made this tensor, or None.",
               [](T t) { return read_grad_fn(t); }),
      property("output_nr", "Which output of grad_fn this tensor is.",
               [](T t) { return int64_t{gradient_edge(t).output}; }),
      property("retains_grad", "Whether retain_grad() was called.", [](T t) { return retains_grad(t); }),
      property("_base", nullptr, [](T t) { return Tensor(t.impl()->base); }),
      property("_version", nullptr, [](T t) { return int64_t{t.version()}; }),
  };
  static std::array methods{
      fast_method("size", "The shape, or the size of one dimension.", by_dimension<&Tensor::sizes, make_size>),
      fast_method("stride", "The strides in elements, or the stride of one dimension.",
                  by_dimension<&Tensor::strides, make_int_tuple>),
      fast_method("requires_grad_", "Sets whether operations on this tensor are recorded, and returns it.",
                  require_grad),
      method("dim", "The number of dimensions.", [](T t) { return t.dim(); }),
      method("ndimension", "The number of dimensions.", [](T t) { return t.dim(); }),
      method("numel", "The number of elements.", [](T t) { return t.numel(); }),
      method("nelement", "The number of elements.", [](T t) { return t.numel(); }),
      method("element_size", "The bytes of one element.", [](T t) { return t.itemsize(); }),
      method("storage_offset", "The index of the first element in the storage.",
             [](T t) { return strided(t, "storage_offset").offset(); }),
      method("is_floating_point", "Whether the dtype is a floating-point type.",
             [](T t) { return is_floating(t.dtype()); }),
      method("is_complex", "Whether the dtype is a complex type.", [](T t) { return is_complex(t.dtype()); }),
      method("__complex__", nullptr,
             [](T t) {
               return number_to_python(Scalar::complex(t.item().real().to<double>(), t.item().imag().to<double>()));
             }),
      method("is_signed", "Whether the dtype has negative values.", [](T t) { return info(t.dtype()).is_signed; }),
      method("get_device", "The index of the tensor's GPU, or -1.", [](T t) { return int64_t{t.device().index}; }),
      method("item", "The value of a tensor with one element, as a Python number.",
             [](T t) {
               // No operator, but it is where a program waits for a GPU or a compiled graph.
               const Span span(SpanKind::Operator, "aten::item");
               return number_to_python(strided(t, "item").item());
             }),
      method("tolist", "The elements as nested lists of Python numbers.",
             [](T t) {
               const Tensor values = io::on_host(strided(t, "tolist"));
               const Access access = Access::read(values);
               return nested_list(values, access, access.data(), 0);
             }),
      method("data_ptr", "The address of the first element.",
             [](T t) {
               check_is_strided(t, "data_ptr");
               if (t.numel() == 0 || t.device().type == DeviceType::Meta) return int64_t{0};
               return reinterpret_cast<int64_t>(t.storage().expose()) + t.offset() * t.itemsize();
             }),
  };
  add_properties(properties);
  add_methods(methods);
}

const Part part([](nb::module_& /*module*/) {
  add_description();
  add_method(
      "is_contiguous",
      [](const Tensor& self, nb::handle memory_format) {
        const std::optional<MemoryFormat> format =
            memory_format.is_none() ? MemoryFormat::Contiguous : as_memory_format(memory_format);
        if (!format)
          fail<ErrorKind::Type>("is_contiguous: expected a memory_format, but got ", class_name(memory_format));
        return self.is_contiguous(*format);
      },
      nb::arg("memory_format") = nb::none(), "Whether the strides put the elements in the given order, with no gaps.");
});

}  // namespace
}  // namespace rushlight::python
