// The LU factorisation with row swaps.
#include "ops/linalg/lu.h"

#include "ops/arithmetic.h"
#include "ops/copy.h"
#include "ops/creation.h"
#include "ops/gather.h"
#include "ops/joining.h"
#include "ops/linalg/matrices.h"
#include "ops/linalg/solve.h"
#include "ops/logic.h"
#include "ops/products.h"
#include "ops/ranges.h"
#include "ops/rearranging.h"
#include "ops/reshape.h"

namespace rushlight::ops {
namespace {

Tensor lower_factor(const Tensor& LU) {
  const int64_t k = shorter_side(LU);
  return contiguous(tril(narrow(LU, -1, 0, k), -1) + eye(LU.size(-2), k, LU.dtype(), LU.device()));
}

Tensor upper_factor(const Tensor& LU) { return triu(narrow(LU, -2, 0, shorter_side(LU))); }

/// With dA = P (dL U + L dU), the matrix L⁻¹ Pᵀ dA U⁻¹ is L⁻¹ dL below the diagonal and dU U⁻¹ from there up. That
/// settles the leading square. The rest of a wide or a tall matrix is a triangular solve with one of its factors.
Tensor lu_gradient(const Backward& b) {
  const Tensor& LU = b.result(0);
  const int64_t k = shorter_side(LU);
  const auto leading = [k](const Tensor& x) { return narrow(narrow(x, -2, 0, k), -1, 0, k); };
  const Tensor square = leading(LU);
  const auto divide_by_l = [&](const Tensor& x) { return solve_triangular(flipped(square), x, true, true, true); };
  const auto divide_by_u = [&](const Tensor& x) { return solve_triangular(flipped(square), x, false, false); };

  const bool is_wide = LU.size(-1) > k;
  const int64_t longer = is_wide ? -1 : -2;
  const auto trailing = [&](const Tensor& x) { return narrow(x, longer, k, LU.size(longer) - k); };
  Tensor grad = leading(b.grad());
  Tensor rest;
  if (is_wide) {
    rest = divide_by_l(trailing(b.grad()));
    grad = grad - tril(matmul(rest, flipped(trailing(LU))), -1);
  } else if (LU.size(-2) > k) {
    rest = divide_by_u(trailing(b.grad()));
    grad = grad - triu(matmul(flipped(trailing(LU)), rest));
  }
  const Tensor inner = tril(matmul(flipped(lower_factor(square)), tril(grad, -1)), -1) +
                       triu(matmul(triu(grad), flipped(upper_factor(square))));
  grad = divide_by_u(divide_by_l(inner));
  return permute_rows(rest.defined() ? cat(Tensors{grad, rest}, longer) : grad, b.result(1), true);
}

Tensors factor(const Tensor& A, bool pivot, bool check_errors) {
  check<ErrorKind::NotImplemented>(pivot, "LU without pivoting is not implemented");
  Tensors results = lu_factors.results(A);
  if (const auto failure = check_errors ? first_failure(results[2]) : std::nullopt) {
    fail<ErrorKind::LinAlg>(failure->where, "U[", failure->info, ",", failure->info,
                            "] is zero, so solving with these factors would divide by zero. To get them all the same, "
                            "call linalg.lu or linalg.lu_factor_ex.");
  }
  return results;
}

Tensors unpack(const Tensor& LU, const Tensor& pivots, bool unpack_data, bool unpack_pivots) {
  check_matrices(LU, "LU_data");
  const auto nothing = [&] { return zeros(Dims{0}, LU.dtype(), LU.device()); };
  Tensors results{nothing(), unpack_data ? lower_factor(LU) : nothing(), unpack_data ? upper_factor(LU) : nothing()};
  if (unpack_pivots) {
    check_pivots(LU, pivots);
    const Tensor positions = arange(0, LU.size(-2), 1, DType::Int64, LU.device());
    results[0] = to_copy(eq(unsqueeze(pivot_order(pivots, LU.size(-2), true), -1), positions), LU.dtype());
  }
  return results;
}

}  // namespace

void check_pivots(const Tensor& LU, const Tensor& pivots) {
  check(pivots.dtype() == DType::Int32, "expected int32 pivots, as the factorisation returns them, but got ",
        pivots.dtype());
  const Dims expected = with_batch(batch_of(LU), {shorter_side(LU)});
  check(pivots.sizes() == expected, "expected pivots of the shape ", expected, " for factors of the shape ", LU.sizes(),
        ", but got ", pivots.sizes());
}

Tensor permute_rows(const Tensor& matrices, const Tensor& pivots, bool inverse) {
  const Tensor order = unsqueeze(pivot_order(pivots, matrices.size(-2), inverse), -1);
  const Dims sizes = with_batch(common_batch(matrices, order), matrices.sizes().last(2));
  return gather(expand(matrices, sizes), -2, expand(order, sizes));
}

Tensor empty_info(const Tensor& matrices) { return Tensor::empty(batch_of(matrices), DType::Int32, matrices.device()); }

const Op lu_factors{{
    .signature = "_lu_factors(Tensor A) -> (LU, pivots, info)",
    .traits = Internal | Holomorphic,
    .shape =
        [](const Tensor& A) {
          check_matrices(A);
          check_lapack_dtype(A);
          const Tensor pivots = Tensor::empty(with_batch(batch_of(A), {shorter_side(A)}), DType::Int32, A.device());
          return Tensors{empty_matrices_like(A), pivots, empty_info(A)};
        },
    .saves = "LU, pivots",
    .gradient = lu_gradient,
}};

const Op pivot_order{{
    .signature = "_pivot_order(Tensor pivots, int rows, bool inverse)",
    .traits = Internal | NoGradient,
    .shape =
        [](const Tensor& pivots, int64_t rows) {
          check(pivots.dim() > 0 && pivots.size(-1) <= rows, "pivots of the shape ", pivots.sizes(), " don't suit ",
                rows, " rows");
          return Tensor::empty(with_batch(pivots.sizes().first(pivots.dim() - 1), {rows}), DType::Int64,
                               pivots.device());
        },
}};

const Op linalg_lu_factor_ex{{
    .signature = "linalg_lu_factor_ex(Tensor A, *, bool pivot=True, bool check_errors=False) -> (LU, pivots, info)",
    .doc = "As lu_factor, but a singular matrix is reported in info, as the position from 1 of U's first zero pivot.",
    .traits = Internal,
    .composite = factor,
}};

const Op linalg_lu_factor{{
    .signature = "linalg_lu_factor(Tensor A, *, bool pivot=True) -> (LU, pivots)",
    .doc = "Both triangles of A's LU factorisation in one matrix, and the row swaps, counted from 1, for lu_solve.",
    .traits = Internal,
    .composite = [](const Tensor& A, bool pivot) { return Tensors(TensorList(factor(A, pivot, true)).first(2)); },
}};

const Op linalg_lu{{
    .signature = "linalg_lu(Tensor A, *, bool pivot=True) -> (P, L, U)",
    .doc = "A as P @ L @ U: a permutation, a lower triangle with ones on its diagonal, and an upper triangle.",
    .traits = Internal,
    .composite =
        [](const Tensor& A, bool pivot) {
          const Tensors factors = factor(A, pivot, false);
          return unpack(factors[0], factors[1], true, true);
        },
}};

const Op lu{{
    .signature = "lu(Tensor A, bool pivot=True, bool get_infos=False) -> Tensor[]",
    .doc = "The older form of linalg.lu_factor_ex, which returns info only if asked.",
    .traits = CastsFloat32,
    .composite = [](const Tensor& A, bool pivot,
                    bool get_infos) { return Tensors(TensorList(factor(A, pivot, false)).first(get_infos ? 3 : 2)); },
}};

const Op lu_unpack{{
    .signature =
        "lu_unpack(Tensor LU_data, Tensor LU_pivots, bool unpack_data=True, bool unpack_pivots=True) -> (P, L, U)",
    .doc = "Turns the results of linalg.lu_factor into those of linalg.lu. What is not unpacked is empty.",
    .traits = FunctionOnly,
    .composite = unpack,
}};

}  // namespace rushlight::ops
