// Kernels that are one strided copy, seen the right way.
#include "ops/rearranging.h"

#include <algorithm>

#include "cpu/backend.h"
#include "cpu/convert.h"
#include "cpu/dense.h"
#include "ops/padding.h"

namespace rushlight::cpu {
namespace {

void flip(const Tensor& out, const Tensor& input, Ints dims) {
  const DimSet flipped(dims, input.dim());
  const Access source = Access::read(input);
  const std::byte* first = source.data();
  Dims strides(source.strides());
  for (int64_t dim = 0; dim < input.dim(); ++dim) {
    if (!flipped.contains(dim)) continue;
    first += (input.sizes()[dim] - 1) * strides[dim] * input.itemsize();
    strides[dim] = -strides[dim];
  }
  copy_elements({out, Access::write(out)}, {first, input.sizes(), strides, input.dtype()});
}

void repeat(const Tensor& out, const Tensor& input, Ints repeats) {
  const Access source = Access::read(input);
  const Dims shape = ops::copies_and_sizes(input.sizes(), repeats);
  Dims strides(shape.size() - 2 * input.dim(), 0);
  for (const int64_t stride : source.strides()) strides.extend({0, stride});
  copy_elements({out.data(), shape, contiguous_strides(shape), out.dtype()},
                {source.data(), shape, strides, input.dtype()});
}

Tensor repeat_positions(const Launch& /*launch*/, const Tensor& repeats, std::optional<int64_t> output_size) {
  // A copy, so that the counts cannot change between sizing the result and filling it.
  const Tensor own = Tensor::empty(repeats.sizes(), DType::Int64);
  copy_elements(own, repeats);
  const Ints counts(own.data<int64_t>(), own.numel());
  int64_t total = 0;
  for (const int64_t count : counts) {
    check(count >= 0, "the number of repeats cannot be negative, but got ", count);
    check(!__builtin_add_overflow(total, count, &total), "the sum of the repeats overflows 64 bits");
  }
  if (output_size) check(*output_size == total, "output_size is ", *output_size, ", but the repeats sum to ", total);
  Tensor result = Tensor::empty({total}, repeats.dtype());
  const DenseOutput positions(result, DType::Int64);
  auto* next = positions.data<int64_t>();
  for (int64_t i = 0; i < counts.size(); ++i) next = std::fill_n(next, counts[i], i);
  positions.finish();
  return result;
}

Tensor narrowed(const Tensor& tensor, int64_t dim, int64_t start, int64_t length) {
  Dims sizes(tensor.sizes());
  sizes[dim] = length;
  return tensor.alias(sizes, tensor.strides(), tensor.offset() + start * tensor.strides()[dim]);
}

void constant_pad(const Tensor& out, const Tensor& input, Ints amounts, Scalar value) {
  Tensor inside = out;
  Tensor kept = input;
  for (int64_t i = amounts.size() - 2, dim = input.dim() - amounts.size() / 2; i >= 0; i -= 2, ++dim) {
    const int64_t before = std::max<int64_t>(amounts[i], 0);
    const int64_t after = std::max<int64_t>(amounts[i + 1], 0);
    const int64_t length = out.size(dim) - before - after;
    if (before > 0) fill_elements(narrowed(inside, dim, 0, before), value);
    if (after > 0) fill_elements(narrowed(inside, dim, before + length, after), value);
    if (length == 0) return;
    inside = narrowed(inside, dim, before, length);
    kept = narrowed(kept, dim, before - amounts[i], length);
  }
  copy_elements(inside, kept);
}

const KernelFamily family([] {
  implement(ops::flip, flip);
  implement(ops::repeat, repeat);
  implement(ops::repeat_positions, repeat_positions);
  implement(ops::constant_pad, constant_pad);
});

}  // namespace
}  // namespace rushlight::cpu
