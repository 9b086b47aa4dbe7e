#include "distributed/mpi/launcher.h"

#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

namespace rushlight::distributed::mpi {
namespace {

// mpiexec drops the output that it has not yet passed on.
constexpr std::chrono::milliseconds kTimeForOutput{200};

struct Identity {
  int rank;
  pid_t process;
};

}  // namespace

void abort_job(int status) {
  const char* descriptor = std::getenv("PMI_FD");
  if (descriptor == nullptr || std::getenv("MPI_LOCALNRANKS") == nullptr) return;
  std::this_thread::sleep_for(kTimeForOutput);
  dprintf(static_cast<int>(std::strtol(descriptor, nullptr, 10)), "cmd=abort exitcode=%d\n", status);
}

void report_failure(int rank, int status) {
  std::fprintf(stderr, "rushlight: rank %d is ending the job with status %d\n", rank, status);
}

void abort_job_on_failure(int rank) {
  static Identity own;
  own = {rank, getpid()};
  // Python's own exit handlers are not told the status.
  on_exit(
      [](int status, void* /*unused*/) {
        if (status == 0 || own.process != getpid()) return;
        report_failure(own.rank, status);
        abort_job(status);
      },
      nullptr);
}

}  // namespace rushlight::distributed::mpi
