// The factorisations of symmetric and Hermitian matrices: Cholesky's, and LDL for those that are not definite.
#include "ops/linalg/symmetric.h"

#include "ops/arithmetic.h"
#include "ops/complex.h"
#include "ops/linalg/lu.h"
#include "ops/linalg/matrices.h"
#include "ops/linalg/solve.h"
#include "ops/products.h"
#include "ops/rearranging.h"

namespace rushlight::ops {
namespace {

Tensor empty_square_like(const Tensor& input) {
  check_square(input, "input");
  check_lapack_dtype(input, "input");
  return empty_matrices_like(input);
}

/// L⁻¹ dA L⁻ᴴ is L⁻¹ dL plus its adjoint, and so holds that lower triangle with its diagonal doubled.
Tensor cholesky_gradient(const Backward& b, const Tensor& /*input*/, bool upper) {
  const Tensor L = upper ? adjoint(b.result()) : b.result();
  const Tensor Lh = upper ? b.result() : adjoint(b.result());
  const Tensor lower = tril(matmul(Lh, upper ? adjoint(b.grad()) : b.grad()));
  const Tensor mirrored = (lower + adjoint(tril(lower, -1))) * 0.5;
  return solve_triangular(L, solve_triangular(Lh, mirrored, true), false, false);
}

/// The gradient of a Cholesky factor, from that of the matrix that it is the factor of.
Tensor factor_gradient(const Tensor& grad, const Tensor& factor, bool upper) {
  // The other triangle is not read, so its values must not count. As in PyTorch, it gets the gradient of a full matrix.
  const Tensor triangle = factor - (upper ? tril(detach(factor), -1) : triu(detach(factor), 1));
  return upper ? matmul(triangle, grad + adjoint(grad)) : matmul(grad + adjoint(grad), triangle);
}

Tensors factor_definite(const Tensor& input, bool upper, bool check_errors) {
  Tensors results = cholesky_factor.results(input, upper);
  if (const auto failure = check_errors ? first_failure(results[1]) : std::nullopt) {
    fail<ErrorKind::LinAlg>(failure->where, "the input is not positive-definite (the leading minor of order ",
                            failure->info, " is not positive-definite)");
  }
  return results;
}

Tensors factor_indefinite(const Tensor& input, bool hermitian, bool check_errors) {
  Tensors results = ldl_factors.results(input, hermitian);
  if (const auto failure = check_errors ? first_failure(results[2]) : std::nullopt) {
    fail<ErrorKind::LinAlg>(failure->where, "the matrix is singular: the diagonal element ", failure->info,
                            " of D is zero");
  }
  return results;
}

}  // namespace

const Op cholesky_factor{{
    .signature = "_cholesky_factor(Tensor input, bool upper) -> (L, info)",
    .traits = Internal | Complex,
    .shape = [](const Tensor& input) { return Tensors{empty_square_like(input), empty_info(input)}; },
    .saves = "L",
    .gradient = cholesky_gradient,
}};

const Op linalg_cholesky_ex{{
    .signature = "linalg_cholesky_ex(Tensor input, *, bool upper=False, bool check_errors=False) -> (L, info)",
    .doc = "As cholesky, but info reports the order of the first leading minor that is not positive-definite, or 0.",
    .traits = Internal | CastsFloat32,
    .composite = factor_definite,
}};

const Op linalg_cholesky{{
    .signature = "linalg_cholesky(Tensor input, *, bool upper=False)",
    .doc = "The lower triangle L with L @ L.mH = input, or L.mH if upper. Only that triangle of input is read.",
    .traits = Internal | CastsFloat32,
    .composite = [](const Tensor& input, bool upper) { return factor_definite(input, upper, true)[0]; },
}};

const Op cholesky_solve{{
    .signature = "cholesky_solve(Tensor input, Tensor input2, bool upper=False)",
    .doc = "The X with A @ X = input, where input2 is the Cholesky factor of A.",
    .traits = Complex | CastsFloat32,
    .shape =
        [](const Tensor& B, const Tensor& factor) {
          check_system(factor, B);
          return empty_solution(factor, B);
        },
    .saves = "input2, result for input2",
    .gradient = [](const Backward& b, const Tensor& /*B*/, const Tensor& factor, bool upper) -> Tensors {
      const Tensor grad = cholesky_solve(b.grad(), factor, upper);
      return {grad, b.needs(1) ? factor_gradient(matmul(-grad, adjoint(b.result())), factor, upper) : Tensor()};
    },
}};

const Op cholesky_inverse{{
    .signature = "cholesky_inverse(Tensor input, bool upper=False)",
    .doc = "The inverse of the matrix whose Cholesky factor is input.",
    .traits = Complex | CastsFloat32 | ChecksValues,
    .shape = empty_square_like,
    .saves = "input, result",
    .gradient =
        [](const Backward& b, const Tensor& factor, bool upper) {
          return factor_gradient(-matmul(b.result(), matmul(b.grad(), b.result())), factor, upper);
        },
}};

const Op ldl_factors{{
    .signature = "_ldl_factors(Tensor input, bool hermitian) -> (LD, pivots, info)",
    .traits = Internal | Complex,
    .shape = [](const Tensor& input) -> Tensors {
      const Tensor LD = empty_square_like(input);
      return {LD, Tensor::empty(input.sizes().first(input.dim() - 1), DType::Int32, input.device()), empty_info(input)};
    },
}};

const Op linalg_ldl_factor_ex{{
    .signature =
        "linalg_ldl_factor_ex(Tensor input, *, bool hermitian=False, bool check_errors=False) -> (LD, pivots, info)",
    .doc = "As ldl_factor, but a singular matrix is reported in info, as the position from 1 of D's first zero.",
    .traits = Internal,
    .composite = factor_indefinite,
}};

const Op linalg_ldl_factor{{
    .signature = "linalg_ldl_factor(Tensor input, *, bool hermitian=False) -> (LD, pivots)",
    .doc = "The factors of a symmetric or Hermitian matrix as LAPACK's sytrf packs them, for ldl_solve. No gradient.",
    .traits = Internal,
    .composite = [](const Tensor& input,
                    bool hermitian) { return Tensors(TensorList(factor_indefinite(input, hermitian, true)).first(2)); },
}};

const Op linalg_ldl_solve{{
    .signature = "linalg_ldl_solve(Tensor LD, Tensor pivots, Tensor B, *, bool hermitian=False)",
    .doc = "The X with A @ X = B, for the A that ldl_factor gave these factors of. No gradient.",
    .traits = Internal | Complex,
    .shape =
        [](const Tensor& LD, const Tensor& pivots, const Tensor& B) {
          check_system(LD, B);
          check(is_integer(pivots.dtype()) && pivots.sizes() == LD.sizes().first(LD.dim() - 1),
                "expected an integer pivot for each row of ", LD.sizes(), ", but got ", pivots.dtype(),
                " of the shape ", pivots.sizes());
          return empty_solution(LD, B);
        },
}};

}  // namespace rushlight::ops
