#include "cuda/library.h"

#include <cstdlib>
#include <mutex>
#include <vector>

#include "core/error.h"
#include "core/system.h"
#include "cuda/runtime/device.h"
#include "cuda/simulation/exports.h"

namespace rushlight::cuda {
namespace {

struct Folders {
  std::mutex mutex;
  std::vector<std::string> added;
};

Folders& folders() {
  static auto* const instance = new Folders;
  return *instance;
}

/// What goes before a file's name, in the order of the search.
std::vector<std::string> prefixes() {
  std::vector<std::string> found{""};
  for (const char* root : {+std::getenv("CUDA_HOME"), +std::getenv("CUDA_PATH")}) {
    if (root != nullptr && *root != '\0') found.insert(found.end(), {text(root, "/lib64/"), text(root, "/lib/")});
  }
  found.emplace_back("/usr/local/cuda/lib64/");
  const std::scoped_lock lock(folders().mutex);
  for (const std::string& folder : folders().added) found.push_back(folder + "/");
  return found;
}

}  // namespace

void add_library_folder(std::string folder) {
  const std::scoped_lock lock(folders().mutex);
  folders().added.push_back(std::move(folder));
}

Library::Library(std::string title, std::initializer_list<std::string> files) : title_(std::move(title)) {
  if (is_simulated() && *files.begin() == kDriverFile) return;
  std::string first_reason;
  for (const std::string& prefix : prefixes()) {
    for (const std::string& file : files) {
      std::string reason;
      handle_ = system::load_library((prefix + file).c_str(), reason);
      if (handle_ != nullptr) return;
      if (first_reason.empty()) first_reason = reason;
    }
  }
  fail(title_, " could not be loaded. Install it, or add its folder to LD_LIBRARY_PATH.", first_reason);
}

void* Library::symbol(const char* name) const {
  // Also where the simulation has one, so that its tests show that the library does.
  void* found = handle_ != nullptr ? system::find_symbol(handle_, name) : nullptr;
  check(found != nullptr || handle_ == nullptr, title_, " is too old: it has no function ", name);
  if constexpr (kCanSimulate) {
    if (void* simulated = is_simulated() ? simulation::find_export(name) : nullptr) return simulated;
  }
  check(found != nullptr, "the simulated driver has no function ", name);
  return found;
}

}  // namespace rushlight::cuda
