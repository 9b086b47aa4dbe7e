// Broadcasting and type promotion: the shape rule that all pointwise operators share.
#pragma once

#include "dispatch/op.h"

namespace rushlight {

/// PyTorch's promotion of tensors and numbers. Tensors with dimensions rank above 0-d tensors, and those above
/// numbers; a lower rank only matters if it is of a higher category.
class Promotion {
 public:
  void add(const Value& operand);
  DType result() const;

 private:
  std::optional<DType> dimensioned_;
  std::optional<DType> zero_dim_;
  std::optional<DType> numbers_;
};

DType result_type(Args operands);

/// The dtype in which a pointwise operator sees its operands. Raises if the operator does not support it.
DType operand_dtype(const Op& op, Args args);
DType pointwise_result_dtype(const Op& op, Args args);
Dims pointwise_shape(Args args);
/// The uninitialised result, with the stride order and hidden layout of its operands.
Tensor allocate_pointwise(const Op& op, Args args, Device device);

}  // namespace rushlight
