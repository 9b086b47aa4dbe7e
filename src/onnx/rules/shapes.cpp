// Operators that make tensors, or change their shapes.
#include <algorithm>
#include <cmath>

#include "onnx/operators.h"
#include "ops/arithmetic.h"
#include "ops/creation.h"
#include "ops/indexing.h"
#include "ops/joining.h"
#include "ops/padding.h"
#include "ops/precision.h"
#include "ops/ranges.h"
#include "ops/rearranging.h"
#include "ops/reshape.h"
#include "ops/splitting.h"
#include "ops/views.h"

namespace rushlight::onnx {
namespace {

using namespace ops;

/// A position that may count from the end, brought within `lowest` and `highest`.
int64_t clamped(int64_t position, int64_t size, int64_t lowest, int64_t highest) {
  return std::min(std::max(position < 0 ? position + size : position, lowest), highest);
}

Tensor shape_of(const Call& call) {
  const int64_t rank = call[0].dim();
  const int64_t end = call.has("end") ? clamped(call.integer("end"), rank, 0, rank) : rank;
  return integer_tensor(call[0].sizes().first(end).from(clamped(call.integer("start"), rank, 0, end)));
}

Tensor constant_of_shape(const Call& call) {
  return full(read_integers(call[0]), call.attribute("value").element.value_or(0), call.dtype(), call.device());
}

Tensor range(const Call& call) {
  const Scalar start = read_scalar(call[0]);
  const Scalar limit = read_scalar(call[1]);
  const Scalar delta = read_scalar(call[2]);
  check(delta.to<double>() != 0, "delta must not be zero");
  if (!is_floating(call.dtype())) {
    const bool rises = start.to<int64_t>() < limit.to<int64_t>();
    return arange(start, rises == (delta.to<int64_t>() > 0) ? limit : start, delta, call.dtype(), call.device());
  }
  const double quotient = (limit.to<double>() - start.to<double>()) / delta.to<double>();
  // In the inputs' precision, or 0.3 / 0.1 might come to a little more than 3.
  const double count = std::ceil(call[0].dtype() == DType::Float64 ? quotient : static_cast<float>(quotient));
  check(count < 0x1p62, "there is no end to the range from ", start, " to ", limit, " by ", delta);
  const Tensor steps = arange(0, static_cast<int64_t>(std::max(count, 0.0)), 1, DType::Float64, call.device());
  return in_dtype(steps * delta + start, call.dtype());
}

Tensor eye_like(const Call& call) {
  check(call[0].dim() == 2, "expected a matrix, but got the shape ", call[0].sizes());
  const int64_t offset = std::clamp(call.integer("k"), -call[0].size(0), call[0].size(1));
  return tril(triu(ones(call[0].sizes(), call.dtype(), call.device()), offset), offset);
}

Tensor reshape_to(const Call& call) {
  Dims shape = call.integers("shape", 1);
  for (int64_t dim = 0; dim < shape.size() && !call.flag("allowzero"); ++dim) {
    if (shape[dim] == 0) shape[dim] = call[0].size(call.wrap(dim));
  }
  return reshape(call[0], shape);
}

Tensor flatten_at(const Call& call) {
  const Ints sizes = call[0].sizes();
  const int64_t axis = call.integer("axis") == sizes.size() ? sizes.size() : call.axis();
  return reshape(call[0], Dims{product(sizes.first(axis)), product(sizes.from(axis))});
}

Tensor drop_axes(const Call& call) {
  const Dims axes = call.integers("axes", 1);
  DimSet named;
  for (const int64_t axis : axes) {
    check(call[0].size(call.wrap(axis)) == 1, "the axis ", axis, " of the shape ", call[0].sizes(), " is not 1");
    named.insert(call.wrap(axis));
  }
  Dims shape;
  for (int64_t dim = 0; dim < call[0].dim(); ++dim) {
    if (axes.empty() ? call[0].size(dim) != 1 : !named.contains(dim)) shape.push_back(call[0].size(dim));
  }
  return reshape(call[0], shape);
}

Tensor insert_axes(const Call& call) {
  const Dims axes = call.integers("axes", 1);
  const int64_t rank = call[0].dim() + axes.size();
  check(rank <= kMaxDims, "the result would have ", rank, " dimensions");
  const DimSet added(axes, rank);
  Dims shape;
  for (int64_t dim = 0, next = 0; dim < rank; ++dim) shape.push_back(added.contains(dim) ? 1 : call[0].size(next++));
  return reshape(call[0], shape);
}

Tensor reorder_axes(const Call& call) {
  Dims order(call.integers("perm"));
  for (int64_t dim = call[0].dim(); !call.has("perm") && dim > 0; --dim) order.push_back(dim - 1);
  return permute(call[0], order);
}

Tensor broadcast(const Call& call) {
  Dims shape = read_integers(call[1]);
  checked_numel(shape);
  broadcast_with(shape, call[0].sizes());
  return expand(call[0], shape);
}

Tensor tile_by(const Call& call) {
  Dims repeats = read_integers(call[1]);
  if (call.version() == 1) {
    repeats = Dims(call[0].dim(), 1);
    repeats[call.wrap(read_integer(call[2]))] = read_integer(call[1]);
  }
  check(repeats.size() == call[0].dim(), "the repeats ", repeats, " do not suit the shape ", call[0].sizes());
  return repeat(call[0], repeats);
}

Tensors split_up(const Call& call) {
  const int64_t axis = call.axis();
  const int64_t size = call[0].size(axis);
  const int64_t count = call.output_count();
  Dims lengths = call.integers("split", 1);
  if (lengths.empty()) {
    check(call.has("num_outputs") || size % count == 0, size, " elements do not divide into ", count, " equal parts");
    lengths.resize(count, ceil_div(size, count));
    lengths.back() = size - (count - 1) * lengths[0];
  }
  check(lengths.size() == count, "expected a length for each of ", count, " outputs, but got ", lengths);
  return split_with_sizes.results(call[0], lengths, axis);
}

Tensor slice_axes(const Call& call) {
  const Dims starts = call.integers("starts", 1);
  const Dims ends = call.integers("ends", 2);
  Dims axes = call.integers("axes", 3);
  if (axes.empty()) axes = dims_between(0, starts.size());
  const Dims steps = call.has(4) ? read_integers(call[4]) : Dims(starts.size(), 1);
  check(ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(), "the starts ",
        starts, ", ends ", ends, ", axes ", axes, " and steps ", steps, " differ in length");
  [[maybe_unused]] const DimSet distinct(axes, call[0].dim());
  Tensor result = call[0];
  for (int64_t i = 0; i < axes.size(); ++i) {
    const int64_t dim = call.wrap(axes[i]);
    const int64_t size = result.size(dim);
    check(steps[i] != 0, "the steps ", steps, " must not be zero");
    const int64_t step = std::clamp(steps[i], -size - 1, size + 1);
    if (step > 0) {
      result = slice(result, dim, clamped(starts[i], size, 0, size), clamped(ends[i], size, 0, size), step);
      continue;
    }
    const int64_t start = clamped(starts[i], size, 0, size - 1);
    const int64_t count = ceil_div(std::max<int64_t>(start - clamped(ends[i], size, -1, size - 1), 0), -step);
    result = count == 0 ? narrow(result, dim, 0, 0)
                        : flip(slice(result, dim, start + (count - 1) * step, start + 1, -step), dim);
  }
  return result;
}

/// Where in a dimension of `size` elements each element of the padded one comes from.
Dims repeated_positions(int64_t size, int64_t before, int64_t after, std::string_view mode) {
  check(size > 0, "an empty dimension has nothing to repeat");
  const int64_t period = mode == "wrap" ? size : std::max<int64_t>(2 * (size - 1), 1);
  Dims positions;
  positions.reserve(before + size + after);
  for (int64_t i = -before; i < size + after; ++i) {
    const int64_t phase = (i % period + period) % period;
    positions.push_back(mode == "edge" ? std::clamp<int64_t>(i, 0, size - 1) : phase < size ? phase : period - phase);
  }
  return positions;
}

Tensor pad_axes(const Call& call) {
  const int64_t rank = call[0].dim();
  const Dims pads = call.integers(call.version() == 1 ? "paddings" : "pads", 1);
  const Dims axes = call.has(3) ? read_integers(call[3]) : dims_between(0, rank);
  check(pads.size() == 2 * axes.size(), "expected two pads for each of the axes ", axes, ", but got ", pads);
  // In the records' order: a pair for each dimension, from the last.
  Dims amounts(2 * rank, 0);
  Dims crops(2 * rank, 0);
  for (int64_t i = 0; i < pads.size(); ++i) {
    const int64_t place = 2 * (rank - 1 - call.wrap(axes[i % axes.size()])) + i / axes.size();
    check(pads[i] <= INT32_MAX, "the pads ", pads, " are too large");
    amounts[place] = std::max<int64_t>(pads[i], 0);
    crops[place] = std::min<int64_t>(pads[i], 0);
  }
  const auto cropped = [&](const Tensor& whole) {
    return crops == Dims(2 * rank, 0) ? whole : constant_pad(whole, crops);
  };
  const std::string_view mode = call.string("mode");
  if (mode == "constant") {
    const bool has_value = call.has(2) && call[2].numel() > 0;
    const Tensor grown = constant_pad(call[0], amounts, has_value ? read_scalar(call[2]) : Scalar(call.real("value")));
    // Afterwards, as a crop may reach into the other end's padding.
    return cropped(grown);
  }
  Tensor result = cropped(call[0]);
  for (int64_t dim = 0; dim < rank; ++dim) {
    const int64_t before = amounts[2 * (rank - 1 - dim)];
    const int64_t after = amounts[2 * (rank - 1 - dim) + 1];
    if (before + after == 0) continue;
    const Dims positions = repeated_positions(result.size(dim), before, after, mode);
    result = index_select(result, dim, integer_tensor(positions, call.device()));
  }
  return result;
}

int64_t block_size(const Call& call) {
  const int64_t block = call.integer("blocksize");
  check(call[0].dim() == 4, "expected an input of 4 dimensions, but got the shape ", call[0].sizes());
  check(block > 0 && block <= INT32_MAX, "the blocksize must be positive, but got ", block);
  return block;
}

Tensor depth_to_space(const Call& call) {
  const int64_t block = block_size(call);
  const Ints in = call[0].sizes();
  const int64_t channels = in[1] / (block * block);
  const Tensor blocks = call.string("mode") == "CRD"
                            ? permute(unflatten(call[0], 1, Dims{channels, block, block}), Dims{0, 1, 4, 2, 5, 3})
                            : permute(unflatten(call[0], 1, Dims{block, block, channels}), Dims{0, 3, 4, 1, 5, 2});
  return reshape(blocks, Dims{in[0], channels, in[2] * block, in[3] * block});
}

Tensor space_to_depth(const Call& call) {
  const int64_t block = block_size(call);
  const Ints in = call[0].sizes();
  const Tensor blocks = reshape(call[0], Dims{in[0], in[1], in[2] / block, block, in[3] / block, block});
  return flatten(permute(blocks, call.string("mode") == "CRD" ? Dims{0, 1, 3, 5, 2, 4} : Dims{0, 3, 5, 1, 2, 4}), 1, 3);
}

const Family family{
    {"Identity", [](const Call& call) { return call.data(); }},
    {"Shape", shape_of, {.roles = "m"}},
    {"Size", [](const Call& call) { return Tensor::from_scalar(call[0].numel(), DType::Int64); }, {.roles = "m"}},
    {"ConstantOfShape", constant_of_shape, {.roles = "h"}},
    {"Range", range, {.roles = "hhh"}},
    {"EyeLike", eye_like, {.roles = "m"}},
    {"Reshape", reshape_to, {.roles = "-h"}},
    {"Flatten", flatten_at},
    {"Squeeze", drop_axes, {.roles = "-h"}},
    {"Unsqueeze", insert_axes, {.roles = "-h"}},
    {"Transpose", reorder_axes},
    {"Expand", broadcast, {.roles = "-h"}},
    {"Tile", tile_by, {.roles = "-hh"}},
    {"Concat", [](const Call& call) { return cat(call.inputs(), call.has("axis") ? call.integer("axis") : 1); }},
    {"Split", split_up, {.roles = "-h"}},
    {"Slice", slice_axes, {.roles = "-hhhh"}},
    {"Pad", pad_axes, {.roles = "-hhh", .choices = "mode=constant|reflect|edge|wrap"}},
    {"Trilu",
     [](const Call& call) {
       return (call.flag("upper") ? triu : tril)(call[0], call.has(1) ? read_integer(call[1]) : 0);
     },
     {.roles = "-h"}},
    {"DepthToSpace", depth_to_space, {.choices = "mode=DCR|CRD"}},
    {"SpaceToDepth", space_to_depth, {.choices = "mode=DCR|CRD"}},
};

}  // namespace
}  // namespace rushlight::onnx
