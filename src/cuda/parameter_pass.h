// One pass over many tensors in a few launches, which is the loop of every optimizer.
#pragma once

#include <array>

#include "core/function_ref.h"
#include "core/tensor.h"
#include "cuda/device/parameter_pass.h"

namespace rushlight::cuda {

struct PassList {
  TensorList tensors;  ///< may be empty, and then has no array
  bool is_written;
};

/// The rule's terms for the entry of this number.
using PassTerms = FunctionRef<std::array<double, 2>(int64_t)>;

/// Applies a rule of cuda/device/parameter_pass.cuh to corresponding elements of the lists' floating-point tensors,
/// in the precision of the first list's. No hidden layout is converted. Entries that share memory go in order.
/// `steps` is empty, or has a float32 on the device for each entry.
void run_pass(const char* rule, const PassParameters::Options& options, List<PassList> lists, PassTerms terms,
              TensorList steps = {});

/// For a rule that has none.
inline constexpr auto kNoTerms = [](int64_t) { return std::array{0.0, 0.0}; };

bool any_may_overlap(List<PassList> lists);

/// How many blocks such a pass has in all.
int64_t pass_blocks(TensorList tensors);

}  // namespace rushlight::cuda
