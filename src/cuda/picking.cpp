#include "cuda/picking.h"

#include <algorithm>
#include <vector>

#include "cuda/convert.h"
#include "cuda/dense.h"
#include "cuda/device/picking.h"
#include "cuda/jit/faults.h"
#include "cuda/runtime/settings.h"
#include "cuda/sort.h"

namespace rushlight::cuda {
namespace {

using ops::Picking;

constexpr const char* kSource = "#include \"cuda/device/picking.cuh\"";
constexpr int64_t kWidestUnit = 16;

/// The indices as operands of a loop over the picked shape.
class Indices {
 public:
  explicit Indices(const Picking& picking) : picking_(picking) {
    const int64_t after = picking.sizes.size() - picking.position - picking.index_sizes.size();
    for (int64_t dim = 0; dim < picking.indices.size(); ++dim) {
      const Tensor& index = picking.indices[dim];
      if (!index.defined()) continue;
      One& one = all_.emplace_back(One{dim, Opened::read(index), index.sizes(), {}});
      one.strides = one.opened.strides();
      one.sizes.resize(index.dim() + after, 1);
      one.strides.resize(index.dim() + after, 0);
    }
  }

  /// Adds what the device's functions end with, for an indexed tensor of these sizes and strides.
  void append_to(Inputs& inputs, const Op& op, Ints sizes, Ints strides) const {
    inputs.push_back(faults_of(op));
    const FaultKind fault =
        picking_.bounds == Picking::Bounds::Elementwise ? FaultKind::ElementIndex : FaultKind::Index;
    for (const One& one : all_) {
      const Ruler ruler{sizes.empty() ? 1 : sizes[one.dim], sizes.empty() ? 0 : strides[one.dim],
                        static_cast<int32_t>(one.dim), fault, picking_.bounds == Picking::Bounds::Wrapping};
      inputs.push_back(Strided(one.opened.data(), one.sizes, one.strides, picking_.indices[one.dim].dtype()));
      inputs.push_back(Input::value("Ruler", ruler));
    }
  }

 private:
  struct One {
    int64_t dim;
    Opened opened;
    Dims sizes;
    Dims strides;
  };

  const Picking& picking_;
  std::vector<One> all_;
};

/// The strides that see `values` in the picked shape.
Dims strides_as_picked(const Strided& values, int64_t rank) {
  Dims strides(rank, 0);
  for (int64_t i = 1; i <= std::min(rank, values.sizes.size()); ++i) {
    if (values.sizes[values.sizes.size() - i] > 1) strides[rank - i] = values.strides[values.sizes.size() - i];
  }
  return strides;
}

/// Elements that are moved between the indexed tensor and a list in the picked shape. Where whole rows move, as those
/// of an embedding do, they go in units of up to 16 bytes.
struct Movement {
  Movement(const Picking& picking, const Strided& indexed, const Strided& listed)
      : shape(picking.sizes),
        indexed_strides(indexed.strides),
        listed_strides(strides_as_picked(listed, shape.size())) {
    int64_t unit = itemsize(indexed.dtype);
    const int64_t after_indices = picking.position + picking.index_sizes.size();
    const int64_t inner = std::ranges::find(listed_strides, 1) - listed_strides.begin();
    const bool is_a_row = inner < shape.size() && (inner < picking.position || inner >= after_indices) &&
                          indexed_strides[picking.sources[inner]] == 1;
    while (is_a_row && unit < kWidestUnit && shape[inner] % 2 == 0 &&
           (reinterpret_cast<intptr_t>(indexed.data) | reinterpret_cast<intptr_t>(listed.data)) % (2 * unit) == 0 &&
           are_even_but(listed_strides, inner) && are_even_but(indexed_strides, picking.sources[inner])) {
      halve_but(listed_strides, inner);
      halve_but(indexed_strides, picking.sources[inner]);
      shape[inner] /= 2;
      unit *= 2;
    }
    dtype = bits_dtype(unit);
  }

  static bool are_even_but(const Dims& strides, int64_t except) {
    return std::ranges::all_of(strides,
                               [&](const int64_t& stride) { return &stride == &strides[except] || stride % 2 == 0; });
  }
  static void halve_but(Dims& strides, int64_t except) {
    for (int64_t& stride : strides) stride /= &stride == &strides[except] ? 1 : 2;
  }

  Dims shape;
  Dims indexed_strides;
  Dims listed_strides;
  DType dtype;
};

const char* fold_for(Combination how, DType dtype) {
  switch (how) {
    case Combination::Sum: return specialization("Sum", {dtype});
    case Combination::Product: return specialization("Product", {dtype});
    default: return specialization("Extreme", {dtype, how == Combination::Greatest});
  }
}

void combine_atomically(const Op& op, const Tensor& target, const Picking& picking, const Strided& values,
                        const Indices& indices, Combining combining) {
  // Narrower elements go through a wide copy, and so are rounded once.
  const DType wide = compute_dtype(target.dtype());
  const Dims own(Opened::read(target).strides());
  const Dims strides = wide == target.dtype() ? own : dense_strides_like(target.sizes(), own);
  const DenseOutput totals(target, wide, strides, true);
  const Dims value_strides = strides_as_picked(values, picking.sizes.size());
  const Dims steps = picking.strides_over(strides);
  Inputs inputs{Strided(values.data, picking.sizes, value_strides, values.dtype),
                Input::value(fold_for(combining.how, wide), 0), Input::number(combining.factor, wide),
                Input::positions(picking.sizes, steps), Input::pointer(totals.data(), wide)};
  indices.append_to(inputs, op, target.sizes(), strides);
  for_each_element({"fold_into_picked", kSource}, picking.sizes, {}, inputs);
  totals.finish();
}

/// Sorts the entries by their places, and calls one of the device's functions for that, which ends with `options`.
void apply_in_order(const char* function, const Op& op, const Tensor& target, const Picking& picking,
                    const Strided& values, const Indices& indices, List<Input> options) {
  const Opened elements = Opened::write(target);
  const Dims steps = picking.strides_over(elements.strides());
  const Dims value_steps = strides_as_picked(values, picking.sizes.size());
  const int64_t count = product(picking.index_sizes);

  // The dimensions of the indices hold the entries, and all others are a slice that each entry moves.
  Dims entries(picking.sizes.size(), 1);
  std::ranges::copy(picking.index_sizes, entries.begin() + picking.position);
  const Dims row_major = contiguous_strides(entries);
  const DType place_dtype = extent(target.sizes(), elements.strides()) <= INT32_MAX ? DType::Int32 : DType::Int64;
  const Scratch places(count * itemsize(place_dtype));
  const Scratch origins(count * itemsize(DType::Int64));
  Inputs inputs{Input::positions(entries, steps), Input::positions(entries, value_steps)};
  indices.append_to(inputs, op, target.sizes(), elements.strides());
  for_each_element(
      {"find_place", kSource}, entries,
      {{places.data(), entries, row_major, place_dtype}, {origins.data(), entries, row_major, DType::Int64}}, inputs);
  const Ranking sorted = rank_rows(places.data(), place_dtype, 1, count, count, false);

  Dims shape{count};
  Dims slice_steps{0};
  Dims slice_value_steps{0};
  for (int64_t dim = 0; dim < picking.sizes.size(); ++dim) {
    if (dim >= picking.position && dim < picking.position + picking.index_sizes.size()) continue;
    shape.push_back(picking.sizes[dim]);
    slice_steps.push_back(steps[dim]);
    slice_value_steps.push_back(value_steps[dim]);
  }
  Inputs arguments{Input::positions(shape, slice_steps),
                   Input::positions(shape, slice_value_steps),
                   Input::coordinates(shape, 0),
                   Input::integer(count),
                   Input::pointer(sorted.entries.data(), sorted.dtype),
                   Input::pointer(places.data(), place_dtype),
                   Input::pointer(origins.data(), DType::Int64),
                   Input::pointer(elements.data(), values.dtype),
                   Input::pointer(values.data, values.dtype)};
  arguments.extend(options);
  for_each_element({function, kSource}, shape, {}, arguments);
}

/// Elements that share memory have no one place.
bool can_order(const Tensor& target) { return !may_overlap_itself(target.sizes(), target.strides()); }

}  // namespace

void read_picked(const Launch& launch, const Tensor& input, const Picking& picking) {
  const Opened source = Opened::read(input);
  const Indices indices(picking);
  const Opened out = Opened::write(launch.results[0]);
  const Movement movement(picking, source, out);
  const Dims steps = picking.strides_over(movement.indexed_strides);
  Inputs inputs{Input::positions(movement.shape, steps), Input::pointer(source.data(), movement.dtype)};
  indices.append_to(inputs, launch.op, input.sizes(), movement.indexed_strides);
  for_each_element({"read_picked", kSource}, movement.shape,
                   {{out.data(), movement.shape, movement.listed_strides, movement.dtype}}, inputs);
}

void write_picked(const Op& op, const Tensor& target, const Picking& picking, const Value& values) {
  if (product(picking.sizes) == 0) return;
  std::optional<Opened> source;
  const Strided listed = values.is_tensor() ? Strided(source.emplace(Opened::read(values.tensor())))
                                            : Strided(nullptr, {}, {}, target.dtype());
  const Indices indices(picking);
  if (values.is_tensor() && settings.is_deterministic && can_order(target))
    return apply_in_order("write_last", op, target, picking, as_bits(listed), indices, {});
  const Opened elements = Opened::write(target);
  const Movement movement(picking, elements, listed);
  const Dims steps = picking.strides_over(movement.indexed_strides);
  Inputs inputs{values.is_tensor()
                    ? Input(Strided(listed.data, movement.shape, movement.listed_strides, movement.dtype))
                    : number_as_bits(values.scalar(), target.dtype()),
                Input::positions(movement.shape, steps), Input::pointer(elements.data(), movement.dtype)};
  indices.append_to(inputs, op, target.sizes(), movement.indexed_strides);
  for_each_element({"write_picked", kSource}, movement.shape, {}, inputs);
}

void combine_with_picked(const Op& op, const Tensor& target, const Picking& picking, const Tensor& values,
                         Combining combining) {
  if (product(picking.sizes) == 0) return;
  const Opened source = Opened::read(values);
  const Indices indices(picking);
  const bool order_shows = is_floating(target.dtype()) && combining.how <= Combination::Product;
  if (!order_shows || !(combining.is_ordered || settings.is_deterministic) || !can_order(target))
    return combine_atomically(op, target, picking, source, indices, combining);
  const DType wide = compute_dtype(target.dtype());
  apply_in_order("fold_in_order", op, target, picking, source, indices,
                 {Input::value(fold_for(combining.how, wide), 0), Input::number(combining.factor, wide)});
}

}  // namespace rushlight::cuda
