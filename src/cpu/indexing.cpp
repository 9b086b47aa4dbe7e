#include "ops/indexing.h"

#include <algorithm>
#include <numeric>

#include "core/threads.h"
#include "cpu/backend.h"
#include "cpu/convert.h"
#include "cpu/dense.h"
#include "cpu/picking.h"
#include "ops/gather.h"
#include "ops/scatter_reductions.h"

namespace rushlight::cpu {
namespace {

using ops::Picking;

// Flags are searched in blocks of this many, whose positions fit the first-level cache.
constexpr int64_t kSearchBlock = 2048;

/// Writes the coordinates of `count` rising flat positions to the columns that start at `out`, `rows` apart.
void write_coordinates(int64_t* out, int64_t rows, Ints sizes, const int64_t* positions, int64_t count) {
  const int64_t last = sizes.size() - 1;
  for (int64_t i = 0; i < count;) {
    // Only the first position of each innermost row needs divisions.
    int64_t outer = positions[i] / sizes[last];
    const int64_t row_start = outer * sizes[last];
    const int64_t first = i;
    for (; i < count && positions[i] - row_start < sizes[last]; ++i) out[last * rows + i] = positions[i] - row_start;
    for (int64_t dim = last - 1; dim >= 0; --dim) {
      std::fill(out + dim * rows + first, out + dim * rows + i, dim > 0 ? outer % sizes[dim] : outer);
      outer /= sizes[dim];
    }
  }
}

/// Column-major, so that each dimension's coordinates are a dense index.
Tensor find_nonzero(const Tensor& input) {
  const DenseInput dense(input, DType::Bool);
  const auto* flags = dense.data<uint8_t>();
  const int64_t blocks = ceil_div(input.numel(), kSearchBlock);
  const auto end_of = [&](int64_t block) { return std::min((block + 1) * kSearchBlock, input.numel()); };
  Dims starts(blocks + 1, 0);
  parallel_for(blocks, grain_for(kSearchBlock / 4), [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      int32_t count = 0;
      for (int64_t i = block * kSearchBlock, stop = end_of(block); i < stop; ++i) count += flags[i] != 0 ? 1 : 0;
      starts[block + 1] = count;
    }
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());

  const int64_t rows = starts.back();
  Tensor result = Tensor::empty_strided({rows, input.dim()}, {1, std::max<int64_t>(rows, 1)}, DType::Int64);
  if (result.numel() == 0) return result;
  parallel_for(blocks, grain_for(kSearchBlock), [&, out = result.data<int64_t>()](int64_t begin, int64_t end) {
    std::array<int64_t, kSearchBlock> positions;
    for (int64_t block = begin; block < end; ++block) {
      const int64_t expected = starts[block + 1] - starts[block];
      if (expected == 0) continue;
      int64_t count = 0;
      for (int64_t i = block * kSearchBlock, stop = end_of(block); i < stop; ++i) {
        positions[count] = i;
        count += flags[i] != 0 ? 1 : 0;
      }
      check(count == expected, "another thread changed the tensor while its non-zero elements were being listed");
      write_coordinates(out + starts[block], rows, input.sizes(), positions.data(), count);
    }
  });
  return result;
}

void index_put(const Tensor& out, const Tensor& /*input*/, TensorList indices, const Tensor& values, bool accumulate) {
  const Picking picking = Picking::subscript(out.sizes(), ops::without_masks(indices, &find_nonzero));
  picking.check_takes(values.sizes());
  if (accumulate) {
    add_to_picked(out, picking, values);
  } else {
    write_picked(out, picking, values);
  }
}

void index_fill(const Tensor& out, const Tensor& /*input*/, int64_t dim, const Tensor& index, const Value& value) {
  write_picked(out, Picking::slices(out.sizes(), dim, index, Picking::Bounds::Wrapping),
               Tensor::from_scalar(value.is_tensor() ? value.tensor().item() : value.scalar(), out.dtype()));
}

void put(const Tensor& out, const Tensor& /*input*/, const Tensor& index, const Tensor& source, bool accumulate) {
  const auto as_vector = [](const Tensor& tensor) {
    if (tensor.is_contiguous()) return tensor.alias({tensor.numel()}, {1}, tensor.offset());
    Tensor vector = Tensor::empty({tensor.numel()}, tensor.dtype());
    copy_elements(vector.alias(tensor.sizes(), contiguous_strides(tensor.sizes()), 0), tensor);
    return vector;
  };
  const Tensor target = as_vector(out);
  index_put(target, target, {as_vector(index)}, as_vector(source), accumulate);
  if (!out.is_contiguous()) copy_elements(out, target.alias(out.sizes(), contiguous_strides(out.sizes()), 0));
}

template <Combination How>
void scatter_combining(const Tensor& out, const Tensor& /*input*/, int64_t dim, const Tensor& index,
                       const Tensor& src) {
  combine_with_picked(out, Picking::elements(out.sizes(), dim, index), src, How);
}

void implement_slices() {
  implement(ops::pick, [](const Tensor& out, const Tensor& input, TensorList indices) {
    read_picked(out, input, Picking::subscript(input.sizes(), indices));
  });
  implement(ops::index_select, [](const Tensor& out, const Tensor& input, int64_t dim, const Tensor& index) {
    read_picked(out, input, Picking::slices(input.sizes(), dim, index));
  });
  implement(ops::embedding, [](const Tensor& out, const Tensor& weight, const Tensor& indices) {
    read_picked(out, weight, Picking::subscript(weight.sizes(), {indices}, Picking::Bounds::FromZero));
  });
  implement(ops::index_put, index_put);
  implement(ops::index_fill, index_fill);
  implement(ops::index_copy,
            [](const Tensor& out, const Tensor& /*input*/, int64_t dim, const Tensor& index, const Tensor& source) {
              write_picked(out, Picking::slices(out.sizes(), dim, index), source);
            });
  implement(ops::index_add,
            [](const Tensor& out, const Tensor& /*input*/, int64_t dim, const Tensor& index, const Tensor& source,
               Scalar alpha) { add_to_picked(out, Picking::slices(out.sizes(), dim, index), source, alpha); });
}

void implement_elements() {
  implement(ops::gather, [](const Tensor& out, const Tensor& input, int64_t dim, const Tensor& index) {
    read_picked(out, input, Picking::elements(input.sizes(), dim, index));
  });
  implement(ops::scatter,
            [](const Tensor& out, const Tensor& input, int64_t dim, const Tensor& index, const Tensor& src) {
              write_picked(out, Picking::elements(out.sizes(), dim, index), src, !out.is(input));
            });
  implement(ops::scatter_value,
            [](const Tensor& out, const Tensor& input, int64_t dim, const Tensor& index, Scalar value) {
              write_picked(out, Picking::elements(out.sizes(), dim, index), Tensor::from_scalar(value, out.dtype()),
                           !out.is(input));
            });
  implement(ops::scatter_add,
            [](const Tensor& out, const Tensor& input, int64_t dim, const Tensor& index, const Tensor& src) {
              add_to_picked(out, Picking::elements(out.sizes(), dim, index), src, 1, !out.is(input));
            });
  implement(ops::scatter_prod, scatter_combining<Combination::Product>);
  implement(ops::scatter_amax, scatter_combining<Combination::Greatest>);
  implement(ops::scatter_amin, scatter_combining<Combination::Least>);
  implement(ops::put, put);
}

const KernelFamily family([] {
  implement_slices();
  implement_elements();
  implement(ops::nonzero, [](const Launch& /*launch*/, const Tensor& input) { return find_nonzero(input); });
});

}  // namespace
}  // namespace rushlight::cpu
