// The GPUs, and the one that is current on each thread.
#pragma once

#include <string>

#include "core/device.h"

struct CUctx_st;

namespace rushlight::cuda {

#ifdef RUSHLIGHT_CUDA_SIMULATION
constexpr bool kCanSimulate = true;
#else
constexpr bool kCanSimulate = false;
#endif

inline constexpr int kMostDevices = 64;

/// How many devices `RUSHLIGHT_CUDA_SIMULATE` asks for. Always 0 outside the builds that are made for tests.
int simulated_device_count();
inline bool is_simulated() { return simulated_device_count() > 0; }

/// 0 if there is no usable driver. The first call starts the driver.
int device_count();
/// Raises unless this process can use the device.
void check_device(int device);
/// Whether this process was forked from one that had started the driver, which leaves the GPUs unusable.
bool is_forked_child();

struct DeviceProperties {
  std::string name;
  int major = 0;
  int minor = 0;
  int multiprocessors = 0;
  int threads_per_multiprocessor = 0;
  int warp_size = 0;
  int shared_bytes_per_block = 0;  ///< the most that a launch may ask for
  int l2_bytes = 0;
  bool is_integrated = false;
  int64_t memory_bytes = 0;
};

const DeviceProperties& properties(int device);

int current_device();
void set_current_device(int device);
inline Device gpu(int device) { return {DeviceType::CUDA, static_cast<int8_t>(device)}; }

/// The device's primary context, which every CUDA library in the process shares. The first call takes a second or so.
CUctx_st* context_of(int device);
bool has_context(int device);
/// Points the driver at the current device. Another library on this thread may have pointed it elsewhere.
void bind_current_device();

/// Makes a device current, for the driver too, until the end of the scope.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  int previous_;
};

bool can_access_peer(int device, int peer);
/// Waits for all of the device's work, and raises the errors that its kernels found.
void synchronize(int device);

}  // namespace rushlight::cuda
