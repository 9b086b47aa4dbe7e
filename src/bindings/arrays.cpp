#include "bindings/arrays.h"

#include <algorithm>
#include <bit>

#include "bindings/casters.h"
#include "bindings/exchange.h"
#include "dispatch/modes.h"
#include "io/bytes.h"
#include "ops/copy.h"

namespace rushlight::python {
namespace {

static_assert(std::endian::native == std::endian::little);

bool inherits_from(nb::handle object, std::string_view name) {
  for (const PyTypeObject* type = Py_TYPE(object.ptr()); type != nullptr; type = type->tp_base) {
    if (type->tp_name == name) return true;
  }
  return false;
}

/// From a format of the `struct` module, whatever its byte order.
std::optional<DType> dtype_of_buffer(const Py_buffer& buffer) {
  std::string_view format = buffer.format;
  format.remove_prefix(std::min(format.find_first_not_of("@=<>!"), format.size()));
  const auto is_one_of = [&](std::string_view codes) {
    return format.size() == 1 && codes.find(format) != std::string_view::npos;
  };
  const auto of_same_size = [&](std::initializer_list<DType> dtypes) {
    const auto* found = std::ranges::find(dtypes, buffer.itemsize, itemsize);
    return found != dtypes.end() ? std::optional(*found) : std::nullopt;
  };
  using enum DType;
  if (format == "Zf" || format == "Zd") return of_same_size({Complex64, Complex128});
  if (is_one_of("efd")) return of_same_size({Float16, Float32, Float64});
  if (is_one_of("bhilq")) return of_same_size({Int8, Int16, Int32, Int64});
  if (is_one_of("BHILQ")) return of_same_size({UInt8, UInt16, UInt32, UInt64});
  return is_one_of("?") ? std::optional(Bool) : std::nullopt;
}

/// A NumPy array or scalar, as the buffer protocol describes it.
struct Array : ForeignMemory {
  explicit Array(nb::handle array) {
    owner = nb::steal(PyMemoryView_FromObject(array.ptr()));
    // NumPy refuses to describe dates and a few other dtypes.
    if (!owner.is_valid()) PyErr_Clear();
    const Py_buffer* buffer = owner.is_valid() ? PyMemoryView_GET_BUFFER(owner.ptr()) : nullptr;
    const std::optional<DType> found = buffer != nullptr ? dtype_of_buffer(*buffer) : std::nullopt;
    if (!found) {
      fail<ErrorKind::Type>(
          "cannot convert an array of ", nb::repr(array.attr("dtype")).c_str(),
          " to a tensor: only bools, integers, and real and complex floats of up to double precision are supported");
    }
    data = buffer->buf;
    dtype = *found;
    is_read_only = buffer->readonly != 0;
    is_swapped = buffer->format[0] == '>' || buffer->format[0] == '!';
    for (int dim = 0; dim < buffer->ndim; ++dim) {
      sizes.push_back(buffer->shape[dim]);
      strides.push_back(buffer->strides[dim] / buffer->itemsize);
      has_odd_stride = has_odd_stride || (buffer->shape[dim] > 1 && buffer->strides[dim] % buffer->itemsize != 0);
    }
  }

  bool can_be_borrowed() const { return !is_swapped && !has_odd_stride && reversed_dim() < 0; }

  bool is_swapped = false;
  bool has_odd_stride = false;
};

nb::object to_numpy(const Tensor& tensor, bool force) {
  if (force && tensor.device().type == DeviceType::CUDA) return to_numpy(io::on_host(tensor), true);
  check<ErrorKind::Type>(tensor.device().type == DeviceType::CPU, "numpy: the tensor is on ", tensor.device(),
                         ", but NumPy needs it on the CPU. Use tensor.cpu().numpy().");
  check(force || !tensor.requires_grad() || !modes.grad_enabled,
        "numpy: the tensor requires grad. Use tensor.detach().numpy().");
  const DType dtype = tensor.dtype();
  check<ErrorKind::Type>(dtype != DType::BFloat16 && dtype != DType::Complex32, "numpy: NumPy has no ", dtype,
                         ". Convert with ", is_complex(dtype) ? "cfloat" : "float", "() first.");
  nb::object array = export_memory<nb::numpy>(tensor);
  // These arrive as `longlong`, whose elements are not instances of `numpy.int64`.
  return is_integer(dtype) && itemsize(dtype) == 8 ? array.attr("view")(info(dtype).name.data()) : array;
}

nb::object convert_to_array(const Tensor& tensor, nb::handle dtype, std::optional<bool> copy) {
  const nb::object array = to_numpy(tensor, false);
  nb::object result = array.attr("astype")(dtype.is_none() ? array.attr("dtype") : nb::borrow(dtype),
                                           nb::arg("copy") = copy.value_or(false));
  check<ErrorKind::Value>(copy.value_or(true) || result.is(array), "converting the tensor's dtype needs a copy");
  return result;
}

Tensor wrap_array(const Tensor& /*self*/, nb::handle array, nb::handle /*context*/, bool /*return_scalar*/) {
  const Tensor result = share_array(array);
  // PyTorch gives NumPy's bool results this dtype.
  return result.dtype() == DType::Bool ? ops::to_dtype(result, DType::UInt8) : result;
}

}  // namespace

bool is_numpy_array(nb::handle object) { return inherits_from(object, "numpy.ndarray"); }

std::optional<DType> numpy_scalar_dtype(nb::handle object) {
  const bool is_number = inherits_from(object, "numpy.inexact") || inherits_from(object, "numpy.integer") ||
                         inherits_from(object, "numpy.bool") || inherits_from(object, "numpy.bool_");
  return is_number ? std::optional(Array(object).dtype) : std::nullopt;
}

Tensor share_array(nb::handle array) {
  check<ErrorKind::Type>(is_numpy_array(array), "expected a NumPy array, but got ", class_name(array));
  const Array found(array);
  check<ErrorKind::Value>(!found.is_swapped,
                          "the array's byte order is not the machine's. Convert it with astype() first.");
  if (found.has_odd_stride) {
    fail<ErrorKind::Value>("the array's strides ", nb::repr(array.attr("strides")).c_str(),
                           " are not multiples of its element size. Make a copy of the array first.");
  }
  return found.share();
}

Tensor try_share_array(nb::handle array) {
  const Array found(array);
  return found.can_be_borrowed() && found.is_aligned() && !found.is_read_only ? found.borrow() : Tensor();
}

Tensor read_array(nb::handle array) {
  const Array found(array);
  if (found.can_be_borrowed()) return found.borrow();
  return Array(array.attr("astype")(array.attr("dtype").attr("newbyteorder")("="))).borrow();
}

Tensor copy_of_array(nb::handle array) { return ops::clone(read_array(array)); }

Tensor share_buffer(nb::handle buffer, DType dtype, int64_t count, int64_t offset) {
  check<ErrorKind::Value>(PyObject_CheckBuffer(buffer.ptr()) != 0, "frombuffer: a ", class_name(buffer),
                          " does not have the buffer protocol");
  const nb::object view = owned(PyMemoryView_FromObject(buffer.ptr()));
  const Py_buffer* bytes = PyMemoryView_GET_BUFFER(view.ptr());
  check<ErrorKind::Value>(PyBuffer_IsContiguous(bytes, 'C') != 0, "frombuffer: the buffer is not contiguous");
  check<ErrorKind::Value>(offset >= 0 && offset < bytes->len && count != 0, "frombuffer: a buffer of ", bytes->len,
                          " bytes with offset ", offset, " and count ", count, " has no elements");
  const int64_t remaining = bytes->len - offset;
  check<ErrorKind::Value>(count < 0 ? remaining % itemsize(dtype) == 0 : count <= remaining / itemsize(dtype),
                          "frombuffer: the ", remaining, " bytes after the offset do not hold ",
                          count < 0 ? "a whole number of" : text(count), " elements of ", dtype);
  return ForeignMemory{{.data = static_cast<std::byte*>(bytes->buf) + offset,
                        .sizes = {count < 0 ? remaining / itemsize(dtype) : count},
                        .strides = {1},
                        .dtype = dtype,
                        .is_read_only = bytes->readonly != 0},
                       view}
      .share();
}

namespace {

const Part part([](nb::module_& module) {
  module.def("from_numpy", share_array, nb::arg("ndarray").none(), "A tensor that shares a NumPy array's memory.");
  add_method("numpy", to_numpy, nb::kw_only(), nb::arg("force") = false,
             "A NumPy array that shares this tensor's memory. With force, the tensor may require gradients.");
  add_method("__array__", convert_to_array, nb::arg("dtype") = nb::none(), nb::arg("copy") = nb::none());
  add_method("__array_wrap__", wrap_array, nb::arg("array"), nb::arg("context") = nb::none(),
             nb::arg("return_scalar") = false);
  // Above ndarray's, so that `array * tensor` is left to the tensor.
  module.attr("Tensor").attr("__array_priority__") = 1000;
});

}  // namespace
}  // namespace rushlight::python
