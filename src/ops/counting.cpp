// How often values occur: distinct values and histograms.
#include "ops/counting.h"

#include <cmath>
#include <limits>

#include "dispatch/modes.h"
#include "ops/arithmetic.h"
#include "ops/creation.h"
#include "ops/cumulative.h"
#include "ops/exponential.h"
#include "ops/extremes.h"
#include "ops/gather.h"
#include "ops/indexing.h"
#include "ops/logic.h"
#include "ops/padding.h"
#include "ops/precision.h"
#include "ops/ranges.h"
#include "ops/reshape.h"
#include "ops/searching.h"
#include "ops/sort.h"
#include "ops/sum.h"
#include "ops/views.h"

namespace rushlight::ops {
namespace {

/// Each element of a vector less the one before.
Tensor gaps(const Tensor& vector) {
  const int64_t count = vector.numel() - 1;
  return narrow(vector, 0, 1, count) - narrow(vector, 0, 0, count);
}

/// Whether each element of a vector, or each row of a matrix, differs from the one before. The first does.
Tensor starts_run(const Tensor& items) {
  const int64_t pairs = items.size(0) - 1;
  if (pairs < 0) return empty(0, DType::Bool, items.device());
  const Tensor differs = ne(narrow(items, 0, 1, pairs), narrow(items, 0, 0, pairs));
  return constant_pad(items.dim() == 1 ? differs : any(differs, 1), Dims{1, 0}, true);
}

/// The elements as a vector, or with `dim`, the slices along it as the rows of a matrix.
Tensor items_of(const Tensor& input, std::optional<int64_t> dim) {
  if (!dim) return flatten(input);
  check<ErrorKind::Index>(input.dim() > 0, "got dim=", *dim, ", but the tensor has no dimensions");
  const int64_t width = product(reduced_shape(input.sizes(), DimSet({*dim}, input.dim()), false));
  check(width > 0, "the slices along dimension ", *dim, " of the shape ", input.sizes(),
        " have no elements to compare");
  return reshape(movedim(input, *dim, 0), Dims{input.size(*dim), width});
}

/// As `tally`, for the elements that are `inside`.
Tensor tally_inside(const Tensor& bins, const Tensor& inside, int64_t bin_count, const Tensor& weights = {}) {
  return narrow(tally(where(inside, bins, bin_count), bin_count + 1, weights), 0, 0, bin_count);
}

/// As `unique`, if the input is many integers in a range no larger than their number. Counting them takes a tenth of
/// the time of a sort. It reads their range on the host, which a trace could not follow and a GPU would have to wait
/// for.
std::optional<Tensors> unique_by_counting(const Tensor& input, bool return_inverse, bool return_counts) {
  constexpr int64_t kFewest = 1024;
  if (!is_integer(input.dtype()) || input.dtype() == DType::UInt64 || input.numel() < kFewest ||
      input.device().type != DeviceType::CPU || modes.interceptor != nullptr)
    return std::nullopt;
  const Tensor values = in_dtype(flatten(input), DType::Int64);
  const auto lowest = min(values).item().to<int64_t>();
  int64_t span = 0;
  if (__builtin_sub_overflow(max(values).item().to<int64_t>(), lowest, &span) || span >= input.numel())
    return std::nullopt;
  const Tensor bins = values - lowest;
  const Tensor counts = tally(bins, span + 1);
  const Tensor present = flatten(nonzero(counts));
  Tensors results{in_dtype(present + lowest, input.dtype())};
  if (return_inverse) results.push_back(view(index_select(cumsum(ne(counts, 0), 0) - 1, 0, bins), input.sizes()));
  if (return_counts) results.push_back(index_select(counts, 0, present));
  return results;
}

void check_bin_count(int64_t bins) {
  check(bins > 0 && bins < std::numeric_limits<int64_t>::max(), "expected a positive number of bins, but got ", bins);
}

struct Range {
  double low;
  double high;

  static Range of(const Tensor& values) {
    if (values.numel() == 0) return {0, 1};
    return {min(values).item().to<double>(), max(values).item().to<double>()};
  }

  /// Raises unless bins can divide the range. A single point grows by `margin` on either side.
  Range divisible(double margin) const {
    check(std::isfinite(low) && std::isfinite(high) && low <= high, "expected a finite, rising range, but got ", low,
          " to ", high);
    return low < high ? *this : Range{low - margin, high + margin};
  }
};

void check_histogram_operand(const Tensor& input, const Tensor& operand, const char* name) {
  check(operand.dtype() == input.dtype(), "expected ", name, " to have the input's dtype ", input.dtype(), ", but got ",
        operand.dtype());
}

}  // namespace

const Op tally{{
    .signature = "_tally(Tensor bins, int count, Tensor? weights=None)",
    .doc = "The total weight in each of count bins as float64, or without weights the number of entries. bins is an "
           "int64 vector, and all of it is in range.",
    .traits = Internal,
    .shape =
        [](const Tensor& bins, int64_t count, const Tensor& weights) {
          check(!weights.defined() || weights.sizes() == bins.sizes(), "expected a weight for each entry");
          return Tensor::empty({count}, weights.defined() ? DType::Float64 : DType::Int64, bins.device());
        },
    .composite =
        [](const Tensor& bins, int64_t count, const Tensor& weights) {
          const Tensor terms = weights.defined() ? in_dtype(weights, DType::Float64)
                                                 : expand(ones(1, DType::Int64, bins.device()), bins.sizes());
          return scatter_add(zeros(count, terms.dtype(), bins.device()), 0, bins, terms);
        },
}};

const Op unique{{
    .signature = "_unique(Tensor input, int? dim, bool sorts, bool return_inverse, bool return_counts) -> Tensor[]",
    .traits = Internal,
    .composite =
        [](const Tensor& input, std::optional<int64_t> dim, bool sorts, bool return_inverse, bool return_counts) {
          if (sorts && !dim) {
            if (auto counted = unique_by_counting(input, return_inverse, return_counts)) return *std::move(counted);
          }
          Tensor items = items_of(input.alias(), dim);
          Tensor order;
          if (sorts && dim) {
            order = row_order(items);
            items = index_select(items, 0, order);
          } else if (sorts) {
            const Tensors sorted = sort.results(items);
            items = sorted[0];
            order = sorted[1];
          }
          const Tensor is_first = starts_run(items);
          const Tensor firsts = flatten(nonzero(is_first));
          Tensors results{index_select(dim ? input : flatten(input), dim.value_or(0),
                                       sorts ? index_select(order, 0, firsts) : firsts)};
          if (return_inverse) {
            Tensor inverse = cumsum(is_first, 0) - 1;
            if (sorts) inverse = scatter(inverse, 0, order, inverse);
            results.push_back(dim ? inverse : view(inverse, input.sizes()));
          }
          if (return_counts) results.push_back(gaps(constant_pad(firsts, Dims{0, 1}, items.size(0))));
          return results;
        },
}};

const Op bincount{{
    .signature = "bincount(Tensor input, Tensor? weights=None, int minlength=0)",
    .doc = "How often each of 0, 1, 2, ... occurs in a vector of integers, or the total of its weights.",
    .composite =
        [](const Tensor& input, const Tensor& weights, int64_t minlength) {
          check<ErrorKind::NotImplemented>(is_integer(input.dtype()), "expected integers, but got ", input.dtype());
          check(input.dim() == 1, "expected a vector, but got the shape ", input.sizes());
          check(minlength >= 0, "minlength cannot be negative, but got ", minlength);
          if (input.numel() == 0) return zeros(minlength, DType::Int64, input.device());
          const auto lowest = min(input).item().to<int64_t>();
          const auto highest = max(input).item().to<int64_t>();
          check(lowest >= 0 && highest < std::numeric_limits<int64_t>::max(),
                "expected values that can index the result, but they range from ", lowest, " to ", highest);
          const Tensor bins = in_dtype(input, DType::Int64);
          const int64_t length = std::max(highest + 1, minlength);
          if (!weights.defined()) return tally(bins, length);
          check(weights.sizes() == input.sizes(), "the weights ", weights.sizes(), " do not match the input ",
                input.sizes());
          return in_dtype(tally(bins, length, weights),
                          weights.dtype() == DType::Float32 ? DType::Float32 : DType::Float64);
        },
}};

const Op histc{{
    .signature = "histc(Tensor input, int bins=100, float min=0, float max=0)",
    .doc = "How many elements fall in each of bins equal parts of min to max. If these are equal, the elements' own "
           "range is used.",
    .composite =
        [](const Tensor& input, int64_t bins, double low, double high) {
          check_floating_input(input);
          check_bin_count(bins);
          if (input.device().type == DeviceType::Meta) return Tensor::empty({bins}, input.dtype(), input.device());
          Tensor x = flatten(input.alias());
          const Range range = (low == high && x.numel() > 0 ? Range::of(x) : Range{low, high}).divisible(1);
          const Tensor ends = in_dtype(linspace(range.low, range.high, 2, DType::Float64, x.device()), x.dtype());
          const auto first = select(ends, 0, 0).item().to<double>();
          const auto last = select(ends, 0, 1).item().to<double>();
          check(std::isfinite(last - first), x.dtype(), " cannot hold the range ", range.low, " to ", range.high);
          const bool overflows = (last - first) * static_cast<double>(bins) > std::numeric_limits<float>::max();
          x = overflows ? in_dtype(x, DType::Float64) : widened(x);
          const Tensor places = to_dtype((x - first) * bins / (last - first), DType::Int64);
          const Tensor counts = tally_inside(clamp(places, 0, bins - 1), bitwise_and(x >= first, x <= last), bins);
          return to_dtype(counts, input.dtype());
        },
}};

const Op bin_edges{{
    .signature = "_bin_edges(Tensor values, int bins, float? low=None, float? high=None)",
    .traits = Internal,
    .composite =
        [](const Tensor& values, int64_t bins, std::optional<double> low, std::optional<double> high) {
          check_bin_count(bins);
          const Range range = (low && high ? Range{*low, *high} : Range::of(values.alias())).divisible(0.5);
          return linspace(range.low, range.high, bins + 1, values.dtype(), values.device());
        },
}};

const Op histogramdd{{
    .signature = "_histogramdd(Tensor points, Tensor[] edges, Tensor? weight, bool density)",
    .traits = Internal,
    .composite =
        [](const Tensor& points, TensorList edges, const Tensor& weight, bool density) {
          check<ErrorKind::NotImplemented>(points.dtype() == DType::Float32 || points.dtype() == DType::Float64,
                                           "expected float32 or float64, but got ", points.dtype());
          check(points.dim() >= 2 && points.size(-1) == edges.size(), "expected points with ", edges.size(),
                " coordinates in the last of two or more dimensions, but got the shape ", points.sizes());
          const Ints leading = points.sizes().first(points.dim() - 1);
          Tensor weights;
          if (weight.defined()) {
            check_histogram_operand(points, weight, "weight");
            check(weight.sizes() == leading, "expected weight to have the shape ", leading, ", but got ",
                  weight.sizes());
            weights = flatten(weight);
          }
          Dims shape;
          Tensor bins = zeros(product(leading), DType::Int64, points.device());
          Tensor inside = ones_like(bins, DType::Bool);
          Tensor volumes = ones(Ints(), DType::Float64, points.device());
          for (const Tensor& edge : edges) {
            check_histogram_operand(points, edge, "bins");
            check(edge.dim() == 1 && edge.numel() > 1, "expected a vector of two or more edges, but got the shape ",
                  edge.sizes());
            const Tensor x = flatten(select(points.alias(), -1, shape.size()));
            const int64_t count = edge.numel() - 1;
            inside = bitwise_and(inside, bitwise_and(x >= select(edge, 0, 0), x <= select(edge, 0, count)));
            bins = add(bisect(narrow(edge, 0, 1, count - 1), x, true), bins, count);
            if (density) volumes = unsqueeze(volumes, -1) * gaps(edge);
            shape.push_back(count);
          }
          const Tensor totals = view(tally_inside(bins, inside, checked_numel(shape), weights), shape);
          return to_copy(density ? totals / volumes / sum(totals) : totals, points.dtype());
        },
}};

const Op histogram{{
    .signature = "histogram(Tensor input, Tensor bins, Tensor? weight, bool density) -> (hist, bin_edges)",
    .traits = Internal,
    .composite = [](const Tensor& input, const Tensor& bins, const Tensor& weight, bool density) -> Tensors {
      check(!weight.defined() || weight.numel() == input.numel(), "expected a weight for each of the ", input.numel(),
            " elements");
      const Tensor weights = weight.defined() ? flatten(weight) : weight;
      return {histogramdd(unsqueeze(flatten(input), 1), Tensors{bins}, weights, density), clone(bins)};
    },
}};

}  // namespace rushlight::ops
