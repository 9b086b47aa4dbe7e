// Kernels that are a few strided copies, seen the right way.
#include "ops/rearranging.h"

#include <algorithm>
#include <cstring>

#include "core/threads.h"
#include "cpu/backend.h"
#include "cpu/convert.h"
#include "cpu/dense.h"
#include "ops/strided_copies.h"

namespace rushlight::cpu {
namespace {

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

/// Zeroes the columns from `first_cut` on, or those before it. The cut moves one to the right with each row.
void clear_beside(const Tensor& matrices, int64_t first_cut, bool keeps_left) {
  const DenseOutput dense(matrices, matrices.dtype(), Order::RowMajor, true);
  const int64_t rows = matrices.size(-2);
  const int64_t columns = matrices.size(-1);
  const int64_t lines = matrices.numel() / columns;
  const int64_t width = columns * matrices.itemsize();
  const auto clear = [&](int64_t line) {
    const int64_t cut = std::clamp<int64_t>(first_cut + line % rows, 0, columns) * matrices.itemsize();
    std::memset(dense.data<std::byte>() + line * width + (keeps_left ? cut : 0), 0, keeps_left ? width - cut : cut);
  };
  // A long row goes with a short one, so that threads get equal shares.
  parallel_for(ceil_div(lines, 2), grain_for(columns), [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) clear(line);
    for (int64_t line = std::max(lines - end, end); line < lines - begin; ++line) clear(line);
  });
  dense.finish();
}

template <bool IsLower>
void triangle(const Tensor& out, const Tensor& /*input*/, int64_t diagonal) {
  const int64_t last = out.dim() - 1;
  diagonal = std::clamp(diagonal, -out.size(-2), out.size(-1));
  if (out.stride(last) <= out.stride(last - 1)) return clear_beside(out, diagonal + (IsLower ? 1 : 0), IsLower);
  Dims sizes(out.sizes());
  Dims strides(out.strides());
  std::swap(sizes[last], sizes[last - 1]);
  std::swap(strides[last], strides[last - 1]);
  clear_beside(out.alias(sizes, strides, out.offset()), (IsLower ? 0 : 1) - diagonal, !IsLower);
}

using Copies = ops::StridedCopies<Strided, copy_elements, fill_elements>;

/// A border column touches a cache line in every row. So planes go a few at a time, and their borders are copied while
/// their insides are still in cache.
void repeating_pad(const Tensor& out, const Tensor& input, Ints amounts, std::string_view mode) {
  const Access source = Access::read(input);
  const Access target = Access::write(out);
  const int64_t dim = input.dim() - amounts.size() / 2 - 1;
  const int64_t channels = input.size(dim);
  const int64_t plane = product(out.sizes().from(dim + 1));
  const auto has_planes = [&](Ints strides) { return strides[dim] >= std::ranges::max(strides.from(dim + 1)); };
  if (plane > kGrain || !has_planes(source.strides()) || !has_planes(target.strides())) {
    Copies::copy_stretches({out, target}, {input, source}, input.dim() - 1, amounts, mode);
    return;
  }
  // Whole images, if they are small.
  const int64_t split = dim > 0 && channels * plane <= kGrain ? 0 : dim;
  const int64_t at_once = kGrain / product(out.sizes().from(split + 1));
  const int64_t parts = ceil_div(input.size(split), at_once);
  parallel_for(product(input.sizes().first(split)) * parts, 1, [&](int64_t begin, int64_t end) {
    Dims to_sizes(out.sizes().from(split));
    Dims from_sizes(input.sizes().from(split));
    for (int64_t item = begin; item < end; ++item) {
      const int64_t first = item % parts * at_once;
      to_sizes[0] = from_sizes[0] = std::min(at_once, input.size(split) - first);
      const auto part_of = [&](const Access& access, Ints sizes) -> Strided {
        const int64_t offset = item / parts * access.strides()[0] + first * access.strides()[split];
        return {access.data() + offset * out.itemsize(), sizes, access.strides().from(split), out.dtype()};
      };
      Copies::copy_stretches(part_of(target, to_sizes), part_of(source, from_sizes), to_sizes.size() - 1, amounts,
                             mode);
    }
  });
}

const KernelFamily family([] {
  Copies::implement_all(implement);
  implement(ops::repeating_pad, repeating_pad);
  implement(ops::repeat_positions, repeat_positions);
  implement(ops::tril, triangle<true>);
  implement(ops::triu, triangle<false>);
});

}  // namespace
}  // namespace rushlight::cpu
