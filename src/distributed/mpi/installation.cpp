#include "distributed/mpi/installation.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "core/libraries.h"
#include "core/system.h"
#include "core/threads.h"
#include "distributed/mpi/launcher.h"

namespace rushlight::distributed::mpi {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMpich = "MPICH";
constexpr std::string_view kOpenMpi = "Open MPI";
/// The programs that are the parents of ranks.
constexpr auto kDaemons = std::to_array<std::string_view>(
    {"hydra_pmi_proxy", "mpirun", "mpiexec", "orterun", "orted", "prte", "prterun", "prted"});

bool is_set(const char* variable) { return std::getenv(variable) != nullptr; }

/// The number that starts the first of these variables that is set.
std::optional<int64_t> number_in(std::initializer_list<const char*> variables) {
  for (const char* variable : variables) {
    if (const char* value = std::getenv(variable)) return std::strtoll(value, nullptr, 10);
  }
  return std::nullopt;
}

std::vector<std::string> library_names(std::string_view family) {
  if (family == kMpich) return {"libmpi.so.12", "libmpich.so.12"};
  if (family == kOpenMpi) return {"libmpi.so.40"};
  // Slurm's PMIx serves Open MPI, and its PMI serves MPICH.
  std::vector<std::string> names = library_names(kMpich);
  names.insert(is_set("PMIX_RANK") ? names.begin() : names.end(), library_names(kOpenMpi).front());
  return names;
}

std::vector<std::string> candidates(std::string_view family, const std::vector<std::string>& prefixes) {
  if (const char* chosen = std::getenv("RUSHLIGHT_MPI_LIBRARY"); chosen != nullptr && *chosen != '\0') return {chosen};
  std::vector<std::string> found;
  const auto add = [&](const fs::path& folder) {
    for (const std::string& name : library_names(family)) {
      const std::string path = folder / name;
      std::error_code unreadable;
      if ((folder.empty() || fs::exists(path, unreadable)) && std::ranges::count(found, path) == 0)
        found.push_back(path);
    }
  };
  for (const fs::path prefix : prefixes) {
    // The system's own libraries lie where only the dynamic loader knows.
    if (prefix == "/usr") add({});
    add(prefix / "lib");
    add(prefix / "lib64");
  }
  add({});
  return found;
}

}  // namespace

std::optional<std::string> launching_program() {
  for (const std::string& program : system::ancestor_programs()) {
    if (std::ranges::count(kDaemons, fs::path(program).filename().string()) > 0) return program;
  }
  return std::nullopt;
}

Installation load_library(std::string_view family, const std::vector<std::string>& prefixes) {
  std::string reasons;
  for (const std::string& name : candidates(family, prefixes)) {
    void* loaded = system::open_library(name.c_str(), reasons);
    if (loaded == nullptr) continue;
    const auto has = [&](const char* symbol) { return system::find_symbol(loaded, symbol) != nullptr; };
    const std::string_view found = has("ompi_mpi_comm_world") ? kOpenMpi : kMpich;
    if (!has("MPI_Init_thread")) {
      reasons += text("\n  ", name, " is no MPI library");
    } else if (has("MPI_Abi_get_version") && name.find("mpi_abi") != std::string::npos) {
      reasons += text("\n  ", name, " has the standard ABI of MPI 5, rather than MPICH's or Open MPI's own");
    } else if (family.empty() || family == found) {
      return {name, loaded};
    } else {
      reasons += text("\n  ", name, " belongs to ", found, ", but the mpiexec of ", family, " started the ranks");
    }
  }
  fail("distributed training needs the library of ", family.empty() ? "an MPI" : family,
       ", and none could be loaded. Install MPICH or Open MPI, as with `apt install mpich` or `conda install -c "
       "conda-forge mpich`, or name the library in RUSHLIGHT_MPI_LIBRARY.",
       reasons);
}

void share_cores(int64_t ranks_here) {
  if (ranks_here <= 1 || is_set("OMP_NUM_THREADS")) return;
  const int64_t threads = thread_count();
  const auto machine = static_cast<int64_t>(static_cast<double>(threads) * system::parent_share_of_processors());
  set_thread_count(std::clamp<int64_t>(std::max(machine, threads) / ranks_here, 1, threads));
}

std::shared_ptr<Group> join_own_job(Seconds limit) {
  // An mpiexec may run within Slurm's job, so it is asked first.
  const std::optional<int64_t> size = number_in({"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"});
  const std::optional<int64_t> rank = number_in({"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMI_ID", "PMIX_RANK"});
  if (size ? *size == 1 : !rank) return Group::alone();

  abort_job_on_failure(static_cast<int>(rank.value_or(0)));
  std::vector<std::string> prefixes;
  if (const auto launcher = launching_program()) prefixes.push_back(fs::path(*launcher).parent_path().parent_path());
  const std::string_view family = is_set("OMPI_COMM_WORLD_SIZE") ? kOpenMpi : is_set("MPI_LOCALNRANKS") ? kMpich : "";
  const Installation mpi = load_library(family, prefixes);
  std::shared_ptr<Group> job = Group::join(mpi.loaded, limit);
  check(job != nullptr, "timed out after ", limit.count(), " s, as not every rank has called it");
  // Another MPI's library does not fail, but takes each process for a job of its own.
  check(size ? job->size() == *size : job->size() > 1, mpi.library, " does not understand the launcher. Use the ",
        "mpiexec of the same MPI, or name the right library in RUSHLIGHT_MPI_LIBRARY.");
  share_cores(number_in({"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "SLURM_STEP_TASKS_PER_NODE"}).value_or(1));
  return job;
}

}  // namespace rushlight::distributed::mpi
