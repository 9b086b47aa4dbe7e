// How a layer's result follows its input in memory.
#pragma once

#include "core/tensor.h"

namespace rushlight::ops {

/// Where the channels of a `[batch, channels, ...]` tensor lie.
enum class Arrangement : uint8_t {
  Plain,
  Hidden,   ///< innermost in memory, though the strides do not show it
  Strided,  ///< innermost, and the strides say so
};

inline Arrangement arrangement_of(const Tensor& tensor) {
  if (tensor.looks_channels_last()) return Arrangement::Strided;
  const std::optional<Layout> layout = tensor.storage().layout();
  return layout && tensor.dim() > 2 && tensor.stride(1) == layout->positions ? Arrangement::Hidden : Arrangement::Plain;
}

inline Tensor empty_in(Arrangement arrangement, Ints sizes, DType dtype, Device device) {
  if (arrangement == Arrangement::Plain) return Tensor::empty(sizes, dtype, device);
  if (arrangement == Arrangement::Hidden) return Tensor::empty_channels_last(sizes, dtype, device);
  checked_numel(sizes);
  return Tensor::empty_strided(sizes, channels_last_strides(sizes), dtype, device);
}

}  // namespace rushlight::ops
