// What `rushlight.serialization` and `rushlight.safetensors` are built on. Python opens the files, and these parse
// them.
#include <nanobind/stl/vector.h>

#include "bindings/casters.h"
#include "bindings/size.h"
#include "io/mxnet_arrays.h"
#include "io/safetensors.h"
#include "io/saved_graph.h"

namespace rushlight::python {
namespace {

/// Lends a plain storage's bytes, without marking it as shared with the outside.
struct Memory {
  Ref<Storage> storage;

  static int get_buffer(PyObject* self, Py_buffer* view, int flags) {
    Storage& lent = *nb::inst_ptr<Memory>(self)->storage;
    return PyBuffer_FillInfo(view, self, lent.plain_data(), lent.bytes(), lent.is_read_only() ? 1 : 0, flags);
  }
};

nb::object memory_view(Ref<Storage> storage) {
  storage->data();  // within a compiled call, it may not have been computed yet
  return owned(PyMemoryView_FromObject(nb::cast(Memory{std::move(storage)}).ptr()));
}

nb::object memory_of(const Tensor& tensor) {
  check(tensor.device().type != DeviceType::Meta && !tensor.is_sparse(),
        "only a dense tensor with data has memory to read");
  return memory_view(io::in_plain_order(io::on_host(tensor).impl()->storage));
}

/// Adapts the class of the same name in `rushlight/serialization/_source.py`.
class PythonSource final : public io::Source {
 public:
  explicit PythonSource(nb::handle object) : object_(object), size_(nb::cast<int64_t>(object.attr("size"))) {}

  int64_t size() const override { return size_; }
  std::string read(int64_t offset, int64_t bytes) const override {
    const nb::bytes data(object_.attr("read")(offset, bytes));
    check(std::cmp_equal(data.size(), bytes), "the file gave ", data.size(), " bytes in place of ", bytes);
    return {data.c_str(), data.size()};
  }
  Ref<Storage> take(int64_t offset, int64_t bytes, int64_t alignment) const override {
    return nb::cast<Tensor>(object_.attr("take")(offset, bytes, alignment)).impl()->storage;
  }

 private:
  nb::handle object_;
  int64_t size_;
};

nb::dict read_safetensors(nb::handle source) {
  nb::dict result;
  for (const auto& [name, tensor] : io::read_safetensors(PythonSource(source))) result[nb::cast(name)] = tensor;
  return result;
}

nb::dict read_safetensors_metadata(nb::handle source) {
  nb::dict result;
  for (const auto& [key, value] : io::read_safetensors_metadata(PythonSource(source))) result[nb::cast(key)] = value;
  return result;
}

void write_safetensors(const nb::dict& tensors, const nb::dict& metadata, nb::handle write) {
  io::NamedTensors named;
  for (const auto& [name, tensor] : tensors) named.emplace_back(nb::cast<std::string>(name), nb::cast<Tensor>(tensor));
  io::Metadata texts;
  for (const auto& [key, value] : metadata) texts[nb::cast<std::string>(key)] = nb::cast<std::string>(value);
  io::write_safetensors(std::move(named), texts, [&](Ref<Storage> part) { write(memory_view(std::move(part))); });
}

nb::tuple read_graph(nb::handle source) {
  io::SavedGraph saved = io::SavedGraph::read(PythonSource(source));
  return nb::make_tuple(std::move(saved.graph), saved.weights, saved.interface);
}

void write_graph(graph::Graph graph, std::vector<Tensor> weights, std::string interface, nb::handle write) {
  const io::SavedGraph saved{
      .graph = std::move(graph), .weights = std::move(weights), .interface = std::move(interface)};
  saved.write([&](Ref<Storage> part) { write(memory_view(std::move(part))); });
}

/// A list of `(values, indices, shape)` or None, and a list of names in bytes.
nb::tuple read_mxnet_arrays(nb::handle source) {
  const io::MxnetFile file = io::read_mxnet_arrays(PythonSource(source));
  nb::list arrays;
  for (const io::MxnetArray& array : file.arrays) {
    nb::list indices;
    for (const Tensor& index : array.indices) indices.append(index);
    if (array.values.defined()) {
      arrays.append(nb::make_tuple(array.values, indices, make_int_tuple(array.sizes)));
    } else {
      arrays.append(nb::none());
    }
  }
  nb::list names;
  for (const std::string& name : file.names) names.append(nb::bytes(name.data(), name.size()));
  return nb::make_tuple(arrays, names);
}

const Part part([](nb::module_& module) {
  static const auto slots =
      std::to_array<PyType_Slot>({{.slot = Py_bf_getbuffer, .pfunc = reinterpret_cast<void*>(Memory::get_buffer)}, {}});
  const nb::class_<Memory> memory(module, "_Memory", nb::type_slots(slots.data()));
  module.def("_memory_of", memory_of, nb::sig("def _memory_of(tensor: Tensor, /) -> memoryview"));
  module.def("_read_safetensors", read_safetensors);
  module.def("_read_safetensors_metadata", read_safetensors_metadata);
  module.def("_write_safetensors", write_safetensors);
  module.def("_read_graph", read_graph);
  module.def("_write_graph", write_graph);
  module.def("_read_mxnet_arrays", read_mxnet_arrays);
});

}  // namespace
}  // namespace rushlight::python
