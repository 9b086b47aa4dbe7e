// What a failing rank tells its launcher while no MPI library can speak for it.
#pragma once

namespace rushlight::distributed::mpi {

/// MPICH's mpiexec lets the others wait on if a rank fails before it has joined them, unless it is told. Other
/// launchers need no telling.
void abort_job(int status);

/// Writes the line that names a failing rank.
void report_failure(int rank, int status);

/// Has this process, but no fork of it, report and abort if it exits with an error before it starts MPI.
void abort_job_on_failure(int rank);

}  // namespace rushlight::distributed::mpi
