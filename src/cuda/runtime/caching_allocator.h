// A stream-ordered cache of one device's memory. It knows no driver, so it is tested without one.
//
// Taking memory from the driver, or giving it back, waits for the whole device. So segments are kept, and blocks are
// cut from them. A block belongs to the stream that it was allocated on. Once freed it can serve that stream again at
// once, as the new work runs after the old; if other streams have used it, it first waits for their work to end.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "cuda/runtime/stream.h"

namespace rushlight::cuda {

/// What the allocator needs of a device.
class MemorySource {
 public:
  /// A point in a stream's work.
  class Fence {
   public:
    virtual ~Fence() = default;
    virtual bool is_passed() const = 0;
    virtual void wait() const = 0;
  };

  virtual ~MemorySource() = default;
  /// Null if there is not enough.
  virtual std::byte* acquire(int64_t bytes) = 0;
  /// Waits for any work that may still use the memory.
  virtual void release(std::byte* segment) = 0;
  virtual std::unique_ptr<Fence> fence(Stream stream) = 0;
  virtual bool is_capturing(Stream stream) = 0;
  /// The device and its free memory, as a clause for an error.
  virtual std::string describe() = 0;
};

struct Tally {
  void add(int64_t amount);

  int64_t current = 0;
  int64_t peak = 0;
  int64_t allocated = 0;  ///< the sum of all increases
  int64_t freed = 0;
};

struct MemoryStats {
  std::array<Tally*, 6> tallies() { return {&allocations, &segments, &requested, &allocated, &active, &reserved}; }

  Tally allocations;
  Tally segments;
  Tally requested;  ///< bytes, as asked for
  Tally allocated;  ///< bytes, as rounded up
  Tally active;     ///< those, and the freed ones that wait for a stream
  Tally reserved;   ///< bytes taken from the device
  int64_t retries = 0;
  int64_t failures = 0;
};

/// The memory of one or more graphs. 0 is the pool of everything else.
using PoolId = uint64_t;

class CachingAllocator {
 public:
  /// Without `caches`, each block outside a graph has a segment of just its size, so that a checker sees overruns.
  explicit CachingAllocator(MemorySource& source, bool caches = true) : source_(source), caches_(caches) {}
  CachingAllocator(const CachingAllocator&) = delete;
  CachingAllocator& operator=(const CachingAllocator&) = delete;
  ~CachingAllocator();

  /// Raises an out-of-memory error if emptying the cache does not make room.
  std::byte* allocate(int64_t bytes, Stream stream);
  void free(std::byte* address);
  /// `address` may lie anywhere in a block. Memory that came from elsewhere is ignored.
  void record_use(const std::byte* address, Stream stream);
  void empty_cache();
  /// The most that may be reserved.
  void set_limit(int64_t bytes);

  /// Until `end_capture`, capturing streams take their memory from `pool`, where nothing else can reuse it between
  /// replays. The pool keeps its segments until there has been a `leave_pool` for each of these calls.
  void begin_capture(PoolId pool);
  void end_capture();
  void leave_pool(PoolId pool);

  /// Tells the profiler of each block that is allocated.
  void observe_existing_blocks();
  MemoryStats stats();
  void reset_peaks();
  void reset_totals();

 private:
  struct Block {
    enum class State : uint8_t { Free, Allocated, Waiting };

    std::byte* address;
    int64_t bytes;
    Stream stream;
    PoolId pool;
    bool is_small;
    State state = State::Free;
    int64_t requested = 0;
    Block* previous = nullptr;  ///< its neighbours in the segment
    Block* next = nullptr;
    std::vector<Stream> other_streams{};
    std::vector<std::unique_ptr<MemorySource::Fence>> fences{};
  };
  struct BestFit {
    bool operator()(const Block* a, const Block* b) const;
  };

  Block* take_cached(Block& wanted);
  Block* add_segment(const Block& wanted);
  Block* make_room(Block& wanted, int64_t requested);
  void split(Block& block, int64_t bytes);
  void settle(bool waits);
  void recycle(Block* block);
  void absorb_next(Block& block);
  void release_unused();
  void release_segment(Block* whole);

  MemorySource& source_;
  bool caches_;
  std::mutex mutex_;
  std::map<const std::byte*, std::unique_ptr<Block>, std::less<>> blocks_;
  std::set<Block*, BestFit> free_;
  std::list<Block*> waiting_;
  std::map<PoolId, int64_t> pool_users_;
  PoolId capturing_pool_ = 0;
  int64_t limit_ = INT64_MAX;
  MemoryStats stats_;
};

/// Such as "1.50 GiB".
std::string readable_bytes(int64_t bytes);

}  // namespace rushlight::cuda
