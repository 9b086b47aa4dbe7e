#include "cpu/recurrent/schedule.h"

#include "core/threads.h"
#include "cpu/recurrent/step_weight.h"

namespace rushlight::cpu {
namespace {

// A thread with sequences of its own reads the whole recurrent weight at each step. That is cheap if the weight stays
// in its L2 cache, or if it has enough rows to hide the reading. Measured on two Zen 3 cores.
constexpr int64_t kCachedWeightBytes = 320 << 10;
constexpr int64_t kRowsThatHideReading = 12;
// Multiply-adds for each thread: in all, to repay waking it, and in each step, to outweigh the cache lines that it
// shares with its neighbours.
constexpr int64_t kWorkForAThread = 1 << 17;
constexpr int64_t kWorkForAStep = 1 << 13;

}  // namespace

Schedule::Schedule(const ops::RecurrentLayer& layer)
    : batch_sizes_(layer.batch_sizes),
      starts_{0},
      reverse_(layer.reverse),
      weights_(layer.weight_hh.numel()),
      weight_bytes_(weights_ * itemsize(compute_dtype(layer.input.dtype()))) {
  for (const int64_t size : batch_sizes_) starts_.push_back(starts_.back() + size);
}

int64_t Schedule::sharing_threads() const {
  const int64_t threads = available_threads();
  const int64_t rows = starts_.back();
  const int64_t average_batch = rows / steps();
  if (weight_bytes_ > kCachedWeightBytes) return average_batch >= threads * kRowsThatHideReading ? threads : 1;
  return std::min(
      {threads, average_batch, rows * weights_ / kWorkForAThread, average_batch * weights_ / kWorkForAStep});
}

/// The fewest leading sequences that have this many rows between them.
int64_t Schedule::sequences_holding(int64_t rows) const {
  const auto are_too_few = [&](int64_t sequences) {
    int64_t held = 0;
    for (const int64_t size : batch_sizes_) held += std::min(size, sequences);
    return held < rows;
  };
  int64_t low = 0;
  for (int64_t high = batch_sizes_[0]; low < high;) {
    const int64_t middle = (low + high) / 2;
    if (are_too_few(middle)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

void Schedule::for_each_share(FunctionRef<void(Sequences, const Crew&)> body) const {
  const int64_t wanted = sharing_threads();
  if (wanted <= 1) {
    // A product by an unpacked weight finds its own threads.
    const int64_t helpful = steps() < kFewestPackedSteps ? 1 : threads_for_step(batch_sizes_[0], weights_);
    Crew::assemble(static_cast<int>(std::min<int64_t>(helpful, available_threads())),
                   [&](const Crew& crew) { body({0, batch_sizes_[0]}, crew); });
    return;
  }
  // By rows and not by sequences, as the first sequences of a packed batch are the longest.
  parallel_region(static_cast<int>(wanted), [&](int thread, int threads) {
    const int64_t rows = starts_.back();
    body({sequences_holding(rows * thread / threads), sequences_holding(rows * (thread + 1) / threads)}, Crew());
  });
}

}  // namespace rushlight::cpu
