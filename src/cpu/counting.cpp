#include "ops/counting.h"

#include <algorithm>
#include <functional>

#include "core/threads.h"
#include "cpu/backend.h"
#include "cpu/dense.h"

namespace rushlight::cpu {
namespace {

// A further table has to be cleared and added, which costs little if there are this many entries for each bin.
constexpr int64_t kEntriesPerBin = 32;
constexpr int64_t kMostTables = 64;
// Keeps two threads from writing to one cache line.
constexpr int64_t kGap = 8;

/// Each share of the entries has a table of its own, and the first one's is the result. The shares do not depend on
/// the threads, so neither do the sums.
template <class Total, class Weight>
void tally(const Tensor& out, const Tensor& input, const Weight& weight_of) {
  const DenseInput bins(input, DType::Int64);
  auto* totals = out.data<Total>();
  const int64_t length = input.numel();
  const int64_t count = out.numel();
  const int64_t shares =
      std::clamp<int64_t>(std::min(length / kGrain, length / kEntriesPerBin / count), 1, kMostTables);
  const Allocation tables = shares > 1 ? Allocation::of<Total>((shares - 1) * (count + kGap)) : Allocation();
  const auto table = [&](int64_t share) {
    return share == 0 ? totals : tables.data<Total>() + (share - 1) * (count + kGap);
  };
  const int64_t each = ceil_div(length, shares);
  parallel_for(shares, 1, [&](int64_t begin, int64_t end) {
    const auto* entries = bins.data<int64_t>();
    const auto limit = static_cast<uint64_t>(count);
    for (int64_t share = begin; share < end; ++share) {
      Total* sums = table(share);
      std::fill_n(sums, limit, Total{0});
      for (int64_t i = share * each, stop = std::min(i + each, length); i < stop; ++i) {
        if (const auto bin = static_cast<uint64_t>(entries[i]); bin < limit) sums[bin] += weight_of(i);
      }
    }
  });
  parallel_for(shares > 1 ? count : 0, grain_for(shares), [&](int64_t begin, int64_t end) {
    for (int64_t share = 1; share < shares; ++share)
      std::transform(totals + begin, totals + end, table(share) + begin, totals + begin, std::plus());
  });
}

const KernelFamily family([] {
  implement(ops::tally, [](const Tensor& out, const Tensor& bins, int64_t /*count*/, const Tensor& weights) {
    if (!weights.defined()) return tally<int64_t>(out, bins, [](int64_t /*i*/) { return 1; });
    visit_floating(is_floating(weights.dtype()) ? weights.dtype() : DType::Float64, [&]<class T>() {
      const DenseInput dense(weights, dtype_of<T>);
      tally<double>(out, bins, [terms = dense.data<T>()](int64_t i) { return terms[i]; });
    });
  });
});

}  // namespace
}  // namespace rushlight::cpu
