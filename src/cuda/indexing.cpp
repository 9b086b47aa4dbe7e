#include "ops/indexing.h"

#include "cuda/backend.h"
#include "cuda/convert.h"
#include "cuda/cumulative.h"
#include "cuda/dense.h"
#include "cuda/picking.h"
#include "ops/gather.h"
#include "ops/scatter_reductions.h"

namespace rushlight::cuda {
namespace {

using ops::Picking;

/// Column-major, so that each dimension's coordinates are a dense index. It waits for the device, to learn the shape.
Tensor find_nonzero(const Tensor& input) {
  const int64_t count = input.numel();
  const DenseInput flags(input, DType::Bool);
  const Scratch counts(checked_numel({count, sizeof(int64_t)}));
  int64_t rows = 0;
  if (count > 0) {
    sum_along_rows(counts.data(), flags.data(), DType::Bool, 1, count);
    copy_to_host(&rows, counts.data<int64_t>() + count - 1, sizeof(rows));
  }
  Tensor result =
      Tensor::empty_strided({rows, input.dim()}, {1, std::max<int64_t>(rows, 1)}, DType::Int64, input.device());
  if (result.numel() == 0) return result;
  const Dims shape{count};
  const Dims steps{1};
  Inputs inputs{Strided(flags.data(), shape, steps, DType::Bool), Strided(counts.data(), shape, steps, DType::Int64),
                Input::positions(shape, steps), Input::pointer(Opened::write(result).data(), DType::Int64),
                Input::integer(rows)};
  for (int64_t dim = input.dim() - 1; dim >= 0; --dim) inputs.push_back(Input::integer(input.size(dim)));
  for_each_element({"list_coordinates", "#include \"cuda/device/picking.cuh\""}, shape, {}, inputs);
  return result;
}

Tensors combine(const Launch& launch, Args args, const Picking& picking, const Tensor& values, Combining combining) {
  if (is_complex(values.dtype())) return through_cpu(launch, args);
  combine_with_picked(launch.op, launch.results[0], picking, values, combining);
  return {};
}

Ints sizes_of(const Launch& launch) { return launch.results[0].sizes(); }

// Sums are ordered, as PyTorch's are, because the gradients of indexing and of embeddings come this way.
Tensors index_put(const Launch& launch, const Tensor& /*input*/, TensorList indices, const Tensor& values,
                  bool accumulate, Args args) {
  const Picking picking = Picking::subscript(sizes_of(launch), ops::without_masks(indices, &find_nonzero));
  picking.check_takes(values.sizes());
  if (accumulate) return combine(launch, args, picking, values, {.is_ordered = true});
  write_picked(launch.op, launch.results[0], picking, values);
  return {};
}

void index_fill(const Launch& launch, const Tensor& /*input*/, int64_t dim, const Tensor& index, const Value& value) {
  const Tensor& out = launch.results[0];
  const Picking picking = Picking::slices(out.sizes(), dim, index, Picking::Bounds::Wrapping);
  if (!value.is_tensor()) return write_picked(launch.op, out, picking, value);
  const Tensor converted = Tensor::empty({}, out.dtype(), out.device());
  copy_elements(converted, value.tensor());
  write_picked(launch.op, out, picking, converted);
}

void scatter(const Launch& launch, const Tensor& /*input*/, int64_t dim, const Tensor& index, const Value& source) {
  write_picked(launch.op, launch.results[0], Picking::elements(sizes_of(launch), dim, index), source);
}

template <Combination How>
Tensors scatter_combining(const Launch& launch, const Tensor& /*input*/, int64_t dim, const Tensor& index,
                          const Tensor& src, Args args) {
  return combine(launch, args, Picking::elements(sizes_of(launch), dim, index), src, {How});
}

void implement_slices() {
  implement(ops::pick, [](const Launch& launch, const Tensor& input, TensorList indices) {
    read_picked(launch, input, Picking::subscript(input.sizes(), indices));
  });
  implement(ops::index_select, [](const Launch& launch, const Tensor& input, int64_t dim, const Tensor& index) {
    read_picked(launch, input, Picking::slices(input.sizes(), dim, index));
  });
  implement(ops::embedding, [](const Launch& launch, const Tensor& weight, const Tensor& indices) {
    read_picked(launch, weight, Picking::subscript(weight.sizes(), {indices}, Picking::Bounds::FromZero));
  });
  implement(ops::index_put, index_put);
  implement(ops::index_fill, index_fill);
  implement(ops::index_copy,
            [](const Launch& launch, const Tensor& /*input*/, int64_t dim, const Tensor& index, const Tensor& source) {
              write_picked(launch.op, launch.results[0], Picking::slices(sizes_of(launch), dim, index), source);
            });
  implement(ops::index_add, [](const Launch& launch, const Tensor& /*input*/, int64_t dim, const Tensor& index,
                               const Tensor& source, Scalar alpha, Args args) {
    return combine(launch, args, Picking::slices(sizes_of(launch), dim, index), source, {.factor = alpha});
  });
}

void implement_elements() {
  implement(ops::gather, [](const Launch& launch, const Tensor& input, int64_t dim, const Tensor& index) {
    read_picked(launch, input, Picking::elements(input.sizes(), dim, index));
  });
  implement(ops::scatter, scatter);
  implement(ops::scatter_value, scatter);
  implement(ops::scatter_add, scatter_combining<Combination::Sum>);
  implement(ops::scatter_prod, scatter_combining<Combination::Product>);
  implement(ops::scatter_amax, scatter_combining<Combination::Greatest>);
  implement(ops::scatter_amin, scatter_combining<Combination::Least>);
}

const KernelFamily family([] {
  implement_slices();
  implement_elements();
  implement(ops::nonzero, [](const Launch& /*launch*/, const Tensor& input) { return find_nonzero(input); });
});

}  // namespace
}  // namespace rushlight::cuda
