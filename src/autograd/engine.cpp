#include "autograd/engine.h"

#include <algorithm>
#include <memory_resource>
#include <queue>
#include <unordered_map>

#include "autograd/accumulate.h"
#include "autograd/anomaly.h"
#include "autograd/pass_end.h"
#include "autograd/streams.h"
#include "core/host.h"
#include "core/observer.h"
#include "dispatch/history.h"
#include "dispatch/modes.h"
#include "ops/creation.h"
#include "ops/views.h"

namespace rushlight::autograd {
namespace {

constinit thread_local bool in_partial_pass = false;

class PassScope {
 public:
  explicit PassScope(bool is_partial) : outer_(std::exchange(in_partial_pass, is_partial)) {}
  PassScope(const PassScope&) = delete;
  PassScope& operator=(const PassScope&) = delete;
  ~PassScope() { in_partial_pass = outer_; }

 private:
  bool outer_;
};

/// The names are PyTorch's.
[[gnu::noinline]] void open_node(Span& span, std::string_view prefix, const Node& node) {
  span.open({.kind = SpanKind::Backward,
             .name = text(prefix, node.is_leaf() ? "torch::autograd::" : "", node.name()),
             .node = node.is_leaf() ? -1 : static_cast<int64_t>(node.sequence())});
}

void observe_gradient(const Tensor& leaf) {
  if (const Tensor grad = grad_of(leaf); grad.defined())
    observer->note_companion(grad.storage(), MemoryRole::Gradient, leaf.storage());
}

/// One walk over the graph. Nodes run newest first, which frees memory in the reverse order of its allocation; a leaf
/// runs as soon as its gradient is complete.
class Pass {
 public:
  Pass(TensorList roots, TensorList seeds, Options options) : options_(options) {
    check(roots.size() == seeds.size(), "got ", roots.size(), " tensors and ", seeds.size(), " gradients");
    tasks_.reserve(kFewTasks);
    for (int64_t i = 0; i < roots.size(); ++i) {
      const Edge edge = gradient_edge(roots[i]);
      check(static_cast<bool>(edge), "tensor ", i, " does not require grad and has no grad_fn, so it has no gradient");
      Tensor seed = conform(seed_for(roots[i], seeds[i]), edge.node->outputs[edge.output], *edge.node);
      Task& task = tasks_[task_for(edge.node)];
      relay_.pass(seed, task.lane);
      const InLane lane(task.lane);
      add_to(task.grads[edge.output], std::move(seed));
    }
    discover();
  }

  /// Limits the pass to what `inputs` need. With `capture`, their gradients are returned rather than accumulated.
  void aim_at(TensorList inputs, bool capture) {
    captured_.resize(inputs.size());
    for (Task& task : tasks_) task.runs = task.is_needed = false;
    for (int32_t i = 0; i < inputs.size(); ++i) {
      check(inputs[i].requires_grad(), "input ", i, " does not require grad, so it has no gradient");
      if (!capture) retain_grad(inputs[i]);
      const Edge edge = gradient_edge(inputs[i]);
      const auto found = index_.find(edge.node.get());
      if (found == index_.end()) continue;
      Task& task = tasks_[found->second];
      task.is_needed = true;
      task.runs = task.runs || (!capture && edge.node->is_leaf());
      if (capture) task.captures.push_back({.input = i, .output = edge.output});
    }
    std::vector<Task*> oldest_first;
    oldest_first.reserve(tasks_.size());
    for (Task& task : tasks_) oldest_first.push_back(&task);
    std::ranges::sort(oldest_first, {}, [](const Task* task) { return task->node->sequence(); });
    for (Task* task : oldest_first) {
      for (const int32_t next : task->next) task->runs = task->runs || (next >= 0 && tasks_[next].is_needed);
      task->is_needed = task->is_needed || task->runs;
    }
  }

  Tensors run() {
    PassEnd end;
    for (int32_t i = 0; i < std::ssize(tasks_); ++i) {
      if (tasks_[i].waiting_for == 0) make_ready(i);
    }
    drain(true);
    relay_.finish();
    end.reach();
    return std::move(captured_);
  }

 private:
  // Room for this many is made at once, since for a small model growing the tables would be much of the pass.
  static constexpr size_t kFewTasks = 32;

  struct Capture {
    int32_t input;
    int32_t output;
  };
  struct Task {
    Ref<Node> node;
    Tensors grads;
    std::optional<Lane> lane;
    SmallVector<int32_t, 4> next{};  // the task at the end of each edge, or -1
    SmallVector<Capture, 1> captures{};
    int32_t waiting_for = 0;
    bool is_needed = true;  // its outputs' gradients are wanted
    bool runs = true;       // and so are its inputs'
  };

  static Tensor seed_for(const Tensor& root, const Tensor& seed) {
    if (!seed.defined()) {
      check(root.numel() == 1, "a gradient is implied only for scalar outputs, but this one has the shape ",
            root.sizes(), ". Pass a gradient of that shape.");
      check(!is_complex(root.dtype()), "a gradient is implied only for real scalar outputs, but this one is ",
            root.dtype());
      return ops::ones_like(root);
    }
    check(seed.sizes() == root.sizes(), "Mismatch in shape: the output has the shape ", root.sizes(),
          ", but its gradient has ", seed.sizes());
    check(is_complex(seed.dtype()) == is_complex(root.dtype()),
          "an output and its gradient must both be complex or both be real, but they are ", root.dtype(), " and ",
          seed.dtype());
    return seed;
  }

  int32_t task_for(const Ref<Node>& node) {
    const auto [entry, is_new] = index_.try_emplace(node.get(), static_cast<int32_t>(tasks_.size()));
    if (is_new) tasks_.push_back({.node = node, .grads = Tensors(node->outputs.size()), .lane = Lane::of(*node)});
    return entry->second;
  }

  void discover() {
    for (size_t i = 0; i < tasks_.size(); ++i) {
      for (const Edge& edge : tasks_[i].node->edges) {
        const int32_t next = edge ? task_for(edge.node) : -1;
        tasks_[i].next.push_back(next);
        if (next >= 0) ++tasks_[next].waiting_for;
      }
    }
  }

  void make_ready(int32_t index) {
    const Task& task = tasks_[index];
    if (task.is_needed) ready_.emplace(task.node->is_leaf() ? UINT64_MAX : task.node->sequence(), index);
  }

  void drain(bool may_enter_scope) {
    while (!ready_.empty()) {
      Task& task = tasks_[ready_.top().second];
      if (may_enter_scope && task.node->scope) {
        task.node->scope->run_backward([&] { drain(false); });
        return;
      }
      ready_.pop();
      if (host.poll_interrupt != nullptr) host.poll_interrupt();
      process(task);
    }
  }

  /// Shows each output's gradient to the hooks on its tensor, and then to whoever asked for it.
  void deliver(Task& task) {
    Node& node = *task.node;
    for (int64_t i = 0; i < node.outputs.size(); ++i) {
      const Node::Output& output = node.outputs[i];
      if (!task.grads[i].defined()) continue;
      if (task.grads[i].dtype() != output.dtype) task.grads[i] = conform(std::move(task.grads[i]), output, node);
      const Tensor unhooked = task.captures.empty() ? Tensor() : task.grads[i];
      if (!output.hooks.empty()) {
        Tensors grad{task.grads[i]};
        output.hooks.run(grad);
        check(grad[0].sizes() == output.sizes && grad[0].dtype() == output.dtype, "a hook must return a ", output.dtype,
              " gradient of size ", output.sizes, ", but returned ", grad[0].dtype(), " of size ", grad[0].sizes());
        task.grads[i] = std::move(grad[0]);
      }
      if (output.keeper != nullptr && !node.is_leaf()) accumulate_grad(kept_tensor(output), task.grads[i]);
      // As in PyTorch, a gradient that the pass goes on from is reported as it was before the hooks.
      for (const Capture& capture : task.captures) {
        if (capture.output == i) captured_[capture.input] = task.runs ? unhooked : task.grads[i];
      }
    }
  }

  static Tensor kept_tensor(const Node::Output& output) { return Tensor(Ref<TensorImpl>::share(output.keeper)); }

  static void accumulate_leaf(LeafNode& node, Tensor grad) {
    if (node.outputs[0].keeper == nullptr || !grad.defined()) return;
    const Tensor leaf = kept_tensor(node.outputs[0]);
    if (!leaf.requires_grad()) return;
    accumulate_grad(leaf, std::move(grad));
    Tensors none;
    node.after_accumulation.run(none, {leaf});
    node.settled.run(none, {leaf});
    if (is_observed(Blocks)) observe_gradient(leaf);
  }

  /// One element stands for all, unless a hook will see them. The unused results of a layer can be its largest.
  static Tensor zeros_for(const Node::Output& output, const Node& node) {
    if (!node.after.empty()) return ops::zeros(output.sizes, output.dtype, output.device);
    return ops::expand(ops::zeros(Ints(), output.dtype, output.device), output.sizes);
  }

  Tensors differentiate(Task& task) const {
    Node& node = *task.node;
    Span span;
    if (is_observed(Spans)) open_node(span, "", node);
    Tensors grads = std::move(task.grads);
    if (std::ranges::none_of(grads, &Tensor::defined)) return {};
    node.before.run(grads);
    for (int64_t i = 0; i < grads.size() && !node.is_leaf() && node.wants_zeros(); ++i) {
      const Node::Output& output = node.outputs[i];
      if (!grads[i].defined() && is_inexact(output.dtype)) grads[i] = zeros_for(output, node);
    }
    if (node.is_leaf())
      accumulate_leaf(static_cast<LeafNode&>(node), node.after.empty() ? std::move(grads[0]) : grads[0]);

    SmallVector<bool, 8> needed;
    for (const int32_t next : task.next) needed.push_back(next >= 0 && tasks_[next].is_needed);
    Tensors results = node.backward(grads, needed);
    if (!options_.retain_graph) node.release_saved();
    results.resize(node.edges.size());
    const auto conform_all = [&] {
      for (int64_t i = 0; i < results.size(); ++i) {
        const Edge& edge = node.edges[i];
        const bool is_wanted = needed[i] && results[i].defined();
        results[i] = is_wanted ? conform(std::move(results[i]), edge.node->outputs[edge.output], node) : Tensor();
      }
    };
    conform_all();
    if (!node.after.empty()) {
      node.after.run(results, grads);
      conform_all();
    }
    return results;
  }

  void process(Task& task) {
    Span span;
    if (is_observed(Spans)) open_node(span, "autograd::engine::evaluate_function: ", *task.node);
    const InLane own_lane(task.lane);
    deliver(task);
    if (!task.runs) return;
    const auto step = [&] { return differentiate(task); };
    Tensors results = is_anomaly_enabled() ? run_watched(*task.node, step) : step();
    for (int64_t i = 0; i < task.next.size(); ++i) {
      if (task.next[i] < 0) continue;
      Task& next = tasks_[task.next[i]];
      if (i < results.size() && results[i].defined()) {
        relay_.pass(results[i], next.lane);
        const InLane next_lane(next.lane);
        const auto add = next.waiting_for > 1 ? add_to_running_total : add_to;
        add(next.grads[task.node->edges[i].output], std::move(results[i]));
      }
      if (--next.waiting_for == 0) make_ready(task.next[i]);
    }
  }

  Options options_;
  std::vector<Task> tasks_;
  std::pmr::monotonic_buffer_resource index_memory_;
  std::pmr::unordered_map<const Node*, int32_t> index_{kFewTasks, &index_memory_};
  std::priority_queue<std::pair<uint64_t, int32_t>> ready_;
  Tensors captured_;
  Relay relay_;
};

}  // namespace

void backward(TensorList roots, TensorList seeds, Options options, std::optional<TensorList> inputs) {
  const Span span(SpanKind::Backward, "autograd::backward");
  const GradMode mode(options.create_graph);
  const PassScope scope(inputs.has_value());
  Pass pass(roots, seeds, options);
  if (inputs) {
    check(!inputs->empty(), "the inputs of backward cannot be empty");
    pass.aim_at(*inputs, false);
  }
  pass.run();
}

Tensors grad(TensorList roots, TensorList seeds, TensorList inputs, Options options) {
  const Span span(SpanKind::Backward, "autograd::grad");
  const GradMode mode(options.create_graph);
  const PassScope scope(true);
  Pass pass(roots, seeds, options);
  pass.aim_at(inputs, true);
  return pass.run();
}

bool is_in_partial_pass() { return in_partial_pass; }

}  // namespace rushlight::autograd
