#include <algorithm>

#include "api/c/boundary.h"
#include "dispatch/sparse.h"
#include "io/bytes.h"
#include "io/foreign_memory.h"
#include "io/printing.h"

using namespace rushlight;
using namespace rushlight::api;
using namespace rushlight::api::c;

namespace {

void check_bytes(const void* data, int64_t bytes, Ints sizes, DType dtype) {
  const int64_t needed = io::array_bytes(sizes, dtype);
  check<ErrorKind::Value>(bytes == needed, "a ", dtype, " tensor of shape ", sizes, " has ", needed, " bytes, but got ",
                          bytes);
  check<ErrorKind::Value>(data != nullptr || bytes == 0, "data is NULL");
}

void give(Ints values, const int64_t*& first, int64_t& count) {
  first = values.data();
  count = values.size();
}

rl_device_type device_code(DeviceType type) {
  switch (type) {
    case DeviceType::CUDA: return RL_CUDA;
    case DeviceType::Meta: return RL_META;
    case DeviceType::CPU: break;
  }
  return RL_CPU;
}

Tensor with_elements(rl_tensor* handle) {
  Tensor tensor = required_tensor(handle);
  check_is_strided(tensor, "access to the elements");
  check<ErrorKind::Buffer>(tensor.device().type != DeviceType::Meta, "a tensor on meta has no elements");
  return tensor;
}

}  // namespace

rl_status rl_tensor_create(const void* data, int64_t bytes, rl_dtype dtype, const int64_t* sizes, int64_t dim,
                           rl_tensor** tensor) {
  return guarded(__func__, [&] {
    rl_tensor*& out = required(tensor, "tensor");
    const Ints shape = required_list(sizes, dim, "sizes");
    check_bytes(data, bytes, shape, dtype_with_code(dtype));
    const Tensor made = Tensor::empty(shape, dtype_with_code(dtype));
    const auto* source = static_cast<const uint8_t*>(data);
    if (dtype == RL_BOOL) {
      // Kernels rely on a bool being 0 or 1.
      std::transform(source, source + bytes, made.data<bool>(), [](uint8_t byte) { return byte != 0; });
    } else {
      std::copy_n(source, bytes, made.data<uint8_t>());
    }
    out = to_handle(made);
  });
}

rl_tensor* rl_tensor_retain(rl_tensor* tensor) { return to_handle(from_handle(tensor)); }

void rl_tensor_release(rl_tensor* tensor) { release_handle(tensor); }

rl_status rl_tensor_dtype(rl_tensor* tensor, rl_dtype* dtype) {
  return guarded(__func__, [&] { required(dtype, "dtype") = code_of(required_tensor(tensor).dtype()); });
}

rl_status rl_tensor_device(rl_tensor* tensor, rl_device_type* type, int32_t* index) {
  return guarded(__func__, [&] {
    const Device device = required_tensor(tensor).device();
    std::tie(required(type, "type"), required(index, "index")) = std::pair(device_code(device.type), device.index);
  });
}

rl_status rl_tensor_numel(rl_tensor* tensor, int64_t* numel) {
  return guarded(__func__, [&] { required(numel, "numel") = required_tensor(tensor).numel(); });
}

rl_status rl_tensor_nbytes(rl_tensor* tensor, int64_t* bytes) {
  return guarded(__func__, [&] {
    const Tensor self = required_tensor(tensor);
    required(bytes, "bytes") = io::array_bytes(self.sizes(), self.dtype());
  });
}

rl_status rl_tensor_sizes(rl_tensor* tensor, const int64_t** sizes, int64_t* dim) {
  return guarded(__func__,
                 [&] { give(required_tensor(tensor).sizes(), required(sizes, "sizes"), required(dim, "dim")); });
}

rl_status rl_tensor_strides(rl_tensor* tensor, const int64_t** strides, int64_t* dim) {
  return guarded(__func__, [&] {
    const Tensor self = required_tensor(tensor);
    check_is_strided(self, "asking for strides");
    give(self.strides(), required(strides, "strides"), required(dim, "dim"));
  });
}

rl_status rl_tensor_read(rl_tensor* tensor, void* data, int64_t bytes) {
  return guarded(__func__, [&] {
    const Tensor self = with_elements(tensor);
    check_bytes(data, bytes, self.sizes(), self.dtype());
    if (bytes > 0) std::copy_n(io::row_major_elements(io::on_host(self))->data(), bytes, static_cast<std::byte*>(data));
  });
}

rl_status rl_tensor_item(rl_tensor* tensor, double* value) {
  return guarded(__func__, [&] { required(value, "value") = with_elements(tensor).item().to<double>(); });
}

rl_status rl_tensor_data(rl_tensor* tensor, void** data) {
  return guarded(__func__, [&] {
    void*& out = required(data, "data");
    const Tensor self = with_elements(tensor);
    check<ErrorKind::Buffer>(!self.storage().is_read_only(), "the tensor's memory is read-only. Use rl_tensor_read.");
    out = io::expose(self);
  });
}

rl_status rl_tensor_format(rl_tensor* tensor, const char** text) {
  return guarded(__func__, [&] {
    thread_local std::string latest;
    const char*& out = required(text, "text");
    latest = io::format_tensor(required_tensor(tensor));
    out = latest.c_str();
  });
}
