// Eigenvalues and eigenvectors.
#include "ops/linalg/eigen.h"

#include "ops/diagonals.h"
#include "ops/linalg/matrices.h"
#include "ops/linalg/solve.h"
#include "ops/linalg/spectrum.h"
#include "ops/logic.h"
#include "ops/products.h"
#include "ops/views.h"

namespace rushlight::ops {
namespace {

void check_hermitian(const Tensor& input, std::string_view uplo) {
  check_diagonalisable(input);
  names_lower_triangle(uplo);
}

Tensor empty_complex_values(const Tensor& input) { return empty_spectrum(input, complex_dtype(input.dtype())); }

/// `V^H grad`, the gradient of the eigenvectors in their own basis.
Tensor along_vectors(const Backward& b) {
  Tensor along = matmul(adjoint(b.result(1)), b.grad(1));
  if (is_complex(along.dtype())) check_ignores_phases(imag(diagonal(along, 0, -2, -1)), b.grad(1));
  return along;
}

/// The gradient in the basis of the eigenvectors. `mixing` says how much the loss gains as each leans to each other.
Tensor gradient_in_eigenbasis(const Backward& b, const Tensor& mixing) {
  const Tensor values = conj(b.result(0));
  const Tensor excused = logical_or(is_unused(b.grad(1)), diagonal_mask(mixing));
  return mixing * reciprocal_unless(excused, per_column(values) - per_row(values)) + diag_embed(b.grad(0));
}

Tensor eigh_gradient(const Backward& b) {
  const Tensor& vectors = b.result(1);
  return matmul(matmul(vectors, gradient_in_eigenbasis(b, skew_part(along_vectors(b)))), adjoint(vectors));
}

Tensor eig_gradient(const Backward& b) {
  const Tensor vh = adjoint(b.result(1));
  const Tensor along = along_vectors(b);
  // The vectors keep unit length, so the part of the gradient that would stretch them drops out.
  const Tensor stretch = matmul(vh, b.result(1)) * per_column(real(diagonal(along, 0, -2, -1)));
  return linalg_solve(vh, matmul(gradient_in_eigenbasis(b, along - stretch), vh));
}

}  // namespace

bool names_lower_triangle(std::string_view uplo) {
  const bool is_lower = uplo == "L" || uplo == "l";
  check(is_lower || uplo == "U" || uplo == "u", "expected UPLO to be 'L' or 'U', but got '", uplo, "'");
  return is_lower;
}

const Op linalg_eigh{{
    .signature = "linalg_eigh(Tensor input, str UPLO='L') -> (eigenvalues, eigenvectors)",
    .doc = "The ascending eigenvalues of a symmetric or Hermitian matrix, and its orthonormal eigenvectors in columns. "
           "Only the lower triangle is read, or with UPLO='U' the upper.",
    .traits = Internal | Complex | CastsFloat32 | ChecksValues,
    .check = check_hermitian,
    .shape = [](const Tensor& input) -> Tensors { return {empty_real_spectrum(input), empty_matrices_like(input)}; },
    .saves = "eigenvalues, eigenvectors",
    .gradient = eigh_gradient,
}};

const Op linalg_eigvalsh{{
    .signature = "linalg_eigvalsh(Tensor input, str UPLO='L')",
    .doc = "The eigenvalues that eigh gives.",
    .traits = Internal | Complex | CastsFloat32 | ChecksValues,
    .check = check_hermitian,
    .shape = empty_real_spectrum,
    .composite = [](const Tensor& input, std::string_view uplo) { return linalg_eigh(input, uplo); },
}};

const Op linalg_eig{{
    .signature = "linalg_eig(Tensor input) -> (eigenvalues, eigenvectors)",
    .doc = "The eigenvalues of a square matrix in no particular order, and its eigenvectors in columns of unit length. "
           "Both are always complex.",
    .traits = Internal | Complex | CastsFloat32 | ChecksValues,
    .shape = [](const Tensor& input) -> Tensors {
      check_diagonalisable(input);
      return {empty_complex_values(input), empty_matrices(batch_of(input), input.size(-1), input.size(-1),
                                                          complex_dtype(input.dtype()), input.device())};
    },
    .saves = "eigenvalues, eigenvectors",
    .gradient = eig_gradient,
}};

const Op linalg_eigvals{{
    .signature = "linalg_eigvals(Tensor input)",
    .doc = "The eigenvalues that eig gives.",
    .traits = Internal | Complex | CastsFloat32 | ChecksValues,
    .check = check_diagonalisable,
    .shape = empty_complex_values,
    .composite = [](const Tensor& input) { return linalg_eig(input); },
}};

}  // namespace rushlight::ops
