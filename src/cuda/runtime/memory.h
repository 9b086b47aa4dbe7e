// Memory on the current device, and copies to and from it. All of it is ordered on the current stream.
#pragma once

#include "core/tensor.h"
#include "cuda/runtime/caching_allocator.h"

namespace rushlight::cuda {

CachingAllocator& allocator_of(int device);

/// Aligned to 256 bytes, and never null.
std::byte* allocate(int64_t bytes, int device);
void release(std::byte* address, int device) noexcept;

/// Keeps the memory from being reused until `stream` has done the work that it has when the storage ends.
void record_use(Storage& storage, Stream stream);

struct MemoryInfo {
  int64_t free;
  int64_t total;
};
MemoryInfo memory_info(int device);

/// Uninitialised memory for work on the current stream. It may end as soon as that work is queued.
class Scratch {
 public:
  Scratch() = default;
  explicit Scratch(int64_t bytes) : data_(allocate(bytes, current_device())), device_(current_device()) {}
  Scratch(Scratch&& other) noexcept : data_(std::exchange(other.data_, nullptr)), device_(other.device_) {}
  Scratch& operator=(Scratch&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(device_, other.device_);
    return *this;
  }
  ~Scratch() {
    if (data_ != nullptr) release(data_, device_);
  }

  template <class T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(data_);
  }

 private:
  std::byte* data_ = nullptr;
  int device_ = 0;
};

/// Zeroed host memory that kernels reach at the same address. It is never freed.
void* allocate_mapped(int64_t bytes);

void zero_async(void* address, int64_t bytes);
void copy_on_device(void* to, const void* from, int64_t bytes);

/// Whether a copy may still be under way when the call returns. That takes pinned memory on the host's side.
enum class Transfer : uint8_t { Blocking, Overlapped };

/// Unless the transfer overlaps, `from` may change as soon as this returns.
void copy_to_device(void* to, const void* from, int64_t bytes, Transfer transfer = Transfer::Blocking);
void copy_to_host(void* to, const void* from, int64_t bytes, Transfer transfer = Transfer::Blocking);
/// Ordered on the current streams of both devices.
void copy_between_devices(void* to, int to_device, const void* from, int from_device, int64_t bytes);

}  // namespace rushlight::cuda
