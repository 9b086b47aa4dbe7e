// What the operators on eigenvalues and singular values share.
#pragma once

#include "dispatch/modes.h"
#include "ops/arithmetic.h"
#include "ops/complex.h"
#include "ops/reshape.h"

namespace rushlight::ops {

/// Raises unless these are matrices that LAPACK can take, or square ones.
void check_decomposable(const Tensor& a, const char* name = "input");
void check_diagonalisable(const Tensor& a);

/// Uninitialised results for each matrix of `a`: a column-major matrix, or as many values as its shorter side.
Tensor empty_factor(const Tensor& a, int64_t rows, int64_t columns);
Tensor empty_spectrum(const Tensor& a, DType dtype);
inline Tensor empty_real_spectrum(const Tensor& a) { return empty_spectrum(a, real_dtype(a.dtype())); }

/// Vectors in the last dimension, viewed so that they scale a matrix's columns or its rows.
inline Tensor per_column(const Tensor& values) { return unsqueeze(values, -2); }
inline Tensor per_row(const Tensor& values) { return unsqueeze(values, -1); }

inline Tensor hermitian_part(const Tensor& matrices) { return (matrices + adjoint(matrices)) * 0.5; }
inline Tensor skew_part(const Tensor& matrices) { return (matrices - adjoint(matrices)) * 0.5; }

/// True on the diagonal of matrices like these square ones.
Tensor diagonal_mask(const Tensor& matrices);

/// Whether each matrix of a gradient is all zeros, as it is for a result that the loss does not use.
Tensor is_unused(const Tensor& grad);

/// `1 / divisors`, but 0 where that is not finite and `excused` is true.
///
/// Vectors that belong to equal values have no derivative, and a loss that uses them must get NaN rather than a number.
/// One that uses only the values is excused.
Tensor reciprocal_unless(const Tensor& excused, const Tensor& divisors);

/// Raises if a loss would change with the arbitrary phase of a complex vector. `turns` holds the derivative for each
/// column's phase, and `grad` the gradient of the columns.
void check_ignores_phases(const Tensor& turns, const Tensor& grad);

/// `compute()`, with the gradient that `rule` states for `arguments`.
///
/// A function of a matrix is smooth even where the decomposition that computes it is not, so its gradient must not
/// pass through that. `rule` is a record that `Updates` nothing in its first argument, the value.
template <class... Arguments>
Tensor with_gradient_of(const Op& rule, FunctionRef<Tensor()> compute, const Arguments&... arguments) {
  const Tensor value = [&] {
    const GradMode no_grad(false);
    return compute();
  }();
  return modes.grad_enabled && (arguments.requires_grad() || ...) ? rule(value, arguments...) : value;
}

}  // namespace rushlight::ops
