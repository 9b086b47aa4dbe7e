#include "ops/counting.h"

#include <algorithm>

#include "core/threads.h"
#include "cpu/backend.h"
#include "cpu/dense.h"

namespace rushlight::cpu {
namespace {

// A further table of counts has to be cleared and added, which pays if there are this many elements for each bin.
constexpr int64_t kElementsPerBin = 8;
constexpr int64_t kCountsPerCacheLine = 8;

void count_into(int64_t* counts, int64_t bin_count, List<int64_t> bins) {
  std::fill_n(counts, bin_count, 0);
  for (const int64_t bin : bins) {
    if (static_cast<uint64_t>(bin) < static_cast<uint64_t>(bin_count)) ++counts[bin];
  }
}

/// Each thread counts its share in a table of its own. The first one's is the result.
void count_bins(const Tensor& out, const Tensor& input, int64_t bin_count) {
  const DenseInput bins(input, DType::Int64);
  auto* totals = out.data<int64_t>();
  const int64_t length = input.numel();
  const int64_t shares =
      std::clamp<int64_t>(std::min(length / kGrain, length / kElementsPerBin / bin_count), 1, available_threads());
  // The gap keeps two threads from writing to one cache line.
  const int64_t spacing = bin_count + kCountsPerCacheLine;
  const Allocation tables = shares > 1 ? Allocation::of<int64_t>((shares - 1) * spacing) : Allocation();
  const auto table = [&](int64_t share) {
    return share == 0 ? totals : tables.data<int64_t>() + (share - 1) * spacing;
  };
  const int64_t each = ceil_div(length, shares);
  parallel_for(shares, 1, [&](int64_t begin, int64_t end) {
    for (int64_t share = begin; share < end; ++share)
      count_into(table(share), bin_count, {bins.data<int64_t>() + share * each, std::min(each, length - share * each)});
  });
  parallel_for(shares > 1 ? bin_count : 0, grain_for(shares), [&](int64_t begin, int64_t end) {
    for (int64_t share = 1; share < shares; ++share)
      std::transform(totals + begin, totals + end, table(share) + begin, totals + begin, std::plus());
  });
}

const KernelFamily family([] { implement(ops::count_bins, count_bins); });

}  // namespace
}  // namespace rushlight::cpu
