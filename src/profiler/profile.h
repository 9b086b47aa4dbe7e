// What one run of the profiler gathers. Times are in nanoseconds, on the clock of `steady_nanoseconds`.
#pragma once

#include <map>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "profiler/ledger.h"

namespace rushlight::profiler {

struct Options {
  bool times_device = false;
  bool records_shapes = false;
  bool records_stacks = false;
  bool records_memory = false;
  /// Whether a module's call is a span. It names the module of what happens within it either way.
  bool shows_modules = false;
  /// Later spans count in the totals, but are not kept as events.
  int64_t most_events = 0;
};

/// The part of a training step that a span belongs to.
enum class Phase : uint8_t { Forward, Backward, Optimizer, Loader, Communication };

/// What the totals tell apart.
struct Key {
  bool operator==(const Key&) const = default;

  SpanKind kind = SpanKind::User;
  Phase phase = Phase::Forward;
  Text name = nullptr;
  Text shapes = nullptr;
  Text stack = nullptr;  ///< lines, the innermost first
  Text module = nullptr;
};

/// Each includes the spans within, unless its name starts with `self`.
struct Measures {
  Measures& operator+=(const Measures& other);

  int64_t count = 0;
  int64_t cpu_time = 0;
  int64_t self_cpu_time = 0;
  int64_t kernel_time = 0;  ///< the part of `cpu_time` that is spent in kernels
  int64_t device_time = 0;
  int64_t self_device_time = 0;
  int64_t cpu_memory = 0;  ///< allocated less freed
  int64_t self_cpu_memory = 0;
  int64_t device_memory = 0;
  int64_t self_device_memory = 0;
  Cost cost;
  /// As `cost.flops`, but only for an operator that no other operator called, so these add up to the whole.
  double credited_flops = 0;
};

struct Event {
  Key key;
  Measures measures;
  int64_t id = -1;
  int64_t parent = -1;  ///< of a kernel on a GPU, the span that launched it
  int64_t start = 0;
  int64_t end = 0;
  int64_t thread = 0;    ///< or the stream of a kernel on a GPU
  int64_t node = -1;     ///< the first autograd node that it made, or the one that it ran
  int64_t forward = -1;  ///< the event that made the node that it ran
  Text types = nullptr;
  Device device;
};

/// Where an autograd node was made.
struct NodeOrigin {
  int64_t node = -1;
  int64_t event = -1;
  Text module = nullptr;
  Text stack = nullptr;
};

/// Where a storage's elements lie.
struct StorageMemory {
  Device device;
  const void* address = nullptr;
  int64_t bytes = 0;
  bool is_unlisted = false;  ///< it is ours, but too small for an allocator to list
  bool may_be_part = false;  ///< of a block that others share, as gradients do a bucket
};

class Profile {
 public:
  explicit Profile(const Options& chosen);

  // Any thread may call these while the profile runs.

  /// -1 once there are enough events.
  int64_t next_event_id();
  void remember(const NodeOrigin& origin);
  NodeOrigin origin_of(int64_t node);
  /// Returns the change in the bytes that are alive.
  int64_t note_block(const BlockChange& change, const Owner& owner);
  /// Says what a storage's memory is for. With a `parameter`, the module is that one's.
  void assign(const StorageMemory& memory, MemoryRole role, Text module, const StorageMemory* parameter);

  int64_t dropped_events() const { return std::max<int64_t>(0, event_count_ - options.most_events); }

  const Options options;
  const int64_t start = steady_nanoseconds();
  std::atomic<bool> times_host = true;
  std::atomic<bool> times_device;
  Texts texts;

  // Complete once it has stopped.
  int64_t end = 0;
  std::vector<Event> events;                     ///< in order of their starts
  std::vector<std::pair<Key, Measures>> totals;  ///< a key may come once for each thread
  std::map<int, Ledger> ledgers;                 ///< by the index of the GPU, or -1 for the CPU

 private:
  Ledger& ledger_of(Device device);

  std::atomic<int64_t> event_count_ = 0;
  std::mutex mutex_;
  std::unordered_map<int64_t, NodeOrigin> origins_;
};

}  // namespace rushlight::profiler
