// Starting and stopping profiles. A profile sees every thread of the process, and several may run at once.
#pragma once

#include <memory>

#include "profiler/profile.h"

namespace rushlight::profiler {

/// A profile that runs until `stop`, or the end of this object. In a forked child it records nothing.
class Recorder {
 public:
  explicit Recorder(const Options& options);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  /// Waits for the kernels that GPUs were given. A second call does nothing.
  void stop();
  /// Its results are complete once it has stopped.
  Profile& profile() const { return *profile_; }

 private:
  std::unique_ptr<Profile> profile_;
};

/// Tells the running profiles what a storage is for, and which module has it.
void assign_memory(Storage& storage, MemoryRole role, std::string_view module);

using DescribeStack = std::string (*)();
/// The lines of the host's stack on this thread, the innermost first. The host sets it, if it has one.
inline constinit DescribeStack describe_host_stack = nullptr;

}  // namespace rushlight::profiler
