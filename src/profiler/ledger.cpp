#include "profiler/ledger.h"

#include <map>
#include <numeric>

namespace rushlight::profiler {
namespace {

// Every change of several ResNet-50 steps, in 2.6 MB.
constexpr size_t kMostSamples = 32768;

}  // namespace

int64_t Ledger::Sample::total() const { return std::reduce(bytes.begin(), bytes.end()); }

Ledger::Ledger(int64_t start) : now_{.time = start}, peak_(now_), timeline_{now_} {}

void Ledger::allocate(const void* address, int64_t bytes, const Owner& owner) {
  free(address);
  alive_[address] = {.bytes = bytes, .born = now_.change + 1, .owner = owner};
  change(owner.role, bytes);
  if (now_.total() <= peak_.total()) return;
  peak_ = now_;
  freed_since_peak_.clear();
}

int64_t Ledger::free(const void* address) {
  const auto entry = alive_.extract(address);
  if (entry.empty()) return 0;
  const Block& block = entry.mapped();
  if (block.born <= peak_.change) freed_since_peak_.push_back(block);
  change(block.owner.role, -block.bytes);
  return block.bytes;
}

void Ledger::adopt(const void* address, int64_t bytes) {
  if (alive_.try_emplace(address, Block{.bytes = bytes, .born = 0, .owner = {}}).second)
    add_since(0, MemoryRole::Other, bytes);
}

const Ledger::Block* Ledger::find(const void* address) const {
  const auto found = alive_.find(address);
  return found != alive_.end() ? &found->second : nullptr;
}

void Ledger::assign(const void* address, MemoryRole role, Text module) {
  const auto found = alive_.find(address);
  if (found == alive_.end()) return;
  Block& block = found->second;
  if (module != nullptr) block.owner.module = module;
  if (block.owner.role == role) return;
  add_since(block.born, block.owner.role, -block.bytes);
  add_since(block.born, role, block.bytes);
  block.owner.role = role;
}

void Ledger::close(int64_t time) {
  now_.time = std::max(now_.time, time);
  timeline_.push_back(now_);
}

std::vector<Ledger::Holding> Ledger::alive_at_peak() const {
  std::map<std::pair<Owner, bool>, size_t> places;
  std::vector<Holding> holdings;
  const auto count = [&](const Block& block) {
    if (block.born > peak_.change) return;
    const auto [place, is_new] = places.try_emplace({block.owner, block.born == 0}, holdings.size());
    if (is_new) holdings.push_back({.owner = block.owner, .is_earlier = block.born == 0});
    holdings[place->second].bytes += block.bytes;
    ++holdings[place->second].blocks;
  };
  for (const auto& [address, block] : alive_) count(block);
  for (const Block& block : freed_since_peak_) count(block);
  return holdings;
}

void Ledger::change(MemoryRole role, int64_t bytes) {
  now_.time = steady_nanoseconds();
  now_.bytes[static_cast<size_t>(role)] += bytes;
  if (now_.change++ % stride_ == 0) {
    if (timeline_.size() > kMostSamples) halve_timeline();
    timeline_.push_back(now_);
  } else if (now_.total() > timeline_.back().total()) {
    timeline_.back() = now_;
  }
}

void Ledger::add_since(int64_t born, MemoryRole role, int64_t bytes) {
  const auto index = static_cast<size_t>(role);
  now_.bytes[index] += bytes;
  if (peak_.change >= born) peak_.bytes[index] += bytes;
  for (auto sample = timeline_.rbegin(); sample != timeline_.rend() && sample->change >= born; ++sample)
    sample->bytes[index] += bytes;
}

/// Keeps the first sample, and the higher of each pair after it, so the peak survives.
void Ledger::halve_timeline() {
  size_t kept = 1;
  for (size_t i = 1; i + 1 < timeline_.size(); i += 2)
    timeline_[kept++] = timeline_[timeline_[i + 1].total() > timeline_[i].total() ? i + 1 : i];
  timeline_.resize(kept);
  stride_ *= 2;
}

}  // namespace rushlight::profiler
