// Gathering, scattering, sorting and selecting.
#include "ops/indexing.h"

#include <algorithm>

#include "onnx/operators.h"
#include "onnx/order.h"
#include "ops/arithmetic.h"
#include "ops/creation.h"
#include "ops/gather.h"
#include "ops/ranges.h"
#include "ops/reshape.h"
#include "ops/scatter_reductions.h"
#include "ops/sort.h"
#include "ops/splitting.h"
#include "ops/views.h"

namespace rushlight::onnx {
namespace {

using namespace ops;

Tensor count_to(const Call& call, int64_t end) { return arange(0, end, 1, DType::Int64, call.device()); }

/// Indices as the records take them, which is not negative. One that is out of range stays so.
Tensor from_front(const Tensor& indices, int64_t size) {
  const Tensor wide = in_dtype(indices, DType::Int64);
  return where(lt(wide, 0), wide + size, wide);
}

Tensor gather_slices(const Call& call) {
  const int64_t axis = call.axis();
  // Attention takes its queries, keys and values out of one tensor in this way, which a view does for nothing.
  if (call[1].dim() == 0 && call.number(1)) return select(call[0], axis, call.number(1));
  Tensors indices(axis);
  indices.push_back(call[1].dim() == 0 ? unsqueeze(call[1], 0) : call[1]);
  const Tensor picked = index_by(call[0], indices);
  return call[1].dim() == 0 ? squeeze(picked, axis) : picked;
}

void check_tuples(const Call& call, int64_t batch_dims) {
  const Tensor& indices = call[1];
  check(batch_dims >= 0 && batch_dims < indices.dim() && batch_dims + indices.size(-1) <= call[0].dim() &&
            indices.sizes().first(batch_dims) == call[0].sizes().first(batch_dims),
        "indices of shape ", indices.sizes(), " with ", batch_dims, " batch dimensions do not suit the shape ",
        call[0].sizes());
}

Tensor gather_tuples(const Call& call) {
  const int64_t batch_dims = call.integer("batch_dims");
  check_tuples(call, batch_dims);
  check(call[1].size(-1) > 0, "the index tuples are empty");
  // The leading dimension keeps a lone tuple's indices from being 0-d.
  const Tensor tuples = unsqueeze(call[1], 0);
  Tensors indices;
  for (int64_t dim = 0; dim < batch_dims; ++dim) {
    indices.push_back(along(count_to(call, call[0].size(dim)), dim + 1, call[1].dim()));
  }
  indices.extend(unbind.results(tuples, -1));
  return squeeze(index_by(call[0], indices), 0);
}

Tensor scatter_along(const Call& call, const Tensor& data, int64_t axis, const Tensor& indices, const Tensor& updates) {
  const std::string_view reduction = call.string("reduction");
  if (reduction.empty() || reduction == "none") return scatter(data, axis, indices, updates);
  if (reduction == "add") return scatter_add(data, axis, indices, updates);
  if (reduction == "mul") return scatter_reduce(data, axis, indices, updates, "prod");
  if (reduction == "mean") {
    // In a wider dtype, where the sum cannot wrap around.
    const DType wide = compute_dtype(data.dtype());
    check<ErrorKind::NotImplemented>(data.dtype() != DType::UInt64, "the mean is not implemented for uint64");
    return in_dtype(scatter_reduce(in_dtype(data, wide), axis, indices, in_dtype(updates, wide), "mean"), data.dtype());
  }
  const char* extreme = reduction == "max" ? "amax" : "amin";
  return restored(scatter_reduce(comparable(data), axis, indices, comparable(updates), extreme), data);
}

Tensor scatter_elements(const Call& call) {
  return scatter_along(call, call[0], call.axis(), from_front(call[1], call[0].size(call.axis())), call[2]);
}

Tensor scatter_tuples(const Call& call) {
  check_tuples(call, 0);
  const Ints indexed = call[0].sizes().first(call[1].size(-1));
  const Ints rest = call[0].sizes().from(indexed.size());
  Dims expected(call[1].sizes().first(call[1].dim() - 1));
  const int64_t count = product(expected);
  expected.extend(rest);
  check(call[2].sizes() == expected, "expected updates of shape ", expected, ", but got ", call[2].sizes());

  // Looking the tuples up among the rows' numbers also checks their bounds.
  const Tensor numbers = reshape(count_to(call, product(indexed)), indexed);
  const Tensor rows =
      indexed.empty() ? numbers : index_by(numbers, unbind.results(reshape(call[1], Dims{count, indexed.size()}), 1));
  const Tensor data = reshape(call[0], Dims{product(indexed), product(rest)});
  const Tensor updates = reshape(call[2], Dims{count, product(rest)});
  return reshape(scatter_along(call, data, 0, expand(unsqueeze(rows, -1), updates.sizes()), updates), call[0].sizes());
}

Tensor write_to_cache(const Call& call) {
  const int64_t axis = call.axis();
  const int64_t rank = call[0].dim();
  check(axis > 0 && call[1].dim() == rank, "an update of shape ", call[1].sizes(), " does not suit the axis ", axis,
        " of the shape ", call[0].sizes());
  Tensor positions = along(count_to(call, call[1].size(axis)), axis, rank);
  if (call.has(2)) positions = positions + along(call[2], 0, rank);
  if (call.string("mode") == "circular") positions = remainder(positions, call[0].size(axis));
  return scatter(call[0], axis, expand(positions, call[1].sizes()), call[1]);
}

Tensor compress(const Call& call) {
  check(call[1].dim() == 1, "expected a condition of one dimension, but got the shape ", call[1].sizes());
  const Tensor kept = flatten(nonzero(call[1]));
  return call.has("axis") ? index_select(call[0], call.axis(), kept) : index_select(flatten(call[0]), 0, kept);
}

Tensor encode_one_hot(const Call& call) {
  const int64_t axis = call.wrap(call.integer("axis"), 1);
  const int64_t depth = read_integer(call[1]);
  check(call[2].sizes() == Ints{2}, "expected the values for off and on, but got the shape ", call[2].sizes());
  const Tensor classes = along(count_to(call, depth), axis, call[0].dim() + 1);
  return where(eq(unsqueeze(from_front(call[0], depth), axis), classes), select(call[2], 0, 1), select(call[2], 0, 0));
}

Tensor reverse_sequences(const Call& call) {
  const int64_t time = call.wrap(call.integer("time_axis"));
  const int64_t batch = call.wrap(call.integer("batch_axis"));
  check(time != batch && call[1].sizes() == Ints{call[0].size(batch)}, "lengths of shape ", call[1].sizes(),
        " do not suit the batch axis ", batch, " and the time axis ", time, " of the shape ", call[0].sizes());
  const Tensor steps = along(count_to(call, call[0].size(time)), time, call[0].dim());
  const Tensor lengths = along(call[1], batch, call[0].dim());
  return gather(call[0], time, expand(where(lt(steps, lengths), lengths - 1 - steps, steps), call[0].sizes()));
}

Tensors top(const Call& call) {
  const int64_t count = call.has(1) ? read_integer(call[1]) : call.integer("k");
  const Tensors found =
      topk.results(comparable(call[0]), count, call.axis(), call.version() < 11 || call.flag("largest"));
  return {restored(found[0], call[0]), found[1]};
}

Tensors distinct(const Call& call) {
  static const Op& unique = find_op("_unique");
  const int64_t axis = call.has("axis") ? call.axis() : 0;
  const Tensor items = call.has("axis") ? call[0] : flatten(call[0]);
  const Tensors found = unique.results(comparable(items), call.has("axis") ? Value(axis) : Value(), true, true, true);
  Tensor inverse = found[1];
  Tensor counts = found[2];
  const int64_t size = items.size(axis);
  Tensor firsts = scatter_reduce(full_like(counts, size), 0, inverse, count_to(call, size), "amin");
  if (!call.flag("sorted")) {
    const Tensor order = argsort(firsts);
    firsts = index_select(firsts, 0, order);
    counts = index_select(counts, 0, order);
    inverse = index_select(argsort(order), 0, inverse);
  }
  return {index_select(items, axis, firsts), firsts, inverse, counts};
}

constexpr Details kScatter{.choices = "reduction=none|add|mul|max|min|mean"};

const Family family{
    {"Gather", gather_slices},
    {"GatherElements",
     [](const Call& call) { return gather(call[0], call.axis(), from_front(call[1], call[0].size(call.axis()))); }},
    {"GatherND", gather_tuples},
    {"Scatter", scatter_elements},
    {"ScatterElements", scatter_elements, kScatter},
    {"ScatterND", scatter_tuples, kScatter},
    {"TensorScatter", write_to_cache, {.choices = "mode=linear|circular"}},
    {"Compress", compress},
    {"NonZero", [](const Call& call) { return t(nonzero(call[0])); }},
    {"OneHot", encode_one_hot, {.roles = "-hc"}},
    {"ReverseSequence", reverse_sequences},
    {"TopK", top, {.roles = "-h"}},
    {"Unique", distinct},
};

}  // namespace
}  // namespace rushlight::onnx
