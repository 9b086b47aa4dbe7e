// An entry is named by the digest of its key, and holds the digest of the key and the bytes, and then the bytes.
#include "cuda/jit/disk_cache.h"

#include <cstdlib>
#include <filesystem>
#include <optional>

#include "core/error.h"
#include "core/file.h"
#include "core/generator.h"

namespace rushlight::cuda {
namespace {

namespace fs = std::filesystem;

/// FNV-1a, with 128 bits.
class Digest {
 public:
  static constexpr size_t kDigits = 32;

  Digest with(std::string_view bytes) const {
    constexpr Wide kPrime = (Wide{1} << 88U) + 0x13b;
    Digest next = *this;
    for (const char byte : bytes) next.state_ = (next.state_ ^ static_cast<uint8_t>(byte)) * kPrime;
    return next;
  }
  std::string hex() const {
    std::string digits;
    for (size_t i = 0; i < kDigits; ++i) digits += "0123456789abcdef"[static_cast<size_t>(state_ >> (4 * i)) & 15U];
    return digits;
  }

 private:
  __extension__ using Wide = unsigned __int128;
  Wide state_ = (Wide{0x6c62272e07bb0142} << 64U) + 0x62b821756295c58d;
};

std::optional<fs::path> cache_folder() {
  for (const auto& [variable, below] : {std::pair("RUSHLIGHT_CACHE_DIR", "cuda"),
                                        {"XDG_CACHE_HOME", "rushlight/cuda"},
                                        {"HOME", ".cache/rushlight/cuda"}}) {
    const char* root = std::getenv(variable);
    if (root != nullptr && *root != '\0') return fs::path(root) / below;
  }
  return std::nullopt;
}

std::optional<std::string> read_entry(const fs::path& path, Digest of_key) {
  constexpr int64_t kLargestEntry = int64_t{1} << 28;
  try {
    const system::File file(path, system::File::Mode::Read);
    if (file.size() > kLargestEntry) return std::nullopt;
    std::string entry(file.size(), '\0');
    if (file.read_at(0, entry) < Digest::kDigits) return std::nullopt;
    std::string bytes = entry.substr(Digest::kDigits);
    if (entry.starts_with(of_key.with(bytes).hex())) return bytes;
    return std::nullopt;
  } catch (const system::FileError&) {
    return std::nullopt;
  }
}

void write_entry(const fs::path& path, Digest of_key, std::string_view bytes) {
  // Random, because machines that share the folder may have processes of one number.
  const fs::path draft = text(path.string(), ".", Generator::unpredictable_seed() >> 1U, ".draft");
  try {
    fs::create_directories(path.parent_path());
    system::File file(draft, system::File::Mode::Write);
    file.write(of_key.with(bytes).hex().append(bytes));
    file.close();
    fs::rename(draft, path);
  } catch (const std::system_error&) {
    std::error_code ignored;
    fs::remove(draft, ignored);
  }
}

}  // namespace

std::string cached_on_disk(std::string_view key, FunctionRef<std::string()> make) {
  const std::optional<fs::path> folder = cache_folder();
  if (!folder) return make();
  const Digest of_key = Digest().with(key);
  const fs::path path = *folder / of_key.hex();
  if (std::optional<std::string> bytes = read_entry(path, of_key)) return *std::move(bytes);
  std::string bytes = make();
  write_entry(path, of_key, bytes);
  return bytes;
}

}  // namespace rushlight::cuda
