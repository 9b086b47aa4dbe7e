#include "graph/compiled.h"

#include <algorithm>

#include "core/observer.h"
#include "graph/capture.h"

namespace rushlight::graph {
namespace {

// A step takes about 2 KB in a plan, so a function whose shapes never repeat holds some tens of megabytes at most.
constexpr size_t kMostKeptSteps = 32768;
constexpr size_t kMostPlans = 512;

}  // namespace

void Compiled::run(FunctionRef<void()> function) {
  if (modes.backlog == nullptr) constants_.grow_older();
  capture(*this, false, function);
}

void Compiled::run_backward(FunctionRef<void()> rest_of_pass) { capture(*this, true, rest_of_pass); }

std::shared_ptr<const Plan> Compiled::plan_for(const Graph& graph, const std::vector<bool>& is_private,
                                               bool is_backward) {
  Key key = key_of(graph);
  key.insert(key.end(), is_private.begin(), is_private.end());
  // Kernels ask for it when they promote integers.
  key.push_back(static_cast<int64_t>(default_dtype()));
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(entries_, key, &Entry::key);
  if (found != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, found);
  } else {
    const Span span(SpanKind::Graph, "compiling");
    entries_.push_front({std::move(key), std::make_shared<Plan>(graph, is_private), is_backward, compiled_++, 0});
    kept_steps_ += graph.steps.size();
    while (entries_.size() > 1 && (entries_.size() > kMostPlans || kept_steps_ > kMostKeptSteps)) {
      kept_steps_ -= entries_.back().plan->captured().steps.size();
      entries_.pop_back();
    }
  }
  ++entries_.front().runs;
  return entries_.front().plan;
}

std::list<Compiled::Entry> Compiled::entries() const {
  const std::scoped_lock lock(mutex_);
  return entries_;
}

void Compiled::clear() {
  constants_.clear();
  const std::scoped_lock lock(mutex_);
  entries_.clear();
  kept_steps_ = 0;
}

void run_eagerly(FunctionRef<void()> function) {
  pay_backlog();
  Backlog* const backlog = std::exchange(modes.backlog, nullptr);
  try {
    function();
  } catch (...) {
    modes.backlog = backlog;
    throw;
  }
  modes.backlog = backlog;
}

}  // namespace rushlight::graph
