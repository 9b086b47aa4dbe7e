// Tensors as text, laid out as PyTorch lays them out.
#pragma once

#include <optional>
#include <string>

#include "core/tensor.h"

namespace rushlight::io {

struct PrintOptions {
  /// Digits after the point.
  int64_t precision = 4;
  /// A tensor with more elements is summarised.
  int64_t threshold = 1000;
  /// How many entries a summary shows at each end of a dimension.
  int64_t edge_items = 3;
  int64_t line_width = 80;
  /// Unset, the range of the values decides.
  std::optional<bool> scientific;
};

/// `name(values, facts...)`. It reads only the elements that it shows, and leaves a hidden layout as it is.
std::string format_tensor(const Tensor& tensor, const PrintOptions& options = {}, std::string_view name = "tensor");

}  // namespace rushlight::io
