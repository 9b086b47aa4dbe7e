#include "core/tasks.h"

#include <algorithm>
#include <atomic>
#include <vector>

#include "core/shape.h"

namespace rushlight {

// Processors fetch cache lines in pairs.
struct alignas(128) Tasks::Run {
  std::atomic<int64_t> next;
  int64_t end;
};

std::optional<int64_t> Tasks::next() {
  for (; unfinished_ > 0; --unfinished_, current_ = (current_ + 1) % count_) {
    Run& run = runs_[current_];
    // Reading first leaves the line of a finished run shared among all who look at it.
    if (run.next.load(std::memory_order_relaxed) >= run.end) continue;
    if (const int64_t task = run.next.fetch_add(1, std::memory_order_relaxed); task < run.end) return task;
  }
  return std::nullopt;
}

void share_tasks(int64_t count, int64_t grain, FunctionRef<void(Tasks&)> body) {
  if (count <= 0) return;
  const auto threads =
      static_cast<int>(std::min<int64_t>(ceil_div(count, std::max<int64_t>(grain, 1)), available_threads()));
  if (threads == 1) {
    Tasks::Run all{0, count};
    Tasks tasks(&all, 1, 0);
    body(tasks);
    return;
  }
  std::vector<Tasks::Run> runs(threads);
  for (int64_t i = 0, begin = 0; i < threads; begin = runs[i++].end) {
    runs[i].next = begin;
    runs[i].end = begin + count / threads + (i < count % threads ? 1 : 0);
  }
  parallel_region(threads, [&](int thread, int /*threads*/) {
    Tasks tasks(runs.data(), threads, thread);
    body(tasks);
  });
}

}  // namespace rushlight
