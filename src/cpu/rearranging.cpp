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

using ops::pad_stretches;
using ops::PadStretch;

// The bytes of a padded row from which copying it by itself pays.
constexpr int64_t kNarrowestRow = 32;
// And the bytes from which a call of `memcpy` does.
constexpr size_t kShortestCopy = 16;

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

/// For each row of a padded tensor's last `dims` dimensions, the offset of the row of `input` that it repeats.
Dims origins_of_rows(const Strided& input, int64_t dims, Ints amounts, std::string_view mode) {
  Dims origins{0};
  for (int64_t back = dims - 1; back > 0; --back) {
    const int64_t dim = input.sizes.size() - 1 - back;
    auto stretches = pad_stretches(input.sizes[dim], amounts[2 * back], amounts[2 * back + 1], mode);
    std::ranges::sort(stretches, {}, &PadStretch::start);
    Dims longer;
    for (const int64_t origin : origins) {
      for (const PadStretch& stretch : stretches) {
        for (int64_t i = 0; i < stretch.length; ++i)
          longer.push_back(origin + (stretch.origin + i * stretch.step) * input.strides[dim]);
      }
    }
    origins = std::move(longer);
  }
  return origins;
}

/// A border column touches a cache line in every row, so dense rows are each written whole.
void repeating_pad(const Tensor& out, const Tensor& input, Ints amounts, std::string_view mode) {
  const Access source = Access::read(input);
  const Access target = Access::write(out);
  const int64_t width = out.size(-1);
  const bool are_dense =
      source.strides() == contiguous_strides(input.sizes()) && target.strides() == contiguous_strides(out.sizes());
  if (!are_dense || width * out.itemsize() < kNarrowestRow || width > kGrain) {
    Copies::copy_stretches({out, target}, {input, source}, input.dim() - 1, amounts, mode);
    return;
  }
  const int64_t dims = amounts.size() / 2;
  const int64_t plane = product(input.sizes().from(input.dim() - dims));
  const Dims origins = origins_of_rows({input, source}, dims, amounts, mode);
  const auto stretches = pad_stretches(input.size(-1), amounts[0], amounts[1], mode);
  visit_bits(out.dtype(), [&]<class T>() {
    parallel_for(out.numel() / width, grain_for(width), [&](int64_t begin, int64_t end) {
      const T* first = reinterpret_cast<const T*>(source.data()) + begin / origins.size() * plane;
      T* to = reinterpret_cast<T*>(target.data()) + begin * width;
      for (int64_t row = begin, inner = begin % origins.size(); row < end; ++row, to += width) {
        for (const auto [start, length, origin, step] : stretches) {
          const T* from = first + origins[inner] + origin;
          if (step == 1 && length * sizeof(T) >= kShortestCopy) {
            std::memcpy(to + start, from, length * sizeof(T));
          } else {
            for (int64_t i = 0; i < length; ++i) to[start + i] = from[i * step];
          }
        }
        if (++inner < origins.size()) continue;
        inner = 0;
        first += plane;
      }
    });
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
