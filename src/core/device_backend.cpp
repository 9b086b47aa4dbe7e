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

}  // namespace rushlight
