#include "rushlight/autograd.h"

#include <algorithm>

#include "api/cpp/bridge.h"
#include "autograd/custom_result.h"
#include "autograd/engine.h"
#include "dispatch/history.h"
#include "dispatch/modes.h"

namespace rushlight::v1 {

using api::guarded;
using api::inward;
using api::outward;
using api::required;
using Inner = rushlight::Tensor;

bool is_grad_enabled() { return modes.grad_enabled; }

AutoGradMode::AutoGradMode(bool enabled) : previous_(std::exchange(modes.grad_enabled, enabled)) {}

AutoGradMode::~AutoGradMode() { modes.grad_enabled = previous_; }

bool Tensor::requires_grad() const {
  return guarded("requires_grad", [&] { return required(*this).requires_grad(); });
}

Tensor Tensor::requires_grad_(bool requires_grad) const {
  guarded("requires_grad_", [&] { set_requires_grad(required(*this), requires_grad); });
  return *this;
}

bool Tensor::is_leaf() const {
  return guarded("is_leaf", [&] { return rushlight::is_leaf(required(*this)); });
}

Tensor Tensor::grad() const {
  return guarded("grad", [&] { return outward(grad_of(required(*this))); });
}

void Tensor::set_grad(const Tensor& grad) const {
  guarded("set_grad", [&] { rushlight::set_grad(required(*this), inward(grad)); });
}

void Tensor::retain_grad() const {
  guarded("retain_grad", [&] { rushlight::retain_grad(required(*this)); });
}

void Tensor::backward(const Tensor& gradient, std::optional<bool> retain_graph, bool create_graph) const {
  guarded("backward", [&] {
    rushlight::autograd::backward({required(*this)}, {inward(gradient)},
                                  {retain_graph.value_or(create_graph), create_graph});
  });
}

std::vector<Tensor> autograd::grad(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                                   const GradOptions& options) {
  return guarded("grad", [&] {
    const Tensors seeds = options.grad_outputs.empty() ? Tensors(std::ssize(outputs)) : inward(options.grad_outputs);
    check(!outputs.empty() && !inputs.empty(), "neither the outputs nor the inputs can be empty");
    check(seeds.size() == std::ssize(outputs), "got ", outputs.size(), " outputs, but ", seeds.size(), " grad_outputs");
    const Tensors grads =
        rushlight::autograd::grad(required(outputs), seeds, required(inputs),
                                  {options.retain_graph.value_or(options.create_graph), options.create_graph});
    for (int64_t i = 0; i < grads.size(); ++i) {
      check(options.allow_unused || grads[i].defined(), "no output depends on input ", i,
            ". Set allow_unused if that is intended.");
    }
    return outward(grads);
  });
}

/// It has an edge for each argument, which is empty for one that is no tensor.
class detail::FunctionNode final : public Node {
 public:
  FunctionNode(TensorList inputs, detail::Backward rule) : rule_(rule) {
    for (const Inner& input : inputs) {
      edges.push_back(input.defined() && modes.grad_enabled ? gradient_edge(input) : Edge());
      context_.needs_.push_back(static_cast<bool>(edges.back()));
    }
  }

  /// Returns the results that the caller gets.
  Tensors forward(TensorList inputs, const Forward& compute) {
    Tensors results = run_forward(inputs, compute);
    const Tensors kept = inward(std::exchange(context_.tensors_, {}));
    const bool records = std::ranges::any_of(context_.needs_, std::identity());
    const Tensors raw = results;
    for (Inner& result : results) {
      const Edge edge = records ? add_output(result) : Edge();
      if (edge && is_inexact(result.dtype())) {
        result = rushlight::autograd::fresh_result(result, inputs);
        set_history(result, edge);
      } else if (result.requires_grad()) {
        result = result.alias();
      }
    }
    for (int64_t i = 0; records && i < kept.size(); ++i) {
      const auto is_kept = [&](const Inner& tensor) { return tensor.is(kept[i]); };
      const auto output = static_cast<int32_t>(std::ranges::find_if(raw, is_kept) - raw.begin());
      // An input that is returned as it is keeps its own history.
      if (output < raw.size() && results[output].requires_grad() && std::ranges::none_of(inputs, is_kept)) {
        saved_.push_back({SavedTensor(results[output]), {}, output});
      } else {
        saved_.push_back(kept[i].defined() ? Saved{SavedTensor(kept[i]), gradient_edge(kept[i])} : Saved{});
      }
    }
    return results;
  }

  std::string name() const override { return "FunctionBackward"; }

  Tensors backward(TensorList grads, List<bool> needed) override {
    if (is_released_) fail_released(*this);
    autograd::AutogradContext context = context_;
    context.needs_.assign(needed.begin(), needed.end());
    for (const Saved& entry : saved_) {
      const Edge history = entry.output < 0 ? entry.history : Edge{Ref<Node>::share(this), entry.output};
      context.tensors_.push_back(outward(entry.data.unpack(*this, history)));
    }
    Tensors results = inward(api::call_user([&] { return rule_(&context, outward(grads)); }));
    check(results.size() == edges.size(), "a Function's backward must return a gradient for each of its ", edges.size(),
          " arguments, but returned ", results.size());
    return results;
  }

  void release_saved() override {
    is_released_ = is_released_ || !saved_.empty();
    saved_.clear();
  }

 private:
  struct Saved {
    SavedTensor data{};
    Edge history{};
    int32_t output = -1;  ///< for one of this node's own results, whose edge would be a cycle
  };

  Tensors run_forward(TensorList inputs, const Forward& compute) {
    SmallVector<uint32_t, 8> versions;
    for (const Inner& input : inputs) versions.push_back(input.defined() ? input.version() : 0);
    const GradMode no_grad(false);
    Tensors results = required(compute(&context_));
    for (int64_t i = 0; i < inputs.size(); ++i) {
      check(!edges[i] || inputs[i].version() == versions[i], "forward changed its argument ", i,
            ", which requires a gradient. Change a clone instead.");
    }
    return results;
  }

  detail::Backward rule_;
  autograd::AutogradContext context_;
  std::vector<Saved> saved_;
  bool is_released_ = false;
};

std::vector<Tensor> detail::apply_function(const std::vector<Tensor>& inputs, const Forward& forward,
                                           Backward backward) {
  return guarded("Function", [&] {
    const Tensors given = inward(inputs);
    return outward(make_ref<FunctionNode>(given, backward)->forward(given, forward));
  });
}

}  // namespace rushlight::v1
