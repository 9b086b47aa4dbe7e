#include "core/threads.h"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <exception>

#include "core/error.h"
#include "core/system.h"

namespace rushlight {
namespace {

// OpenMP ends the process when it cannot start a thread, so absurd requests are refused here.
constexpr int64_t kMostThreads = 4096;

std::atomic<int> chosen_count{0};
bool in_forked_child = false;

[[maybe_unused]] const bool kWatchesForks = [] {
  system::around_fork(nullptr, nullptr, [] { in_forked_child = true; });
  return true;
}();

int default_count() {
  const char* setting = std::getenv("OMP_NUM_THREADS");
  const int64_t requested = setting != nullptr ? std::strtoll(setting, nullptr, 10) : 0;
  if (requested > 0) return static_cast<int>(std::min(requested, kMostThreads));
  // With OMP_PROC_BIND, OpenMP has already narrowed this thread's affinity mask to a single place.
  const bool is_bound = omp_get_proc_bind() != omp_proc_bind_false && omp_get_num_places() > 0;
  return is_bound ? omp_get_num_places() : system::usable_cores();
}

}  // namespace

int thread_count() {
  if (in_forked_child) return 1;
  if (chosen_count.load(std::memory_order_relaxed) == 0) chosen_count = default_count();
  return chosen_count.load(std::memory_order_relaxed);
}

void set_thread_count(int64_t count) {
  check(count > 0 && count <= kMostThreads, "expected a positive number of threads, at most ", kMostThreads,
        ", but got ", count);
  chosen_count = static_cast<int>(count);
}

int available_threads() { return omp_in_parallel() != 0 ? 1 : thread_count(); }

void parallel_region(int threads, FunctionRef<void(int, int)> body) {
  const int pool = available_threads();
  if (std::min(threads, pool) <= 1) {
    body(0, 1);
    return;
  }
  std::exception_ptr failure;
  std::atomic_flag failed;
  // The whole pool enters every region: libgomp ends its spare threads when a team shrinks.
#pragma omp parallel num_threads(pool)
  {
    const int team = std::min(threads, omp_get_num_threads());
    try {
      if (omp_get_thread_num() < team) body(omp_get_thread_num(), team);
    } catch (...) {
      if (!failed.test_and_set()) failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

void split_among_threads(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body) {
  const int64_t parts = std::min(kMostThreads, (count - 1) / std::max<int64_t>(grain, 1) + 1);
  parallel_region(static_cast<int>(parts), [&](int thread, int threads) {
    const auto boundary = [&](int64_t part) { return count / threads * part + std::min(part, count % threads); };
    body(boundary(thread), boundary(thread + 1));
  });
}

}  // namespace rushlight
