#pragma once

#include "core/function_ref.h"
#include "core/tensor.h"

namespace rushlight::ops {

/// Which elements of a tensor some integer index tensors pick, and the shape that those elements take. Every operator
/// that reads or writes by index describes itself as one of these, so they all share three kernels.
struct Picking {
  /// What an index may be. PyTorch's operators differ in this, and in what they raise.
  enum class Bounds : uint8_t {
    Wrapping,     ///< from -size; an IndexError
    FromZero,     ///< an IndexError
    Elementwise,  ///< from zero; a RuntimeError
  };

  /// `input[indices]`, where an undefined tensor keeps its dimension. The indices broadcast together. Their shape
  /// replaces the indexed dimensions if those are neighbours, and otherwise comes first.
  static Picking subscript(Ints input_sizes, TensorList indices, Bounds bounds = Bounds::Wrapping);
  /// Whole slices along one dimension, as in `index_select`. A 0-d input or index counts as having one element.
  static Picking slices(Ints input_sizes, int64_t dim, const Tensor& index, Bounds bounds = Bounds::FromZero);
  /// One element for each entry of `index`, as in `gather`.
  static Picking elements(Ints input_sizes, int64_t dim, const Tensor& index);

  /// The strides that walk the picked shape over the input, leaving out what the indices add.
  Dims strides_over(Ints input_strides) const;
  /// Raises unless values of this shape can be written to the picked elements.
  void check_takes(Ints value_sizes) const;

  Tensors indices;       ///< by dimension of the input
  Dims index_sizes;      ///< what the indices broadcast to
  int64_t position = 0;  ///< of `index_sizes` within `sizes`
  Dims sizes;
  Dims sources;  ///< for each of `sizes`, the input's dimension that moves with it, or -1
  Bounds bounds = Bounds::Wrapping;
};

inline bool is_mask(const Tensor& index) {
  return index.defined() && (index.dtype() == DType::Bool || index.dtype() == DType::UInt8);
}

/// Raises unless each index is a mask that matches its dimensions of the input, or has an index dtype.
void check_indices(Ints input_sizes, TensorList indices);
/// Replaces each mask with one integer index for each of its dimensions. `nonzero` gives a mask's coordinates.
Tensors without_masks(TensorList indices, FunctionRef<Tensor(const Tensor&)> nonzero);

}  // namespace rushlight::ops
