// Making the ranks' copies of a model equal, and finding out when they cannot be.
#pragma once

#include <string>
#include <vector>

#include "distributed/store.h"

namespace rushlight::distributed {

struct NamedTensor {
  std::string name;
  Tensor tensor;
  /// Whether its gradients are expected to be sparse, as an embedding's can be.
  bool has_sparse_gradient = false;
};

/// Each rank's bytes, in the order of the ranks.
std::vector<std::string> gather_bytes(Store& store, std::string_view bytes);

/// Raises on every rank unless all have tensors of the same shapes and dtypes, and train the same ones.
void check_replicas_match(Store& store, const std::vector<NamedTensor>& tensors);

/// Copies `root`'s values into every other rank's tensors, which keep their strides and layouts.
void replicate(Store& store, TensorList tensors, int64_t root);

}  // namespace rushlight::distributed
