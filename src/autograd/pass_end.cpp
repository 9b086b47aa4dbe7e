#include "autograd/pass_end.h"

#include <utility>

#include "core/error.h"

namespace rushlight::autograd {
namespace {

constinit thread_local PassEnd* outermost = nullptr;

}  // namespace

void at_end_of_pass(std::function<void()> task) {
  check(outermost != nullptr, "a task can be left for the end of a backward pass only while one runs");
  outermost->tasks_.push_back(std::move(task));
}

PassEnd::PassEnd() {
  if (outermost == nullptr) outermost = this;
}

PassEnd::~PassEnd() {
  if (outermost == this) outermost = nullptr;
}

void PassEnd::reach() {
  while (!tasks_.empty()) {
    for (const auto& task : std::exchange(tasks_, {})) task();
  }
}

}  // namespace rushlight::autograd
