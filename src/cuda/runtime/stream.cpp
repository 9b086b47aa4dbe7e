#include "cuda/runtime/stream.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <vector>

#include "core/error.h"
#include "core/host.h"
#include "core/observer.h"
#include "cuda/jit/faults.h"
#include "cuda/runtime/driver.h"

namespace rushlight::cuda {
namespace {

constinit thread_local std::array<CUstream, kMostDevices> current_streams{};
std::atomic<bool> has_left_default{false};

/// Whether a query's answer is yes.
template <class Query, class Handle>
bool has_finished(const Query& query, Handle handle) {
  const CUresult status = query.attempt(handle);
  if (status != CUDA_ERROR_NOT_READY) query.require(status);
  return status == CUDA_SUCCESS;
}

}  // namespace

Stream Stream::make(int device, int priority) {
  const DeviceScope scope(device);
  Stream stream{device};
  driver().cuStreamCreateWithPriority(&stream.handle, CU_STREAM_NON_BLOCKING, priority);
  return stream;
}

Stream Stream::from_pool(int device, int priority) {
  // The hardware has at most this many queues, and the driver clamps priorities to a handful of levels.
  constexpr size_t kPoolSize = 32;
  constexpr int kMostUrgent = -8;
  struct Pool {
    std::vector<Stream> streams;
    size_t taken = 0;
  };
  static std::mutex mutex;
  static std::map<std::pair<int, int>, Pool> pools;
  priority = std::clamp(priority, kMostUrgent, 0);
  const std::scoped_lock lock(mutex);
  Pool& pool = pools[{device, priority}];
  if (pool.streams.size() < kPoolSize) pool.streams.push_back(make(device, priority));
  return pool.streams[pool.taken++ % kPoolSize];
}

void Stream::wait_for(const Stream& other) const {
  if (other != *this) Event(other).block(*this);
}

bool Stream::is_idle() const {
  const DeviceScope scope(device);
  return has_finished(driver().cuStreamQuery, handle);
}

void Stream::synchronize() const {
  const DeviceScope scope(device);
  const Span span(SpanKind::User, "cudaStreamSynchronize");
  {
    const HostUnlocked unlocked;
    driver().cuStreamSynchronize(handle);
  }
  raise_pending_fault();
}

int Stream::priority() const {
  const DeviceScope scope(device);
  int priority = 0;
  driver().cuStreamGetPriority(handle, &priority);
  return priority;
}

bool Stream::is_capturing() const {
  if (handle == nullptr) return false;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const DeviceScope scope(device);
  driver().cuStreamIsCapturing(handle, &status);
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

Stream current_stream(int device) { return {device, current_streams[device]}; }

void set_current_stream(Stream stream) {
  if (stream.handle != nullptr) has_left_default.store(true, std::memory_order_relaxed);
  current_streams[stream.device] = stream.handle;
}

bool has_side_streams() { return has_left_default; }

StreamScope::StreamScope(Stream stream) : device_(stream.device), previous_(current_stream(stream.device)) {
  current_streams[stream.device] = stream.handle;
}

StreamScope::~StreamScope() { current_streams[previous_.device] = previous_.handle; }

Event& Event::operator=(Event&& other) noexcept {
  std::swap(options_, other.options_);
  std::swap(device_, other.device_);
  std::swap(handle_, other.handle_);
  return *this;
}

Event::~Event() {
  // This fails only while the process ends, once the driver has.
  if (handle_ != nullptr && !is_forked_child()) driver().cuEventDestroy.attempt(handle_);
}

void Event::record(Stream stream) {
  check(device_ < 0 || device_ == stream.device, "an event of ", gpu(device_), " cannot be recorded on a stream of ",
        gpu(stream.device));
  const DeviceScope scope(stream.device);
  if (handle_ == nullptr) {
    const unsigned timing = options_.is_timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING;
    const unsigned waiting = options_.sleeps ? CU_EVENT_BLOCKING_SYNC : CU_EVENT_DEFAULT;
    driver().cuEventCreate(&handle_, timing | waiting);
    device_ = stream.device;
  }
  driver().cuEventRecord(handle_, stream.handle);
}

void Event::block(Stream stream) const {
  if (handle_ == nullptr) return;
  const DeviceScope scope(stream.device);
  driver().cuStreamWaitEvent(stream.handle, handle_, CU_EVENT_WAIT_DEFAULT);
}

bool Event::is_done() const {
  if (handle_ == nullptr) return true;
  const DeviceScope scope(device_);
  return has_finished(driver().cuEventQuery, handle_);
}

void Event::wait_quietly() const {
  if (handle_ == nullptr) return;
  const DeviceScope scope(device_);
  driver().cuEventSynchronize(handle_);
}

void Event::synchronize() const {
  if (handle_ == nullptr) return;
  const DeviceScope scope(device_);
  const Span span(SpanKind::User, "cudaEventSynchronize");
  {
    const HostUnlocked unlocked;
    wait_quietly();
  }
  raise_pending_fault();
}

double Event::milliseconds_until(const Event& end) const {
  check<ErrorKind::Value>(options_.is_timed && end.options_.is_timed,
                          "both events must be made with enable_timing=True");
  check<ErrorKind::Value>(handle_ != nullptr && end.handle_ != nullptr, "both events must have been recorded");
  check(is_done() && end.is_done(), "both events must be completed. Call synchronize() on the later one first.");
  const DeviceScope scope(device_);
  float milliseconds = 0;
  driver().cuEventElapsedTime(&milliseconds, handle_, end.handle_);
  return milliseconds;
}

}  // namespace rushlight::cuda
