#include "core/system.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cmath>
#include <csignal>
#include <cstring>
#include <fstream>
#include <limits>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "core/error.h"
#include "core/file.h"
#include "core/libraries.h"
#include "core/sanitizers.h"

// Headers from before Linux 5.3, such as conda-forge's, lack it. Calls of that age have one number everywhere.
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

namespace rushlight::system {
namespace {

constexpr double kUnlimited = std::numeric_limits<double>::infinity();

/// This process's control group for `controller` and all of its ancestors, as a limit on any of them applies.
std::vector<std::string> control_groups(const std::string& controller) {
  std::vector<std::string> folders;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string names = line.substr(first + 1, second - first - 1);
    if (!names.empty() && ("," + names + ",").find("," + controller + ",") == std::string::npos) continue;
    const std::string root = names.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/" + controller;
    for (std::string path = line.substr(second + 1); path.starts_with('/'); path.erase(path.rfind('/'))) {
      folders.push_back(root + path);
    }
    folders.push_back(root);
  }
  return folders;
}

/// The `field`th number of a file. A missing file, "max" and -1 all mean that there is no limit.
double read_limit(const std::string& path, int field = 0) {
  std::ifstream file(path);
  double value = 0;
  for (int i = 0; i <= field; ++i) file >> value;
  return file && value > 0 ? value : kUnlimited;
}

double cpu_quota() {
  double cores = kUnlimited;
  const auto limit_to = [&](double quota, double period) {
    if (quota != kUnlimited && period != kUnlimited) cores = std::min(cores, quota / period);
  };
  for (const std::string& folder : control_groups("cpu")) {
    limit_to(read_limit(folder + "/cpu.max"), read_limit(folder + "/cpu.max", 1));
    limit_to(read_limit(folder + "/cpu.cfs_quota_us"), read_limit(folder + "/cpu.cfs_period_us"));
  }
  return cores;
}

/// Hyperthreads of one core count once: they share the units that the kernels saturate.
int cores_in_affinity_mask() {
  constexpr int kMostProcessors = 8192;
  std::vector<cpu_set_t> mask(kMostProcessors / CPU_SETSIZE);
  const size_t bytes = mask.size() * sizeof(cpu_set_t);
  if (sched_getaffinity(0, bytes, mask.data()) != 0) return get_nprocs();
  std::set<std::string> cores;
  for (int cpu = 0; cpu < kMostProcessors; ++cpu) {
    if (!CPU_ISSET_S(cpu, bytes, mask.data())) continue;
    std::string siblings = std::to_string(cpu);
    std::ifstream("/sys/devices/system/cpu/cpu" + siblings + "/topology/thread_siblings_list") >> siblings;
    cores.insert(siblings);
  }
  return static_cast<int>(cores.size());
}

/// The result of a call on a file, which is repeated for as long as signals interrupt it.
template <class Call>
auto complete(const std::string& path, const Call& call) {
  while (true) {
    const auto result = call();
    if (result >= 0) return result;
    if (errno != EINTR) throw FileError(errno, path);
  }
}

/// Each shared tensor keeps a descriptor, and the usual soft limit is only 1,024.
void leave_descriptors_free(int newest) {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || static_cast<rlim_t>(newest) < limit.rlim_cur / 2) return;
  limit.rlim_cur = std::min(limit.rlim_max, 2 * limit.rlim_cur);
  setrlimit(RLIMIT_NOFILE, &limit);
}

void wait_for_end(int id, bool is_parent) {
  constexpr int kPollMilliseconds = 200;
  // Kernels before 5.3 and some containers give no descriptor. Then `poll` only sleeps.
  pollfd process{.fd = static_cast<int>(syscall(SYS_pidfd_open, id, 0)), .events = POLLIN, .revents = 0};
  const auto exists = [&] { return is_parent ? getppid() == id : kill(id, 0) == 0 || errno != ESRCH; };
  while (exists() && poll(&process, 1, process.fd < 0 ? kPollMilliseconds : -1) <= 0) {
  }
}

}  // namespace

void* map_pages(size_t bytes) {
  void* mapping = mmap(nullptr, bytes + kHugePageBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const size_t lead = -reinterpret_cast<uintptr_t>(mapping) % kHugePageBytes;
  std::byte* start = static_cast<std::byte*>(mapping) + lead;
  if (lead > 0) munmap(mapping, lead);
  munmap(start + bytes, kHugePageBytes - lead);
  madvise(start, bytes, MADV_HUGEPAGE);
  return start;
}

void unmap_pages(void* start, size_t bytes) { munmap(start, bytes); }

int make_shared_file(size_t bytes) {
  const int descriptor = memfd_create("rushlight", MFD_CLOEXEC);
  if (descriptor >= 0 && ftruncate(descriptor, static_cast<off_t>(bytes)) == 0) return descriptor;
  const int reason = errno;
  if (descriptor >= 0) close(descriptor);
  fail("cannot make ", bytes, " bytes of shared memory: ", std::strerror(reason));
}

void* map_shared_file(int descriptor, size_t bytes) {
  leave_descriptors_free(descriptor);
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, descriptor, 0);
  if (start == MAP_FAILED) fail("cannot map ", bytes, " bytes of shared memory: ", std::strerror(errno));
  return start;
}

// PR_SET_PDEATHSIG would not do: it fires when the *thread* that forked ends, and a fork server's child has another
// parent than the process that it works for.
void end_with_process(int id) {
  std::thread([id, is_parent = getppid() == id] {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    wait_for_end(id, is_parent);
    kill(getpid(), SIGKILL);
  }).detach();
}

int usable_cores() {
  return static_cast<int>(std::max(1.0, std::min<double>(cores_in_affinity_mask(), std::ceil(cpu_quota()))));
}

size_t memory_limit() {
  struct sysinfo machine{};
  sysinfo(&machine);
  double bytes = static_cast<double>(machine.totalram) * machine.mem_unit;
  for (const std::string& folder : control_groups("memory")) {
    bytes = std::min({bytes, read_limit(folder + "/memory.max"), read_limit(folder + "/memory.limit_in_bytes")});
  }
  bytes += static_cast<double>(machine.totalswap) * machine.mem_unit;
  // A 32-bit process can address less than its machine may have.
  constexpr size_t kAddressable = SIZE_MAX / 4 * 3;
  return static_cast<size_t>(std::min(bytes, static_cast<double>(kAddressable)));
}

void* load_library(const char* name, std::string& reasons) {
  void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL | (kIsSanitized ? 0 : RTLD_DEEPBIND));
  if (library == nullptr) reasons.append("\n  ").append(dlerror());
  return library;
}

void* open_library(const char* name, std::string& reasons) {
  void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) reasons.append("\n  ").append(dlerror());
  return library;
}

std::vector<std::string> ancestor_programs() {
  std::vector<std::string> programs;
  for (int64_t process = getppid(); process > 1;) {
    const std::string folder = text("/proc/", process);
    std::array<char, PATH_MAX> path{};
    const ssize_t length = readlink((folder + "/exe").c_str(), path.data(), path.size());
    if (length < 0) break;
    programs.emplace_back(path.data(), length);
    std::ifstream status(folder + "/status");
    std::string line;
    while (std::getline(status, line) && !line.starts_with("PPid:")) {
    }
    process = status ? std::strtoll(line.c_str() + std::strlen("PPid:"), nullptr, 10) : 0;
  }
  return programs;
}

double parent_share_of_processors() {
  cpu_set_t parents;
  cpu_set_t own;
  if (sched_getaffinity(getppid(), sizeof parents, &parents) != 0 || sched_getaffinity(0, sizeof own, &own) != 0)
    return 1;
  return static_cast<double>(CPU_COUNT(&parents)) / CPU_COUNT(&own);
}

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

void around_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  pthread_atfork(before, in_parent, in_child);
}

int process_id() { return getpid(); }

File::File(std::string path, Mode mode) : path_(std::move(path)) {
  if (path_.find('\0') != std::string::npos) throw FileError(EINVAL, path_);
  // Without O_NONBLOCK, opening a pipe would wait for its writer.
  const int flags = mode == Mode::Read ? O_RDONLY | O_NONBLOCK : O_WRONLY | O_CREAT | O_TRUNC;
  descriptor_ = complete(path_, [&] { return open(path_.c_str(), flags | O_CLOEXEC, 0666); });
  struct stat status{};
  if (mode == Mode::Read && (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode))) {
    ::close(descriptor_);
    throw FileError(S_ISDIR(status.st_mode) ? EISDIR : ESPIPE, path_);
  }
}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

int64_t File::size() const {
  struct stat status{};
  complete(path_, [&] { return fstat(descriptor_, &status); });
  return status.st_size;
}

size_t File::read_at(int64_t offset, std::span<char> into) const {
  size_t done = 0;
  while (done < into.size()) {
    const ssize_t count =
        complete(path_, [&] { return pread(descriptor_, &into[done], into.size() - done, offset + done); });
    if (count == 0) break;
    done += count;
  }
  return done;
}

void File::write(std::string_view bytes) {
  while (!bytes.empty()) {
    bytes.remove_prefix(complete(path_, [&] { return ::write(descriptor_, bytes.data(), bytes.size()); }));
  }
}

void File::close() {
  // Linux frees the descriptor whatever the outcome, so the call must not be repeated.
  if (descriptor_ >= 0 && ::close(std::exchange(descriptor_, -1)) != 0 && errno != EINTR) throw FileError(errno, path_);
}

}  // namespace rushlight::system
