#pragma once

#include "core/tensor.h"

namespace rushlight::ops {

/// Which dimensions of some tensors run together, as in `einsum`. Each dimension has a label. Those below `rank` are
/// the result's dimensions, in order, and the others are summed over.
struct Equation {
  /// From text such as "...ij,jk->...ik". Raises unless it suits the ranks of the tensors.
  static Equation parse(std::string_view text, TensorList tensors);
  /// As in `tensordot`: the listed dimensions are summed in pairs, and the others make up the result.
  static Equation pairing(const Tensor& left, Ints left_dims, const Tensor& right, Ints right_dims);

  SmallVector<Dims, 2> operands;
  int64_t rank = 0;
  int64_t label_count = 0;
};

}  // namespace rushlight::ops
