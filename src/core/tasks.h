// Sharing out work whose pieces take unequal times, by their nature or because another process slows a core.
#pragma once

#include <optional>

#include "core/threads.h"

namespace rushlight {

/// One thread's source of task numbers. It gives the thread's own run in order, as `parallel_for` would, so neighbours
/// stay in one cache. Then it gives whatever the other threads have not begun.
class Tasks {
 public:
  std::optional<int64_t> next();

 private:
  friend void share_tasks(int64_t count, int64_t grain, FunctionRef<void(Tasks&)> body);
  struct Run;

  Tasks(Run* runs, int count, int own) : runs_(runs), count_(count), current_(own), unfinished_(count) {}

  Run* runs_;
  int count_;
  int current_;
  int unfinished_;
};

/// Calls `body` once on each of as many threads as can have about `grain` tasks or more. Between them they are given
/// the numbers 0..count. Which thread gets a task varies from run to run, so no result may depend on that.
void share_tasks(int64_t count, int64_t grain, FunctionRef<void(Tasks&)> body);

}  // namespace rushlight
