// Which implementation computes convolutions and matrix products.
#pragma once

#include <atomic>
#include <cstdint>

namespace rushlight::cpu {

enum class Engine : uint8_t {
  Automatic,  ///< by a rule on the shape and the processor
  OneDnn,
  Direct,
  Winograd,
  Sliding,
};

/// For tests and benchmarks. A call that the forced engine cannot compute goes to `Direct`.
inline std::atomic<Engine> forced_engine{Engine::Automatic};

/// The user's switch: Winograd's method rounds differently, and spreads an infinity over a tile as NaN.
inline std::atomic<bool> allows_winograd{true};

}  // namespace rushlight::cpu
