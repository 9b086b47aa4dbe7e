#pragma once

#include <utility>

#include "cuda/runtime/device.h"

struct CUstream_st;
struct CUevent_st;

namespace rushlight::cuda {

/// A queue of work on one device. Streams are never destroyed, so a copy of this stays valid.
struct Stream {
  /// A stream that no one else has, and that does not wait for the default one. A lower priority is more urgent.
  static Stream make(int device, int priority = 0);
  /// One of a fixed set of such streams, so that a program may ask for any number.
  static Stream from_pool(int device, int priority);

  /// Later work on this stream waits for all that `other` has been given so far.
  void wait_for(const Stream& other) const;
  bool is_idle() const;
  /// Waits for the stream's work, and raises the errors that its kernels found.
  void synchronize() const;
  int priority() const;
  /// Whether its work is being recorded in a graph, rather than run.
  bool is_capturing() const;

  bool operator==(const Stream&) const = default;

  int device = 0;
  CUstream_st* handle = nullptr;  ///< null for the device's default stream
};

/// Each thread has a current stream for each device.
Stream current_stream(int device = current_device());
/// This leaves the current device as it is.
void set_current_stream(Stream stream);
/// Whether the program has ever left a default stream, on any thread.
bool has_side_streams();

/// Makes a stream and its device current until the end of the scope, for work of our own, which orders itself.
class StreamScope {
 public:
  explicit StreamScope(Stream stream);
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;
  ~StreamScope();

 private:
  DeviceScope device_;
  Stream previous_;
};

/// A point in a stream's work. Until it is recorded it counts as done; from then on it belongs to one device.
class Event {
 public:
  struct Options {
    bool is_timed = false;
    bool sleeps = false;  ///< whether a thread that waits for it gives up its core
  };

  Event() = default;
  explicit Event(Options options) : options_(options) {}
  /// Recorded at once.
  explicit Event(Stream stream) { record(stream); }
  Event(Event&& other) noexcept { *this = std::move(other); }
  Event& operator=(Event&& other) noexcept;
  ~Event();

  void record(Stream stream);
  /// Later work on the stream waits for this event.
  void block(Stream stream) const;
  bool is_done() const;
  /// Waits without giving up the host's lock or raising the errors of kernels, as an allocator must.
  void wait_quietly() const;
  void synchronize() const;
  double milliseconds_until(const Event& end) const;

  /// -1 until the event is recorded.
  int device() const { return device_; }
  CUevent_st* handle() const { return handle_; }

 private:
  Options options_;
  int device_ = -1;
  CUevent_st* handle_ = nullptr;
};

}  // namespace rushlight::cuda
