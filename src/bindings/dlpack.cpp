#include "bindings/dlpack.h"

#include "bindings/casters.h"
#include "bindings/exchange.h"
#include "core/device_backend.h"
#include "ops/copy.h"

namespace rushlight::python {
namespace {

using Imported = nb::ndarray<nb::ro>;

// DLPack's number for a GPU's default stream. Other streams go by their handles.
constexpr int64_t kDefaultStream = 1;

/// The stream on which the producer is to make its array ready: the current one of its GPU, if it has one.
nb::dict stream_keyword(nb::handle source) {
  nb::dict keywords;
  if (!nb::hasattr(source, "__dlpack_device__")) return keywords;
  const nb::object place = source.attr("__dlpack_device__")();
  if (!place[0].equal(nb::int_(io::dlpack::kCuda))) return keywords;
  const Device device = resolve(Device::with_index(DeviceType::CUDA, nb::cast<int64_t>(place[1])));
  const void* stream = backend_of(device).current_stream(device);
  keywords["stream"] = stream != nullptr ? reinterpret_cast<int64_t>(stream) : kDefaultStream;
  return keywords;
}

nb::object capsule_of(nb::handle source) {
  if (PyCapsule_CheckExact(source.ptr())) return nb::borrow(source);
  check(has_dlpack(source), "from_dlpack: expected a capsule or an object with __dlpack__, but got ",
        class_name(source));
  const nb::dict stream = stream_keyword(source);
  try {
    return source.attr("__dlpack__")(nb::arg("max_version") = nb::make_tuple(nb::dlpack::major_version, 0), **stream);
  } catch (const nb::python_error& error) {
    // Producers from before DLPack 1 do not know the keyword.
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return source.attr("__dlpack__")(**stream);
}

ForeignMemory import_memory(nb::handle source) {
  const nb::object capsule = capsule_of(source);
  nb::ndarray<> writable;
  const bool is_writable = nb::try_cast(capsule, writable, false);
  Imported array(writable);
  check(is_writable || nb::try_cast(capsule, array, false),
        "from_dlpack: the capsule is not a DLPack tensor, or has been consumed already");
  const Device device = io::dlpack::decode(io::dlpack::Place{array.device_type(), array.device_id()});
  const nb::dlpack::dtype type = array.dtype();
  const auto rank = static_cast<int64_t>(array.ndim());
  return {{.data = const_cast<void*>(array.data()),
           .sizes = Ints(array.shape_ptr(), rank),
           .strides = Ints(array.stride_ptr(), rank),
           .dtype = io::dlpack::decode({type.code, type.bits, type.lanes}),
           .is_read_only = !is_writable,
           .device = device},
          nb::capsule(new Imported(array), [](void* held) noexcept { delete static_cast<Imported*>(held); })};
}

Tensor from_dlpack(nb::handle source, DeviceArgument device, std::optional<bool> copy) {
  const ForeignMemory memory = import_memory(source);
  const Device place = resolve(device.value_or(memory.device));
  check<ErrorKind::Value>(copy.value_or(true) || (place == memory.device && memory.is_aligned()),
                          "from_dlpack: copy=False, but the memory is misaligned or must move to another device");
  return copy == true ? ops::to_copy(memory.borrow(), Value(), place) : ops::to(memory.share(), place);
}

/// Has the consumer's stream wait for the work that the tensor's current one has. -1 asks for no such order.
void make_ready_for(nb::handle stream, const Tensor& tensor) {
  if (stream.equal(nb::int_(-1))) return;
  const Device device = tensor.device();
  if (device.type == DeviceType::CPU) {
    check<ErrorKind::Value>(stream.is_none(), "a CPU tensor has no stream");
    return;
  }
  int64_t number = kDefaultStream;
  check<ErrorKind::Type>(stream.is_none() || nb::try_cast(stream, number), "stream must be an int or None");
  check<ErrorKind::Value>(number > 0, "stream must be -1, 1, 2 or a stream's handle, but got ", number);
  DeviceBackend& backend = backend_of(device);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  void* consumer = number == kDefaultStream ? nullptr : reinterpret_cast<void*>(number);
  backend.order_streams(device, consumer, backend.current_stream(device));
}

nb::object to_capsule(const Tensor& tensor, nb::handle stream, nb::handle max_version, nb::handle device,
                      std::optional<bool> copy) {
  io::dlpack::check_is_exportable(tensor);
  const nb::object array = export_memory<nb::array_api>(copy == true ? ops::clone(tensor) : tensor);
  make_ready_for(stream, tensor);
  return array.attr("__dlpack__")(nb::arg("max_version") = max_version, nb::arg("dl_device") = device);
}

}  // namespace

bool has_dlpack(nb::handle object) { return PyCapsule_CheckExact(object.ptr()) || nb::hasattr(object, "__dlpack__"); }

Tensor share_dlpack(nb::handle source) { return import_memory(source).share(); }

namespace {

const Part part([](nb::module_& module) {
  module.def("from_dlpack", from_dlpack, nb::arg("ext_tensor"), nb::kw_only(), nb::arg("device") = nb::none(),
             nb::arg("copy") = nb::none(),
             "A tensor that shares the memory of another library's array, or of a DLPack capsule.");
  add_method("__dlpack__", to_capsule, nb::kw_only(), nb::arg("stream") = nb::none(),
             nb::arg("max_version") = nb::none(), nb::arg("dl_device") = nb::none(), nb::arg("copy") = nb::none());
  add_method("__dlpack_device__", [](const Tensor& self) {
    const auto [kind, index] = io::dlpack::encode(self.device());
    return nb::make_tuple(kind, index);
  });
});

}  // namespace
}  // namespace rushlight::python
