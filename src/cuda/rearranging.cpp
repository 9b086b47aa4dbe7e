// Kernels that are a few strided copies, seen the right way.
#include "ops/rearranging.h"

#include <algorithm>

#include "cuda/backend.h"
#include "cuda/convert.h"
#include "ops/diagonals.h"
#include "ops/padding.h"
#include "ops/reshape.h"
#include "ops/shuffles.h"
#include "ops/strided.h"

namespace rushlight::cuda {
namespace {

constexpr DeviceFunction kKeepUpTo{
    "keep_up_to",
    "template <class T> void keep_up_to(T& y, T x, int64_t place, int64_t last) { y = place <= last ? x : T(); }"};

void flip(const Tensor& out, const Tensor& input, Ints dims) {
  const DimSet flipped(dims, input.dim());
  const Opened source = Opened::read(input);
  const std::byte* first = source.data();
  Dims strides(source.strides());
  for (int64_t dim = 0; dim < input.dim(); ++dim) {
    if (!flipped.contains(dim)) continue;
    first += (input.sizes()[dim] - 1) * strides[dim] * input.itemsize();
    strides[dim] = -strides[dim];
  }
  copy_strided(out.sizes(), Opened::write(out), {first, input.sizes(), strides, input.dtype()});
}

void repeat(const Tensor& out, const Tensor& input, Ints repeats) {
  const Opened source = Opened::read(input);
  const Dims shape = ops::copies_and_sizes(input.sizes(), repeats);
  Dims strides(shape.size() - 2 * input.dim(), 0);
  for (const int64_t stride : source.strides()) strides.extend({0, stride});
  const Tensor copies = out.alias(shape, contiguous_strides(shape), 0);
  copy_strided(shape, Opened::write(copies), {source.data(), shape, strides, input.dtype()});
}

void regroup(const Tensor& result, const Tensor& input, int64_t /*arrangement*/, Ints factors, Ints order) {
  const Opened in = Opened::read(input);
  const Opened out = Opened::write(result);
  const Dims shape = ops::permuted(factors, order);
  const Dims from = ops::permuted(ops::split_strides(input.sizes(), in.strides(), factors), order);
  const Dims to = ops::split_strides(result.sizes(), out.strides(), shape);
  copy_strided(shape, {out.data(), shape, to, result.dtype()}, {in.data(), shape, from, input.dtype()});
}

void constant_pad(const Tensor& out, const Tensor& input, Ints amounts, Scalar value) {
  fill_elements(out, value);
  Dims sizes(input.sizes());
  int64_t in_out = out.offset();
  int64_t in_input = input.offset();
  for (int64_t i = 0, dim = input.dim() - 1; i < amounts.size(); i += 2, --dim) {
    const int64_t before = std::max<int64_t>(amounts[i], 0);
    sizes[dim] = out.size(dim) - before - std::max<int64_t>(amounts[i + 1], 0);
    if (sizes[dim] <= 0) return;
    in_out += before * out.stride(dim);
    in_input += (before - amounts[i]) * input.stride(dim);
  }
  copy_elements(out.alias(sizes, out.strides(), in_out), input.alias(sizes, input.strides(), in_input));
}

/// Copies each combination of the stretches of the dimensions that `amounts` pads, from `dim` backward.
void copy_stretches(const Strided& to, const Strided& from, int64_t dim, Ints amounts, std::string_view mode) {
  if (amounts.empty()) return copy_strided(to.sizes, to, from);
  const int64_t unit = itemsize(to.dtype);
  Dims to_sizes(to.sizes);
  Dims from_sizes(from.sizes);
  Dims from_strides(from.strides);
  for (const ops::PadStretch& stretch : ops::pad_stretches(from.sizes[dim], amounts[0], amounts[1], mode)) {
    to_sizes[dim] = from_sizes[dim] = stretch.length;
    from_strides[dim] = stretch.step * from.strides[dim];
    copy_stretches({to.data + stretch.start * to.strides[dim] * unit, to_sizes, to.strides, to.dtype},
                   {from.data + stretch.origin * from.strides[dim] * unit, from_sizes, from_strides, from.dtype},
                   dim - 1, amounts.from(2), mode);
  }
}

void repeating_pad(const Tensor& out, const Tensor& input, Ints amounts, std::string_view mode) {
  const Opened source = Opened::read(input);
  copy_stretches(Opened::write(out), source, input.dim() - 1, amounts, mode);
}

template <bool IsLower>
void triangle(const Tensor& out, const Tensor& input, int64_t diagonal) {
  const int64_t sign = IsLower ? 1 : -1;
  const int64_t limit = sign * std::clamp(diagonal, -out.size(-2), out.size(-1));
  const Opened source = Opened::read(input);
  for_each_element(kKeepUpTo, out.sizes(), {as_bits(Opened::write(out))},
                   {as_bits(source), Input::positions(out.sizes().last(2), {-sign, sign}), Input::integer(limit)});
}

void fill_diagonal(const Tensor& out, const Tensor& /*input*/, Scalar value, bool wrap) {
  const int64_t rows = out.size(0);
  const int64_t columns = out.size(1);
  int64_t step = 0;
  for (const int64_t stride : out.strides()) step += stride;
  for (int64_t row = 0; row < (wrap ? rows : 1); row += columns + 1)
    fill_elements(out.alias({std::min(rows - row, columns)}, {step}, out.offset() + row * out.stride(0)), value);
}

Tensors strided_add(const Launch& launch, const Tensor& input, int64_t /*length*/, Ints stride, int64_t offset,
                    Args args) {
  if (input.numel() > 0 && may_overlap_itself(input.sizes(), stride)) return through_cpu(launch, args);
  const Tensor& out = launch.results[0];
  fill_elements(out, 0);
  if (input.numel() > 0) copy_elements(out.alias(input.sizes(), stride, offset), input);
  return {};
}

const KernelFamily family([] {
  implement(ops::reshaped_copy, [](const Tensor& out, const Tensor& input) {
    copy_elements(out.alias(input.sizes(), contiguous_strides(input.sizes()), 0), input);
  });
  implement(ops::flip, flip);
  implement(ops::repeat, repeat);
  implement(ops::regroup, regroup);
  implement(ops::constant_pad, constant_pad);
  implement(ops::repeating_pad, repeating_pad);
  implement(ops::tril, triangle<true>);
  implement(ops::triu, triangle<false>);
  implement(ops::fill_diagonal, fill_diagonal);
  implement(ops::strided_add, strided_add);
});

}  // namespace
}  // namespace rushlight::cuda
