// Work that waits until a backward pass is over, with all the passes that it started, as checkpointing does.
#pragma once

#include <functional>
#include <vector>

namespace rushlight::autograd {

/// Runs `task` at the end of this thread's outermost pass, after those given before it. A task may add others. If the
/// pass or a task raises, the rest are dropped.
void at_end_of_pass(std::function<void()> task);

/// The engine has one for as long as a pass runs.
class PassEnd {
 public:
  PassEnd();
  PassEnd(const PassEnd&) = delete;
  PassEnd& operator=(const PassEnd&) = delete;
  ~PassEnd();

  /// Runs the tasks, which only the outermost pass has.
  void reach();

 private:
  friend void at_end_of_pass(std::function<void()> task);

  std::vector<std::function<void()>> tasks_;
};

}  // namespace rushlight::autograd
