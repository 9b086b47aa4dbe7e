#include "cuda/runtime/probe.h"

#include <algorithm>
#include <cmath>

#include "core/observer.h"
#include "cuda/runtime/memory.h"

namespace rushlight::cuda {
namespace {

// The driver gives the time between two events as a float, which up to this many nanoseconds is exact to 10 of them.
constexpr int64_t kLongestExactGap = 100'000'000;
// The two clocks drift apart by some microseconds a second.
constexpr int64_t kLongestTrust = 1'000'000'000;

using TimedEvent = std::unique_ptr<Event>;

/// Puts one device's events on the host's clock, by their distance from an anchor whose time is known.
class Clock {
 public:
  DeviceProbe::Mark mark(Stream stream) {
    const std::scoped_lock lock(mutex_);
    // Marks that are compared with each other must share their anchor's error.
    if (anchor_ == nullptr || (unredeemed_ == 0 && steady_nanoseconds() - last_use_ > kLongestTrust))
      set(stream.device);
    last_use_ = steady_nanoseconds();
    TimedEvent event = take_event();
    event->record(stream);
    const int64_t number = std::ranges::find(streams_, stream.handle) - streams_.begin();
    if (number == std::ssize(streams_)) streams_.push_back(stream.handle);
    ++unredeemed_;
    return {gpu(stream.device), event.release(), number};
  }

  int64_t redeem(TimedEvent event) {
    event->wait_quietly();
    const std::scoped_lock lock(mutex_);
    --unredeemed_;
    const int64_t gap = std::llround(anchor_->milliseconds_until(*event) * 1e6);
    const int64_t time = anchor_time_ + gap;
    if (std::abs(gap) > kLongestExactGap) {
      std::swap(anchor_, event);
      anchor_time_ = time;
    }
    spare_.push_back(std::move(event));
    return time;
  }

 private:
  TimedEvent take_event() {
    if (spare_.empty()) return std::make_unique<Event>(Event::Options{.is_timed = true});
    TimedEvent event = std::move(spare_.back());
    spare_.pop_back();
    return event;
  }

  /// On a stream with no other work, so that this waits for none.
  void set(int device) {
    if (!idle_stream_) idle_stream_ = Stream::make(device);
    TimedEvent event = take_event();
    event->record(*idle_stream_);
    event->wait_quietly();
    anchor_time_ = steady_nanoseconds();
    anchor_ = std::move(event);
  }

  std::mutex mutex_;
  std::optional<Stream> idle_stream_;
  TimedEvent anchor_;
  int64_t anchor_time_ = 0;
  int64_t last_use_ = 0;
  int64_t unredeemed_ = 0;
  std::vector<TimedEvent> spare_;
  std::vector<CUstream_st*> streams_{nullptr};  ///< by their numbers
};

Clock& clock_of(int device) {
  static auto* const clocks = new std::array<Clock, kMostDevices>;
  return (*clocks)[device];
}

bool is_in_use(int device) { return !is_forked_child() && has_context(device); }

// A device that has failed says so to the program's own next call.
class Probe final : public DeviceProbe {
 public:
  std::optional<Mark> mark(Device device) noexcept override {
    try {
      if (device.index < 0 || !is_in_use(device.index)) return std::nullopt;
      const Stream stream = current_stream(device.index);
      if (stream.is_capturing()) return std::nullopt;
      return clock_of(device.index).mark(stream);
    } catch (const std::exception&) {
      return std::nullopt;
    }
  }

  std::optional<int64_t> redeem(const Mark& mark) noexcept override {
    TimedEvent event(static_cast<Event*>(mark.event));
    try {
      if (!is_in_use(mark.device.index)) return std::nullopt;
      return clock_of(mark.device.index).redeem(std::move(event));
    } catch (const std::exception&) {
      return std::nullopt;
    }
  }

  void observe_existing_blocks() noexcept override {
    for (int device = 0; device < kMostDevices; ++device) {
      if (is_in_use(device)) allocator_of(device).observe_existing_blocks();
    }
  }
};

}  // namespace

void offer_probe() {
  static Probe probe;
  device_probe = &probe;
}

}  // namespace rushlight::cuda
