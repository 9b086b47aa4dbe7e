#include "api/operator_libraries.h"

#include <filesystem>
#include <mutex>
#include <set>

#include "api/cpp/bridge.h"
#include "core/file.h"
#include "core/libraries.h"
#include "core/system.h"

namespace rushlight::api {
namespace {

constexpr const char* kEntry = "rushlight_define_operators";
constexpr size_t kBytesAtOnce = size_t{1} << 20U;

bool mentions(const system::File& file, std::string_view word) {
  std::string part(kBytesAtOnce + word.size(), '\0');
  for (int64_t offset = 0; offset < file.size(); offset += kBytesAtOnce) {
    if (std::string_view(part.data(), file.read_at(offset, part)).find(word) != std::string_view::npos) return true;
  }
  return false;
}

}  // namespace

void load_operator_library(const std::string& path) {
  check(mentions(system::File(path, system::File::Mode::Read), kEntry), path, " does not define ", kEntry,
        ". Rushlight does not run extensions that are linked against PyTorch.");
  std::string reason;
  // A bare name would be searched for among the system's libraries.
  void* library = system::open_library(std::filesystem::absolute(path).c_str(), reason);
  check(library != nullptr, "cannot load ", path, ":", reason);
  void* entry = system::find_symbol(library, kEntry);
  check(entry != nullptr, path, " does not export ", kEntry);

  // Recursive, as one library may load another.
  static std::recursive_mutex mutex;
  static std::set<void*> done;
  const std::scoped_lock lock(mutex);
  if (done.contains(entry)) return;
  call_user(reinterpret_cast<void (*)()>(entry));
  done.insert(entry);
}

}  // namespace rushlight::api
