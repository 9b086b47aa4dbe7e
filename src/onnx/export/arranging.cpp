// Operators that make tensors, or move elements without looking at them.
#include <algorithm>

#include "core/host.h"
#include "onnx/export/rules.h"
#include "ops/subscript.h"

namespace rushlight::onnx::exporting {
namespace {

Wire shape_argument(const Call& call, std::string_view name) { return call.builder().vector(call.list(name)); }
Wire expanded(Wire x, Wire shape) {
  return x.dtype() == DType::BFloat16 ? node("Expand", {working(x), shape}) : node("Expand", {x, shape});
}

/// `zeros`, `full_like`, `new_ones` and the rest. What is uninitialised becomes zero.
Wire constant_tensor(const Call& call) {
  const std::string_view name = call.op().name();
  const Wire value = call.has("fill_value") ? call.operand("fill_value", call.dtype())
                                            : call.builder().number(name.find("ones") != name.npos, call.dtype());
  return filled(call.has("size") ? shape_argument(call, "size") : shape_of(call.input()), value);
}

Wire arange(const Call& call) {
  const Wires bounds{call["start"], call["end"], call["step"]};
  const bool is_whole = std::ranges::none_of(bounds, [](Wire bound) { return is_floating(bound.dtype()); });
  const DType dtype = is_whole ? DType::Int64 : DType::Float64;
  const Wire start = cast(bounds[0], dtype);
  const Wire end = cast(bounds[1], dtype);
  const Wire step = cast(bounds[2], dtype);
  if (is_whole) return node("Range", {start, end, step});
  // Range adds the step again and again, and its error grows.
  return cast(range(cast(node("Ceil", {(end - start) / step}), DType::Int64)), dtype) * step + start;
}

Wire linspace(const Call& call) {
  const Wire start = call.operand("start", DType::Float64);
  const Wire count = call.operand("steps", DType::Float64);
  const Wire span = call.operand("end", DType::Float64) - start;
  return cast(range(call["steps"]), DType::Float64) * span / maximum(count - 1, count.like(1)) + start;
}

Wire random_like(const Call& call, const char* type) {
  const DType dtype = compute_dtype(call.dtype());
  return node(type, {filled(shape_of(call.input()), call.builder().number(0, dtype))});
}

Wire squeezed(const Call& call) {
  const Wire x = call.input();
  Dims units;
  for (const int64_t dim : call.has("dim") ? call.dims("dim") : dims_between(0, x.dim())) {
    if (x.size(dim) == 1) units.push_back(dim);
    if (x.size(dim) == kVaries)
      warn("squeeze meets a dynamic axis. The exported model keeps that axis even when its size is 1.");
  }
  return squeeze(x, units);
}

Wire expand(const Call& call) {
  Wires sizes = call.list("size");
  for (Wire& size : sizes) {
    if (size.integer() == -1) size = size.like(1);
  }
  return expanded(call.input(), call.builder().vector(sizes));
}

Wire narrow(const Call& call) {
  Wire start = call["start"];
  if (start.integer().value_or(-1) < 0)
    start = choose(less(start, start.like(0)), start + size_of(call.input(), call.dim()), start);
  return slice(call.input(), {call.dim()}, {start}, {start + call["length"]});
}

Wire subscript(const Call& call) {
  using Step = ops::Subscript::Step;
  const Wires recipe = call.list("steps");
  Dims sliced;
  std::array<Wires, 3> bounds;
  SmallVector<std::pair<int64_t, Wire>, 4> selected;
  Dims inserted;
  int64_t dim = 0;
  for (int64_t at = 0; at < recipe.size(); at += ops::Subscript::kStepLength) {
    switch (static_cast<Step>(recipe[at].integer().value_or(0))) {
      case Step::Insert: inserted.push_back(dim - selected.size() + inserted.size()); break;
      case Step::Keep: dim += recipe[at + 1].integer().value_or(0); break;
      case Step::Select: selected.insert(0, {dim++, recipe[at + 1]}); break;
      case Step::Slice:
        if (recipe[at + 1].integer() != 0 || recipe[at + 2].integer() != INT64_MAX || recipe[at + 3].integer() != 1) {
          sliced.push_back(dim);
          for (int64_t i = 0; i < 3; ++i) bounds[i].push_back(recipe[at + 1 + i]);
        }
        ++dim;
    }
  }
  Wire x = slice(call.input(), sliced, bounds[0], bounds[1], bounds[2]);
  for (const auto& [along, index] : selected) x = gather(x, along, index);
  return unsqueeze(x, inserted);
}

Wires split(const Call& call) {
  Builder& builder = call.builder();
  const Wire x = call.input();
  const SmallVector<DType, 8> dtypes(call.results().size(), x.dtype());
  if (builder.opset() >= 13)
    return builder.emit("Split", {x, shape_argument(call, "split_sizes")}, {{"axis", call.dim()}}, dtypes);
  Wires pieces;
  Wire start = builder.number(0);
  for (const Wire size : call.list("split_sizes")) {
    const Wire stop = start + size;
    pieces.push_back(slice(x, {call.dim()}, {start}, {stop}));
    start = stop;
  }
  return pieces;
}

Wires unbind(const Call& call) {
  Wires slices;
  for (int64_t i = 0; i < call.results().size(); ++i)
    slices.push_back(gather(call.input(), call.dim(), call.builder().number(i)));
  return slices;
}

Wire cat(const Call& call) {
  Wires parts;
  const int64_t rank = call.results()[0].dim();
  for (const Wire part : call.list("tensors")) {
    if (part.dim() == rank) parts.push_back(cast(part, call.dtype()));
  }
  return concat(parts, wrap_dim(call.fixed<int64_t>("dim"), rank));
}

Wire stack(const Call& call) {
  const int64_t dim = wrap_dim(call.fixed<int64_t>("dim"), call.results()[0].dim());
  Wires parts;
  for (const Wire part : call.list("tensors")) parts.push_back(unsqueeze(cast(part, call.dtype()), {dim}));
  return concat(parts, dim);
}

/// Moves `dims` to the end, in their order.
Dims order_ending_in(Ints dims, int64_t rank) {
  Dims order;
  for (int64_t dim = 0; dim < rank; ++dim) {
    if (std::ranges::count(dims, dim) == 0) order.push_back(dim);
  }
  order.extend(dims);
  return order;
}

Wire diagonal(const Call& call) {
  const Wire x = call.input();
  const auto offset = call.fixed<int64_t>("offset");
  const Dims plane{call.dim("dim1"), call.dim("dim2")};
  const Dims order = order_ending_in(plane, x.dim());
  const Wire rows = size_of(x, plane[0]);
  const Wire columns = size_of(x, plane[1]);
  Wires sizes;
  for (const int64_t dim : Ints(order).first(x.dim() - 2)) sizes.push_back(size_of(x, dim));
  sizes.push_back(rows * columns);
  const int64_t row = std::max<int64_t>(-offset, 0);
  const int64_t column = std::max<int64_t>(offset, 0);
  const Wire places = range(minimum(rows - row, columns - column)) * (columns + 1) + (columns * row + column);
  return gather(reshape(permute(x, order), sizes), -1, places);
}

/// `[count, size]`: the positions in each of the windows that lie `step` apart.
Wire window_positions(Wire length, Wire size, Wire step, int64_t dilation) {
  const Wire count = (length - (size - 1) * dilation - 1) / step + 1;
  return unsqueeze(range(count) * step, {1}) + range(size) * dilation;
}

Wire unfold(const Call& call) {
  const Wire x = call.input();
  require(x.dim() > 0, "of a 0-d tensor");
  const int64_t dim = call.dim("dimension");
  const Wire windows = gather(x, dim, window_positions(size_of(x, dim), call["size"], call["step"], 1));
  return permute(windows, order_ending_in({dim + 1}, x.dim() + 1));
}

/// `amounts` has a pair for each of the last dimensions, from the last one backwards.
Wire padded(Wire x, WireList amounts, const char* mode, Wire value = {}) {
  Wires pads(2 * x.dim(), x.builder().number(0));
  for (int64_t i = 0; i < amounts.size(); ++i) pads[(i % 2 + 1) * x.dim() - 1 - i / 2] = amounts[i];
  if (amounts.empty()) return x;
  return node("Pad", {working(x), x.builder().vector(pads), value ? working(value) : Wire()}, {{"mode", mode}});
}

Wire repeating_pad(const Call& call) {
  const auto mode = call.fixed<std::string_view>("mode");
  const Wires amounts = call.list("pad");
  const bool crops = std::ranges::any_of(amounts, [](Wire amount) { return amount.integer().value_or(0) < 0; });
  require(!crops, "with a negative padding");
  if (mode != "circular") return padded(call.input(), amounts, mode == "reflect" ? "reflect" : "edge");
  Wire x = call.input();
  for (int64_t i = 0, dim = x.dim() - 1; i < amounts.size(); i += 2, --dim) {
    const Wire size = size_of(call.input(), dim);
    x = gather(x, dim, node("Mod", {range(size + amounts[i] + amounts[i + 1]) - amounts[i], size}));
  }
  return x;
}

Wire image_to_columns(const Call& call) {
  const Wire x = call.input();
  const auto option = [&](const char* name) { return per_dimension(name, call.fixed<Ints>(name), 2); };
  const Dims kernel = option("kernel_size");
  const Dims padding = option("padding");
  Builder& builder = call.builder();
  const Wire wide = builder.number(padding[1]);
  const Wire tall = builder.number(padding[0]);
  Wire blocks = padded(x, {wide, wide, tall, tall}, "constant");
  for (const int64_t i : {1, 0}) {
    blocks = gather(blocks, x.dim() - 2 + i,
                    window_positions(size_of(x, i - 2) + 2 * padding[i], builder.number(kernel[i]),
                                     builder.number(option("stride")[i]), option("dilation")[i]));
  }
  const int64_t first = x.dim() - 2;
  Wires sizes{size_of(x, -3) * product(kernel), builder.number(-1)};
  if (x.dim() == 4) sizes.insert(0, size_of(x, 0));
  return reshape(permute(blocks, order_ending_in({first + 1, first + 3, first, first + 2}, x.dim() + 2)), sizes);
}

Wire flip(const Call& call) {
  const Dims dims = call.dims("dims");
  const Wires back(dims.size(), call.builder().number(-1));
  return slice(call.input(), dims, back, Wires(dims.size(), call.builder().number(-INT64_MAX)), back);
}

Wire rolled(Wire x, int64_t dim, Wire size, Wire shift) {
  const Wire cut = size - node("Mod", {shift, maximum(size, size.like(1))});
  return concat({slice(x, {dim}, {cut}, {size}), slice(x, {dim}, {size.like(0)}, {cut})}, dim);
}

Wire roll(const Call& call) {
  const Dims dims = call.dims("dims");
  const Wires shifts = call.list("shifts");
  Wire x = call.input();
  if (dims.empty()) return reshape(rolled(flattened(x), 0, node(DType::Int64, "Size", {x}), shifts[0]), shape_of(x));
  for (int64_t i = 0; i < dims.size(); ++i) x = rolled(x, dims[i], size_of(call.input(), dims[i]), shifts[i]);
  return x;
}

Wire triangle(const Call& call) {
  const Wire x = call.input();
  const bool is_upper = call.op().name() == "triu";
  if (call.builder().opset() >= 14) {
    const Wire source = is_floating(x.dtype()) ? working(x) : cast(x, DType::Int64);
    return node("Trilu", {source, call["diagonal"]}, {{"upper", is_upper}});
  }
  const Wire limits = unsqueeze(range(size_of(x, -2)), {1}) + call["diagonal"];
  const Wire columns = range(size_of(x, -1));
  return choose(is_upper ? at_most(limits, columns) : at_most(columns, limits), x, x.like(0));
}

const Rules making{
    {"empty, empty_strided, _empty_channels_last, zeros, ones, full, empty_like, zeros_like, ones_like, full_like, "
     "new_empty, new_zeros, new_ones, new_full, zero",
     constant_tensor, always},
    {"scalar_tensor", [](const Call& call) { return call["s"]; }, always},
    {"fill", [](const Call& call) { return filled(shape_of(call.input()), call.operand("value", call.dtype())); }},
    {"copy", [](const Call& call) { return expanded(call.operand("src", call.dtype()), shape_of(call.input())); }},
    {"arange", arange},
    {"linspace", linspace},
    {"eye",
     [](const Call& call) { return equal(unsqueeze(range(call["n"]), {1}), range(call[call.has("m") ? "m" : "n"])); },
     always},
    {"_size", [](const Call& call) { return size_of(call.input(), call.dim()); }, always},
    {"_positions",
     [](const Call& call) {
       const Wire shape = shape_of(call.input());
       return reshape(range(node(DType::Int64, "Size", {call.input()})), shape);
     },
     always},
    {"uniform",
     [](const Call& call) {
       const Wire unit = random_like(call, "RandomUniformLike");
       const Wire from = call.operand("from", unit.dtype());
       return unit * (call.operand("to", unit.dtype()) - from) + from;
     }},
    {"normal",
     [](const Call& call) {
       const Wire unit = random_like(call, "RandomNormalLike");
       return unit * call.operand("std", unit.dtype()) + call.operand("mean", unit.dtype());
     }},
    {"exponential",
     [](const Call& call) {
       const Wire unit = random_like(call, "RandomUniformLike");
       return node("Neg", {node("Log", {unit.like(1) - unit})}) / call.operand("lambd", unit.dtype());
     }},
    {"_integers",
     [](const Call& call) {
       const Wire unit =
           node("RandomUniformLike", {filled(shape_of(call.input()), call.builder().number(0, DType::Float64))});
       const Wire count = call.operand("highest", DType::Float64) - call.operand("lowest", DType::Float64) + 1;
       return cast(unit * count, DType::Int64) + call["lowest"];
     }},
    {"bernoulli", [](const Call& call) { return coin_flips(call.input(), call["p"]); }},
};

const Rules moving{
    {"detach, clone, contiguous, _to_copy, _without_gradient", [](const Call& call) { return call.input(); }, always},
    {"reshape, _reshaped_copy", [](const Call& call) { return reshape(call.input(), call.list("shape")); }, always},
    {"squeeze", squeezed},
    {"unsqueeze",
     [](const Call& call) {
       return unsqueeze(call.input(), {wrap_dim(call.fixed<int64_t>("dim"), call.input().dim() + 1)});
     }},
    {"permute", [](const Call& call) { return permute(call.input(), call.dims("dims")); }},
    {"transpose",
     [](const Call& call) { return swap_dims(call.input(), call.input().dim(), call.dim("dim0"), call.dim("dim1")); }},
    {"t", [](const Call& call) { return swap_dims(call.input(), call.input().dim(), 0, 1); }},
    {"expand", expand},
    {"select", [](const Call& call) { return gather(call.input(), call.dim(), call["index"]); }},
    {"narrow", narrow},
    {"_subscript", subscript},
    {"split_with_sizes", split},
    {"unbind", unbind},
    {"cat", cat},
    {"stack", stack},
    {"diagonal", diagonal},
    {"unfold", unfold},
    {"im2col", image_to_columns, always},
    {"flip", flip},
    {"roll", roll, always},
    {"repeat",
     [](const Call& call) {
       const Wire x = unsqueeze(call.input(), dims_between(0, call.list("repeats").size() - call.input().dim()));
       return node("Tile", {x.dtype() == DType::Bool ? x : working(x), shape_argument(call, "repeats")});
     }},
    {"tril, triu", triangle},
    {"_regroup",
     [](const Call& call) {
       return reshape(permute(reshape(call.input(), call.list("factors")), call.fixed<Ints>("order")),
                      call.list("size"));
     }},
    {"constant_pad_nd",
     [](const Call& call) {
       return padded(call.input(), call.list("pad"), "constant", call.operand("value", call.dtype()));
     }},
    {"_repeating_pad", repeating_pad},
};

}  // namespace
}  // namespace rushlight::onnx::exporting
