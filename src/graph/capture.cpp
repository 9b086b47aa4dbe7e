// The backlog of a compiled call.
//
// The program runs as it would eagerly, down to the point where a kernel would start, so nothing that it does can go
// stale. What remains is to run the kernels before anyone could tell that they had not: before a storage that waits for
// one is used, and before a storage that one will read is written, by this thread or another.
#include "graph/capture.h"

#include <omp.h>

#include <algorithm>

#include "core/host.h"
#include "core/observer.h"
#include "graph/lowering.h"

namespace rushlight::graph {
namespace {

constinit thread_local bool is_running_plan = false;
thread_local std::vector<std::unique_lock<std::mutex>> held_for_fork;

/// Kernels and passes see none of the program's modes.
class PlanScope {
 public:
  PlanScope() : outer_(std::exchange(modes, {.grad_enabled = false})) { is_running_plan = true; }
  PlanScope(const PlanScope&) = delete;
  PlanScope& operator=(const PlanScope&) = delete;
  ~PlanScope() {
    modes = outer_;
    is_running_plan = false;
  }

 private:
  Modes outer_;
};

/// Tells the program's own reads of a value from those that an operator makes.
class OperatorDepth final : public Interceptor {
 public:
  OperatorDepth() { set_active(true); }
  bool is_outside() const { return depth_ == 0; }

 private:
  Tensors intercept(const Op& /*op*/, Args args, CallForm /*form*/, FunctionRef<Tensors(Args)> proceed) override {
    const std::unique_ptr<int, void (*)(int*)> leave(&++depth_, [](int* depth) { --*depth; });
    return proceed(args);
  }

  int depth_ = 0;
};

template <class Predicate>
bool any_tensor(Args args, const Predicate& predicate) {
  return std::ranges::any_of(args, [&](const Value& value) {
    return std::ranges::any_of(value.tensors(),
                               [&](const Tensor& tensor) { return tensor.defined() && predicate(tensor); });
  });
}

/// Whether the kernel could raise an error that the program means to catch. A GPU's come late in any case, and so does
/// an embedding's, which would otherwise keep it from being fused.
bool must_run_at_once(const Op& op, Args args, TensorList results) {
  static const Op& embedding = find_op("embedding");
  const auto is_elsewhere = [](const Tensor& tensor) { return tensor.device().type != DeviceType::CPU; };
  if (any_tensor(args, [](const Tensor& tensor) { return tensor.device().type == DeviceType::Meta; })) return true;
  return may_raise(op, args, results) && &op != &embedding && !any_tensor(args, is_elsewhere);
}

class Capture final : public Backlog {
 public:
  /// Captures are kept for good and used again, as another thread may be about to pay one whose call has just ended.
  static Capture& take() {
    static std::once_flag hooked;
    std::call_once(hooked, [] { Storage::pay_claimants = pay_claimants; });
    ++backlogs_in_use;
    for (Capture* capture = first; capture != nullptr; capture = capture->next_) {
      if (!capture->is_taken_.exchange(true)) return *capture;
    }
    const auto lock = lock_politely(growth);
    auto* capture = new Capture;
    capture->next_ = first;
    first = capture;
    return *capture;
  }

  static void lock_all(std::vector<std::unique_lock<std::mutex>>& locks) {
    locks.push_back(lock_politely(growth));
    for (Capture* capture = first; capture != nullptr; capture = capture->next_)
      locks.push_back(lock_politely(capture->mutex_));
  }

  void run(Compiled& owner, bool is_backward, FunctionRef<void()> function) {
    std::optional<OperatorDepth> depth;
    owner_ = Ref<Compiled>::share(&owner);
    is_backward_ = is_training_ = is_backward;
    strict_ = owner.must_be_whole() && !is_backward ? &depth.emplace() : nullptr;
    modes.backlog = this;
    // What came before an exception still happens, and if a kernel fails, that came first.
    try {
      function();
    } catch (...) {
      end();
      throw;
    }
    end();
  }

  bool note(const Op& op, Args args, TensorList results, bool is_in_place) override {
    std::unique_lock lock = lock_politely(mutex_);
    const bool is_noted = note_locked(op, args, results, is_in_place);
    lock.unlock();
    // The writes were announced, but what was flushed since may have folded the old values, under new stamps.
    if (is_in_place) results[0].storage().prepare_for_write(this);
    for (int64_t i = 0; i < args.size(); ++i) {
      if (!op.schema().parameters[i].is_written) continue;
      for (const Tensor& tensor : args[i].tensors()) {
        if (tensor.defined()) tensor.storage().prepare_for_write(this);
      }
    }
    return is_noted;
  }

  void flush() override {
    if (is_running_plan || omp_in_parallel() != 0) return;
    const auto lock = lock_politely(mutex_);
    flush_locked();
  }

  void pay() override {
    check(
        modes.backlog != this || strict_ == nullptr || !strict_->is_outside(),
        "this line needs the values of a tensor that the compiled function computes, which would split its graph, but "
        "fullgraph is True. Use torch.where in place of a branch, or compile without fullgraph.");
    flush();
  }

  Ref<BackwardScope> backward_scope() override {
    is_training_ = true;
    return owner_;
  }

  Ref<PackedTensor> follow_saved(const Tensor& saved) override {
    if (!SavedValue::is_worth_following(saved)) return {};
    const auto lock = lock_politely(mutex_);
    return lowering_ ? lowering_->follow_saved(saved) : Ref<PackedTensor>();
  }

 private:
  static void pay_claimants(Storage& storage, const Debt* except) {
    if (is_running_plan) return;
    for (Capture* capture = first; capture != nullptr; capture = capture->next_) {
      if (capture == except || !capture->is_taken_) continue;
      const auto lock = lock_politely(capture->mutex_);
      if (capture->lowering_ && capture->lowering_->knows(storage)) capture->flush_locked();
    }
  }

  bool note_locked(const Op& op, Args args, TensorList results, bool is_in_place) {
    if (lowering_ && any_tensor(args, [&](const Tensor& tensor) { return !lowering_->can_name(tensor); }))
      flush_locked();
    if (!lowering_) lowering_.emplace(*this);
    if (!can_put_off(op, args, results, is_in_place)) {
      flush_locked();
      return false;
    }
    lowering_->add(op, args, results, is_in_place);
    // NumPy or another process could write to such memory at any moment, and nothing would tell.
    const bool touches_outside = any_tensor(args, [](const Tensor& tensor) { return tensor.storage().is_exposed(); });
    if (touches_outside || lowering_->is_full(is_backward_)) flush_locked();
    return true;
  }

  bool can_put_off(const Op& op, Args args, TensorList results, bool is_in_place) const {
    // The caller owns a generator, and may look at it.
    if (std::ranges::count(args, Value::Kind::Generator, &Value::kind) > 0) return false;
    if (!is_backward_ && must_run_at_once(op, args, results)) return false;
    if (is_in_place) return true;
    // Otherwise the kernel makes its own results, whose shapes depend on the data.
    if (results.empty()) return std::ranges::any_of(op.schema().parameters, &Parameter::is_written);
    return std::ranges::all_of(
        results, [&](const Tensor& result) { return !result.defined() || lowering_->can_postpone(result); });
  }

  void flush_locked() {
    if (!lowering_) return;
    std::exception_ptr failure;
    try {
      if (lowering_->step_count() > 0) failure = run_plan(*lowering_);
    } catch (...) {
      failure = std::current_exception();
    }
    lowering_.reset();
    if (failure) std::rethrow_exception(failure);
  }

  std::exception_ptr run_plan(Lowering& lowering) {
    const Span span(SpanKind::Graph, "compiled graph");
    const Graph& graph = lowering.close(is_training_);
    int64_t elements = 0;
    for (const Variable& variable : graph.variables) elements += variable.model.numel();
    std::optional<HostUnlocked> unlocked;
    if (elements >= kElementsWorthUnlocking) unlocked.emplace();
    const PlanScope scope;
    const std::shared_ptr<const Plan> plan = owner_->plan_for(graph, lowering.private_outputs(), is_backward_);
    std::vector<Tensor> tensors = lowering.take_inputs();
    const std::exception_ptr failure = plan->run(tensors, owner_->constants());
    lowering.deliver(tensors);
    lowering.deliver_recipes(plan->recomputations(), std::move(tensors));
    return failure;
  }

  void end() {
    modes.backlog = nullptr;
    const std::unique_ptr<Capture, void (*)(Capture*)> give_back(this, [](Capture* capture) {
      capture->owner_ = {};
      capture->is_taken_ = false;
      --backlogs_in_use;
    });
    flush();
  }

  static inline constinit std::atomic<Capture*> first{nullptr};
  static inline constinit std::mutex growth;

  Capture* next_ = nullptr;
  std::atomic<bool> is_taken_{true};
  std::mutex mutex_;
  std::optional<Lowering> lowering_;
  Ref<Compiled> owner_;
  const OperatorDepth* strict_ = nullptr;
  bool is_backward_ = false;
  std::atomic<bool> is_training_{false};  // then trainable weights are about to change
};

}  // namespace

void capture(Compiled& owner, bool is_backward, FunctionRef<void()> function) {
  if (modes.backlog != nullptr) {
    function();
  } else {
    Capture::take().run(owner, is_backward, function);
  }
}

void before_fork() { Capture::lock_all(held_for_fork); }

void after_fork() { held_for_fork.clear(); }

}  // namespace rushlight::graph
