// The memory of one device during a profile: what is alive, what was at the peak, and a timeline of bounded length.
#pragma once

#include <array>
#include <unordered_map>
#include <vector>

#include "core/observer.h"
#include "profiler/texts.h"

namespace rushlight::profiler {

inline constexpr size_t kRoleCount = static_cast<size_t>(MemoryRole::Other) + 1;

struct Owner {
  MemoryRole role = MemoryRole::Other;
  Text module = nullptr;
  Text span = nullptr;  ///< null if it was allocated before the profile, or outside every span

  auto operator<=>(const Owner&) const = default;
};

class Ledger {
 public:
  struct Block {
    int64_t bytes;
    int64_t born;  ///< the number of its change, or 0 if it is earlier than the profile
    Owner owner;
  };
  struct Sample {
    int64_t total() const;

    int64_t time = 0;
    int64_t change = 0;  ///< how many there had been
    std::array<int64_t, kRoleCount> bytes{};
  };
  struct Holding {
    Owner owner;
    bool is_earlier;  ///< than the profile
    int64_t bytes = 0;
    int64_t blocks = 0;
  };

  explicit Ledger(int64_t start);

  void allocate(const void* address, int64_t bytes, const Owner& owner);
  /// Returns the block's size, or 0 if it is not known.
  int64_t free(const void* address);
  /// Enters a block that has been there since before the profile, unless it is known.
  void adopt(const void* address, int64_t bytes);
  /// Null if no known block starts there.
  const Block* find(const void* address) const;
  /// Says what a known block has been for all along. It keeps its module if `module` is null.
  void assign(const void* address, MemoryRole role, Text module);
  /// Ends the timeline with the present state.
  void close(int64_t time);

  const Sample& peak() const { return peak_; }
  /// Adds up the blocks of each owner.
  std::vector<Holding> alive_at_peak() const;
  const std::vector<Sample>& timeline() const { return timeline_; }
  /// Each sample is the highest of this many changes.
  int64_t changes_per_sample() const { return stride_; }

 private:
  void change(MemoryRole role, int64_t bytes);
  void add_since(int64_t born, MemoryRole role, int64_t bytes);
  void halve_timeline();

  std::unordered_map<const void*, Block> alive_;
  // With the older part of `alive_`, these were alive at the peak. So a new peak copies nothing.
  std::vector<Block> freed_since_peak_;
  Sample now_;
  Sample peak_;
  std::vector<Sample> timeline_;
  int64_t stride_ = 1;
};

}  // namespace rushlight::profiler
