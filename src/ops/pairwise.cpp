// Distances, similarities and bilinear forms of pairs of vectors.
#include "ops/pairwise.h"

#include <algorithm>
#include <cmath>

#include "ops/arithmetic.h"
#include "ops/creation.h"
#include "ops/exponential.h"
#include "ops/indexing.h"
#include "ops/logic.h"
#include "ops/precision.h"
#include "ops/products.h"
#include "ops/ranges.h"
#include "ops/reshape.h"
#include "ops/splitting.h"
#include "ops/spread.h"
#include "ops/sum.h"
#include "ops/views.h"

namespace rushlight::ops {
namespace {

// By default, Euclidean distances come from a product once either set has more points. The name of that mode says so.
constexpr int64_t kMostDirectPoints = 25;

/// Raises unless the points suit the kernels. Returns the shape of their distances.
Dims distances_shape(const Tensor& x1, const Tensor& x2) {
  check(x1.dim() == 3 && x2.dim() == 3 && x1.size(0) == x2.size(0) && x1.size(2) == x2.size(2),
        "expected two batches of points, but got the shapes ", x1.sizes(), " and ", x2.sizes());
  check_floating_input(x1);
  return {x1.size(0), x1.size(1), x2.size(1)};
}

int64_t count_pairs(const Tensor& points, double p) {
  check(points.dim() == 2 && is_floating(points.dtype()), "expected a floating-point matrix, but got ", points.dtype(),
        " of shape ", points.sizes());
  check(p >= 0, "p must be non-negative, but got ", p);
  return checked_numel({points.size(0), std::max<int64_t>(points.size(0) - 1, 0)}) / 2;
}

/// As |x|² - 2 x·y + |y|², which is fast but loses digits for points that are close together.
Tensor euclidean_by_product(const Tensor& x1, const Tensor& x2) {
  Tensor squares = matmul(x1 * -2, transpose(x2, -2, -1));
  add.in_place(squares, sum(square(x1), -1, true));
  add.in_place(squares, unsqueeze(sum(square(x2), -1), -2));
  if (squares.requires_grad()) {
    const Tensor coincide = squares <= 0;
    return masked_fill(sqrt(masked_fill(squares, coincide, 1)), coincide, 0);
  }
  clamp_min.in_place(squares, 0);
  sqrt.in_place(squares);
  return squares;
}

Tensor distance_slopes(const Tensor& differences, const Tensor& distances, double p) {
  if (p == 0) return differences * 0;
  if (p == 1) return sign(differences);
  if (std::isinf(p)) return sign(differences) * eq(abs(differences), distances);
  const Tensor ratios = differences / masked_fill(distances, eq(distances, 0), 1);
  return p == 2 ? ratios : sign(ratios) * pow(masked_fill(abs(ratios), eq(ratios, 0), 1), p - 1);
}

}  // namespace

const Op row_distances{{
    .signature = "_row_distances(Tensor x1, Tensor x2, float p)",
    .traits = Internal,
    .shape = [](const Tensor& x1,
                const Tensor& x2) { return Tensor::empty(distances_shape(x1, x2), x1.dtype(), x1.device()); },
    .saves = "x1, x2, result",
    .gradient = [](const Backward& b, const Tensor& x1, const Tensor& x2, double p) -> Tensors {
      return {b.needs(0) ? row_distances_backward(b.grad(), x1, x2, b.result(), p) : Tensor(),
              b.needs(1) ? row_distances_backward(transpose(b.grad(), 1, 2), x2, x1, transpose(b.result(), 1, 2), p)
                         : Tensor()};
    },
}};

const Op row_distances_backward{{
    .signature = "_row_distances_backward(Tensor grad, Tensor x1, Tensor x2, Tensor distances, float p)",
    .traits = Internal,
    .shape =
        [](const Tensor& grad, const Tensor& x1, const Tensor& x2, const Tensor& distances) {
          const Dims shape = distances_shape(x1, x2);
          check(grad.sizes() == shape && distances.sizes() == shape, "expected distances and a gradient of shape ",
                shape, ", but got ", distances.sizes(), " and ", grad.sizes());
          return Tensor::empty(x1.sizes(), x1.dtype(), x1.device());
        },
    .composite =
        [](const Tensor& grad, const Tensor& x1, const Tensor& x2, const Tensor& distances, double p) {
          const Tensor slopes = distance_slopes(unsqueeze(x1, 2) - unsqueeze(x2, 1), unsqueeze(distances, 3), p);
          return sum(unsqueeze(grad, 3) * slopes, 2);
        },
}};

const Op cdist{{
    .signature = "cdist(Tensor x1, Tensor x2, float p=2, str compute_mode='use_mm_for_euclid_dist_if_necessary')",
    .doc = "The p-norm of each row of x1 less each row of x2. Leading dimensions broadcast. For p=2 and more than 25 "
           "rows it uses a matrix product, which is less exact for close rows; compute_mode='use_mm_for_euclid_dist' "
           "always does, and 'donot_use_mm_for_euclid_dist' never.",
    .traits = FunctionOnly | CastsFloat32,
    .composite =
        [](const Tensor& x1, const Tensor& x2, double p, std::string_view mode) {
          const bool always = mode == "use_mm_for_euclid_dist";
          const bool if_large = mode == "use_mm_for_euclid_dist_if_necessary";
          check<ErrorKind::Value>(always || if_large || mode == "donot_use_mm_for_euclid_dist", "'", mode,
                                  "' is not a valid compute_mode");
          check(x1.dim() >= 2 && x2.dim() >= 2 && x1.size(-1) == x2.size(-1),
                "expected matrices with the same number of columns, but got the shapes ", x1.sizes(), " and ",
                x2.sizes());
          check(is_floating(x1.dtype()) && x1.dtype() == x2.dtype(), "expected one floating-point dtype, but got ",
                x1.dtype(), " and ", x2.dtype());
          check(p >= 0, "p must be non-negative, but got ", p);
          const bool is_large = x1.size(-2) > kMostDirectPoints || x2.size(-2) > kMostDirectPoints;
          if (p == 2 && (always || (if_large && is_large))) {
            return in_dtype(euclidean_by_product(widened(x1), widened(x2)), x1.dtype());
          }
          Dims shape(x1.sizes().first(x1.dim() - 2));
          broadcast_with(shape, x2.sizes().first(x2.dim() - 2));
          const auto batched = [&](const Tensor& points) {
            Dims full = shape;
            full.extend(points.sizes().last(2));
            return reshape(expand(points, full), Ints{checked_numel(shape), points.size(-2), points.size(-1)});
          };
          const Tensor distances = row_distances(batched(x1), batched(x2), p);
          shape.extend(distances.sizes().last(2));
          return view(distances, shape);
        },
}};

Tensor raised_to(const Tensor& values, double least) { return values + clamp_min(least - detach(values), 0); }

const Op pdist{{
    .signature = "pdist(Tensor input, float p=2)",
    .doc = "The p-norm of the difference of each pair of rows, in the order (0, 1), (0, 2), ..., (1, 2), ...",
    .traits = FunctionOnly | CastsFloat32OnGpu,
    .shape = [](const Tensor& input,
                double p) { return Tensor::empty({count_pairs(input, p)}, input.dtype(), input.device()); },
    .saves = "input, result",
    .gradient = [](const Backward& b, const Tensor& input,
                   double p) { return pdist_backward(b.grad(), input, b.result(), p); },
}};

const Op pdist_backward{{
    .signature = "_pdist_backward(Tensor grad, Tensor input, Tensor distances, float p)",
    .traits = Internal,
    .shape =
        [](const Tensor& grad, const Tensor& input, const Tensor& distances, double p) {
          const Dims shape{count_pairs(input, p)};
          check(grad.sizes() == shape && distances.sizes() == shape, "expected distances and a gradient of shape ",
                shape, ", but got ", distances.sizes(), " and ", grad.sizes());
          return Tensor::empty(input.sizes(), input.dtype(), input.device());
        },
    .composite =
        [](const Tensor& grad, const Tensor& input, const Tensor& distances, double p) {
          const Tensors pairs =
              unbind.results(triu_indices(input.size(0), input.size(0), 1, DType::Int64, input.device()));
          const Tensor differences = index_select(input, 0, pairs[0]) - index_select(input, 0, pairs[1]);
          const Tensor pulls = unsqueeze(grad, 1) * distance_slopes(differences, unsqueeze(distances, 1), p);
          return index_add(index_add(zeros_like(input), 0, pairs[0], pulls), 0, pairs[1], pulls, -1);
        },
}};

const Op pairwise_distance{{
    .signature = "pairwise_distance(Tensor x1, Tensor x2, float p=2, float eps=1e-06, bool keepdim=False)",
    .doc = "The p-norm of x1 - x2 + eps along the last dimension.",
    .traits = FunctionOnly,
    .composite = [](const Tensor& x1, const Tensor& x2, double p, double eps,
                    bool keepdim) { return norm(x1 - x2 + eps, p, -1, keepdim); },
}};

const Op cosine_similarity{{
    .signature = "cosine_similarity(Tensor x1, Tensor x2, int dim=1, float eps=1e-08)",
    .doc = "The cosine of the angle between the vectors along dim, whose lengths count as at least eps. The arguments "
           "broadcast.",
    .traits = FunctionOnly | CastsFloat32OnGpu,
    .composite =
        [](const Tensor& x1, const Tensor& x2, int64_t dim, double eps) {
          const DType dtype = result_type({x1, x2});
          check(is_floating(dtype), "expected floating-point arguments, but got ", x1.dtype(), " and ", x2.dtype());
          check(eps >= 0, "eps must be non-negative, but got ", eps);
          Dims shape(x1.sizes());
          broadcast_with(shape, x2.sizes());
          const int64_t along = wrap_dim(dim, shape.size());
          // Each is scaled before the product, which could overflow otherwise, and is expanded only along `dim`.
          const auto direction = [&](const Tensor& vectors) {
            Dims own(shape.size() - vectors.dim(), 1);
            own.extend(vectors.sizes());
            if (!shape.empty()) own[along] = shape[along];
            const Tensor x = expand(in_dtype(vectors, compute_dtype(dtype)), own);
            return x / raised_to(norm(x, 2, along, true), eps);
          };
          return in_dtype(sum(direction(x1) * direction(x2), along), dtype);
        },
}};

const Op bilinear{{
    .signature = "bilinear(Tensor input1, Tensor input2, Tensor weight, Tensor? bias=None)",
    .doc = "input1 @ weight[k] @ input2 + bias[k] for each k, along the last dimension.",
    .traits = FunctionOnly,
    .composite =
        [](const Tensor& input1, const Tensor& input2, const Tensor& weight, const Tensor& bias) {
          check(input1.dim() > 0 && input1.dim() == input2.dim() &&
                    input1.sizes().first(input1.dim() - 1) == input2.sizes().first(input2.dim() - 1),
                "the inputs may differ only in their last size, but have the shapes ", input1.sizes(), " and ",
                input2.sizes());
          check(weight.dim() == 3 && weight.size(1) == input1.size(-1) && weight.size(2) == input2.size(-1),
                "the weight ", weight.sizes(), " does not suit the inputs ", input1.sizes(), " and ", input2.sizes());
          check(input1.dtype() == weight.dtype() && input2.dtype() == weight.dtype(), "the weight is ", weight.dtype(),
                ", but the inputs are ", input1.dtype(), " and ", input2.dtype());
          const int64_t outputs = weight.size(0);
          if (bias.defined())
            check(bias.sizes() == Ints{outputs}, "the weight ", weight.sizes(), " does not suit the bias ",
                  bias.sizes());
          const Tensor halfway = linear(widened(input2), flatten(widened(weight), 0, 1));
          const Tensor forms =
              squeeze(matmul(unflatten(halfway, -1, weight.sizes().first(2)), unsqueeze(widened(input1), -1)), -1);
          return in_dtype(bias.defined() ? forms + bias : clone(forms), weight.dtype());
        },
}};

}  // namespace rushlight::ops
