// Every operator as a function, and the arithmetic operators of C++.
#pragma once

#include "rushlight/tensor.h"

namespace rushlight::v1 {

#include "rushlight/generated/functions.h"

inline Tensor nonzero(const Tensor& input) { return input.nonzero(); }
inline std::vector<Tensor> split(const Tensor& input, const Ints& split_size, int64_t dim = 0) {
  return input.split(split_size, dim);
}
/// As in Python, a lone tolerance is relative.
template <class Tolerance>
  requires detail::Number<Tolerance> || std::same_as<Tolerance, Scalar> || std::same_as<Tolerance, Tensor>
Tensor linalg_pinv(const Tensor& input, const Tolerance& rcond) {
  return linalg_pinv(input, rcond, /*hermitian=*/false);
}

inline Tensor operator-(const Tensor& input) { return neg(input); }
inline Tensor operator~(const Tensor& input) { return bitwise_not(input); }

// As in Python, `/` is true division, and `%` has the sign of the divisor.
inline Tensor operator+(Operand a, Operand b) { return add(a, b); }
inline Tensor operator-(Operand a, Operand b) { return sub(a, b); }
inline Tensor operator*(Operand a, Operand b) { return mul(a, b); }
inline Tensor operator/(Operand a, Operand b) { return div(a, b); }
inline Tensor operator%(Operand a, Operand b) { return remainder(a, b); }
inline Tensor operator&(Operand a, Operand b) { return bitwise_and(a, b); }
inline Tensor operator|(Operand a, Operand b) { return bitwise_or(a, b); }
inline Tensor operator^(Operand a, Operand b) { return bitwise_xor(a, b); }

inline Tensor operator+=(const Tensor& a, Operand b) { return a.add_(b); }
inline Tensor operator-=(const Tensor& a, Operand b) { return a.sub_(b); }
inline Tensor operator*=(const Tensor& a, Operand b) { return a.mul_(b); }
inline Tensor operator/=(const Tensor& a, Operand b) { return a.div_(b); }
inline Tensor operator%=(const Tensor& a, Operand b) { return a.remainder_(b); }
inline Tensor operator&=(const Tensor& a, Operand b) { return a.bitwise_and_(b); }
inline Tensor operator|=(const Tensor& a, Operand b) { return a.bitwise_or_(b); }
inline Tensor operator^=(const Tensor& a, Operand b) { return a.bitwise_xor_(b); }

inline Tensor operator==(const Tensor& a, Operand b) { return eq(a, b); }
inline Tensor operator!=(const Tensor& a, Operand b) { return ne(a, b); }
inline Tensor operator<(const Tensor& a, Operand b) { return lt(a, b); }
inline Tensor operator<=(const Tensor& a, Operand b) { return le(a, b); }
inline Tensor operator>(const Tensor& a, Operand b) { return gt(a, b); }
inline Tensor operator>=(const Tensor& a, Operand b) { return ge(a, b); }

inline Tensor operator==(Scalar a, const Tensor& b) { return eq(b, a); }
inline Tensor operator!=(Scalar a, const Tensor& b) { return ne(b, a); }
inline Tensor operator<(Scalar a, const Tensor& b) { return gt(b, a); }
inline Tensor operator<=(Scalar a, const Tensor& b) { return ge(b, a); }
inline Tensor operator>(Scalar a, const Tensor& b) { return lt(b, a); }
inline Tensor operator>=(Scalar a, const Tensor& b) { return le(b, a); }

}  // namespace rushlight::v1
