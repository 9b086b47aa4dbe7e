// Simulated devices and their streams.
//
// Work runs as late as it may: only when the host waits for it, or for other work that does. So code that forgets to
// order two streams, or to wait before it reads or reuses memory, gets a wrong result every time.
#pragma once

#include <cuda.h>

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "cuda/simulation/arena.h"

namespace rushlight::cuda::simulation {

using Work = std::function<void()>;
struct Queue;

/// What the streams of one capture have been given, in an order in which it may run.
struct Recording {
  std::vector<Work> work;
  std::vector<Queue*> streams;  ///< the first began the capture
  bool is_spoiled = false;
};

/// The work of a stream up to some count.
struct Mark {
  bool is_passed() const;

  Queue* queue = nullptr;
  uint64_t count = 0;
};

/// A stream.
struct Queue {
  struct Task {
    Work work;
    Mark after;
  };

  void add(Work work, Mark after = {});
  Mark end() { return {this, finished + tasks.size()}; }

  int device = 0;
  int priority = 0;
  std::deque<Task> tasks{};
  uint64_t finished = 0;
  std::shared_ptr<Recording> recording{};
  int queries = 0;
};

struct SimulatedDevice {
  Arena memory;
  /// The first is the default stream.
  std::deque<Queue> streams;
};

/// Every simulated function holds this while it runs.
std::unique_lock<std::recursive_mutex> lock_machine();
SimulatedDevice& device_at(int index);

/// The device whose context is current on this thread, or -1.
inline constinit thread_local int bound_device = -1;

/// Raises unless the stream belongs to the bound device.
Queue& queue_of(CUstream stream);
void run_until(Mark mark);
/// Keeps the first failure of queued work, for `report_failure` to raise.
void note_failure(const std::string& message);
void report_failure(bool forgets);

/// Raises unless the range lies within one allocation of the bound device, and is aligned.
void check_on_device(const char* what, const void* address, int64_t bytes, int64_t alignment = 1);
inline void enqueue(CUstream stream, Work work) {
  const auto lock = lock_machine();
  queue_of(stream).add(std::move(work));
}
/// Queues the damage that a library does to its workspace.
void scribble(CUstream stream, void* workspace, size_t bytes);

}  // namespace rushlight::cuda::simulation
