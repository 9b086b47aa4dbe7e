#include "core/device_backend.h"

#include <array>

#include "core/error.h"

namespace rushlight {
namespace {

constinit std::array<DeviceBackend*, kDeviceTypeCount> backends{};

}  // namespace

void register_backend(DeviceType type, DeviceBackend& backend) { backends[static_cast<size_t>(type)] = &backend; }

DeviceBackend& backend_of(Device device) {
  DeviceBackend* backend = backends[static_cast<size_t>(device.type)];
  check(backend != nullptr, "cannot make a tensor on ", device, ": this build of Rushlight has no CUDA back end");
  return *backend;
}

Device resolve(Device device) {
  return device.type == DeviceType::CUDA ? backend_of(device).resolve(device) : Device{device.type};
}

Ref<Storage> allocate_pinned(int64_t bytes) {
  DeviceBackend* gpu = backends[static_cast<size_t>(DeviceType::CUDA)];
  check(gpu != nullptr, "pinned memory needs a GPU, and this build of Rushlight has no CUDA back end");
  return gpu->allocate_pinned(bytes);
}

bool is_pinned(const Storage& storage) {
  DeviceBackend* gpu = backends[static_cast<size_t>(DeviceType::CUDA)];
  return gpu != nullptr && storage.device().type == DeviceType::CPU && gpu->is_pinned(storage.plain_data());
}

}  // namespace rushlight
