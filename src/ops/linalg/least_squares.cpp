// Matrices of any shape and rank: the rank itself, the pseudoinverse and least-squares solutions.
#include "ops/linalg/least_squares.h"

#include <algorithm>
#include <cctype>
#include <limits>

#include "ops/creation.h"
#include "ops/extremes.h"
#include "ops/linalg/eigen.h"
#include "ops/linalg/matrices.h"
#include "ops/linalg/spectrum.h"
#include "ops/linalg/svd.h"
#include "ops/logic.h"
#include "ops/precision.h"
#include "ops/products.h"
#include "ops/sum.h"
#include "ops/views.h"

namespace rushlight::ops {
namespace {

/// The share of the largest singular value that rounding alone can put into the others.
double rounding_level(const Tensor& a) {
  const double epsilon = real_dtype(a.dtype()) == DType::Float64 ? std::numeric_limits<double>::epsilon()
                                                                 : std::numeric_limits<float>::epsilon();
  return epsilon * static_cast<double>(std::max(a.size(-2), a.size(-1)));
}

/// One tolerance for each matrix, or for all, in a shape that broadcasts against their singular values.
Tensor tolerance_for(const Tensor& magnitudes, const Value& given) {
  check(!is_complex(given.is_tensor() ? given.tensor().dtype() : given.scalar().natural_dtype()),
        "a tolerance cannot be complex");
  if (given.is_tensor()) return per_row(in_dtype(given.tensor(), magnitudes.dtype()));
  return full(Ints(), given, magnitudes.dtype(), magnitudes.device());
}

/// Which of `a`'s singular values count as more than zero.
Tensor is_significant(const Tensor& a, const Tensor& magnitudes, const Value& atol, const Value& rtol) {
  const Tensor absolute = tolerance_for(magnitudes, atol.is_none() ? Value(0) : atol);
  Tensor relative = tolerance_for(magnitudes, rtol.is_none() ? Value(rounding_level(a)) : rtol);
  if (rtol.is_none()) relative = where(absolute > 0, 0, relative);
  const Tensor largest = magnitudes.size(-1) > 0 ? amax(magnitudes, -1, true) : magnitudes;
  return magnitudes > maximum(absolute, relative * largest);
}

Tensor rank_of(const Tensor& input, const Value& atol, const Value& rtol, bool hermitian) {
  const GradMode no_grad(false);
  const Tensor magnitudes = hermitian ? abs(linalg_eigvalsh(input)) : linalg_svdvals(input);
  return sum(is_significant(input, magnitudes, atol, rtol), -1);
}

Tensor pseudoinverse(const Tensor& input, const Value& atol, const Value& rtol, bool hermitian) {
  const auto inverted = [&](const Tensor& left, const Tensor& values, const Tensor& right) {
    const Tensor scales = where(is_significant(input, abs(values), atol, rtol), reciprocal(values), 0);
    return matmul(right * per_column(scales), adjoint(left));
  };
  const auto compute = [&] {
    const Tensors parts = hermitian ? linalg_eigh.results(input) : linalg_svd.results(input, false);
    return hermitian ? inverted(parts[1], parts[0], parts[1]) : inverted(parts[0], parts[1], adjoint(parts[2]));
  };
  return with_gradient_of(as_pseudoinverse, compute, input);
}

/// Golub and Pereyra's derivative at constant rank, grouped so that no product is square on the longer side.
Tensor pseudoinverse_gradient(const Tensor& grad, const Tensor& a, const Tensor& p) {
  if (a.size(-2) < a.size(-1)) return adjoint(pseudoinverse_gradient(adjoint(grad), adjoint(a), adjoint(p)));
  const Tensor ph = adjoint(p);
  const Tensor crossed = matmul(grad, ph);
  const Tensor left = matmul(adjoint(grad), matmul(p, ph));
  const Tensor right = adjoint(crossed);
  return left - matmul(a, matmul(p, left)) + matmul(ph, right - matmul(right, matmul(p, a)) - crossed);
}

/// The same for `pinv(a) @ b`.
Tensors least_squares_gradient(const Backward& back, const Tensor& a, const Tensor& b, double rcond) {
  const Tensor& x = back.result();
  const Tensor p = pseudoinverse(a, 0, rcond >= 0 ? rcond : rounding_level(a), false);
  const Tensor grad_b = matmul(adjoint(p), back.grad());
  if (!back.needs(0)) return {Tensor(), grad_b};
  const Tensor unreached = back.grad() - matmul(p, matmul(a, back.grad()));
  return {matmul(b - matmul(a, x), adjoint(matmul(p, grad_b))) - matmul(grad_b, adjoint(x)) +
              matmul(matmul(adjoint(p), x), adjoint(unreached)),
          grad_b};
}

bool finds_singular_values(std::string_view driver) { return driver == "gelsd" || driver == "gelss"; }

void check_least_squares(const Tensor& a, const Tensor& b, std::string_view driver) {
  check(driver == "gels" || driver == "gelsy" || finds_singular_values(driver),
        "expected the driver 'gels', 'gelsy', 'gelsd' or 'gelss', but got '", driver, "'");
  check_decomposable(a);
  check_same_dtype(a, "input", b, "b");
  check(b.dim() >= 2 && a.size(-2) == b.size(-2), "expected as many rows on both sides, but the shapes are ", a.sizes(),
        " and ", b.sizes());
}

/// Drops the repeats from a result that depends on `a` alone, though `a` was broadcast.
Tensor once_for_each(const Tensor& a, Tensor result) {
  for (int64_t dim = 0; dim < a.dim() - 2; ++dim) {
    if (result.size(dim) > a.size(dim)) result = contiguous(narrow(result, dim, 0, 1));
  }
  return result;
}

Tensors solve_least_squares(const Tensor& a, const Tensor& given, std::optional<double> rcond,
                            std::optional<std::string_view> named) {
  std::string driver(named.value_or("gelsy"));
  std::ranges::transform(driver, driver.begin(), [](unsigned char letter) { return std::tolower(letter); });
  check_decomposable(a);
  check(given.dim() == a.dim() || given.dim() == a.dim() - 1,
        "expected b to have as many dimensions as the input, or one fewer, but the shapes are ", given.sizes(), " and ",
        a.sizes());
  const bool is_vector = given.dim() == 1 || given.sizes() == a.sizes().first(a.dim() - 1);
  const Tensor b = is_vector ? per_row(given) : given;
  check_least_squares(a, b, driver);
  const Dims batch = common_batch(a, b);
  const auto broadcast = [&](const Tensor& side) {
    return expand(side, with_batch(batch, {side.size(-2), side.size(-1)}));
  };
  const Tensors found = least_squares.results(broadcast(a), broadcast(b), rcond.value_or(rounding_level(a)), driver);

  const auto absent = [&](DType dtype) { return empty(Ints{0}, dtype, a.device()); };
  const auto has_full_rank = [&] {
    return driver == "gels" || a.device().type == DeviceType::Meta || all(eq(found[1], a.size(-1))).item().to<bool>();
  };
  const auto residuals = [&] {
    // Even when they are empty they have a history, so that a loss may add them up.
    if (a.size(-2) <= a.size(-1) || driver == "gelsy" || !has_full_rank())
      return abs(reshape(narrow(found[0], -1, 0, 0), Ints{0}));
    const Tensor errors = matmul(a, found[0]) - b;
    return sum(real(errors * conj(errors)), -2);
  };
  return {is_vector ? squeeze(found[0], -1) : found[0], residuals(),
          driver != "gels" ? once_for_each(a, found[1]) : absent(DType::Int64),
          finds_singular_values(driver) ? once_for_each(a, found[2]) : absent(real_dtype(a.dtype()))};
}

}  // namespace

const Op linalg_matrix_rank{{
    .signature = "linalg_matrix_rank(Tensor input, *, Operand? atol=None, Operand? rtol=None, bool hermitian=False)",
    .doc = "How many singular values exceed both atol, and rtol times the largest. Unless atol is positive, rtol "
           "defaults to the dtype's epsilon times the longer side. With hermitian, only the lower triangle is read.",
    .traits = Internal | CastsFloat32,
    .composite = rank_of,
}};

const Op linalg_matrix_rank_above{{
    .signature = "linalg_matrix_rank(Tensor input, Operand tol, bool hermitian=False)",
    .doc = "tol is the older name of atol.",
    .traits = Internal | CastsFloat32,
    .composite = [](const Tensor& input, const Value& tol,
                    bool hermitian) { return rank_of(input, tol, 0, hermitian); },
}};

const Op as_pseudoinverse{{
    .signature = "_as_pseudoinverse(Tensor value, Tensor A)",
    .traits = Updates | Internal | Complex,
    .saves = "A, result",
    .gradient = [](const Backward& b, const Tensor& /*value*/, const Tensor& a) -> Tensors {
      return {Tensor(), pseudoinverse_gradient(b.grad(), a, b.result())};
    },
}};

const Op linalg_pinv{{
    .signature = "linalg_pinv(Tensor input, *, Operand? atol=None, Operand? rtol=None, bool hermitian=False)",
    .doc = "The Moore-Penrose pseudoinverse. It inverts the singular values that matrix_rank counts for the same "
           "arguments, and takes the others for zero.",
    .traits = Internal | CastsFloat32,
    .composite = pseudoinverse,
}};

const Op linalg_pinv_by_rcond{{
    .signature = "linalg_pinv(Tensor input, Operand rcond, bool hermitian=False)",
    .doc = "rcond is NumPy's name for rtol.",
    .traits = Internal | CastsFloat32,
    .composite = [](const Tensor& input, const Value& rcond,
                    bool hermitian) { return pseudoinverse(input, 0, rcond, hermitian); },
}};

const Op pinverse{{
    .signature = "pinverse(Tensor input, float rcond=1e-15)",
    .doc = "linalg.pinv, with rcond as its rtol.",
    .traits = CastsFloat32,
    .composite = [](const Tensor& input, double rcond) { return pseudoinverse(input, 0, rcond, false); },
}};

const Op least_squares{{
    .signature = "_least_squares(Tensor A, Tensor B, float rcond, str driver) -> (solution, rank, singular_values)",
    .doc = "For two sides with one batch shape. What the driver does not find is zero.",
    .traits = Internal | FirstResultOnly | Complex | ChecksValues,
    .shape = [](const Tensor& a, const Tensor& b, double /*rcond*/, std::string_view driver) -> Tensors {
      check_least_squares(a, b, driver);
      check(batch_of(a) == batch_of(b), "the batches of ", a.sizes(), " and ", b.sizes(), " differ");
      return {empty_factor(a, a.size(-1), b.size(-1)), Tensor::empty(batch_of(a), DType::Int64, a.device()),
              empty_real_spectrum(a)};
    },
    .saves = "A, B for A, solution",
    .gradient = least_squares_gradient,
}};

const Op linalg_lstsq{{
    .signature = "linalg_lstsq(Tensor input, Tensor b, float? rcond=None, *, str? driver=None) -> (solution, "
                 "residuals, rank, singular_values)",
    .doc = "The X of least norm that minimises the norm of input @ X - b. Singular values below rcond times the "
           "largest count as zero. The driver 'gelsy', the default, also finds the rank; 'gelsd' and 'gelss' find the "
           "singular values too; 'gels' assumes full rank. All but 'gelsy' give each column's squared residual if the "
           "matrices are tall and of full rank. Results that are not found are empty.",
    .traits = Internal | CastsFloat32,
    .composite = solve_least_squares,
}};

}  // namespace rushlight::ops
