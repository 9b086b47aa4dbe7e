// The norms of vectors and matrices, and condition numbers.
#include "ops/linalg/norms.h"

#include <cmath>

#include "ops/arithmetic.h"
#include "ops/creation.h"
#include "ops/extremes.h"
#include "ops/linalg/matrices.h"
#include "ops/linalg/solve.h"
#include "ops/linalg/spectrum.h"
#include "ops/linalg/svd.h"
#include "ops/logic.h"
#include "ops/precision.h"
#include "ops/reshape.h"
#include "ops/spread.h"
#include "ops/sum.h"
#include "ops/views.h"

namespace rushlight::ops {
namespace {

/// The input in the dtype that its norm is to be computed in.
Tensor prepared(const Tensor& input, std::optional<DType> dtype) {
  check(is_inexact(input.dtype()), "expected a floating-point or complex input, but got ", input.dtype());
  if (!dtype) return input;
  check(category(*dtype) == category(input.dtype()) && promote_types(input.dtype(), *dtype) == dtype, "the dtype ",
        *dtype, " must be of the same kind as the input's ", input.dtype(), ", and no narrower");
  return in_dtype(input, dtype);
}

bool is_named(const Value& ord) { return ord.kind() == Value::Kind::String; }
bool is_named(const Value& ord, std::string_view name) { return is_named(ord) && ord.as<std::string_view>() == name; }
bool is_spectral(const Value& ord) { return !is_named(ord) && std::abs(ord.as<double>()) == 2; }

template <ErrorKind Kind>
void check_matrix_order(const Value& ord) {
  const double size = is_named(ord) ? 0 : std::abs(ord.as<double>());
  if (is_named(ord, "fro") || is_named(ord, "nuc") || size == 1 || size == 2 || std::isinf(size)) return;
  fail<Kind>("a matrix norm has the order 'fro', 'nuc', or 1, 2 or inf with either sign, but got ",
             is_named(ord) ? text("'", ord.as<std::string_view>(), "'") : text(ord.as<double>()));
}

/// Of matrices in the last two dimensions, for every order but 'fro'.
Tensor norm_of_last_two(const Tensor& a, const Value& ord) {
  if (is_named(ord)) return sum(linalg_svdvals(a), -1);
  const auto order = ord.as<double>();
  const Tensor sizes = is_spectral(ord) ? linalg_svdvals(a) : norm(a, 1, std::isinf(order) ? -1 : -2);
  if (order < 0) return amin(sizes, -1);
  // The largest of no sizes is zero, as their sum is.
  return (sizes.size(-1) > 0 ? amax : sum)(sizes, -1);
}

Tensor matrix_norm(const Tensor& input, const Value& ord, std::optional<Ints> given, bool keepdim,
                   std::optional<DType> dtype) {
  check_matrices(input, "input");
  const Dims last_two{-2, -1};
  const Ints dim = given.value_or(last_two);
  check(dim.size() == 2, "expected two dimensions for a matrix norm, but got ", dim);
  const DimSet dims(dim, input.dim());
  check_matrix_order<ErrorKind::Runtime>(ord);
  const Tensor a = prepared(input, dtype);
  if (is_named(ord, "fro")) return norm(a, 2, dim, keepdim);
  const Tensor norms = contiguous(norm_of_last_two(movedim(a, dim, last_two), ord));
  return keepdim ? view(norms, reduced_shape(a.sizes(), dims, true)) : norms;
}

Tensor vector_or_matrix_norm(const Tensor& input, const Value& ord, std::optional<Ints> dim, bool keepdim,
                             std::optional<DType> dtype) {
  const int64_t count = dim ? dim->size() : input.dim();
  if (dim) {
    check(count == 1 || count == 2, "expected one dimension or two, but got ", *dim);
  } else {
    check(ord.is_none() || count == 1 || count == 2,
          "with ord but no dim, expected a vector or a matrix, but got the shape ", input.sizes());
  }
  if (is_named(ord) || (count == 2 && !ord.is_none())) {
    return matrix_norm(input, ord, dim, keepdim, dtype);
  }
  return norm(prepared(input, dtype), ord, dim, keepdim);
}

Tensor condition_number(const Tensor& a, const Value& given) {
  const Value ord = given.is_none() ? Value(2) : given;
  check_decomposable(a);
  check_matrix_order<ErrorKind::Value>(ord);
  if (!is_spectral(ord)) check_square(a, "input");
  if (a.numel() == 0) return zeros(batch_of(a), real_dtype(a.dtype()), a.device());
  if (is_spectral(ord) || is_named(ord, "nuc")) {
    const Tensor values = linalg_svdvals(a);
    if (is_named(ord)) return sum(values, -1) * sum(reciprocal(values), -1);
    const Tensor largest = select(values, -1, 0);
    const Tensor smallest = select(values, -1, -1);
    return ord.as<double>() > 0 ? largest / smallest : smallest / largest;
  }
  const Tensors inverse = invert.results(a);
  const auto size_of = [&](const Tensor& matrices) { return matrix_norm(matrices, ord, {}, false, {}); };
  const Tensor ratio = size_of(a) * size_of(inverse[0]);
  return masked_fill(ratio, logical_or(inverse[1] > 0, isnan(ratio)), INFINITY);
}

}  // namespace

const Op linalg_vector_norm{{
    .signature = "linalg_vector_norm(Tensor input, float ord=2, int[]? dim=None, bool keepdim=False, *, dtype? "
                 "dtype=None)",
    .doc = "sum(abs(input) ** ord) ** (1 / ord) over the given dimensions, or over all. ord=0 counts the elements that "
           "are not zero, and ord=inf and ord=-inf give the largest and the smallest magnitude.",
    .traits = Internal | CastsFloat32OnGpu,
    .composite = [](const Tensor& input, double ord, Ints dim, bool keepdim,
                    std::optional<DType> dtype) { return norm(prepared(input, dtype), ord, dim, keepdim); },
}};

const Op linalg_matrix_norm{{
    .signature = "linalg_matrix_norm(Tensor input, float ord, int[]? dim=None, bool keepdim=False, *, dtype? "
                 "dtype=None)",
    .doc = "For matrices in two dimensions, by default the last: the largest sum of magnitudes in a column (ord=1) or "
           "a row (inf), or the largest singular value (2). A negative order takes the smallest.",
    .traits = Internal,
    .composite = matrix_norm,
}};

const Op linalg_named_matrix_norm{{
    .signature = "linalg_matrix_norm(Tensor input, str ord='fro', int[]? dim=None, bool keepdim=False, *, dtype? "
                 "dtype=None)",
    .doc = "The Euclidean norm of the elements ('fro'), or the sum of the singular values ('nuc').",
    .traits = Internal,
    .composite = matrix_norm,
}};

const Op linalg_norm{{
    .signature = "linalg_norm(Tensor input, float? ord=None, int[]? dim=None, bool keepdim=False, *, dtype? "
                 "dtype=None)",
    .doc = "vector_norm over one dimension, and matrix_norm over two. Without ord it is the Euclidean norm of the "
           "elements.",
    .traits = Internal,
    .composite = vector_or_matrix_norm,
}};

const Op linalg_named_norm{{
    .signature = "linalg_norm(Tensor input, str ord, int[]? dim=None, bool keepdim=False, *, dtype? dtype=None)",
    .traits = Internal,
    .composite = vector_or_matrix_norm,
}};

const Op linalg_cond{{
    .signature = "linalg_cond(Tensor input, float? p=None)",
    .doc = "The condition number: a matrix's norm of order p, by default 2, times that of its inverse. Only the orders "
           "2 and -2 take matrices that are not square.",
    .traits = Internal | CastsFloat32,
    .composite = condition_number,
}};

const Op linalg_named_cond{{
    .signature = "linalg_cond(Tensor input, str p)",
    .traits = Internal | CastsFloat32,
    .composite = condition_number,
}};

}  // namespace rushlight::ops
