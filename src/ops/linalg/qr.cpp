// The QR decomposition, and the Householder reflections that it is made of.
#include "ops/linalg/qr.h"

#include "ops/copy.h"
#include "ops/diagonals.h"
#include "ops/joining.h"
#include "ops/linalg/matrices.h"
#include "ops/linalg/solve.h"
#include "ops/linalg/spectrum.h"
#include "ops/products.h"
#include "ops/ranges.h"
#include "ops/rearranging.h"
#include "ops/views.h"

namespace rushlight::ops {
namespace {

Tensor identity_like(const Tensor& model, int64_t rows, int64_t columns) {
  return eye(rows, columns, model.dtype(), model.device());
}

/// As the kernels lay out their results.
Tensor column_major(const Tensor& matrices) { return flipped(contiguous(flipped(matrices))); }

void check_reflections(const Tensor& input, const Tensor& tau) {
  check_decomposable(input);
  check(tau.dim() == input.dim() - 1 && tau.sizes().first(tau.dim() - 1) == batch_of(input),
        "expected one vector of tau for each matrix, but the shapes are ", tau.sizes(), " and ", input.sizes());
  check_same_dtype(input, "input", tau, "tau");
}

/// `Q @ other`, or with Q's adjoint. The product of the reflections in the columns of V is `I - V T V^H`, where
/// `T = (I + diag(tau) triu(V^H V, 1))^-1 diag(tau)`.
Tensor reflect(const Tensor& input, const Tensor& tau, const Tensor& other, bool takes_adjoint) {
  const int64_t count = tau.size(-1);
  const Tensor v = tril(narrow(input, -1, 0, count), -1) + identity_like(input, input.size(-2), count);
  const Tensor coupling = per_row(tau) * matmul(adjoint(v), v);
  const Tensor t = solve_triangular(coupling, diag_embed(tau), /*upper=*/true, /*left=*/true,
                                    /*unitriangular=*/true);
  return other - matmul(v, matmul(takes_adjoint ? adjoint(t) : t, matmul(adjoint(v), other)));
}

/// For a square R.
Tensor tall_qr_gradient(const Tensor& q, const Tensor& r, const Tensor& grad_q, const Tensor& grad_r) {
  const Tensor inner = matmul(grad_r, adjoint(r)) - matmul(adjoint(q), grad_q);
  const Tensor mirrored = hermitian_part(triu(inner) + triu(inner, 1));
  return solve_triangular(adjoint(r), grad_q + matmul(q, mirrored), /*upper=*/false, /*left=*/false);
}

Tensor qr_gradient(const Backward& b, const Tensor& a, std::string_view mode) {
  const int64_t rows = a.size(-2);
  const int64_t columns = a.size(-1);
  check(mode != "r", "the derivative of linalg.qr needs Q, which mode='r' leaves out. Use mode='reduced'.");
  check(mode != "complete" || rows <= columns, "linalg.qr has no derivative with mode='complete' for the tall shape ",
        a.sizes(), ", because the last columns of Q are arbitrary");
  const Tensor& q = b.result(0);
  const Tensor& r = b.result(1);
  if (rows >= columns) return tall_qr_gradient(q, r, b.grad(0), b.grad(1));
  // The leading square decides Q, and the rest of R is Q^H times the rest of A.
  const auto square = [&](const Tensor& wide) { return narrow(wide, -1, 0, rows); };
  const auto rest = [&](const Tensor& wide) { return narrow(wide, -1, rows, columns - rows); };
  const Tensor grad_q = b.grad(0) + matmul(q, matmul(rest(r), adjoint(rest(b.grad(1)))));
  return cat(TensorList{tall_qr_gradient(q, square(r), grad_q, square(b.grad(1))), matmul(q, rest(b.grad(1)))}, -1);
}

}  // namespace

const Op geqrf{{
    .signature = "geqrf(Tensor input) -> (a, tau)",
    .doc = "The QR decomposition in LAPACK's packed form: R on and above the diagonal of a, and Q as the Householder "
           "vectors below it, with their scales in tau. It has no derivative.",
    .traits = Complex | CastsFloat32,
    .shape = [](const Tensor& input) -> Tensors {
      check_decomposable(input);
      return {empty_matrices_like(input), empty_spectrum(input, input.dtype())};
    },
}};

const Op linalg_householder_product{{
    .signature = "linalg_householder_product(Tensor input, Tensor tau)",
    .doc = "The first columns of the product of the reflections I - tau[i] v v^H, where v is column i of input with "
           "zeros above the diagonal and a one on it.",
    .traits = Internal | Complex | CastsFloat32,
    .check =
        [](const Tensor& input, const Tensor& tau) {
          check_reflections(input, tau);
          check(input.size(-2) >= input.size(-1) && input.size(-1) >= tau.size(-1),
                "expected no more columns than rows and no more reflections than columns, but the shapes are ",
                input.sizes(), " and ", tau.sizes());
        },
    .shape = [](const Tensor& input) { return empty_matrices_like(input); },
    .composite =
        [](const Tensor& input, const Tensor& tau) {
          return column_major(reflect(input, tau, identity_like(input, input.size(-2), input.size(-1)), false));
        },
}};

const Op orgqr{{
    .signature = "orgqr(Tensor input, Tensor input2)",
    .doc = "The Q of geqrf's two results, as linalg.householder_product gives it.",
    .traits = CastsFloat32,
    .composite = [](const Tensor& input, const Tensor& tau) { return linalg_householder_product(input, tau); },
}};

const Op ormqr{{
    .signature = "ormqr(Tensor input, Tensor input2, Tensor input3, bool left=True, bool transpose=False)",
    .doc = "Q @ input3, or input3 @ Q if left is False, where input and input2 are geqrf's packed form of Q. With "
           "transpose, Q's adjoint takes its place.",
    .traits = Complex | CastsFloat32,
    .check =
        [](const Tensor& input, const Tensor& tau, const Tensor& other, bool left) {
          check_reflections(input, tau);
          check(other.dim() == input.dim() && batch_of(other) == batch_of(input) &&
                    other.size(left ? -2 : -1) == input.size(-2),
                "the reflections ", input.sizes(), " cannot multiply ", other.sizes(), " from the ",
                left ? "left" : "right");
          check(tau.size(-1) == shorter_side(input), "the reflections ", input.sizes(),
                " need as many elements of tau as their shorter side, but its shape is ", tau.sizes());
          check_same_dtype(input, "input", other, "input3");
        },
    .shape = [](const Tensor& /*input*/, const Tensor& /*tau*/,
                const Tensor& other) { return empty_matrices_like(other); },
    .composite =
        [](const Tensor& input, const Tensor& tau, const Tensor& other, bool left, bool takes_adjoint) {
          if (left) return column_major(reflect(input, tau, other, takes_adjoint));
          return column_major(adjoint(reflect(input, tau, adjoint(other), !takes_adjoint)));
        },
}};

const Op linalg_qr{{
    .signature = "linalg_qr(Tensor A, str mode='reduced') -> (Q, R)",
    .doc = "A = Q @ R, with orthonormal columns in Q and an upper triangular R. mode='complete' makes Q square, and "
           "mode='r' leaves it empty.",
    .traits = Internal | Complex | CastsFloat32,
    .shape = [](const Tensor& a, std::string_view mode) -> Tensors {
      check_decomposable(a, "A");
      check(mode == "reduced" || mode == "complete" || mode == "r",
            "expected the mode 'reduced', 'complete' or 'r', but got '", mode, "'");
      const int64_t inner = mode == "complete" ? a.size(-2) : shorter_side(a);
      return {mode == "r" ? Tensor::empty({0}, a.dtype(), a.device()) : empty_factor(a, a.size(-2), inner),
              empty_factor(a, inner, a.size(-1))};
    },
    .saves = "Q, R",
    .gradient = qr_gradient,
}};

}  // namespace rushlight::ops
