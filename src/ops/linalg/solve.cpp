// Square systems of equations, and inverses.
#include "ops/linalg/solve.h"

#include "ops/arithmetic.h"
#include "ops/complex.h"
#include "ops/copy.h"
#include "ops/linalg/lu.h"
#include "ops/linalg/matrices.h"
#include "ops/precision.h"
#include "ops/products.h"
#include "ops/ranges.h"
#include "ops/rearranging.h"
#include "ops/reshape.h"

namespace rushlight::ops {
namespace {

/// B is a batch of vectors if it has one dimension, or the shape of A without the last.
bool holds_vectors(const Tensor& A, const Tensor& B) {
  return B.dim() == 1 || B.sizes() == A.sizes().first(A.dim() - 1);
}

void check_is_regular(const Tensor& info) {
  if (const auto failure = first_failure(info)) {
    fail<ErrorKind::LinAlg>(failure->where, "the matrix is singular: the diagonal element ", failure->info,
                            " of its LU factorisation is zero");
  }
}

Tensors solve_systems(const Tensor& A, const Tensor& B, bool left, bool check_errors) {
  check_square(A);
  const bool is_vector = holds_vectors(A, B);
  check(left || !is_vector, "with left=False, B must hold matrices, but its shape ", B.sizes(),
        " means vectors for an A of the shape ", A.sizes());
  const Tensor columns = is_vector ? unsqueeze(B, -1) : B;
  check_system(A, columns, left);
  const Tensors factors = lu_factors.results(detach(A));
  if (check_errors) check_is_regular(factors[2]);
  if (!left) return {flipped(solve_factored(factors[0], factors[1], flipped(B), true, A)), factors[2]};
  const Tensor X = solve_factored(factors[0], factors[1], columns, false, A);
  return {is_vector ? squeeze(X, -1) : X, factors[2]};
}

Tensors invert_matrices(const Tensor& A, bool check_errors) {
  Tensors results = invert.results(A);
  if (check_errors) check_is_regular(results[1]);
  return results;
}

Tensor solve_with_factors(const Tensor& LU, const Tensor& pivots, const Tensor& B, bool left, bool is_adjoint) {
  check_system(LU, B, left);
  const Tensor factors = is_adjoint ? conj(LU) : LU;
  if (left) return lu_substitute(factors, pivots, B, is_adjoint);
  return flipped(lu_substitute(factors, pivots, flipped(B), !is_adjoint));
}

Tensor empty_lu_solution(const Tensor& LU, const Tensor& pivots, const Tensor& B) {
  check_system(LU, B);
  check_pivots(LU, pivots);
  return empty_solution(LU, B);
}

/// The elements of the first `count` dimensions, which must be as many as those of the others.
int64_t square_side(Ints sizes, int64_t count) {
  check(count <= sizes.size(), "expected at least ", count, " dimensions, but got the shape ", sizes);
  const int64_t rows = checked_numel(sizes.first(count));
  const int64_t columns = checked_numel(sizes.from(count));
  check(rows == columns, "expected as many elements in the first ", count, " dimensions of ", sizes,
        " as in the others, but got ", rows, " and ", columns);
  return rows;
}

}  // namespace

void check_system(const Tensor& A, const Tensor& B, bool left) {
  check_square(A);
  check_matrices(B, "B");
  check_lapack_dtype(A);
  check_same_dtype(A, "A", B, "B");
  check(A.size(-1) == B.size(left ? -2 : -1), "incompatible shapes of A and B for the equation ",
        left ? "AX = B: " : "XA = B: ", A.sizes(), " and ", B.sizes());
}

Tensor empty_solution(const Tensor& A, const Tensor& B) {
  return empty_matrices(common_batch(A, B), B.size(-2), B.size(-1), B.dtype(), B.device());
}

Tensor transposed_inverse(const Tensor& A, const Tensor& LU, const Tensor& pivots) {
  return solve_factored(LU, pivots, eye(A.size(-1), A.size(-1), A.dtype(), A.device()), true, A);
}

const Op solve_triangular{{
    .signature = "_solve_triangular(Tensor A, Tensor B, bool upper, bool left=True, bool unitriangular=False)",
    .traits = Internal | Holomorphic,
    .shape =
        [](const Tensor& A, const Tensor& B, bool /*upper*/, bool left) {
          check_system(A, B, left);
          return empty_solution(A, B);
        },
    .saves = "A, result for A",
    .gradient = [](const Backward& b, const Tensor& A, const Tensor& /*B*/, bool upper, bool left,
                   bool unitriangular) -> Tensors {
      const Tensor grad = solve_triangular(flipped(A), b.grad(), !upper, left, unitriangular);
      if (!b.needs(0)) return {Tensor(), grad};
      const Tensor Xt = flipped(b.result());
      const Tensor full = left ? matmul(-grad, Xt) : matmul(Xt, -grad);
      const int64_t offset = unitriangular ? 1 : 0;
      return {upper ? triu(full, offset) : tril(full, -offset), grad};
    },
}};

// Solves A X = B, or Aᵀ X = B, as a function of A's factors.
const Op lu_substitute{{
    .signature = "_lu_substitute(Tensor LU, Tensor pivots, Tensor B, bool transpose)",
    .traits = Internal | Complex,
    .shape = empty_lu_solution,
    .composite =
        [](const Tensor& LU, const Tensor& pivots, const Tensor& B, bool is_transposed) {
          check_pivots(LU, pivots);
          if (!is_transposed) {
            return solve_triangular(LU, solve_triangular(LU, permute_rows(B, pivots, false), false, true, true), true);
          }
          const Tensor Y = solve_triangular(flipped(LU), B, false);
          const Tensor X = permute_rows(solve_triangular(flipped(LU), Y, true, true, true), pivots, true);
          // Column-major, as the kernel's result is.
          return flipped(contiguous(flipped(X)));
        },
}};

// The same, as a function of A itself. The factors are constants that spare every order of gradient from factoring.
const Op solve_factored{{
    .signature = "_solve_factored(Tensor LU, Tensor pivots, Tensor B, bool transpose, Tensor A)",
    .traits = Internal | Holomorphic,
    .shape = empty_lu_solution,
    .saves = "LU, pivots, A for A, result for A",
    .gradient = [](const Backward& b, const Tensor& LU, const Tensor& pivots, const Tensor& /*B*/, bool is_transposed,
                   const Tensor& A) -> Tensors {
      // An A that needs no gradient was not saved, and any constant can take its place.
      const Tensor grad = solve_factored(LU, pivots, b.grad(), !is_transposed, A.requires_grad() ? A : LU);
      if (!b.needs(3)) return {Tensor(), Tensor(), grad, Tensor()};
      const Tensor& X = b.result();
      return {Tensor(), Tensor(), grad, is_transposed ? matmul(X, flipped(-grad)) : matmul(-grad, flipped(X))};
    },
}};

const Op invert{{
    .signature = "_invert(Tensor A) -> (inverse, info)",
    .traits = Internal | Holomorphic,
    .shape =
        [](const Tensor& A) {
          check_square(A);
          check_lapack_dtype(A);
          return Tensors{empty_matrices_like(A), empty_info(A)};
        },
    .saves = "inverse",
    .gradient = [](const Backward& b) { return -matmul(flipped(b.result()), matmul(b.grad(), flipped(b.result()))); },
}};

const Op linalg_solve_ex{{
    .signature = "linalg_solve_ex(Tensor A, Tensor B, *, bool left=True, bool check_errors=False) -> (result, info)",
    .doc = "As solve, but a singular matrix is reported by a positive info.",
    .traits = Internal,
    .composite = solve_systems,
}};

const Op linalg_solve{{
    .signature = "linalg_solve(Tensor A, Tensor B, *, bool left=True)",
    .doc =
        "The X with A @ X = B, or X @ A = B if not left. B holds vectors if it is 1-D or has the shape A.shape[:-1].",
    .traits = Internal | CastsFloat32,
    .composite = [](const Tensor& A, const Tensor& B, bool left) { return solve_systems(A, B, left, true)[0]; },
}};

const Op linalg_solve_triangular{{
    .signature =
        "linalg_solve_triangular(Tensor input, Tensor B, *, bool upper, bool left=True, bool unitriangular=False)",
    .doc = "As solve, but reads only one triangle of input, and takes its diagonal for ones if unitriangular.",
    .traits = Internal,
    .composite =
        [](const Tensor& input, const Tensor& B, bool upper, bool left, bool unitriangular) {
          check(can_cast(B.dtype(), input.dtype()), "B is ", B.dtype(), ", which can't be cast to A's ", input.dtype());
          return solve_triangular(input, in_dtype(B, input.dtype()), upper, left, unitriangular);
        },
}};

const Op triangular_solve{{
    .signature = "triangular_solve(Tensor input, Tensor A, bool upper=True, bool transpose=False, "
                 "bool unitriangular=False) -> (solution, cloned_coefficient)",
    .doc = "The older form of linalg.solve_triangular, which takes the right-hand sides first and also copies A.",
    .traits = CastsFloat32,
    .composite = [](const Tensor& input, const Tensor& A, bool upper, bool is_transposed,
                    bool unitriangular) -> Tensors {
      check_system(A, input);
      const Tensor X =
          solve_triangular(is_transposed ? flipped(A) : A, input, upper != is_transposed, true, unitriangular);
      const Tensor coefficients = empty_matrices(batch_of(X), A.size(-1), A.size(-1), A.dtype(), A.device());
      copy.in_place(coefficients, A);
      return {X, coefficients};
    },
}};

const Op linalg_lu_solve{{
    .signature = "linalg_lu_solve(Tensor LU, Tensor pivots, Tensor B, *, bool left=True, bool adjoint=False)",
    .doc = "As solve, for the matrix that lu_factor gave these factors of, or for its conjugate transpose.",
    .traits = Internal,
    .composite = solve_with_factors,
}};

const Op lu_solve{{
    .signature = "lu_solve(Tensor input, Tensor LU_data, Tensor LU_pivots)",
    .doc = "The older form of linalg.lu_solve, which takes the right-hand sides first.",
    .traits = CastsFloat32,
    .composite = [](const Tensor& input, const Tensor& LU,
                    const Tensor& pivots) { return solve_with_factors(LU, pivots, input, true, false); },
}};

const Op linalg_inv_ex{{
    .signature = "linalg_inv_ex(Tensor A, *, bool check_errors=False) -> (inverse, info)",
    .doc = "As inv, but a singular matrix is reported by a positive info.",
    .traits = Internal | CastsFloat32,
    .composite = invert_matrices,
}};

const Op linalg_inv{{
    .signature = "linalg_inv(Tensor A)",
    .doc = "The inverse of each matrix. To multiply by it, solve is faster and more exact.",
    .traits = Internal | CastsFloat32,
    .composite = [](const Tensor& A) { return invert_matrices(A, true)[0]; },
}};

const Op inverse{{
    .signature = "inverse(Tensor input)",
    .doc = "The inverse of each matrix, as linalg.inv gives it.",
    .traits = CastsFloat32,
    .composite = [](const Tensor& input) { return linalg_inv(input); },
}};

const Op linalg_tensorinv{{
    .signature = "linalg_tensorinv(Tensor input, int ind=2)",
    .doc =
        "The inverse under tensordot: of the matrix whose rows are the first ind dimensions, and columns the others.",
    .traits = Internal | CastsFloat32,
    .composite =
        [](const Tensor& input, int64_t ind) {
          check(ind > 0, "ind must be positive, but is ", ind);
          const int64_t side = square_side(input.sizes(), ind);
          return reshape(linalg_inv(reshape(input, Dims{side, side})),
                         with_batch(input.sizes().from(ind), input.sizes().first(ind)));
        },
}};

const Op linalg_tensorsolve{{
    .signature = "linalg_tensorsolve(Tensor input, Tensor other, int[]? dims=None)",
    .doc = "The X with tensordot(input, X, X.ndim) = other, after input's dimensions dims are moved to the end.",
    .traits = Internal | CastsFloat32,
    .composite =
        [](const Tensor& input, const Tensor& other, Ints dims) {
          Dims last;
          for (int64_t i = -dims.size(); i < 0; ++i) last.push_back(i);
          const Tensor A = dims.empty() ? input : movedim(input, dims, last);
          const int64_t side = square_side(A.sizes(), other.dim());
          check(other.numel() == side, "other must have ", side, " elements, but has the shape ", other.sizes());
          const Tensor X = linalg_solve(reshape(A, Dims{side, side}), reshape(other, Dims{side}));
          return reshape(X, A.sizes().from(other.dim()));
        },
}};

}  // namespace rushlight::ops
