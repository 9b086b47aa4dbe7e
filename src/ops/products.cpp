#include "ops/products.h"

#include <algorithm>

#include "dispatch/pointwise.h"
#include "ops/arithmetic.h"
#include "ops/complex.h"
#include "ops/copy.h"
#include "ops/creation.h"
#include "ops/flops.h"
#include "ops/joining.h"
#include "ops/logic.h"
#include "ops/precision.h"
#include "ops/reshape.h"
#include "ops/splitting.h"
#include "ops/views.h"

namespace rushlight::ops {
namespace {

void check_factors(const Tensor& a, const Tensor& b) {
  check(a.dtype() == b.dtype(), "expected both factors to have the same dtype, but got ", a.dtype(), " and ",
        b.dtype());
  check<ErrorKind::NotImplemented>(a.dtype() != DType::Bool, "not implemented for bool");
  check(a.dim() > 0 && b.dim() > 0, "both factors need at least 1 dimension, but the shapes are ", a.sizes(), " and ",
        b.sizes());
}

void check_ranks(const Tensor& a, int64_t a_rank, const Tensor& b, int64_t b_rank) {
  check(a.dim() == a_rank && b.dim() == b_rank, "expected factors of ", a_rank, " and ", b_rank,
        " dimensions, but the shapes are ", a.sizes(), " and ", b.sizes());
}

/// One matrix, with every dimension but the last as its rows.
Tensor as_rows(const Tensor& tensor) {
  if (tensor.dim() == 2) return tensor;
  return reshape(tensor, Dims{product(tensor.sizes().first(tensor.dim() - 1)), tensor.size(-1)});
}

Tensor gradient_of_right_factor(const Tensor& grad, const Tensor& left, const Tensor& right) {
  if (right.dim() > 2) return matmul(flipped(left), grad);
  // For `x @ w.t()`, this order gives a gradient that is laid out as `w` is.
  if (right.stride(0) == 1 && right.size(1) > 1) return t(matmul(t(as_rows(grad)), as_rows(left)));
  return matmul(t(as_rows(left)), as_rows(grad));
}

Tensors matmul_gradient(const Backward& b, const Tensor& input, const Tensor& other) {
  // A vector is a matrix of one row on the left, and of one column on the right.
  Tensor grad = other.dim() == 1 ? unsqueeze(b.grad(), -1) : b.grad();
  if (input.dim() == 1) grad = unsqueeze(grad, -2);
  const Tensor left = input.dim() == 1 ? unsqueeze(input, 0) : input;
  const Tensor right = other.dim() == 1 ? unsqueeze(other, 1) : other;
  Tensors grads(2);
  if (b.needs(0)) grads[0] = matmul(grad, flipped(right));
  if (b.needs(1)) grads[1] = gradient_of_right_factor(grad, left, right);
  if (b.needs(1) && other.dim() == 1) grads[1] = squeeze(grads[1], -1);
  return grads;
}

void check_batches(const Tensor& a, const Tensor& b) {
  check_ranks(a, 3, b, 3);
  check(a.size(0) == b.size(0), "the batches ", a.sizes(), " and ", b.sizes(), " differ in length");
}

/// `beta * input + alpha * result`, with both numbers taken in the result's category.
Tensor scaled_sum(const Tensor& input, const Tensor& result, Scalar beta, Scalar alpha) {
  check(broadcasts_to(input.sizes(), result.sizes()), "the shape ", input.sizes(),
        " does not broadcast to the product's, ", result.sizes());
  const auto in_kind = [&](Scalar factor) {
    if (result.dtype() == DType::Bool) return Scalar(factor.to<bool>());
    if (is_complex(result.dtype())) return factor;
    return is_floating(result.dtype()) ? Scalar(factor.to<double>()) : Scalar(factor.to<int64_t>());
  };
  // With beta = 0 the input is ignored, even where it is NaN.
  const Tensor summand = !beta.to<bool>() ? masked_fill(input, ones(Ints(), DType::Bool), 0) : input;
  // The product comes first, so that the sum has its strides.
  return add(!alpha.is_complex() && alpha.to<double>() == 1 ? result : result * in_kind(alpha), summand, in_kind(beta));
}

void check_summand(const Tensor& input, const Tensor& a, const Tensor& b) {
  check_factors(a, b);
  check(input.dtype() == a.dtype(), "expected the summand and the factors to have the same dtype, but got ",
        input.dtype(), " and ", a.dtype());
}

template <const Op& Product>
Tensor add_product(const Tensor& input, const Tensor& a, const Tensor& b, Scalar beta, Scalar alpha) {
  check_summand(input, a, b);
  return scaled_sum(input, Product(a, b), beta, alpha);
}

}  // namespace

Tensor flipped(const Tensor& matrices) { return transpose(matrices, -2, -1); }

const Op matmul{{
    .signature = "matmul(Tensor input, Tensor other)",
    .doc = "The matrix product. Leading dimensions broadcast, and either factor may be a vector.",
    .traits = CastsLow,
    .shape =
        [](const Tensor& input, const Tensor& other) {
          check_factors(input, other);
          const int64_t inner = other.size(other.dim() > 1 ? -2 : -1);
          check(input.size(-1) == inner, "the shapes ", input.sizes(), " and ", other.sizes(),
                " cannot be multiplied: the inner sizes are ", input.size(-1), " and ", inner);
          Dims shape;
          if (input.dim() > 2) shape = input.sizes().first(input.dim() - 2);
          if (other.dim() > 2) broadcast_with(shape, other.sizes().first(other.dim() - 2));
          if (input.dim() > 1) shape.push_back(input.size(-2));
          if (other.dim() > 1) shape.push_back(other.size(-1));
          return Tensor::empty(shape, input.dtype(), input.device());
        },
    .saves = "other for input, input for other",
    .gradient = matmul_gradient,
    .on_complex =
        [](const Tensor& input, const Tensor& other) {
          check_factors(input, other);
          return complex_product(input, other, [](const Tensor& a, const Tensor& b) { return matmul(a, b); });
        },
    .flops = flops::matrix_product,
}};

const Op linear{{
    .signature = "linear(Tensor input, Tensor weight, Tensor? bias=None)",
    .doc = "input @ weight.T + bias.",
    .traits = Internal | CastsLow,
    .composite =
        [](const Tensor& input, const Tensor& weight, const Tensor& bias) {
          check_factors(input, weight);
          check(weight.dim() <= 2, "expected a weight of at most 2 dimensions, but its shape is ", weight.sizes());
          check(input.size(-1) == weight.size(-1), "the shapes cannot be multiplied: the weight ", weight.sizes(),
                " expects ", weight.size(-1), " features, but the input ", input.sizes(), " has ", input.size(-1));
          if (bias.defined()) {
            check(bias.dtype() == input.dtype(), "expected the input and the bias to have the same dtype, but got ",
                  input.dtype(), " and ", bias.dtype());
          }
          if (weight.dim() == 2 && (!bias.defined() || bias.sizes() == weight.sizes().first(1)))
            return affine(input, weight, bias);
          Tensor result = matmul(input, t(weight));
          if (bias.defined()) add.in_place(result, bias);
          return result;
        },
}};

const Op affine{{
    .signature = "_affine(Tensor input, Tensor weight, Tensor? bias)",
    .doc = "The usual case of linear: a matrix, and one bias for each of its rows.",
    .traits = Internal,
    .shape =
        [](const Tensor& input, const Tensor& weight, const Tensor& bias) {
          check_factors(input, weight);
          check(weight.dim() == 2 && input.size(-1) == weight.size(1) &&
                    (!bias.defined() || bias.sizes() == weight.sizes().first(1)),
                "the weight ", weight.sizes(), " does not suit the input ", input.sizes(), " or the bias");
          Dims shape(input.sizes());
          shape.back() = weight.size(0);
          return Tensor::empty(shape, input.dtype(), input.device());
        },
    .saves = "weight for input, input for weight",
    .gradient = [](const Backward& b, const Tensor& input, const Tensor& weight) -> Tensors {
      return {b.needs(0) ? matmul(b.grad(), weight) : Tensor(),
              b.needs(1) ? matmul(t(as_rows(b.grad())), as_rows(input)) : Tensor(), b.grad()};
    },
    .on_complex =
        [](const Tensor& input, const Tensor& weight, const Tensor& bias) {
          const Tensor result = matmul(input, t(weight));
          return bias.defined() ? result + bias : result;
        },
    .flops = flops::matrix_product,
}};

const Op mm{{
    .signature = "mm(Tensor input, Tensor mat2)",
    .doc = "The product of two matrices.",
    .traits = CastsLow,
    .composite =
        [](const Tensor& input, const Tensor& mat2) {
          check_ranks(input, 2, mat2, 2);
          return matmul(input, mat2);
        },
}};

const Op bmm{{
    .signature = "bmm(Tensor input, Tensor mat2)",
    .doc = "The products of two equally long batches of matrices.",
    .traits = CastsLow,
    .composite =
        [](const Tensor& input, const Tensor& mat2) {
          check_batches(input, mat2);
          return matmul(input, mat2);
        },
}};

const Op mv{{
    .signature = "mv(Tensor input, Tensor vec)",
    .doc = "The product of a matrix and a vector.",
    .composite =
        [](const Tensor& input, const Tensor& vec) {
          check_ranks(input, 2, vec, 1);
          return matmul(input, vec);
        },
}};

const Op dot{{
    .signature = "dot(Tensor input, Tensor tensor)",
    .doc = "The inner product of two vectors.",
    .composite =
        [](const Tensor& input, const Tensor& tensor) {
          check_ranks(input, 1, tensor, 1);
          return matmul(input, tensor);
        },
}};

const Op vdot{{
    .signature = "vdot(Tensor input, Tensor other)",
    .doc = "The inner product of two vectors, which for real ones is dot.",
    .composite = [](const Tensor& input, const Tensor& other) { return dot(conj(input), other); },
}};

const Op outer{{
    .signature = "outer(Tensor input, Tensor vec2)",
    .doc = "The matrix of all products of an element of each vector.",
    .aliases = "ger",
    .composite =
        [](const Tensor& input, const Tensor& vec2) {
          check_ranks(input, 1, vec2, 1);
          return unsqueeze(input, 1) * vec2;
        },
}};

const Op addmm{{
    .signature = "addmm(Tensor input, Tensor mat1, Tensor mat2, *, Scalar beta=1, Scalar alpha=1)",
    .doc = "beta * input + alpha * mm(mat1, mat2).",
    .traits = InPlace | CastsLow,
    .composite = add_product<mm>,
}};

const Op addmm_with_leading_factors{{
    .signature = "addmm(Tensor input, Scalar beta, Scalar alpha, Tensor mat1, Tensor mat2)",
    .traits = InPlace | MethodOnly | CastsLow,
    .composite = [](const Tensor& input, Scalar beta, Scalar alpha, const Tensor& mat1,
                    const Tensor& mat2) { return addmm(input, mat1, mat2, beta, alpha); },
}};

const Op addmv{{
    .signature = "addmv(Tensor input, Tensor mat, Tensor vec, *, Scalar beta=1, Scalar alpha=1)",
    .doc = "beta * input + alpha * mv(mat, vec).",
    .traits = InPlace,
    .composite = add_product<mv>,
}};

const Op baddbmm{{
    .signature = "baddbmm(Tensor input, Tensor batch1, Tensor batch2, *, Scalar beta=1, Scalar alpha=1)",
    .doc = "beta * input + alpha * bmm(batch1, batch2).",
    .traits = InPlace | CastsLow,
    .composite = add_product<bmm>,
}};

const Op addbmm{{
    .signature = "addbmm(Tensor input, Tensor batch1, Tensor batch2, *, Scalar beta=1, Scalar alpha=1)",
    .doc = "beta * input + alpha * bmm(batch1, batch2).sum(0).",
    .traits = InPlace | CastsLow,
    .composite =
        [](const Tensor& input, const Tensor& batch1, const Tensor& batch2, Scalar beta, Scalar alpha) {
          check_summand(input, batch1, batch2);
          check_batches(batch1, batch2);
          check(batch1.size(2) == batch2.size(1), "the matrices of ", batch1.sizes(), " and ", batch2.sizes(),
                " cannot be multiplied");
          return scaled_sum(input, matmul(flatten(transpose(batch1, 0, 1), 1), flatten(batch2, 0, 1)), beta, alpha);
        },
}};

const Op addr{{
    .signature = "addr(Tensor input, Tensor vec1, Tensor vec2, *, Scalar beta=1, Scalar alpha=1)",
    .doc = "beta * input + alpha * outer(vec1, vec2).",
    .traits = InPlace,
    .composite =
        [](const Tensor& input, const Tensor& vec1, const Tensor& vec2, Scalar beta, Scalar alpha) {
          const DType dtype = result_type({input, vec1, vec2});
          for (const Scalar factor : {beta, alpha}) {
            check(factor.category() == Category::Bool
                      ? dtype == DType::Bool
                      : factor.category() <= std::max(category(dtype), Category::Integer),
                  "the factor ", factor, " does not suit a result of ", dtype);
          }
          const auto wide = [&](const Tensor& tensor) { return widened(in_dtype(tensor, dtype)); };
          return in_dtype(scaled_sum(wide(input), outer(wide(vec1), wide(vec2)), beta, alpha), dtype);
        },
}};

const Op kron{{
    .signature = "kron(Tensor input, Tensor other)",
    .doc = "The Kronecker product: a copy of other for each element of input, times that element.",
    .composite =
        [](const Tensor& input, const Tensor& other) {
          Dims blocks;
          Dims within;
          Dims shape;
          for (int64_t dim = -std::max(input.dim(), other.dim()); dim < 0; ++dim) {
            const int64_t count = dim >= -input.dim() ? input.size(dim) : 1;
            const int64_t size = dim >= -other.dim() ? other.size(dim) : 1;
            blocks.extend({count, 1});
            within.extend({1, size});
            shape.push_back(checked_numel({count, size}));
          }
          return view(contiguous(view(contiguous(input), blocks) * view(contiguous(other), within)), shape);
        },
}};

const Op cross{{
    .signature = "cross(Tensor input, Tensor other, int? dim=None)",
    .doc = "The cross products of the vectors along dim, by default the first of size 3. Other dimensions broadcast.",
    .composite =
        [](const Tensor& input, const Tensor& other, std::optional<int64_t> given) {
          check_factors(input, other);
          const Ints sizes = input.sizes();
          const int64_t dim = given.value_or(std::ranges::find(sizes, 3) - sizes.begin());
          check(given || dim < input.dim(), "the shape ", input.sizes(), " has no dimension of size 3");
          check(input.dim() == other.dim() && input.size(dim) == 3 && other.size(dim) == 3,
                "expected shapes of one rank with size 3 in dimension ", dim, ", but got ", input.sizes(), " and ",
                other.sizes());
          const Tensors a = unbind.results(widened(input), dim);
          const Tensors b = unbind.results(widened(other), dim);
          const auto wedge = [&](int64_t i, int64_t j) { return a[i] * b[j] - a[j] * b[i]; };
          return in_dtype(stack(TensorList{wedge(1, 2), wedge(2, 0), wedge(0, 1)}, dim), input.dtype());
        },
}};

}  // namespace rushlight::ops
