// What becomes of the sums of a product or a convolution before they leave the registers, or at least the cache.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "core/allocator.h"

namespace rushlight::cpu {

/// A pointwise operator's function on a block (see cpu/pointwise.h), with all but its first argument fixed.
template <class T>
struct Activation {
  static constexpr int kMostNumbers = 3;

  void operator()(T* values, int64_t count) const {
    const std::array<const void*, 1 + kMostNumbers> inputs{values, numbers[0].data(), numbers[1].data(),
                                                           numbers[2].data()};
    function(inputs.data(), repeated, values, count);
  }

  void (*function)(const void* const* inputs, uint32_t repeated, void* output, int64_t count);
  uint32_t repeated;
  std::array<std::array<T, kAlignment / sizeof(T)>, kMostNumbers> numbers;
};

template <class T>
struct Bounds {
  T low;
  T high;
};

/// `activation(clamp(sum * scale + shift + addend))`, of which any part may be absent. NaN passes the clamp.
/// With a gate, the sum is replaced with zero before the clamp wherever the gate is zero or negative.
template <class T>
struct Epilogue {
  const T* scale = nullptr;   ///< one for each column
  const T* shift = nullptr;   ///< likewise
  const T* addend = nullptr;  ///< laid out as the result is
  std::optional<Bounds<T>> bounds;
  const Activation<T>* activation = nullptr;
  const T* gate = nullptr;  ///< laid out as the result is

  /// For the part of the result that starts `offset` elements on, which is in this column.
  Epilogue from(int64_t offset, int64_t column) const {
    const auto moved = [](const T* array, int64_t by) { return array != nullptr ? array + by : nullptr; };
    return {moved(scale, column), moved(shift, column), moved(addend, offset), bounds, activation, moved(gate, offset)};
  }
};

/// Applies an epilogue to sums that are already in memory, on the threads that are available. For float and double.
template <class T>
void apply_epilogue(const Epilogue<T>& epilogue, T* sums, int64_t stride, int64_t rows, int64_t columns);

}  // namespace rushlight::cpu
