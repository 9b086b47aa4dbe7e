// Kernels that are a few strided copies, seen the right way, and so are the same on every device.
#pragma once

#include <algorithm>

#include "core/access.h"
#include "ops/diagonals.h"
#include "ops/padding.h"
#include "ops/rearranging.h"
#include "ops/reshape.h"

namespace rushlight::ops {

/// `Copy` and `Fill` work on one device, and `Strided` is its description of elements. The results are on that device.
template <class Strided, void (*Copy)(const Strided& to, const Strided& from), void (*Fill)(const Tensor&, Scalar)>
class StridedCopies {
 public:
  static void implement_all(void (*implement)(const Op&, Kernel)) {
    implement(ops::reshaped_copy, reshaped_copy);
    implement(ops::flip, flip);
    implement(ops::repeat, repeat);
    implement(ops::constant_pad, constant_pad);
    implement(ops::repeating_pad, repeating_pad);
    implement(ops::fill_diagonal, fill_diagonal);
  }

  /// Copies each combination of the stretches of the dimensions that `amounts` pads, from `dim` backward.
  static void copy_stretches(const Strided& to, const Strided& from, int64_t dim, Ints amounts, std::string_view mode) {
    if (amounts.empty()) return Copy(to, from);
    const int64_t unit = itemsize(to.dtype);
    Dims to_sizes(to.sizes);
    Dims from_sizes(from.sizes);
    Dims from_strides(from.strides);
    for (const PadStretch& stretch : pad_stretches(from.sizes[dim], amounts[0], amounts[1], mode)) {
      to_sizes[dim] = from_sizes[dim] = stretch.length;
      from_strides[dim] = stretch.step * from.strides[dim];
      copy_stretches({to.data + stretch.start * to.strides[dim] * unit, to_sizes, to.strides, to.dtype},
                     {from.data + stretch.origin * from.strides[dim] * unit, from_sizes, from_strides, from.dtype},
                     dim - 1, amounts.from(2), mode);
    }
  }

 private:
  static Access open(const Tensor& tensor, bool for_writing) {
    if (tensor.device().type != DeviceType::CPU) return Access::on_device(tensor, for_writing);
    return for_writing ? Access::write(tensor) : Access::read(tensor);
  }

  static void copy(const Tensor& to, const Tensor& from) {
    const Access source = open(from, false);
    Copy({to, open(to, true)}, {from, source});
  }

  static void reshaped_copy(const Tensor& out, const Tensor& input) {
    copy(out.alias(input.sizes(), contiguous_strides(input.sizes()), 0), input);
  }

  static void flip(const Tensor& out, const Tensor& input, Ints dims) {
    const DimSet flipped(dims, input.dim());
    const Access source = open(input, false);
    const std::byte* first = source.data();
    Dims strides(source.strides());
    for (int64_t dim = 0; dim < input.dim(); ++dim) {
      if (!flipped.contains(dim)) continue;
      first += (input.sizes()[dim] - 1) * strides[dim] * input.itemsize();
      strides[dim] = -strides[dim];
    }
    Copy({out, open(out, true)}, {first, input.sizes(), strides, input.dtype()});
  }

  static void repeat(const Tensor& out, const Tensor& input, Ints repeats) {
    const Access source = open(input, false);
    const Dims shape = copies_and_sizes(input.sizes(), repeats);
    Dims strides(shape.size() - 2 * input.dim(), 0);
    for (const int64_t stride : source.strides()) strides.extend({0, stride});
    Copy({open(out, true).data(), shape, contiguous_strides(shape), out.dtype()},
         {source.data(), shape, strides, input.dtype()});
  }

  static Tensor narrowed(const Tensor& tensor, int64_t dim, int64_t start, int64_t length) {
    Dims sizes(tensor.sizes());
    sizes[dim] = length;
    return tensor.alias(sizes, tensor.strides(), tensor.offset() + start * tensor.strides()[dim]);
  }

  static void constant_pad(const Tensor& out, const Tensor& input, Ints amounts, Scalar value) {
    Tensor inside = out;
    Tensor kept = input;
    for (int64_t i = amounts.size() - 2, dim = input.dim() - amounts.size() / 2; i >= 0; i -= 2, ++dim) {
      const int64_t before = std::max<int64_t>(amounts[i], 0);
      const int64_t after = std::max<int64_t>(amounts[i + 1], 0);
      const int64_t length = out.size(dim) - before - after;
      if (before > 0) Fill(narrowed(inside, dim, 0, before), value);
      if (after > 0) Fill(narrowed(inside, dim, before + length, after), value);
      if (length == 0) return;
      inside = narrowed(inside, dim, before, length);
      kept = narrowed(kept, dim, before - amounts[i], length);
    }
    copy(inside, kept);
  }

  static void repeating_pad(const Tensor& out, const Tensor& input, Ints amounts, std::string_view mode) {
    const Access source = open(input, false);
    copy_stretches({out, open(out, true)}, {input, source}, input.dim() - 1, amounts, mode);
  }

  static void fill_diagonal(const Tensor& out, const Tensor& /*input*/, Scalar value, bool wrap) {
    const int64_t rows = out.size(0);
    const int64_t columns = out.size(1);
    int64_t step = 0;
    for (const int64_t stride : out.strides()) step += stride;
    for (int64_t row = 0; row < (wrap ? rows : 1); row += columns + 1)
      Fill(out.alias({std::min(rows - row, columns)}, {step}, out.offset() + row * out.stride(0)), value);
  }
};

}  // namespace rushlight::ops
