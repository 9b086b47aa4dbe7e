#include "dispatch/detour.h"

#include <array>

namespace rushlight {
namespace {

constinit std::array<Kernel, kDeviceTypeCount> detours;

}  // namespace

void register_detour(DeviceType device, Kernel detour) { detours[static_cast<size_t>(device)] = detour; }

const Kernel& kernel_or_detour(const Op& op, DeviceType device) {
  const Kernel& own = kernel_of(op, device);
  return own || op.composite || !kernel_of(op, DeviceType::CPU) ? own : detours[static_cast<size_t>(device)];
}

}  // namespace rushlight
