// Finds the user's MPI. A library only works with an mpiexec of its own family, so one is found by way of the other.
#pragma once

#include <string>
#include <vector>

#include "distributed/mpi/group.h"

namespace rushlight::distributed::mpi {

/// The nearest ancestor of this process that belongs to an MPI.
std::optional<std::string> launching_program();

struct Installation {
  std::string library;
  void* loaded;
};

/// `family` is "MPICH" or "Open MPI", or empty if the launcher's is not known. The prefixes are searched in order, and
/// before the dynamic loader's own folders.
Installation load_library(std::string_view family, const std::vector<std::string>& prefixes);

/// Takes this rank's share of a machine with so many ranks, unless the user has chosen a number of threads.
void share_cores(int64_t ranks_here);

/// For a program without Python: all ranks that were started with this one, once they have come.
std::shared_ptr<Group> join_own_job(Seconds limit);

}  // namespace rushlight::distributed::mpi
