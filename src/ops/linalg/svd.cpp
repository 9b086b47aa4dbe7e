// The singular value decomposition, exact and randomised.
#include "ops/linalg/svd.h"

#include <algorithm>

#include "ops/creation.h"
#include "ops/diagonals.h"
#include "ops/linalg/matrices.h"
#include "ops/linalg/qr.h"
#include "ops/linalg/spectrum.h"
#include "ops/logic.h"
#include "ops/products.h"
#include "ops/random.h"
#include "ops/sum.h"
#include "ops/views.h"

namespace rushlight::ops {
namespace {

void check_svd(const Tensor& a, std::optional<std::string_view> driver) {
  check_decomposable(a, "A");
  check(!driver, "driver= chooses among CUDA's algorithms, but the input is on ", a.device());
}

/// The vectors that only `full_matrices` adds are arbitrary, and pass on no gradient.
Tensor svd_gradient(const Backward& b, const Tensor& a) {
  const Tensor& s = b.result(1);
  const int64_t count = s.size(-1);
  const Tensor u = narrow(b.result(0), -1, 0, count);
  const Tensor vh = narrow(b.result(2), -2, 0, count);
  const Tensor grad_u = narrow(b.grad(0), -1, 0, count);
  const Tensor grad_vh = narrow(b.grad(2), -2, 0, count);
  const Tensor along_u = matmul(adjoint(u), grad_u);
  const Tensor along_vh = matmul(grad_vh, adjoint(vh));
  const Tensor together = skew_part(along_u - along_vh);
  const Tensor apart = skew_part(along_u + along_vh);
  if (is_complex(a.dtype())) check_ignores_phases(imag(diagonal(together, 0, -2, -1)), grad_u);

  // Split over the two factors of s[j]² - s[i]², since the squares would overflow or vanish long before the values do.
  const Tensor excused = logical_or(logical_and(is_unused(grad_u), is_unused(grad_vh)), diagonal_mask(together));
  const Tensor inner = together * reciprocal_unless(excused, per_column(s) - per_row(s)) +
                       apart * reciprocal_unless(excused, per_column(s) + per_row(s)) + diag_embed(b.grad(1));
  if (a.size(-2) > count) {
    const Tensor outside = (grad_u - matmul(u, along_u)) * reciprocal_unless(is_unused(grad_u), per_column(s));
    return matmul(matmul(u, inner) + outside, vh);
  }
  Tensor right = matmul(inner, vh);
  if (a.size(-1) > count)
    right = right + (grad_vh - matmul(along_vh, vh)) * reciprocal_unless(is_unused(grad_vh), per_row(s));
  return matmul(u, right);
}

/// Subspace iteration from a random start: Halko, Martinsson and Tropp (2011), algorithms 4.4 and 5.1.
Tensors randomised_svd(const Tensor& a, int64_t rank, int64_t iterations) {
  check<ErrorKind::Value>(rank >= 0 && iterations >= 0, "q and niter cannot be negative, but got ", rank, " and ",
                          iterations);
  if (a.size(-2) < a.size(-1)) {
    const Tensors flipped = randomised_svd(adjoint(a), rank, iterations);
    return {flipped[2], flipped[1], flipped[0]};
  }
  const auto basis_of = [](const Tensor& vectors) { return linalg_qr(vectors); };
  const Tensor start = randn(Ints{a.size(-1), std::min(rank, a.size(-1))}, std::nullopt, a.dtype(), a.device());
  Tensor basis = basis_of(matmul(a, start));
  for (int64_t i = 0; i < iterations; ++i) basis = basis_of(matmul(a, basis_of(matmul(adjoint(a), basis))));
  const Tensors small = linalg_svd.results(matmul(adjoint(basis), a), false);
  return {matmul(basis, small[0]), small[1], adjoint(small[2])};
}

constexpr int64_t kDefaultRank = 6;

}  // namespace

const Op linalg_svd{{
    .signature = "linalg_svd(Tensor A, bool full_matrices=True, *, str? driver=None) -> (U, S, Vh)",
    .doc = "A = U @ diag(S) @ Vh, with orthonormal columns in U, orthonormal rows in Vh, and S in descending order. "
           "With full_matrices, U and Vh are completed to square matrices.",
    .traits = Internal | Complex | CastsFloat32 | ChecksValues,
    .shape = [](const Tensor& a, bool full_matrices, std::optional<std::string_view> driver) -> Tensors {
      check_svd(a, driver);
      return {empty_factor(a, a.size(-2), full_matrices ? a.size(-2) : shorter_side(a)), empty_real_spectrum(a),
              empty_factor(a, full_matrices ? a.size(-1) : shorter_side(a), a.size(-1))};
    },
    .saves = "U, S, Vh",
    .gradient = svd_gradient,
}};

const Op linalg_svdvals{{
    .signature = "linalg_svdvals(Tensor A, *, str? driver=None)",
    .doc = "The singular values, in descending order.",
    .traits = Internal | Complex | CastsFloat32 | ChecksValues,
    .check = check_svd,
    .shape = empty_real_spectrum,
    .composite = [](const Tensor& a) { return linalg_svd.results(a, false)[1]; },
}};

const Op svd{{
    .signature = "svd(Tensor input, bool some=True, bool compute_uv=True) -> (U, S, V)",
    .doc = "The older form of linalg.svd, which gives V rather than its adjoint. some=False makes U and V square, and "
           "compute_uv=False makes them zero.",
    .traits = CastsFloat32,
    .composite = [](const Tensor& input, bool some, bool compute_uv) -> Tensors {
      if (compute_uv) {
        const Tensors factors = linalg_svd.results(input, !some);
        return {factors[0], factors[1], adjoint(factors[2])};
      }
      const Tensor values = linalg_svdvals(input);
      const auto blank = [&](int64_t side) {
        return zeros(with_batch(batch_of(input), {side, side}), input.dtype(), input.device());
      };
      return {blank(input.size(-2)), values, transpose(blank(input.size(-1)), -2, -1)};
    },
}};

const Op svd_lowrank{{
    .signature = "svd_lowrank(Tensor A, int? q=6, int? niter=2, Tensor? M=None) -> Tensor[]",
    .doc = "U, S and V with q columns, such that U @ diag(S) @ V.mH approximates A, or A - M. The method is random, "
           "and gains accuracy with each of the niter iterations.",
    .traits = FunctionOnly | CastsFloat32,
    .composite =
        [](const Tensor& a, std::optional<int64_t> q, std::optional<int64_t> niter, const Tensor& m) {
          check_decomposable(a, "A");
          check(!m.defined() || broadcasts_to(m.sizes(), a.sizes()), "M does not broadcast to the shape ", a.sizes());
          return randomised_svd(m.defined() ? a - m : a, q.value_or(kDefaultRank), niter.value_or(2));
        },
}};

const Op pca_lowrank{{
    .signature = "pca_lowrank(Tensor A, int? q=None, bool center=True, int niter=2) -> Tensor[]",
    .doc = "svd_lowrank of samples in rows, less their mean if center is set. The columns of V are the principal "
           "directions, at most 6 by default.",
    .traits = FunctionOnly | CastsFloat32,
    .composite =
        [](const Tensor& a, std::optional<int64_t> q, bool center, int64_t niter) {
          check_decomposable(a, "A");
          check<ErrorKind::Value>(q.value_or(0) <= shorter_side(a), "the shape ", a.sizes(),
                                  " has fewer than q=", q.value_or(0), " principal directions");
          return randomised_svd(center ? a - mean(a, -2, true) : a, q.value_or(kDefaultRank), niter);
        },
}};

}  // namespace rushlight::ops
