#include "cuda/simulation/machine.h"

#include <algorithm>

#include "core/error.h"
#include "cuda/runtime/device.h"

namespace rushlight::cuda::simulation {
namespace {

struct Machine {
  Machine() : devices(simulated_device_count()) {
    for (int i = 0; i < simulated_device_count(); ++i) devices[i].streams.push_back({.device = i});
  }

  std::recursive_mutex mutex;
  std::deque<SimulatedDevice> devices;
  std::string failure;
};

Machine& machine() {
  static auto* const instance = new Machine;
  return *instance;
}

}  // namespace

bool Mark::is_passed() const { return queue == nullptr || queue->finished >= count; }

void Queue::add(Work work, Mark after) {
  // A real stream also makes the host wait once it is this full.
  constexpr size_t kCapacity = 1024;
  if (recording) {
    recording->work.push_back(std::move(work));
    return;
  }
  if (tasks.size() >= kCapacity) run_until(end());
  tasks.push_back({std::move(work), after});
}

std::unique_lock<std::recursive_mutex> lock_machine() { return std::unique_lock(machine().mutex); }

SimulatedDevice& device_at(int index) {
  check(index >= 0, "no CUDA context is current on this thread");
  return machine().devices.at(index);
}

Queue& queue_of(CUstream stream) {
  Queue& queue = stream != nullptr ? *reinterpret_cast<Queue*>(stream) : device_at(bound_device).streams.front();
  check(queue.device == bound_device, "a stream of device ", queue.device, " was used in the context of device ",
        bound_device);
  return queue;
}

void run_until(Mark mark) {
  if (mark.is_passed()) return;
  Queue& queue = *mark.queue;
  const Arena::Open open(device_at(queue.device).memory);
  while (!mark.is_passed()) {
    run_until(queue.tasks.front().after);
    try {
      if (queue.tasks.front().work) queue.tasks.front().work();
    } catch (const Error& error) {
      note_failure(error.what());
    }
    queue.tasks.pop_front();
    ++queue.finished;
  }
}

void note_failure(const std::string& message) {
  if (machine().failure.empty()) machine().failure = message;
}

void report_failure(bool forgets) {
  const std::string failure = forgets ? std::exchange(machine().failure, {}) : machine().failure;
  check(failure.empty(), "the simulated device failed: ", failure);
}

void check_on_device(const char* what, const void* address, int64_t bytes, int64_t alignment) {
  const auto lock = lock_machine();
  check(bytes == 0 || device_at(bound_device).memory.holds(address, bytes), "the simulated device ", bound_device,
        " has no allocation that holds the ", bytes, " bytes of ", what);
  check(reinterpret_cast<uintptr_t>(address) % alignment == 0, "the simulated device needs ", what, " aligned to ",
        alignment, " bytes");
}

void scribble(CUstream stream, void* workspace, size_t bytes) {
  enqueue(stream, [=] { std::fill_n(static_cast<std::byte*>(workspace), bytes, std::byte{0xFF}); });
}

}  // namespace rushlight::cuda::simulation
