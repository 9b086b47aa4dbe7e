#pragma once

#include "rushlight/tensor.h"

namespace rushlight::v1 {

/// Whether this thread records operations for a backward pass.
bool is_grad_enabled();

/// Sets that until the end of the scope.
class AutoGradMode {
 public:
  [[nodiscard]] explicit AutoGradMode(bool enabled);
  AutoGradMode(const AutoGradMode&) = delete;
  AutoGradMode& operator=(const AutoGradMode&) = delete;
  ~AutoGradMode();

 private:
  bool previous_;
};

class NoGradGuard : public AutoGradMode {
 public:
  [[nodiscard]] NoGradGuard() : AutoGradMode(false) {}
};

namespace detail {
class FunctionNode;
}

namespace autograd {

struct GradOptions {
  /// One for each output. They may be left out for outputs of one element.
  std::vector<Tensor> grad_outputs = {};
  /// Keeps the saved tensors for another pass. By default it follows `create_graph`.
  std::optional<bool> retain_graph = {};
  /// Records the pass, so that its results can be differentiated.
  bool create_graph = false;
  /// Gives an undefined gradient, rather than an error, for an input that no output depends on.
  bool allow_unused = false;
};

/// The gradient of the outputs with respect to each input. No tensor's `grad` changes.
std::vector<Tensor> grad(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                         const GradOptions& options = {});

/// What a `Function`'s forward pass leaves for its backward pass.
class AutogradContext {
 public:
  void save_for_backward(std::vector<Tensor> tensors) { tensors_ = std::move(tensors); }
  /// The backward pass throws if one of them has been changed since.
  const std::vector<Tensor>& get_saved_variables() const { return tensors_; }
  /// Whether the argument at this position needs a gradient.
  bool needs_input_grad(size_t position) const { return position < needs_.size() && needs_[position]; }

  std::map<std::string, Scalar> saved_data;

 private:
  friend class detail::FunctionNode;

  std::vector<Tensor> tensors_;
  std::vector<bool> needs_;
};

}  // namespace autograd

namespace detail {

using Forward = std::function<std::vector<Tensor>(autograd::AutogradContext*)>;
using Backward = std::vector<Tensor> (*)(autograd::AutogradContext*, const std::vector<Tensor>&);

/// `inputs` has an undefined tensor for each argument that is none.
std::vector<Tensor> apply_function(const std::vector<Tensor>& inputs, const Forward& forward, Backward backward);

template <class T>
Tensor as_input(const T& argument) {
  static_assert(!std::same_as<T, std::vector<Tensor>> && !std::same_as<T, std::optional<Tensor>>,
                "pass each tensor as an argument of its own, or it would get no gradient");
  if constexpr (std::same_as<T, Tensor>) return argument;
  return {};
}

}  // namespace detail

namespace autograd {

/// An operation with a gradient of the user's own. `Derived` has two static functions:
///
///     static Tensor forward(AutogradContext* context, const Tensor& input, double factor);
///     static std::vector<Tensor> backward(AutogradContext* context, const std::vector<Tensor>& grads);
///
/// `forward` takes any arguments, may not change them, and returns a tensor or a vector of them. `backward` gets a
/// gradient for each result and returns one for each argument. Either is undefined where there is none.
template <class Derived>
struct Function {
  template <class... Arguments>
  static auto apply(const Arguments&... arguments) {
    constexpr bool kIsSingle = std::same_as<decltype(Derived::forward(nullptr, arguments...)), Tensor>;
    std::vector<Tensor> results = detail::apply_function(
        {detail::as_input(arguments)...},
        [&](AutogradContext* context) { return std::vector<Tensor>{Derived::forward(context, arguments...)}; },
        [](AutogradContext* context, const std::vector<Tensor>& grads) -> std::vector<Tensor> {
          return Derived::backward(context, grads);
        });
    if constexpr (kIsSingle) {
      return results[0];
    } else {
      return results;
    }
  }

 private:
  friend Derived;
  Function() = default;
};

}  // namespace autograd
}  // namespace rushlight::v1
