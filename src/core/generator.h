#pragma once

#include <atomic>
#include <cstdint>

#include "core/device.h"
#include "core/ref.h"

namespace rushlight {

/// The state of a counter-based random stream: a seed, and how many counters have been used.
class Generator : public RefCounted {
 public:
  static constexpr uint64_t kDefaultSeed = 67280421310721;

  explicit Generator(uint64_t seed = kDefaultSeed, Device device = {}) : seed_(seed), device_(device) {}

  /// The generator that operators use when they are given none. It starts from a different seed in each process.
  static Generator& standard();
  static uint64_t unpredictable_seed();

  Device device() const { return device_; }
  uint64_t seed() const { return seed_; }
  uint64_t position() const { return position_; }
  void reset(uint64_t seed, uint64_t position = 0) {
    seed_ = seed;
    position_ = position;
  }
  /// Claims `count` counters and returns the first.
  uint64_t claim(uint64_t count) { return position_.fetch_add(count); }

 private:
  std::atomic<uint64_t> seed_;
  std::atomic<uint64_t> position_{0};
  Device device_;
};

}  // namespace rushlight
