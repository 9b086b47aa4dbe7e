// Operators that move, pick from, reduce or normalise along the dimensions of a sparse tensor.
#include <algorithm>

#include "dispatch/call.h"
#include "ops/arithmetic.h"
#include "ops/creation.h"
#include "ops/dim_range.h"
#include "ops/elementwise.h"
#include "ops/exponential.h"
#include "ops/indexing.h"
#include "ops/logic.h"
#include "ops/precision.h"
#include "ops/reshape.h"
#include "ops/scatter_reductions.h"
#include "ops/softmax.h"
#include "ops/sparse/entries.h"
#include "ops/sparse/positions.h"
#include "ops/spread.h"
#include "ops/sum.h"
#include "ops/views.h"

namespace rushlight::ops {
namespace {

Tensor rows_of(const Tensor& coordinates, Ints dims) {
  const Tensor index = Tensor::empty({dims.size()}, DType::Int64);
  std::ranges::copy(dims, index.data<int64_t>());
  return index_select(coordinates, 0, index);
}

Tensor transposed_csr(const Tensor& input) {
  const SparseParts parts = sparse_parts(input);
  const Tensors by_column = bucket_order.results(parts.indices, input.size(1));
  const Tensor rows = index_select(entry_rows(parts.row_starts, parts.count()), 0, by_column[1]);
  return assemble({index_select(parts.values, 0, by_column[1]), rows, by_column[0], parts.is_coalesced},
                  {input.size(1), input.size(0)});
}

Tensor permuted(const Tensor& input, Ints dims) {
  check(dims.size() == input.dim(), "expected an order of the ", input.dim(), " dimensions of the ", input.sparsity(),
        " tensor, but got ", dims);
  [[maybe_unused]] const DimSet distinct(dims, input.dim());
  const SparseParts parts = sparse_parts(input);
  const int64_t sparse_dim = parts.sparse_dim();
  Dims sizes;
  Dims sparse_order;
  Dims value_order{0};
  for (int64_t place = 0; place < dims.size(); ++place) {
    const int64_t dim = wrap_dim(dims[place], input.dim());
    check((dim < sparse_dim) == (place < sparse_dim), "the ", sparse_dim, " sparse dimensions of a ", input.sparsity(),
          " tensor cannot change places with its dense ones");
    sizes.push_back(input.size(dim));
    dim < sparse_dim ? sparse_order.push_back(dim) : value_order.push_back(dim - sparse_dim + 1);
  }
  const bool keeps_order = std::ranges::is_sorted(sparse_order);
  if (input.sparsity() == Sparsity::Csr) return keeps_order ? clone(input) : transposed_csr(input);
  return Entries{rows_of(parts.indices, sparse_order), clone(permute(parts.values, value_order)), sizes,
                 parts.is_coalesced && keeps_order}
      .build(Sparsity::Coo);
}

Tensor swapped(const Tensor& input, int64_t dim0, int64_t dim1) {
  Dims order = dims_between(0, input.dim());
  const int64_t first = wrap_dim(dim0, input.dim());
  const int64_t second = wrap_dim(dim1, input.dim());
  if (first != second) std::swap(order[first], order[second]);
  return permuted(input, order);
}

Tensor matrix_transposed(const Tensor& input) {
  check(input.dim() <= 2, "expected at most 2 dimensions, but the ", input.sparsity(), " tensor has the shape ",
        input.sizes());
  return swapped(input, 0, -1);
}

Tensor select_slices(const Tensor& input, int64_t dim, const Tensor& index) {
  check_is_strided(index, "the index of index_select");
  check<ErrorKind::Index>(input.dim() > 0 && index.dim() == 1, "expected a ", input.sparsity(),
                          " tensor with dimensions and a vector of indices, but got the shapes ", input.sizes(),
                          " and ", index.sizes());
  check<ErrorKind::Index>(index.dtype() == DType::Int64 || index.dtype() == DType::Int32,
                          "expected an int64 or int32 index for a ", input.sparsity(), " tensor, but got ",
                          index.dtype());
  dim = wrap_dim(dim, input.dim());
  const int64_t size = input.size(dim);
  const Tensor wide = in_dtype(index, DType::Int64);
  const Tensor outside = index_by(wide, {logical_or(wide < -size, wide >= size)});
  if (outside.numel() > 0) wrap_index(select(outside, 0, 0).item().to<int64_t>(), dim, size);
  const Tensor wanted = where(wide < 0, wide + size, wide);

  Entries entries = Entries::of(input);
  if (dim >= entries.sparse_dim()) {
    entries.values = index_select(entries.values, dim - entries.sparse_dim() + 1, wanted);
  } else {
    const Matches matches(wanted, select(entries.coordinates, 0, dim));
    entries = entries.chosen(matches.right);
    copy.in_place(select(entries.coordinates, 0, dim), matches.left);
  }
  entries.sizes[dim] = index.numel();
  return entries.build(input.sparsity());
}

/// Dense if no sparse dimension is left. The dtype stays.
Tensor total_over(const Tensor& input, DimSet dims, bool keepdim) {
  Entries entries = Entries::of(input);
  const int64_t sparse_dim = entries.sparse_dim();
  Dims kept;
  Dims value_dims;
  for (int64_t dim = 0; dim < input.dim(); ++dim) {
    if (dim < sparse_dim && (keepdim || !dims.contains(dim))) kept.push_back(dim);
    if (dim < sparse_dim && dims.contains(dim)) zero.in_place(select(entries.coordinates, 0, dim));
    if (dim >= sparse_dim && dims.contains(dim)) value_dims.push_back(dim - sparse_dim + 1);
  }
  const Tensor wide = widened(entries.values);
  entries.values = value_dims.empty() ? wide : sum(wide, value_dims, keepdim, wide.dtype());
  if (kept.empty()) return in_dtype(sum(entries.values, 0, false, wide.dtype()), input.dtype());
  Entries totals =
      Entries{rows_of(entries.coordinates, kept), entries.values, reduced_shape(input.sizes(), dims, keepdim)}
          .coalesced();
  totals.values = in_dtype(totals.values, input.dtype());
  return totals.build(kept.size() == 2 ? input.sparsity() : Sparsity::Coo);
}

Tensor typed_total(const Tensor& input, Ints dim, bool keepdim, std::optional<DType> dtype) {
  return total_over(converted(input, total_dtype(input, dtype)), DimSet::or_all(dim, input.dim()), keepdim);
}

Tensors sum_rule(Args args) {
  const Tensor& input = args[0].tensor();
  const DimSet dims = DimSet::or_all(args[1].ints(), input.dim());
  bool is_dense = !args[2].as<bool>();
  for (int64_t dim = 0; dim < sparse_parts(input).sparse_dim(); ++dim) is_dense = is_dense && dims.contains(dim);
  // As in PyTorch, a dense total gives its gradient to every place, stored or not.
  return is_dense ? call_as_primitive(sum, args, typed_total) : Rule<>(typed_total)(args);
}

Tensor total_to_size(const Tensor& input, Ints size) {
  check(broadcasts_to(size, input.sizes()), "the shape ", size, " does not broadcast to the ", input.sparsity(),
        " tensor's, ", input.sizes());
  const int64_t added = input.dim() - size.size();
  DimSet dims;
  for (int64_t dim = 0; dim < input.dim(); ++dim) {
    if (dim < added || size[dim - added] == 1) dims.insert(dim);
  }
  return as_result(reshape(to_dense(total_over(input, dims, true)), size));
}

/// The stored values and, if any place is not stored, one zero: all that a norm or `any` of the whole tensor needs.
Tensor over_all_values(const Op& op, Args args) {
  const Tensor& input = args[0].tensor();
  if (!args[op.schema().find("dim")].is_none() || args[op.schema().find("keepdim")].as<bool>())
    refuse_sparse(text(op.name(), " with dim or keepdim"), input.sparsity());
  const Tensor stored = flatten(stored_values(coalesced(input)));
  const Tensor values = zeros(Ints{std::min(stored.numel() + 1, input.numel())}, input.dtype());
  copy.in_place(narrow(values, 0, 0, stored.numel()), stored);
  Values changed(args);
  changed[0] = values;
  return call(op, changed)[0];
}

template <bool TakesLog>
Tensor softmax_of_stored(const Tensor& input, int64_t dim, std::optional<DType> dtype) {
  check<ErrorKind::NotImplemented>(input.is_sparse(), "expected a sparse tensor, but got the layout strided");
  const Tensor sparse = coalesced(converted(input, dtype.value_or(input.dtype())));
  check_floating_input(sparse);
  dim = wrap_dim(dim, input.dim());
  const Entries entries = Entries::of(sparse);
  if (dim >= entries.sparse_dim()) {
    const Tensor slices = input.dim() == 0 ? unsqueeze(entries.values, 1) : entries.values;
    const Tensor result = (TakesLog ? log_softmax : softmax)(slices, dim - entries.sparse_dim() + 1);
    return with_values(sparse, reshape(result, entries.values.sizes()));
  }
  zero.in_place(select(entries.coordinates, 0, dim));
  const Groups lines(entries.positions());
  const Tensor values = widened(entries.values);
  Dims one_per_entry(values.dim(), 1);
  one_per_entry[0] = entries.count();
  const Tensor line_of_value = expand(view(lines.of_key, one_per_entry), values.sizes());
  const Tensor peaks =
      scatter_reduce(index_select(values.alias(), 0, lines.members), 0, line_of_value, values.alias(), "amax");
  const Tensor shifted = values - index_select(peaks, 0, lines.of_key);
  const Tensor powers = exp(shifted);
  const Tensor totals = index_select(lines.totals(powers), 0, lines.of_key);
  return with_values(sparse, in_dtype(TakesLog ? shifted - log(totals) : powers / totals, sparse.dtype()));
}

const Op sparse_sum{{
    .signature = "_sparse_sum(Tensor input, int[]? dim=None, dtype? dtype=None)",
    .traits = Internal,
    .composite =
        [](const Tensor& input, std::optional<Ints> dim, std::optional<DType> dtype) {
          check<ErrorKind::NotImplemented>(input.is_sparse(), "expected a sparse tensor, but got the layout strided");
          // PyTorch widens integers only for the total of everything.
          const DType type = dim ? dtype.value_or(input.dtype()) : total_dtype(input, dtype);
          return total_over(converted(input, type), tested_dims(dim, input.dim()), false);
        },
}};

const Op sparse_softmax{{
    .signature = "_sparse_softmax(Tensor input, int dim, dtype? dtype=None)",
    .traits = Internal,
    .composite = softmax_of_stored<false>,
}};

const Op sparse_log_softmax{{
    .signature = "_sparse_log_softmax(Tensor input, int dim, dtype? dtype=None)",
    .traits = Internal,
    .composite = softmax_of_stored<true>,
}};

const SparseFamily family([] {
  implement_sparse(permute, {.compute = permuted, .is_primitive = true});
  implement_sparse(transpose, {.compute = swapped, .is_primitive = true});
  implement_sparse(t, {.compute = matrix_transposed, .is_primitive = true});
  implement_sparse(index_select, {.compute = select_slices});
  implement_sparse(sum, {.compute = sum_rule});
  implement_sparse(sum_to_size, {.compute = total_to_size});
  implement_sparse("norm", {.compute_for = over_all_values});
  implement_sparse(any, {.compute_for = over_all_values});
  compose_sparse({"_sparse_sum", "_sparse_softmax", "_sparse_log_softmax"});
});

}  // namespace
}  // namespace rushlight::ops
