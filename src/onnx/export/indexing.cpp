// Reading and writing by index tensors.
#include <algorithm>

#include "onnx/export/rules.h"

namespace rushlight::onnx::exporting {
namespace {

Wire as_index(Wire index) { return cast(index, DType::Int64); }

Dims inverse_of(Ints order) {
  Dims inverse(order.size());
  for (int64_t i = 0; i < order.size(); ++i) inverse[order[i]] = i;
  return inverse;
}

/// A subscript of index tensors, in the form of GatherND and ScatterND: with the indexed dimensions in front.
class Picks {
 public:
  /// An entry is an index, a mask, or no wire for a dimension that is kept.
  Picks(Wire x, WireList entries) : x_(x) {
    Wires indices;
    int64_t dim = 0;
    for (const Wire entry : entries) {
      if (!entry) {
        ++dim;
      } else if (entry.dtype() == DType::Bool || entry.dtype() == DType::UInt8) {
        const Wire found = node(DType::Int64, "NonZero", {cast(entry, DType::Bool)});
        for (int64_t i = 0; i < entry.dim(); ++i) {
          indices.push_back(gather(found, 0, found.like(i)));
          order_.push_back(dim++);
        }
        index_rank_ = std::max<int64_t>(index_rank_, 1);
      } else {
        indices.push_back(as_index(entry));
        order_.push_back(dim++);
        index_rank_ = std::max(index_rank_, entry.dim());
      }
    }
    require(!indices.empty(), "without an index");
    const int64_t count = indices.size();
    place_ = order_.back() - order_[0] + 1 == count ? order_[0] : 0;
    for (dim = 0; dim < x.dim(); ++dim) {
      if (std::ranges::count(order_, dim) == 0) order_.push_back(dim);
    }
    kept_ = Ints(order_).from(count);

    Wire total = indices[0];
    for (const Wire index : WireList(indices).from(1)) total = node("Add", {total, index});
    index_shape_ = shape_of(total);
    for (Wire& index : indices) index = unsqueeze(count > 1 ? node("Expand", {index, index_shape_}) : index, {-1});
    coordinates_ = concat(indices, -1);
  }

  Wire read() const { return permute(node("GatherND", {permute(x_, order_), coordinates_}), result_order()); }

  /// `values` broadcast to what `read` gives.
  Wire write(Wire values, bool adds) const {
    Builder& builder = x_.builder();
    Wires kept;
    for (const int64_t dim : kept_) kept.push_back(size_of(x_, dim));
    const Wire shape = concat(
        {builder.vector(WireList(kept).first(place_)), index_shape_, builder.vector(WireList(kept).from(place_))}, 0);
    const Wire updates = permute(node("Expand", {widened(values), shape}), inverse_of(result_order()));
    const Wires inputs{permute(widened(x_), order_), coordinates_, updates};
    if (adds) builder.require_opset(16);
    return permute(adds ? node("ScatterND", inputs, {{"reduction", "add"}}) : node("ScatterND", inputs),
                   inverse_of(order_));
  }

 private:
  /// Moves the dimensions of the indices from the front to their place.
  Dims result_order() const {
    Dims order = dims_between(index_rank_, index_rank_ + place_);
    order.extend(dims_between(0, index_rank_));
    order.extend(dims_between(index_rank_ + place_, index_rank_ + kept_.size()));
    return order;
  }

  Wire x_;
  Dims order_;
  Dims kept_;
  int64_t index_rank_ = 0;
  int64_t place_ = 0;
  Wire index_shape_;
  Wire coordinates_;
};

Wire index(const Call& call) {
  const Wires entries = call.list("indices");
  const auto is_given = [](Wire entry) { return static_cast<bool>(entry); };
  if (std::ranges::count_if(entries, is_given) != 1) return Picks(call.input(), entries).read();
  const Wire* only = std::ranges::find_if(entries, is_given);
  return gather(call.input(), only - entries.begin(), *only);
}

Wire index_vector(const Call& call) {
  require(call.input().dim() > 0, "of a 0-d tensor");
  const Wire index = call["index"];
  return index.dim() == 1 ? index : with_sizes(unsqueeze(index, {0}), {1});
}

Wire write_slices(const Call& call, Wire values, bool adds) {
  Wires entries(call.dim());
  entries.push_back(index_vector(call));
  return Picks(call.input(), entries).write(values, adds);
}

Wire scatter_elements(Wire x, int64_t dim, Wire index, Wire values, const char* reduction) {
  const Wires inputs{widened(x), index, widened(values)};
  if (reduction == nullptr) return node("ScatterElements", inputs, {{"axis", dim}});
  const std::string_view name = reduction;
  x.builder().require_opset(name == "add" || name == "mul" ? 16 : 18);
  return node("ScatterElements", inputs, {{"axis", dim}, {"reduction", reduction}});
}

/// The part of the source that the index covers.
Wire scattered_values(const Call& call) {
  const Wire index = call["index"];
  require(call.input().dim() > 0 && index.dim() == call.input().dim(), "of a 0-d tensor");
  if (!call.has("src")) return filled(shape_of(index), call.operand("value", call.dtype()));
  const Wire source = call["src"];
  if (source.sizes() == index.sizes() && std::ranges::count(index.sizes(), kVaries) == 0) return source;
  return slice(source, dims_between(0, index.dim()), Wires(index.dim(), call.builder().number(0)), sizes_of(index));
}

Wire scatter(const Call& call) {
  return scatter_elements(call.input(), call.dim(), call["index"], scattered_values(call),
                          call.op().name() == "scatter_add" ? "add" : nullptr);
}

Wire scatter_reduce(const Call& call) {
  const auto kind = call.fixed<std::string_view>("reduce");
  const char* reduction = kind == "prod" ? "mul" : kind == "amax" ? "max" : kind == "amin" ? "min" : "add";
  const Wire index = call["index"];
  const Wire values = widened(scattered_values(call));
  const bool includes_self = call.fixed<bool>("include_self");
  const auto into = [&](Wire x, Wire updates, const char* how) {
    return scatter_elements(x, call.dim(), index, updates, how);
  };
  const auto repeated = [&](Wire shape, int value) { return filled(shape, values.like(value)); };
  Wire start = widened(call.input());
  if (!includes_self) {
    const bool is_extreme = kind == "amax" || kind == "amin";
    start = into(start, is_extreme ? values : repeated(shape_of(index), kind == "prod" ? 1 : 0), nullptr);
  }
  const Wire total = into(start, values, reduction);
  if (kind != "mean") return total;
  require(is_floating(call.dtype()), "for the mean of integers");
  const Wire counts =
      into(repeated(shape_of(call.input()), includes_self ? 1 : 0), repeated(shape_of(index), 1), "add");
  return total / maximum(counts, counts.like(1));
}

Wire put(const Call& call) {
  const Wire x = call.input();
  return reshape(scatter_elements(flattened(x), 0, flattened(call["index"]), flattened(call["source"]),
                                  call.fixed<bool>("accumulate") ? "add" : nullptr),
                 shape_of(x));
}

Wire pick_targets(const Call& call) {
  const Wire target = call["target"];
  const int64_t dim = call.input().dim() > 1 ? 1 : 0;
  const Wire is_ignored = equal(target, call["ignore_index"]);
  const Wire classes = unsqueeze(choose(is_ignored, target.like(0), target), {dim});
  const Wire picked = squeeze(node("GatherElements", {call.input(), classes}, {{"axis", dim}}), {dim});
  return choose(is_ignored, picked.like(0), picked);
}

/// A bag is a row of the indices, or the stretch from one offset to the next.
Wire embedding_bag(const Call& call) {
  Builder& builder = call.builder();
  const auto mode = call.fixed<std::string_view>("mode");
  const Wire indices = as_index(flattened(call.input()));
  const Wire places = range(node(DType::Int64, "Size", {indices}));
  Wire bags;
  Wire count;
  if (call.input().dim() == 2) {
    bags = places / maximum(size_of(call.input(), 1), places.like(1));
    count = size_of(call.input(), 0);
  } else {
    // Each offset starts another bag. What follows a last offset goes to a spare one.
    const Wire starts = as_index(call["offsets"]);
    const Wire marks = scatter_elements(filled(shape_of(indices) + 1, places.like(0)), 0, starts,
                                        filled(shape_of(starts), places.like(1)), "add");
    bags = gather(node("CumSum", {marks, builder.number(0)}), 0, places) - 1;
    count = size_of(call["offsets"], 0) - (call.fixed<bool>("include_last_offset") ? 1 : 0);
  }
  if (call.has("padding_idx")) {
    const Wire padding = node("Mod", {call["padding_idx"], size_of(call["weight"], 0)});
    bags = choose(equal(indices, padding), count, bags);
  }
  Wire rows = widened(gather(call["weight"], 0, indices));
  if (call.has("per_sample_weights")) rows = rows * unsqueeze(flattened(widened(call["per_sample_weights"])), {1});
  const auto collected = [&](Wire values, Wire width, double start, const char* reduction) {
    const Wire totals = scatter_elements(filled(builder.vector({count + 1, width}), rows.like(start)), 0,
                                         node("Expand", {unsqueeze(bags, {1}), shape_of(values)}), values, reduction);
    return slice(totals, {0}, {count.like(0)}, {count});
  };
  const Wire width = size_of(call["weight"], 1);
  if (mode == "sum") return collected(rows, width, 0, "add");
  const Wire sizes = collected(unsqueeze(filled(shape_of(indices), rows.like(1)), {1}), width.like(1), 0, "add");
  if (mode == "mean") return collected(rows, width, 0, "add") / maximum(sizes, sizes.like(1));
  return choose(equal(sizes, sizes.like(0)), rows.like(0),
                collected(rows, width, -std::numeric_limits<double>::infinity(), "max"));
}

const Rules rules{
    {"_index", index},
    {"index_select", [](const Call& call) { return gather(call.input(), call.dim(), index_vector(call)); }},
    {"embedding", [](const Call& call) { return gather(call.input(), 0, call["indices"]); }},
    {"gather",
     [](const Call& call) {
       require(call.input().dim() > 0 && call["index"].dim() == call.input().dim(), "of a 0-d tensor");
       return node("GatherElements", {call.input(), call["index"]}, {{"axis", call.dim()}});
     }},
    {"index_put",
     [](const Call& call) {
       return Picks(call.input(), call.list("indices")).write(call["values"], call.fixed<bool>("accumulate"));
     }},
    {"index_copy", [](const Call& call) { return write_slices(call, call["source"], false); }},
    {"index_fill", [](const Call& call) { return write_slices(call, call.operand("value", call.dtype()), false); }},
    {"index_add",
     [](const Call& call) {
       const Wire source = widened(call["source"]);
       return write_slices(call, source * call.operand("alpha", source.dtype()), true);
     }},
    {"scatter, scatter_add", scatter},
    {"scatter_reduce", scatter_reduce, always},
    {"put", put},
    {"masked_scatter",
     [](const Call& call) {
       const Wire shape = shape_of(node("Equal", {cast(call.input(), DType::Bool), call["mask"]}));
       const Wire mask = node("Expand", {call["mask"], shape});
       const Wire order = node("CumSum", {flattened(as_index(mask)), call.builder().number(0)}) - 1;
       // One more element, for the index -1 and for a source that is empty.
       const Wire source = concat({flattened(call["source"]), unsqueeze(call.input().like(0), {0})}, 0);
       return choose(mask, reshape(gather(source, 0, order), shape), call.input());
     },
     always},
    {"one_hot", [](const Call& call) { return equal(unsqueeze(call.input(), {-1}), range(call["num_classes"])); },
     always},
    {"argwhere",
     [](const Call& call) {
       require(call.input().dim() > 0, "of a 0-d tensor");
       return permute(node(DType::Int64, "NonZero", {cast(call.input(), DType::Bool)}), {1, 0});
     }},
    {"embedding_bag", embedding_bag, [](Args args) { return args[3].is_none(); }},
    {"_pick_targets", pick_targets},
};

}  // namespace
}  // namespace rushlight::onnx::exporting
