#pragma once

#include <cstddef>
#include <cstdint>
#include <map>

namespace rushlight::cuda::simulation {

/// A simulated device's memory. Touching it is a segmentation fault except while the device works. An allocation starts
/// as 0xFF bytes, which are NaN in every float, and lies between red zones of them.
class Arena {
 public:
  static constexpr int64_t kBytes = int64_t{2} << 30U;

  Arena();

  /// Null if there is no room.
  std::byte* allocate(int64_t bytes);
  /// Raises if something has written to the red zones.
  void free(const std::byte* address);
  /// Whether the range lies within one allocation.
  bool holds(const void* address, int64_t bytes) const;
  int64_t used() const { return used_; }

  /// Makes the memory accessible until the end of the scope.
  class Open {
   public:
    explicit Open(Arena& arena);
    Open(const Open&) = delete;
    Open& operator=(const Open&) = delete;
    ~Open();

   private:
    Arena& arena_;
  };

 private:
  std::byte* start_;
  std::map<const std::byte*, int64_t> allocations_;
  int64_t used_ = 0;
  int64_t reach_ = 0;  ///< how far allocations have ever gone
  int openings_ = 0;
};

}  // namespace rushlight::cuda::simulation
