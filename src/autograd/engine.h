#pragma once

#include <optional>

#include "core/tensor.h"

namespace rushlight::autograd {

struct Options {
  /// Keep the saved tensors for another pass.
  bool retain_graph = false;
  /// Record the pass, so that its results can be differentiated.
  bool create_graph = false;
};

/// Adds the gradient of `roots` to the `.grad` of every leaf, or only to that of `inputs` if they are given.
/// `seeds` has the gradient of each root; an undefined one stands for 1.
void backward(TensorList roots, TensorList seeds, Options options, std::optional<TensorList> inputs = std::nullopt);

/// Returns the gradient of `roots` with respect to each input, undefined for one that they do not depend on.
Tensors grad(TensorList roots, TensorList seeds, TensorList inputs, Options options);

/// Whether this thread's innermost running pass was given inputs, and so must leave every other `.grad` alone.
bool is_in_partial_pass();

}  // namespace rushlight::autograd
