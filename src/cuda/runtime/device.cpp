#include "cuda/runtime/device.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <vector>

#include "core/error.h"
#include "core/host.h"
#include "core/observer.h"
#include "core/system.h"
#include "cuda/jit/faults.h"
#include "cuda/runtime/driver.h"

namespace rushlight::cuda {
namespace {

constinit thread_local int current = 0;
std::atomic<bool> is_forked{false};
std::array<std::atomic<CUcontext>, kMostDevices> contexts{};

CUdevice handle_of(int device) {
  CUdevice handle = 0;
  driver().cuDeviceGet(&handle, device);
  return handle;
}

DeviceProperties describe(int device) {
  const CUdevice handle = handle_of(device);
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    driver().cuDeviceGetAttribute(&value, which, handle);
    return value;
  };
  std::array<char, 256> name{};
  driver().cuDeviceGetName(name.data(), name.size() - 1, handle);
  size_t memory = 0;
  driver().cuDeviceTotalMem(&memory, handle);
  return {.name = name.data(),
          .major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
          .minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
          .multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
          .threads_per_multiprocessor = attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR),
          .warp_size = attribute(CU_DEVICE_ATTRIBUTE_WARP_SIZE),
          .shared_bytes_per_block = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
          .l2_bytes = attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE),
          .is_integrated = attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0,
          .memory_bytes = static_cast<int64_t>(memory)};
}

std::vector<DeviceProperties> start_driver() {
  int version = 0;
  driver().cuDriverGetVersion(&version);
  check(version / 1000 >= CUDA_VERSION / 1000, "NVIDIA's driver supports CUDA ", version / 1000, ".",
        version % 1000 / 10, ", but this build needs CUDA ", CUDA_VERSION / 1000);
  driver().cuInit(0);
  system::around_fork(nullptr, nullptr, [] { is_forked = true; });
  int count = 0;
  driver().cuDeviceGetCount(&count);
  check(count > 0, "NVIDIA's driver finds no GPU");
  std::vector<DeviceProperties> devices;
  for (int device = 0; device < std::min(count, kMostDevices); ++device) devices.push_back(describe(device));
  return devices;
}

struct Machine {
  Machine() {
    try {
      devices = start_driver();
    } catch (const Error& error) {
      problem = error.what();
    }
  }

  std::vector<DeviceProperties> devices;
  std::string problem;
};

const Machine& machine() {
  static const auto* const instance = new Machine;
  return *instance;
}

}  // namespace

int simulated_device_count() {
  static const int count = [] {
    const char* setting = kCanSimulate ? std::getenv("RUSHLIGHT_CUDA_SIMULATE") : nullptr;
    return setting != nullptr ? static_cast<int>(std::clamp(std::strtol(setting, nullptr, 10), 0L, 8L)) : 0;
  }();
  return count;
}

int device_count() { return static_cast<int>(machine().devices.size()); }

bool is_forked_child() { return is_forked; }

void check_device(int device) {
  const int count = device_count();
  check(count > 0, "CUDA is not available: ", machine().problem);
  check(!is_forked, "CUDA cannot be used in a process that was forked after its parent had started the driver. Start ",
        "the process with the method 'spawn' or 'forkserver'.");
  check(device >= 0 && device < count, "invalid device ordinal: there is no cuda:", device, ", as the number of GPUs ",
        "that this process can see is ", count);
}

const DeviceProperties& properties(int device) {
  if (device < 0 || device >= device_count()) check_device(device);
  return machine().devices[device];
}

int current_device() { return current; }

void set_current_device(int device) {
  check_device(device);
  current = device;
}

CUcontext context_of(int device) {
  check_device(device);
  CUcontext context = contexts[device];
  if (context == nullptr) {
    // Threads that race here get the same context, which is never released.
    driver().cuDevicePrimaryCtxRetain(&context, handle_of(device));
    contexts[device] = context;
  }
  return context;
}

bool has_context(int device) { return contexts[device] != nullptr; }

void bind_current_device() {
  const CUcontext context = context_of(current);
  driver().cuCtxSetCurrent(context);
}

DeviceScope::DeviceScope(int device) : previous_(current) {
  const CUcontext context = context_of(device);
  driver().cuCtxSetCurrent(context);
  current = device;
}

DeviceScope::~DeviceScope() {
  if (current == previous_) return;
  current = previous_;
  // A context takes hundreds of megabytes, so none is made on a device that is only current by default.
  if (has_context(current)) driver().cuCtxSetCurrent.attempt(contexts[current]);
}

bool can_access_peer(int device, int peer) {
  check_device(device);
  check_device(peer);
  int can = 0;
  if (device != peer) driver().cuDeviceCanAccessPeer(&can, handle_of(device), handle_of(peer));
  return can != 0;
}

void synchronize(int device) {
  const DeviceScope scope(device);
  const Span span(SpanKind::User, "cudaDeviceSynchronize");
  {
    const HostUnlocked unlocked;
    driver().cuCtxSynchronize();
  }
  raise_pending_fault();
}

}  // namespace rushlight::cuda
