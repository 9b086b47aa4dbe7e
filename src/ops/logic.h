#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op eq, ne, lt, le, gt, ge, where, masked_fill, isnan, isinf, isfinite;
extern const Op logical_not, logical_and, logical_or, logical_xor, has_sign_bit;
extern const Op bitwise_not, bitwise_and, bitwise_or, bitwise_xor, bitwise_left_shift, bitwise_right_shift;

}  // namespace rushlight::ops

namespace rushlight {

inline Tensor operator<(const Tensor& a, const Value& b) { return ops::lt(a, b); }
inline Tensor operator<=(const Tensor& a, const Value& b) { return ops::le(a, b); }
inline Tensor operator>(const Tensor& a, const Value& b) { return ops::gt(a, b); }
inline Tensor operator>=(const Tensor& a, const Value& b) { return ops::ge(a, b); }

}  // namespace rushlight
