#include "cuda/sort.h"

#include "cuda/backend.h"
#include "cuda/convert.h"
#include "cuda/dense.h"
#include "cuda/device/sort.h"
#include "ops/ranking.h"
#include "ops/sort.h"

namespace rushlight::cuda {
namespace {

constexpr const char* kHeader = "cuda/device/sort.cuh";
// Short lines share a block of this many entries.
constexpr int64_t kSmallestTile = 256;

/// Fills `values` and `indices`, which have the input's rank, with the elements from rank `first` on.
void rank_lines(const Tensor& values, const Tensor& indices, const Tensor& input, int64_t dim, int64_t first,
                bool descending) {
  const int64_t length = input.size(dim);
  dim = wrap_dim(dim, input.dim());
  Dims line_starts(input.dim(), 0);
  Dims ranks(input.dim(), 0);
  for (int64_t d = input.dim() - 1, step = length; d >= 0; --d) {
    if (d != dim) line_starts[d] = std::exchange(step, step * input.size(d));
  }
  Dims strides(line_starts);
  if (input.dim() > 0) strides[dim] = ranks[dim] = 1;
  const DenseInput rows(input, input.dtype(), strides);
  const Ranking ranking =
      rank_rows(rows.data(), input.dtype(), input.numel() / length, length, first + values.size(dim), descending);
  const Ints shape = values.sizes();
  for_each_element({"take_ranked", "#include \"cuda/device/sort.cuh\""}, shape,
                   {as_bits(Opened::write(values)), Opened::write(indices)},
                   {Input::positions(shape, line_starts), Input::positions(shape, ranks),
                    Input::pointer(ranking.entries.data() + 2 * first * itemsize(ranking.dtype), ranking.dtype),
                    Input::pointer(rows.data(), bits_dtype(input.itemsize()))});
}

const KernelFamily family([] { ops::implement_ranking<rank_lines>(implement); });

}  // namespace

Ranking rank_rows(const void* elements, DType dtype, int64_t rows, int64_t length, int64_t kept, bool descending) {
  const DType bits = itemsize(dtype) <= 4 && length <= INT32_MAX ? DType::UInt32 : DType::UInt64;
  const int64_t bytes = checked_numel({rows, length, 2 * itemsize(bits)});
  Scratch sorted(bytes);
  SortParameters p{elements, sorted.data(), rows, length, threads_for(length, kSortTile), kept, descending};
  const int64_t tile = std::max(p.span, kSmallestTile);
  DeviceKernel(kHeader, "SortTiles", {dtype, bits})
      .launch({ceil_div(rows * round_up(length, p.span), tile)}, {tile / 2}, p);
  Scratch spare = p.span < length ? Scratch(bytes) : Scratch();
  for (; p.span < length; p.span *= 2) {
    p.from = sorted.data();
    p.to = spare.data();
    const int64_t threads = rows * ceil_div(length, 2 * p.span) * ceil_div(std::min(2 * p.span, kept), kMergeRun);
    DeviceKernel(kHeader, "MergeRuns", {bits}).launch({ceil_div(threads, kMergeThreads)}, {kMergeThreads}, p);
    std::swap(sorted, spare);
  }
  return {std::move(sorted), bits};
}

}  // namespace rushlight::cuda
