#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

namespace rushlight {

inline constexpr size_t kAlignment = 64;

/// Uninitialised CPU memory from the caching allocator, aligned to `kAlignment`. Kernels use it for scratch too.
class Allocation {
 public:
  Allocation() = default;
  /// Raises an out-of-memory error if the system has none to give.
  explicit Allocation(int64_t bytes);
  Allocation(Allocation&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), block_(std::exchange(other.block_, nullptr)) {}
  Allocation& operator=(Allocation&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(block_, other.block_);
    return *this;
  }
  ~Allocation() {
    if (data_ != nullptr) free();
  }

  template <class T>
  static Allocation of(int64_t count) {
    return Allocation(count * static_cast<int64_t>(sizeof(T)));
  }

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(data_);
  }

 private:
  void free();

  void* data_ = nullptr;
  void* block_ = nullptr;  // null for small allocations, which malloc serves
};

/// Of the allocations that are large enough to be cached.
struct AllocatorStats {
  size_t in_use = 0;
  size_t peak_in_use = 0;
  size_t reserved = 0;
};

AllocatorStats allocator_stats();
/// Starts `peak_in_use` again from what is in use now.
void reset_allocator_peak();
/// Returns all unused memory to the system.
void release_cached_memory();

}  // namespace rushlight
