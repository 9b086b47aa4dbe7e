// Where the layers tell a profiler what they do. While nothing is observed, each such place costs one relaxed load.
#pragma once

#include <atomic>
#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "core/device.h"
#include "core/function_ref.h"

namespace rushlight {

class Storage;

enum Observed : uint8_t {
  Spans = 1U << 0U,
  Blocks = 1U << 1U,
  KernelTime = 1U << 2U,  ///< only the sum that `kernel_time` gives (`dispatch/observed.h`)
};

inline constinit std::atomic<uint8_t> observed{0};

inline bool is_observed(uint8_t any_of) { return (observed.load(std::memory_order_relaxed) & any_of) != 0; }

inline int64_t steady_nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

enum class SpanKind : uint8_t {
  Operator,
  Backward,  ///< a pass, or a node of one
  Graph,     ///< making or running a compiled plan
  Conversion,
  Communication,
  Loader,
  Optimizer,
  Module,
  User,
  // The profiler makes these itself.
  Background,
  DeviceKernel,
};

/// An operator's arguments, as JSON lists with an entry for each.
struct SpanInputs {
  std::string shapes;
  std::string types;
};

struct SpanStart {
  SpanKind kind;
  std::string_view name;
  /// Only called if the inputs are wanted.
  std::optional<FunctionRef<SpanInputs()>> inputs{};
  /// The sequence number of the autograd node that runs.
  int64_t node = -1;
};

struct Cost {
  double flops = 0;
  double bytes = 0;
};

struct BlockChange {
  enum Kind : uint8_t { Allocated, Freed, Existing };

  Kind kind;
  Device device;
  const void* address;
  int64_t bytes = 0;  ///< as the allocator counts them; not needed for `Freed`
};

/// What a block of memory is for.
enum class MemoryRole : uint8_t { Parameter, OptimizerState, Input, Temporary, Activation, Gradient, Backward, Other };

/// Any thread may call it. Only `begin` may call the host, so the rest may run under an allocator's lock.
class Observer {
 public:
  /// Returns what `end` needs, which is never 0.
  virtual uint64_t begin(const SpanStart& start) = 0;
  virtual void end(uint64_t ticket) = 0;
  /// Around a kernel, within a span. On a GPU, that is all that the current stream is given meanwhile.
  virtual void begin_work(Device device) = 0;
  virtual void end_work(Cost cost) = 0;
  /// Something that has gone on beside the program since `start`, and ends now.
  virtual void note_background(std::string_view name, int64_t start, Cost cost) = 0;
  /// The innermost span has made an autograd node.
  virtual void note_node(uint64_t sequence) = 0;
  /// An allocator calls this under its lock, so that the order is its own.
  virtual void note_block(const BlockChange& change) = 0;
  /// A gradient or an optimizer's state belongs to the same module as its parameter.
  virtual void note_companion(Storage& storage, MemoryRole role, Storage& parameter) = 0;

 protected:
  ~Observer() = default;
};

/// Set before anything is observed, and never changed.
inline constinit Observer* observer = nullptr;

/// A named stretch of this thread's time, until the end of the scope.
class Span {
 public:
  Span() = default;
  Span(SpanKind kind, std::string_view name) {
    if (is_observed(Spans)) [[unlikely]] {
      open({kind, name});
    }
  }
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;
  ~Span() {
    if (ticket_ != 0) [[unlikely]] {
      observer->end(ticket_);
    }
  }

  /// For a description that takes work to make: call it once, if `is_observed(Spans)`.
  void open(const SpanStart& start) { ticket_ = observer->begin(start); }

 private:
  uint64_t ticket_ = 0;
};

/// Counts the scope as a kernel of the innermost span.
class ObservedWork {
 public:
  explicit ObservedWork(Device device, Cost known = {}) : cost(known), is_open_(is_observed(Spans)) {
    if (is_open_) observer->begin_work(device);
  }
  ObservedWork(const ObservedWork&) = delete;
  ObservedWork& operator=(const ObservedWork&) = delete;
  ~ObservedWork() {
    if (is_open_) observer->end_work(cost);
  }

  Cost cost;

 private:
  bool is_open_;
};

inline void observe_block(BlockChange::Kind kind, Device device, const void* address, int64_t bytes = 0) {
  if (is_observed(Blocks)) [[unlikely]] {
    observer->note_block({kind, device, address, bytes});
  }
}

/// The CPU's allocator counts blocks from this size on. Smaller ones come from malloc, and are observed all the same.
inline constexpr size_t kSmallestCached = size_t{32} << 10U;

/// Reports each block that the CPU's allocator counts as `Existing`.
void observe_existing_blocks();

/// What a profiler needs of a GPU. No function raises, calls the host, or starts a GPU that is not yet in use.
class DeviceProbe {
 public:
  /// A point in a stream's work.
  struct Mark {
    Device device;
    void* event;
    int64_t stream;  ///< a small number for people to read; 0 for the default stream
  };

  /// Marks the device's current stream. Nothing if that is being captured, or has failed.
  virtual std::optional<Mark> mark(Device device) noexcept = 0;
  /// Waits until the stream has reached the mark, and says when it did, on the clock of `steady_nanoseconds`. It is
  /// called once for each mark, on any thread, after which the event may be used again.
  virtual std::optional<int64_t> redeem(const Mark& mark) noexcept = 0;
  /// As the function of this name, for the allocator of each device.
  virtual void observe_existing_blocks() noexcept = 0;

 protected:
  ~DeviceProbe() = default;
};

/// The CUDA back end sets it as it loads.
inline constinit DeviceProbe* device_probe = nullptr;

}  // namespace rushlight
