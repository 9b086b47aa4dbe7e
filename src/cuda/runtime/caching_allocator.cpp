#include "cuda/runtime/caching_allocator.h"

#include <algorithm>
#include <cstdio>
#include <tuple>

#include "core/observer.h"
#include "core/shape.h"

namespace rushlight::cuda {
namespace {

// Every library and vector load is content with this alignment.
constexpr int64_t kGranule = 512;
// The driver maps memory in pages of this size.
constexpr int64_t kPage = int64_t{2} << 20U;
// Small blocks have segments of their own, so that one that lives long cannot hold a large segment.
constexpr int64_t kLargestSmall = kPage / 2;
// Middling blocks share a segment, as rounding each up to pages would waste as much as they use.
constexpr int64_t kSmallestLargeSegment = 8 * kPage;
// No device has this much, and sizes below it can be rounded up safely.
constexpr int64_t kAbsurd = int64_t{1} << 60U;

}  // namespace

std::string readable_bytes(int64_t bytes) {
  if (bytes < 1024) return text(bytes, " bytes");
  constexpr std::array kUnits{"KiB", "MiB", "GiB"};
  double amount = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  std::array<char, 32> digits{};
  const int length = std::snprintf(digits.data(), digits.size(), "%.2f %s", amount, kUnits[unit]);
  return {digits.data(), static_cast<size_t>(length)};
}

void Tally::add(int64_t amount) {
  current += amount;
  peak = std::max(peak, current);
  (amount > 0 ? allocated : freed) += std::abs(amount);
}

bool CachingAllocator::BestFit::operator()(const Block* a, const Block* b) const {
  const auto key = [](const Block* block) {
    return std::tuple(block->pool, reinterpret_cast<uintptr_t>(block->stream.handle), block->is_small, block->bytes,
                      reinterpret_cast<uintptr_t>(block->address));
  };
  return key(a) < key(b);
}

CachingAllocator::~CachingAllocator() {
  for (const auto& [address, block] : blocks_) {
    if (block->previous == nullptr) source_.release(block->address);
  }
}

std::byte* CachingAllocator::allocate(int64_t bytes, Stream stream) {
  const std::scoped_lock lock(mutex_);
  settle(false);
  const PoolId pool = capturing_pool_ != 0 && source_.is_capturing(stream) ? capturing_pool_ : 0;
  const int64_t size = round_up(std::clamp<int64_t>(bytes, 1, kAbsurd), caches_ || pool != 0 ? kGranule : 1);
  Block wanted{.address = nullptr, .bytes = size, .stream = stream, .pool = pool, .is_small = size <= kLargestSmall};
  Block* block = take_cached(wanted);
  if (block == nullptr) block = add_segment(wanted);
  if (block == nullptr) block = make_room(wanted, bytes);
  split(*block, size);
  block->state = Block::State::Allocated;
  block->requested = bytes;
  stats_.allocations.add(1);
  stats_.requested.add(bytes);
  stats_.allocated.add(block->bytes);
  stats_.active.add(block->bytes);
  observe_block(BlockChange::Allocated, gpu(stream.device), block->address, block->bytes);
  return block->address;
}

CachingAllocator::Block* CachingAllocator::take_cached(Block& wanted) {
  const auto found = free_.lower_bound(&wanted);
  if (found == free_.end()) return nullptr;
  Block* block = *found;
  if (block->pool != wanted.pool || block->stream != wanted.stream || block->is_small != wanted.is_small)
    return nullptr;
  free_.erase(found);
  return block;
}

CachingAllocator::Block* CachingAllocator::add_segment(const Block& wanted) {
  int64_t bytes = caches_ || wanted.pool != 0 ? round_up(wanted.bytes, kPage) : wanted.bytes;
  const auto acquire = [&](int64_t size) {
    return size <= limit_ - stats_.reserved.current ? source_.acquire(size) : nullptr;
  };
  const bool shares = caches_ && !wanted.is_small && 2 * bytes <= kSmallestLargeSegment;
  std::byte* address = shares ? acquire(kSmallestLargeSegment) : nullptr;
  if (address != nullptr) bytes = kSmallestLargeSegment;
  if (address == nullptr) address = acquire(bytes);
  if (address == nullptr) return nullptr;
  stats_.segments.add(1);
  stats_.reserved.add(bytes);
  auto block = std::make_unique<Block>(Block{address, bytes, wanted.stream, wanted.pool, wanted.is_small});
  return (blocks_[address] = std::move(block)).get();
}

CachingAllocator::Block* CachingAllocator::make_room(Block& wanted, int64_t requested) {
  ++stats_.retries;
  settle(true);
  Block* block = take_cached(wanted);
  if (block != nullptr) return block;
  release_unused();
  block = add_segment(wanted);
  if (block != nullptr) return block;
  ++stats_.failures;
  fail<ErrorKind::OutOfMemory>(
      "CUDA out of memory. Tried to allocate ", readable_bytes(requested), ". ", source_.describe(),
      limit_ != INT64_MAX ? text(", and this process may use ", readable_bytes(limit_)) : "", ". Tensors hold ",
      readable_bytes(stats_.allocated.current), ", and ",
      readable_bytes(stats_.reserved.current - stats_.allocated.current),
      " more is reserved between them or for graphs. Use a smaller batch, or drop the tensors that are not needed.");
}

void CachingAllocator::split(Block& block, int64_t bytes) {
  const int64_t spare = block.bytes - bytes;
  if (spare <= (block.is_small ? 0 : kLargestSmall)) return;
  auto rest = std::make_unique<Block>(Block{block.address + bytes, spare, block.stream, block.pool, block.is_small});
  rest->previous = &block;
  rest->next = block.next;
  if (block.next != nullptr) block.next->previous = rest.get();
  block.next = rest.get();
  block.bytes = bytes;
  free_.insert(block.next);
  blocks_[block.next->address] = std::move(rest);
}

void CachingAllocator::free(std::byte* address) {
  const std::scoped_lock lock(mutex_);
  Block* block = blocks_.at(address).get();
  stats_.allocations.add(-1);
  stats_.requested.add(-block->requested);
  stats_.allocated.add(-block->bytes);
  observe_block(BlockChange::Freed, gpu(block->stream.device), address);
  if (block->other_streams.empty()) {
    recycle(block);
    return;
  }
  block->state = Block::State::Waiting;
  waiting_.push_back(block);
  settle(false);
}

/// Recycles the freed blocks that other streams are done with. A fence on a capturing stream would become part of the
/// graph and never be passed, so nothing is settled during a capture.
void CachingAllocator::settle(bool waits) {
  if (capturing_pool_ != 0) return;
  for (auto position = waiting_.begin(); position != waiting_.end();) {
    Block* block = *position;
    for (; !block->other_streams.empty(); block->other_streams.pop_back())
      block->fences.push_back(source_.fence(block->other_streams.back()));
    for (; !block->fences.empty(); block->fences.pop_back()) {
      if (waits) block->fences.back()->wait();
      if (!block->fences.back()->is_passed()) break;
    }
    if (block->fences.empty()) {
      position = waiting_.erase(position);
      recycle(block);
    } else {
      ++position;
    }
  }
}

void CachingAllocator::recycle(Block* block) {
  stats_.active.add(-block->bytes);
  block->state = Block::State::Free;
  if (block->next != nullptr && block->next->state == Block::State::Free) {
    free_.erase(block->next);
    absorb_next(*block);
  }
  if (block->previous != nullptr && block->previous->state == Block::State::Free) {
    block = block->previous;
    free_.erase(block);
    absorb_next(*block);
  }
  free_.insert(block);
  if (!caches_) release_unused();
}

void CachingAllocator::absorb_next(Block& block) {
  const Block* next = block.next;
  block.bytes += next->bytes;
  block.next = next->next;
  if (block.next != nullptr) block.next->previous = &block;
  blocks_.erase(blocks_.find(next->address));
}

void CachingAllocator::release_unused() {
  // Releasing waits for the device, which would end a capture.
  if (capturing_pool_ != 0) return;
  for (auto position = free_.begin(); position != free_.end();) {
    Block* block = *position;
    if (block->previous == nullptr && block->next == nullptr && !pool_users_.contains(block->pool)) {
      position = free_.erase(position);
      release_segment(block);
    } else {
      ++position;
    }
  }
}

void CachingAllocator::release_segment(Block* whole) {
  std::byte* address = whole->address;
  stats_.segments.add(-1);
  stats_.reserved.add(-whole->bytes);
  blocks_.erase(address);
  source_.release(address);
}

void CachingAllocator::record_use(const std::byte* address, Stream stream) {
  const std::scoped_lock lock(mutex_);
  const auto after = blocks_.upper_bound(address);
  if (after == blocks_.begin()) return;
  Block& block = *std::prev(after)->second;
  if (address >= block.address + block.bytes || block.state != Block::State::Allocated || stream == block.stream)
    return;
  if (std::ranges::find(block.other_streams, stream) == block.other_streams.end())
    block.other_streams.push_back(stream);
}

void CachingAllocator::empty_cache() {
  const std::scoped_lock lock(mutex_);
  settle(true);
  release_unused();
}

void CachingAllocator::set_limit(int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  limit_ = bytes;
}

void CachingAllocator::begin_capture(PoolId pool) {
  const std::scoped_lock lock(mutex_);
  capturing_pool_ = pool;
  ++pool_users_[pool];
}

void CachingAllocator::end_capture() {
  const std::scoped_lock lock(mutex_);
  capturing_pool_ = 0;
}

void CachingAllocator::leave_pool(PoolId pool) {
  const std::scoped_lock lock(mutex_);
  if (--pool_users_.at(pool) == 0) pool_users_.erase(pool);
}

void CachingAllocator::observe_existing_blocks() {
  const std::scoped_lock lock(mutex_);
  for (const auto& [address, block] : blocks_) {
    if (block->state == Block::State::Allocated)
      observe_block(BlockChange::Existing, gpu(block->stream.device), address, block->bytes);
  }
}

MemoryStats CachingAllocator::stats() {
  const std::scoped_lock lock(mutex_);
  return stats_;
}

void CachingAllocator::reset_peaks() {
  const std::scoped_lock lock(mutex_);
  for (Tally* tally : stats_.tallies()) tally->peak = tally->current;
}

void CachingAllocator::reset_totals() {
  const std::scoped_lock lock(mutex_);
  for (Tally* tally : stats_.tallies()) tally->allocated = tally->freed = 0;
  stats_.retries = stats_.failures = 0;
}

}  // namespace rushlight::cuda
