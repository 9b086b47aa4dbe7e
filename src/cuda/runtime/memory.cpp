#include "cuda/runtime/memory.h"

#include <cstdlib>
#include <cstring>

#include "core/host.h"
#include "cuda/runtime/driver.h"
#include "cuda/runtime/pinned.h"

namespace rushlight::cuda {
namespace {

class DriverMemory final : public MemorySource {
 public:
  explicit DriverMemory(int device) : device_(device) {}

  std::byte* acquire(int64_t bytes) override {
    const DeviceScope scope(device_);
    CUdeviceptr address = 0;
    const CUresult status = driver().cuMemAlloc.attempt(&address, bytes);
    if (status == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
    driver().cuMemAlloc.require(status);
    return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
  }
  void release(std::byte* segment) override {
    const DeviceScope scope(device_);
    // cuMemFree is only said to wait in most cases.
    driver().cuCtxSynchronize();
    driver().cuMemFree(device_address(segment));
  }
  std::unique_ptr<Fence> fence(Stream stream) override { return std::make_unique<EventFence>(stream); }
  bool is_capturing(Stream stream) override { return stream.is_capturing(); }
  std::string describe() override {
    const MemoryInfo info = memory_info(device_);
    return text(gpu(device_), " has ", readable_bytes(info.total), ", of which ", readable_bytes(info.free),
                " is free");
  }

 private:
  class EventFence final : public Fence {
   public:
    explicit EventFence(Stream stream) : event_(stream) {}
    bool is_passed() const override { return event_.is_done(); }
    void wait() const override { event_.wait_quietly(); }

   private:
    Event event_;
  };

  int device_;
};

struct DeviceMemory {
  DeviceMemory(int device, bool caches) : source(device), allocator(source, caches) {}

  DriverMemory source;
  CachingAllocator allocator;
};

/// Lets the current device write straight to the peer's memory if it can. Otherwise the driver copies through the host.
void open_path_to(int peer) {
  static std::array<std::atomic<uint64_t>, kMostDevices> tried{};
  const uint64_t bit = uint64_t{1} << static_cast<unsigned>(peer);
  if ((tried[current_device()].fetch_or(bit) & bit) != 0 || !can_access_peer(current_device(), peer)) return;
  const CUresult status = driver().cuCtxEnablePeerAccess.attempt(context_of(peer), 0);
  if (status != CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED && status != CUDA_ERROR_TOO_MANY_PEERS)
    driver().cuCtxEnablePeerAccess.require(status);
}

}  // namespace

CachingAllocator& allocator_of(int device) {
  check_device(device);
  static const auto* const devices = [] {
    const char* setting = std::getenv("RUSHLIGHT_CUDA_NO_CACHING");
    const bool caches = setting == nullptr || std::string_view(setting) != "1";
    auto* all = new std::vector<std::unique_ptr<DeviceMemory>>;
    for (int i = 0; i < device_count(); ++i) all->push_back(std::make_unique<DeviceMemory>(i, caches));
    return all;
  }();
  return (*devices)[device]->allocator;
}

std::byte* allocate(int64_t bytes, int device) {
  CachingAllocator& allocator = allocator_of(device);
  return allocator.allocate(bytes, current_stream(device));
}

void release(std::byte* address, int device) noexcept {
  if (is_forked_child()) return;
  try {
    allocator_of(device).free(address);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // The driver has ended with the process, or has failed for good, which the next call into it reports.
  }
}

void record_use(Storage& storage, Stream stream) {
  const Device device = storage.device();
  if (device.type != DeviceType::CUDA) return;
  const std::optional<Storage::Lease> hidden = storage.lease(false);
  allocator_of(device.index).record_use(hidden ? hidden->buffer->address() : storage.address(), stream);
}

MemoryInfo memory_info(int device) {
  const DeviceScope scope(device);
  size_t free = 0;
  size_t total = 0;
  driver().cuMemGetInfo(&free, &total);
  return {static_cast<int64_t>(free), static_cast<int64_t>(total)};
}

void* allocate_mapped(int64_t bytes) {
  bind_current_device();
  void* address = nullptr;
  // With unified addressing, which every 64-bit process has, the host's address is also each device's.
  driver().cuMemHostAlloc(&address, bytes, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
  std::memset(address, 0, bytes);
  return address;
}

void zero_async(void* address, int64_t bytes) {
  if (bytes == 0) return;
  bind_current_device();
  driver().cuMemsetD8Async(device_address(address), 0, bytes, current_stream().handle);
}

void copy_on_device(void* to, const void* from, int64_t bytes) {
  if (bytes == 0) return;
  bind_current_device();
  driver().cuMemcpyDtoDAsync(device_address(to), device_address(from), bytes, current_stream().handle);
}

void copy_to_device(void* to, const void* from, int64_t bytes, Transfer transfer) {
  // Up to this size, a further copy on the host is cheaper than waiting for the stream.
  constexpr int64_t kLargestStaged = int64_t{4} << 20U;
  if (bytes == 0) return;
  bind_current_device();
  const Stream stream = current_stream();
  const bool overlaps = transfer == Transfer::Overlapped && is_pinned(from);
  Ref<Storage> stage;
  if (!overlaps && (bytes <= kLargestStaged || stream.is_capturing())) {
    stage = allocate_pinned(bytes);
    from = std::memcpy(stage->data(), from, bytes);
  }
  driver().cuMemcpyHtoDAsync(device_address(to), from, bytes, stream.handle);
  if (overlaps || stage) {
    record_pinned_use(from, stream);
  } else {
    stream.synchronize();
  }
}

void copy_to_host(void* to, const void* from, int64_t bytes, Transfer transfer) {
  if (bytes == 0) return;
  bind_current_device();
  const Stream stream = current_stream();
  const bool overlaps = transfer == Transfer::Overlapped && is_pinned(to);
  check(overlaps || !stream.is_capturing(), "the host cannot read a tensor while a CUDA graph is being captured");
  {
    // Into pageable memory, the call itself waits for the stream.
    const HostUnlocked unlocked;
    driver().cuMemcpyDtoHAsync(to, device_address(from), bytes, stream.handle);
  }
  if (overlaps) {
    record_pinned_use(to, stream);
  } else {
    stream.synchronize();
  }
}

void copy_between_devices(void* to, int to_device, const void* from, int from_device, int64_t bytes) {
  if (bytes == 0) return;
  const Stream sender = current_stream(from_device);
  const Stream receiver = current_stream(to_device);
  // The target's memory may have been freed by work that the receiver has yet to run.
  sender.wait_for(receiver);
  const DeviceScope scope(from_device);
  open_path_to(to_device);
  driver().cuMemcpyPeerAsync(device_address(to), context_of(to_device), device_address(from), context_of(from_device),
                             bytes, sender.handle);
  receiver.wait_for(sender);
}

}  // namespace rushlight::cuda
