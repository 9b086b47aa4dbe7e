#include "profiler/profile.h"

namespace rushlight::profiler {
namespace {

// A node that is followed by this many others before it runs is no longer linked to its operator.
constexpr int64_t kMostOrigins = int64_t{1} << 18U;

}  // namespace

Measures& Measures::operator+=(const Measures& other) {
  count += other.count;
  cpu_time += other.cpu_time;
  self_cpu_time += other.self_cpu_time;
  kernel_time += other.kernel_time;
  device_time += other.device_time;
  self_device_time += other.self_device_time;
  cpu_memory += other.cpu_memory;
  self_cpu_memory += other.self_cpu_memory;
  device_memory += other.device_memory;
  self_device_memory += other.self_device_memory;
  cost.flops += other.cost.flops;
  cost.bytes += other.cost.bytes;
  credited_flops += other.credited_flops;
  return *this;
}

Profile::Profile(const Options& chosen) : options(chosen), times_device(chosen.times_device) {
  if (options.records_memory) ledger_of(Device());
}

int64_t Profile::next_event_id() {
  const int64_t id = event_count_.fetch_add(1, std::memory_order_relaxed);
  return id < options.most_events ? id : -1;
}

void Profile::remember(const NodeOrigin& origin) {
  const std::scoped_lock lock(mutex_);
  origins_[origin.node % kMostOrigins] = origin;
}

NodeOrigin Profile::origin_of(int64_t node) {
  const std::scoped_lock lock(mutex_);
  const auto found = origins_.find(node % kMostOrigins);
  return found != origins_.end() && found->second.node == node ? found->second : NodeOrigin();
}

int64_t Profile::note_block(const BlockChange& change, const Owner& owner) {
  const std::scoped_lock lock(mutex_);
  Ledger& ledger = ledger_of(change.device);
  if (change.kind == BlockChange::Freed) return -ledger.free(change.address);
  if (change.kind == BlockChange::Existing) {
    ledger.adopt(change.address, change.bytes);
    return 0;
  }
  ledger.allocate(change.address, change.bytes, owner);
  return change.bytes;
}

void Profile::assign(const StorageMemory& memory, MemoryRole role, Text module, const StorageMemory* parameter) {
  const std::scoped_lock lock(mutex_);
  if (parameter != nullptr) {
    const Ledger::Block* block = ledger_of(parameter->device).find(parameter->address);
    module = block != nullptr ? block->owner.module : nullptr;
  }
  Ledger& ledger = ledger_of(memory.device);
  if (memory.is_unlisted) ledger.adopt(memory.address, memory.bytes);
  const Ledger::Block* block = ledger.find(memory.address);
  if (block == nullptr) return;
  const bool is_shared = memory.may_be_part && block->bytes > memory.bytes + static_cast<int64_t>(kSmallestCached);
  ledger.assign(memory.address, role, is_shared ? nullptr : module);
}

Ledger& Profile::ledger_of(Device device) {
  return ledgers.try_emplace(device.type == DeviceType::CPU ? -1 : device.index, start).first->second;
}

}  // namespace rushlight::profiler
