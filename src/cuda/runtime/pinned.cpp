#include "cuda/runtime/pinned.h"

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>

#include "core/shape.h"
#include "cuda/runtime/driver.h"
#include "cuda/runtime/graph.h"

namespace rushlight::cuda {
namespace {

/// Eight sizes for each doubling: batches of nearly one size share blocks, and little is wasted.
int64_t size_class(int64_t bytes) {
  constexpr int64_t kSmallest = 512;
  constexpr int64_t kAbsurd = int64_t{1} << 60U;
  check<ErrorKind::OutOfMemory>(bytes < kAbsurd, "cannot pin ", bytes, " bytes");
  const auto floor = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)));
  return round_up(std::max(bytes, kSmallest), std::max(floor / 8, kSmallest));
}

class PinnedCache {
 public:
  struct Block {
    bool is_idle() {
      std::erase_if(uses, [](const Event& use) { return use.is_done(); });
      return uses.empty();
    }

    std::byte* address;
    int64_t bytes;
    int64_t holders = 0;  ///< its storage, and the graphs that copy it
    std::vector<Event> uses{};
  };

  Block& take(int64_t bytes) {
    const std::scoped_lock lock(mutex_);
    // The oldest block of a size is the first to become idle.
    const auto oldest = free_.lower_bound(bytes);
    const bool is_cached = oldest != free_.end() && oldest->first == bytes && oldest->second->is_idle();
    Block& block = is_cached ? *free_.extract(oldest).mapped() : add_block(bytes);
    block.holders = 1;
    return block;
  }

  void drop(Block& block) {
    if (is_forked_child()) return;
    const std::scoped_lock lock(mutex_);
    if (--block.holders == 0) free_.emplace(block.bytes, &block);
  }

  bool contains(const void* address) {
    const std::scoped_lock lock(mutex_);
    return find(address) != nullptr;
  }

  void record_use(const void* address, Stream stream) {
    const std::scoped_lock lock(mutex_);
    Block& block = *find(address);
    if (Graph* graph = Graph::being_captured()) {
      ++block.holders;
      graph->keep(std::shared_ptr<Block>(&block, [this](Block* held) { drop(*held); }));
    } else {
      block.is_idle();
      block.uses.emplace_back(stream);
    }
  }

  void release_unused() {
    const std::scoped_lock lock(mutex_);
    release_idle();
  }

 private:
  Block* find(const void* address) {
    const auto* byte = static_cast<const std::byte*>(address);
    const auto after = blocks_.upper_bound(byte);
    if (after == blocks_.begin()) return nullptr;
    Block& block = std::prev(after)->second;
    return byte < block.address + block.bytes ? &block : nullptr;
  }

  Block& add_block(int64_t bytes) {
    bind_current_device();
    void* memory = nullptr;
    if (driver().cuMemHostAlloc.attempt(&memory, bytes, CU_MEMHOSTALLOC_PORTABLE) != CUDA_SUCCESS) {
      release_idle();
      driver().cuMemHostAlloc(&memory, bytes, CU_MEMHOSTALLOC_PORTABLE);
    }
    auto* address = static_cast<std::byte*>(memory);
    return blocks_.emplace(address, Block{address, bytes}).first->second;
  }

  void release_idle() {
    // Freeing waits for the device, which would end a capture.
    if (free_.empty() || Graph::is_any_being_captured()) return;
    bind_current_device();
    std::erase_if(free_, [&](const auto& entry) {
      if (!entry.second->is_idle()) return false;
      std::byte* address = entry.second->address;
      driver().cuMemFreeHost(address);
      blocks_.erase(address);
      return true;
    });
  }

  std::mutex mutex_;
  std::map<const std::byte*, Block> blocks_;
  std::multimap<int64_t, Block*> free_;
};

PinnedCache& cache() {
  static auto* const instance = new PinnedCache;
  return *instance;
}

}  // namespace

Ref<Storage> allocate_pinned(int64_t bytes) {
  check_device(current_device());
  PinnedCache::Block& block = cache().take(size_class(bytes));
  return Storage::borrow(block.address, bytes, &block,
                         [](void* owner) { cache().drop(*static_cast<PinnedCache::Block*>(owner)); });
}

bool is_pinned(const void* address) { return !is_forked_child() && cache().contains(address); }

void record_pinned_use(const void* address, Stream stream) { cache().record_use(address, stream); }

void release_cached_pinned_memory() { cache().release_unused(); }

}  // namespace rushlight::cuda
