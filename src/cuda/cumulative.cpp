#include "cuda/cumulative.h"

#include "cuda/backend.h"
#include "cuda/dense.h"
#include "cuda/device/cumulative.h"
#include "cuda/device/walk.h"
#include "ops/cumulative.h"

namespace rushlight::cuda {
namespace {

// With fewer threads than this, lines are cut into segments,
constexpr int64_t kThreadsToFill = int64_t{1} << 17;
// of at least this many turns, since that reads everything twice.
constexpr int64_t kFewestTurns = 16;
// Each thread of a team adds up at most this many totals of earlier segments.
constexpr int64_t kMostTotalsForAThread = 128;

void scan(const char* fold, DType in, DType out, ScanParameters p) {
  const DeviceKernel kernel("cuda/device/cumulative.cuh", "Scan", {fold, in, out});
  const int64_t team = p.inner > 1 ? 1 : threads_for(ceil_div(p.length, kScanRun), kWarpThreads);
  const int64_t turn = team * kScanRun;
  const int64_t most =
      std::min({kThreadsToFill / (p.lines * team), p.length / (turn * kFewestTurns), team * kMostTotalsForAThread});
  p.segment_length = round_up(ceil_div(p.length, std::max<int64_t>(most, 1)), turn);
  const int64_t segments = ceil_div(p.length, p.segment_length);
  const DeviceKernel::Extent block{team, std::max(threads_for(p.lines, kScanThreads / team), kWarpThreads / team)};
  const Scratch totals = segments > 1 ? Scratch(segments * p.lines * kTotalBytes) : Scratch();
  p.totals = totals.data();
  for (const bool only_totals : {true, false}) {
    p.only_totals = only_totals;
    kernel.launch({ceil_div(p.lines, block.y), segments - (only_totals ? 1 : 0)}, block, p);
  }
}

void scan_tensor(const char* fold, TensorList results, const Tensor& input, int64_t dim, bool from_end = false) {
  const Tensor& out = results[0];
  const DenseInput values(input, input.dtype());
  const DenseOutput totals(out, out.dtype());
  const DenseOutput indices(results.size() > 1 ? results[1] : Tensor(), DType::Int64);
  const int64_t length = out.size(dim);
  const int64_t inner = out.dim() > 0 ? product(out.sizes().from(wrap_dim(dim, out.dim()) + 1)) : 1;
  scan(fold, input.dtype(), out.dtype(),
       {.in = values.data(),
        .out = totals.data(),
        .indices = indices.data<int64_t>(),
        .lines = out.numel() / length,
        .length = length,
        .inner = inner,
        .from_end = from_end});
  totals.finish();
  indices.finish();
}

/// Floats add up in double, so that the way in which a line is cut hardly shows.
DType total_dtype(DType dtype) { return is_floating(dtype) ? DType::Float64 : DType::Int64; }

const char* fold_for(const char* name, const Launch& launch) {
  return specialization(name, {total_dtype(launch.results[0].dtype())});
}

template <bool IsGreatest>
void running_extreme(const Launch& launch, const Tensor& input, int64_t dim) {
  scan_tensor(specialization("PlacedExtreme", {compute_dtype(input.dtype()), IsGreatest, true}), launch.results, input,
              dim);
}

const KernelFamily family([] {
  implement(ops::running_sum, [](const Launch& launch, const Tensor& input, int64_t dim, bool from_end) {
    scan_tensor(fold_for("Sum", launch), launch.results, input, dim, from_end);
  });
  implement(ops::running_product, [](const Launch& launch, const Tensor& input, int64_t dim) {
    scan_tensor(fold_for("Product", launch), launch.results, input, dim);
  });
  implement(ops::logcumsumexp, [](const Launch& launch, const Tensor& input, int64_t dim) {
    scan_tensor("LogSumExp", launch.results, input, dim);
  });
  implement(ops::cummax, running_extreme<true>);
  implement(ops::cummin, running_extreme<false>);
});

}  // namespace

void sum_along_rows(void* sums, const void* elements, DType dtype, int64_t rows, int64_t length) {
  const DType total = total_dtype(dtype);
  scan(specialization("Sum", {total}), dtype, total,
       {.in = elements, .out = sums, .lines = rows, .length = length, .inner = 1});
}

}  // namespace rushlight::cuda
