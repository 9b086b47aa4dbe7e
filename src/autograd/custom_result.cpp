#include "autograd/custom_result.h"

#include <algorithm>

#include "dispatch/history.h"
#include "dispatch/modes.h"

namespace rushlight::autograd {

Tensor fresh_result(const Tensor& result, TensorList inputs) {
  const Ref<TensorImpl>& base = result.impl()->base;
  const bool is_input = std::ranges::find(inputs, result.impl(), &Tensor::impl) != inputs.end();
  if (is_input || (base && base->use_count() > 1)) {
    // A view that does not follow its base: a write through it would bypass the Function's backward, so it raises.
    const GradMode no_grad(false);
    Tensor view = result.alias();
    link_view(view, result);
    return view;
  }
  return base || result.requires_grad() ? result.alias() : result;
}

}  // namespace rushlight::autograd
