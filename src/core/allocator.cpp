// The caching allocator.
//
// malloc returns large blocks to the system at once, so a training step would fault in and zero all of its
// activations again. Here large requests are cut, best fit first, from segments of huge pages, and freed blocks merge
// with their neighbours. Unused segments go back to the system when
//   - none of them can serve a request, so that changing shapes cannot pile them up;
//   - they have been idle for a while; or
//   - they add up to a large share of the memory that the process may use.
#include "core/allocator.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <mutex>
#include <new>
#include <set>

#include "core/error.h"
#include "core/observer.h"
#include "core/sanitizers.h"
#include "core/system.h"

namespace rushlight {
namespace {

using Clock = std::chrono::steady_clock;

// Pages cost nothing until they are touched, so a segment can be roomy.
constexpr size_t kSmallestSegment = size_t{64} << 20U;
// A request does not split a free block this many times its size: a long-lived small tensor would pin all of it.
constexpr size_t kLargestSplitRatio = 8;
constexpr size_t kBlockGranularity = 512;
// Long enough that faulting the pages in again is a negligible share of the time.
constexpr auto kIdleLifetime = std::chrono::seconds(20);
constexpr size_t kIdleShareOfLimit = 4;
// With 32-bit addresses, more would wrap around.
constexpr size_t kLargestRequest = PTRDIFF_MAX;

struct Block {
  std::byte* start;
  size_t size;
  Block* previous = nullptr;  // neighbours within the segment
  Block* next = nullptr;
  bool is_free = false;
  Clock::time_point freed_at{};

  bool is_whole_segment() const { return previous == nullptr && next == nullptr; }
};

struct BySize {
  bool operator()(const Block* a, const Block* b) const {
    return a->size != b->size ? a->size < b->size : a->start < b->start;
  }
};

size_t round_to(size_t bytes, size_t multiple) { return (bytes + multiple - 1) / multiple * multiple; }

/// glibc's aligned_alloc frees slivers on both sides of a block, and then spends more time in merging them than malloc
/// takes in all. Here the address that malloc gave is kept just before the block.
void* allocate_small(size_t bytes) {
  if (kIsSanitized) return ::operator new(bytes, std::align_val_t{kAlignment}, std::nothrow);
  void* const whole = std::malloc(round_to(bytes, kAlignment) + kAlignment);
  if (whole == nullptr) return nullptr;
  void* const block = static_cast<std::byte*>(whole) + kAlignment - reinterpret_cast<uintptr_t>(whole) % kAlignment;
  static_cast<void**>(block)[-1] = whole;
  return block;
}

void free_small(void* block) {
  if (kIsSanitized) {
    ::operator delete(block, std::align_val_t{kAlignment});
  } else {
    std::free(static_cast<void**>(block)[-1]);
  }
}

class Arena {
 public:
  static Arena& instance() {
    // Never destroyed, as tensors may outlive static destructors.
    static Arena* const arena = [] {
      const auto unlock = [] { instance().mutex_.unlock(); };
      system::around_fork([] { instance().mutex_.lock(); }, unlock, unlock);
      return new Arena;
    }();
    return *arena;
  }

  /// Null if there is no memory.
  Block* allocate(size_t bytes) {
    bytes = round_to(bytes, kBlockGranularity);
    const std::scoped_lock lock(mutex_);
    // The system would grant this, and then kill the process when it came to use the memory.
    if (bytes > limit_ - std::min(limit_, stats_.in_use)) return nullptr;
    Block* block = take_best_fit(bytes);
    if (block == nullptr) block = map_segment(bytes);
    if (block == nullptr) return nullptr;
    if (block->size - bytes >= kSmallestCached) split(block, bytes);
    stats_.in_use += block->size;
    stats_.peak_in_use = std::max(stats_.peak_in_use, stats_.in_use);
    most_ever_in_use_ = std::max(most_ever_in_use_, stats_.in_use);
    observe_block(BlockChange::Allocated, {}, block->start, static_cast<int64_t>(block->size));
    return block;
  }

  void free(Block* block) {
    const std::scoped_lock lock(mutex_);
    observe_block(BlockChange::Freed, {}, block->start);
    stats_.in_use -= block->size;
    if (block->next != nullptr && block->next->is_free) {
      free_.erase(block->next);
      absorb_next(block);
    }
    if (block->previous != nullptr && block->previous->is_free) {
      block = block->previous;
      free_.erase(block);
      absorb_next(block);
    }
    const Clock::time_point now = Clock::now();
    block->is_free = true;
    block->freed_at = now;
    free_.insert(block);
    if (block->is_whole_segment() && cached() > limit_ / kIdleShareOfLimit) {
      unmap_idle([&](const Block&) { return cached() > limit_ / kIdleShareOfLimit; });
    }
    if (now - last_sweep_ > kIdleLifetime / 2) {
      last_sweep_ = now;
      unmap_idle([&](const Block& idle) { return now - idle.freed_at > kIdleLifetime; });
    }
  }

  void release_cached() {
    const std::scoped_lock lock(mutex_);
    unmap_idle([](const Block&) { return true; });
  }

  AllocatorStats stats() {
    const std::scoped_lock lock(mutex_);
    return stats_;
  }

  void reset_peak() {
    const std::scoped_lock lock(mutex_);
    stats_.peak_in_use = stats_.in_use;
  }

  void observe_existing() {
    const std::scoped_lock lock(mutex_);
    for (const Block* first : segments_) {
      for (const Block* block = first; block != nullptr; block = block->next) {
        if (!block->is_free) observe_block(BlockChange::Existing, {}, block->start, static_cast<int64_t>(block->size));
      }
    }
  }

 private:
  size_t cached() const { return stats_.reserved - stats_.in_use; }

  Block* take_best_fit(size_t bytes) {
    Block key{.start = nullptr, .size = bytes};
    const auto found = free_.lower_bound(&key);
    if (found == free_.end()) return nullptr;
    Block* block = *found;
    if (block->is_whole_segment() && block->size > kLargestSplitRatio * std::max(bytes, kSmallestSegment)) {
      return nullptr;
    }
    free_.erase(found);
    block->is_free = false;
    return block;
  }

  Block* map_segment(size_t bytes) {
    size_t size = round_to(std::max(bytes, kSmallestSegment), system::kHugePageBytes);
    // A quarter above the peak in use leaves a repeating workload room to settle.
    const size_t peak = std::max(most_ever_in_use_, stats_.in_use + size);
    const size_t budget = std::min(limit_, peak + peak / 4 + kSmallestSegment);
    unmap_idle([&](const Block&) { return stats_.reserved + size > budget; });
    void* start = system::map_pages(size);
    if (start == nullptr) {
      unmap_idle([](const Block&) { return true; });
      size = round_to(bytes, system::kHugePageBytes);
      start = system::map_pages(size);
    }
    if (start == nullptr) return nullptr;
    stats_.reserved += size;
    return *segments_.insert(new Block{.start = static_cast<std::byte*>(start), .size = size}).first;
  }

  void split(Block* block, size_t bytes) {
    auto* rest = new Block{.start = block->start + bytes,
                           .size = block->size - bytes,
                           .previous = block,
                           .next = block->next,
                           .is_free = true};
    if (rest->next != nullptr) rest->next->previous = rest;
    block->next = rest;
    block->size = bytes;
    free_.insert(rest);
  }

  static void absorb_next(Block* block) {
    const Block* next = block->next;
    block->size += next->size;
    block->next = next->next;
    if (block->next != nullptr) block->next->previous = block;
    delete next;
  }

  template <class Predicate>
  void unmap_idle(const Predicate& should_go) {
    for (auto it = free_.begin(); it != free_.end();) {
      Block* block = *it;
      if (!block->is_whole_segment() || !should_go(*block)) {
        ++it;
        continue;
      }
      it = free_.erase(it);
      segments_.erase(block);
      system::unmap_pages(block->start, block->size);
      stats_.reserved -= block->size;
      delete block;
    }
  }

  std::mutex mutex_;
  std::set<Block*, BySize> free_;
  std::set<Block*> segments_;  // the first block of each
  AllocatorStats stats_;
  size_t most_ever_in_use_ = 0;
  size_t limit_ = system::memory_limit();
  Clock::time_point last_sweep_ = Clock::now();
};

[[noreturn]] void refuse(int64_t bytes) {
  fail<ErrorKind::OutOfMemory>("out of memory: can't allocate ", bytes, " bytes. Tensors hold ",
                               allocator_stats().in_use, " of the ", system::memory_limit(),
                               " bytes that this process may use.");
}

}  // namespace

Allocation::Allocation(int64_t bytes) {
  const auto size = static_cast<size_t>(bytes);
  if (std::cmp_greater(bytes, kLargestRequest)) refuse(bytes);
  if (kIsSanitized || size < kSmallestCached) {
    data_ = allocate_small(size);
    if (data_ != nullptr) observe_block(BlockChange::Allocated, {}, data_, bytes);
  } else if (Block* block = Arena::instance().allocate(size)) {
    block_ = block;
    data_ = block->start;
  }
  if (data_ == nullptr) refuse(bytes);
}

void Allocation::free() {
  if (block_ != nullptr) {
    Arena::instance().free(static_cast<Block*>(block_));
  } else {
    observe_block(BlockChange::Freed, {}, data_);
    free_small(data_);
  }
}

AllocatorStats allocator_stats() { return Arena::instance().stats(); }

void reset_allocator_peak() { Arena::instance().reset_peak(); }

void observe_existing_blocks() { Arena::instance().observe_existing(); }

void release_cached_memory() { Arena::instance().release_cached(); }

}  // namespace rushlight
