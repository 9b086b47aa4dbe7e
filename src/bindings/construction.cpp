// The functions and constructors that make a tensor from data.
#include "bindings/arguments.h"
#include "bindings/arrays.h"
#include "bindings/casters.h"
#include "bindings/dlpack.h"
#include "bindings/nested.h"
#include "bindings/pinning.h"
#include "bindings/size.h"
#include "bindings/storage.h"
#include "core/host.h"
#include "dispatch/history.h"
#include "ops/copy.h"
#include "ops/views.h"

namespace rushlight::python {
namespace {

using OptionalDType = std::optional<DType>;

/// Data stays where it is, unless the call or a default other than the CPU says otherwise.
Device place_for(const Tensor& data, DeviceArgument device) {
  const Device preferred = default_device();
  return device.value_or(preferred == Device() ? data.device() : preferred);
}

/// Undefined unless `data` is a tensor or a storage.
Tensor try_share_own(nb::handle data, OptionalDType dtype) {
  return is_tensor(data) ? tensor_of(data) : try_share_storage(data, dtype);
}

Tensor copy_of_data(nb::handle data, OptionalDType dtype, DeviceArgument device) {
  Tensor source = try_share_own(data, dtype);
  if (!source.defined() && is_numpy_array(data)) source = read_array(data);
  if (source.defined()) return ops::to_copy(source.alias(), dtype, place_for(source, device));
  Tensor result = read_nested(data, dtype);
  const Device place = place_for(result, device);
  return place == result.device() ? result : ops::to(result, place);
}

Tensor with_requires_grad(Tensor tensor, bool requires_grad) {
  if (requires_grad) set_requires_grad(tensor, true);
  return tensor;
}

Tensor make_tensor(nb::handle data, OptionalDType dtype, DeviceArgument device, bool requires_grad, bool pin_memory) {
  if (is_tensor(data)) warn("To copy construct from a tensor, prefer source.detach().clone().");
  Tensor copy = copy_of_data(data, dtype, device);
  return with_requires_grad(pin_memory ? pinned_copy(copy) : std::move(copy), requires_grad);
}

Tensor new_tensor(const Tensor& self, nb::handle data, OptionalDType dtype, DeviceArgument device, bool requires_grad,
                  bool pin_memory) {
  const nb::object place = to_python(device.value_or(self.device()));
  return make_tensor(data, dtype.value_or(self.dtype()), {place}, requires_grad, pin_memory);
}

/// Undefined unless `data` is a tensor, a storage, or an array that a tensor can share.
Tensor try_share(nb::handle data, OptionalDType dtype) {
  return is_numpy_array(data) ? try_share_array(data) : try_share_own(data, dtype);
}

Tensor as_tensor(nb::handle data, OptionalDType dtype, DeviceArgument device) {
  const Tensor shared = try_share(data, dtype);
  return shared.defined() ? ops::to(shared, place_for(shared, device), dtype) : copy_of_data(data, dtype, device);
}

Tensor as_array(nb::handle data, OptionalDType dtype, DeviceArgument device, std::optional<bool> copy,
                std::optional<bool> requires_grad) {
  Tensor shared = try_share(data, dtype);
  if (!shared.defined() && !is_numpy_array(data) && !numpy_scalar_dtype(data)) {
    if (has_dlpack(data)) {
      shared = share_dlpack(data);
    } else if (PyObject_CheckBuffer(data.ptr()) != 0) {
      shared = share_buffer(data, dtype.value_or(default_dtype()));
    }
  }
  if (!shared.defined()) {
    check<ErrorKind::Value>(copy.value_or(true), "asarray: copy=False, but a tensor cannot share the memory of this ",
                            class_name(data));
    return with_requires_grad(copy_of_data(data, dtype, device), requires_grad.value_or(false));
  }
  if (requires_grad == false && shared.requires_grad()) shared = shared.alias();
  Tensor result = ops::to(shared, place_for(shared, device), dtype, false, copy.value_or(false));
  check<ErrorKind::Value>(copy.value_or(true) || result.is(shared), "asarray: copy=False, but going from ",
                          shared.dtype(), " on ", shared.device(), " to ", result.dtype(), " on ", result.device(),
                          " needs a copy");
  return with_requires_grad(std::move(result), requires_grad.value_or(false));
}

/// Another tensor with the same memory, through which gradients flow.
Tensor same_view(const Tensor& tensor) {
  Dims order;
  for (int64_t dim = 0; dim < tensor.dim(); ++dim) order.push_back(dim);
  return ops::permute(tensor, order);
}

Dims sizes_of(nb::handle integers) {
  Dims sizes;
  for (const nb::handle item : integers) {
    const std::optional<int64_t> size = as_integer(item);
    check<ErrorKind::Type>(size.has_value(), "expected integer sizes or one sequence of data, but got a ",
                           class_name(item));
    sizes.push_back(*size);
  }
  return sizes;
}

/// `Tensor(...)`, `FloatTensor(...)` and `tensor.new(...)`, which take sizes, a `Size`, a sequence or a tensor.
/// Only `Tensor` has no dtype of its own. The result has no Python object yet.
Tensor construct(OptionalDType own_dtype, Device device, const nb::tuple& args, nb::handle keywords) {
  nb::handle size;
  if (keywords.is_valid()) {
    for (const auto [key, value] : nb::borrow<nb::dict>(keywords)) {
      const std::string name = nb::str(key).c_str();
      check<ErrorKind::Type>(name == "device" || (name == "size" && args.empty()), "this constructor has no argument '",
                             name, "'. Use tensor() or empty().");
      if (name == "size") size = value;
      if (name == "device") device = DeviceArgument{value}.value_or(device);
    }
  }
  const DType dtype = own_dtype.value_or(default_dtype());
  if (size.is_valid()) return Tensor::empty(sizes_of(size), dtype, device);
  if (args.empty()) return Tensor::empty({0}, dtype, device);
  const nb::handle first = args[0];
  if (args.size() == 1 && is_tensor(first)) {
    const Tensor& source = tensor_of(first);
    check<ErrorKind::Type>(!own_dtype || source.dtype() == dtype, "expected a tensor of dtype ", dtype, ", but got ",
                           source.dtype(), ". Use to() to convert it.");
    return same_view(source);
  }
  if (args.size() > 1 || PySequence_Check(first.ptr()) == 0) return Tensor::empty(sizes_of(args), dtype, device);
  if (is_size(first)) return Tensor::empty(sizes_of(first), dtype, device);
  return as_tensor(first, dtype, {to_python(device)});
}

}  // namespace

PyObject* construct_tensor(PyTypeObject* type, PyObject* args, PyObject* keywords) {
  return guarded([&] {
    Tensor tensor = construct({}, {}, nb::borrow<nb::tuple>(args), keywords);
    return make_instance(reinterpret_cast<PyObject*>(type), std::move(tensor)).release().ptr();
  });
}

namespace {

void bind_functions(nb::module_& module) {
  const auto data = nb::arg("data").none();
  const auto dtype = nb::arg("dtype") = nb::none();
  const auto device = nb::arg("device") = nb::none();
  const auto requires_grad = nb::arg("requires_grad") = false;
  const auto pin_memory = nb::arg("pin_memory") = false;
  module.def("tensor", make_tensor, data, nb::kw_only(), dtype, device, requires_grad, pin_memory,
             "A new tensor with a copy of the data: a number, nested sequences of numbers, or an array.");
  add_method("new_tensor", new_tensor, data, nb::kw_only(), dtype, device, requires_grad, pin_memory,
             "A new tensor with a copy of the data, and by default this tensor's dtype and device.");
  module.def("as_tensor", as_tensor, data, dtype, device,
             "The data as a tensor. A tensor or a NumPy array is shared if it can be, and a tensor keeps its history.");
  module.def("asarray", as_array, nb::arg("obj").none(), nb::kw_only(), dtype, device, nb::arg("copy") = nb::none(),
             nb::arg("requires_grad") = nb::none(),
             "As as_tensor, but it also shares DLPack objects and the bytes of buffers. copy=True always copies, and "
             "copy=False raises rather than copy.");
  module.def(
      "frombuffer",
      [](nb::handle buffer, DType type, int64_t count, int64_t offset, bool needs_grad) {
        return with_requires_grad(share_buffer(buffer, type, count, offset), needs_grad);
      },
      nb::arg("buffer"), nb::kw_only(), nb::arg("dtype"), nb::arg("count") = -1, nb::arg("offset") = 0, requires_grad,
      "A 1-d tensor that shares the bytes of a buffer, from an offset in bytes.");
}

void bind_constructors(nb::module_& module) {
  module.def("_construct", [](DType dtype, const nb::args& args, const nb::kwargs& keywords) {
    return construct(dtype, {}, args, keywords);
  });
  add_method(
      "new",
      [](const Tensor& self, const nb::args& args, const nb::kwargs& keywords) {
        return construct(self.dtype(), self.device(), args, keywords);
      },
      "A tensor of this dtype and device: uninitialised if given sizes, or with the values of a sequence.");
  add_method(
      "as_subclass", [](const Tensor& self, nb::handle type) { return make_instance(type, same_view(self)); },
      nb::arg("cls"), "A view of this tensor that is an instance of cls.");
  const auto make_subclass = [](nb::handle type, const Tensor& data, bool requires_grad) {
    return make_instance(type, with_requires_grad(data.alias(), requires_grad));
  };
  module.attr("Tensor").attr("_make_subclass") = nb::cpp_function(
      make_subclass, nb::name("_make_subclass"), nb::arg("cls"), nb::arg("data"), nb::arg("require_grad") = false,
      "A leaf that is an instance of cls and shares the memory of data.");
}

const Part part([](nb::module_& module) {
  bind_functions(module);
  bind_constructors(module);
});

}  // namespace
}  // namespace rushlight::python
