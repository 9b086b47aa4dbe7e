// The switches of `rushlight.backends`, with PyTorch's defaults.
#pragma once

#include <atomic>
#include <cstdint>

namespace rushlight::cuda {

struct Settings {
  /// Whether float32 products may round their factors to 10 bits of fraction.
  std::atomic<bool> products_allow_tf32{false};
  /// The same for convolutions and recurrent layers.
  std::atomic<bool> cudnn_allows_tf32{true};
  /// Whether 16-bit products may add up their partial sums in 16 bits.
  std::atomic<bool> float16_sums_may_round{true};
  std::atomic<bool> bfloat16_sums_may_round{true};
  /// What `use_deterministic_algorithms` asks of every kernel.
  std::atomic<bool> is_deterministic{false};
  std::atomic<bool> cudnn_is_deterministic{false};
  /// Whether cuDNN's candidates for a new shape are timed, rather than taken in the order of its estimates.
  std::atomic<bool> cudnn_benchmarks{false};
  /// Counts the changes to all of these, for whoever has recorded work that they affected.
  std::atomic<int64_t> changes{0};
};

inline constinit Settings settings;

}  // namespace rushlight::cuda
