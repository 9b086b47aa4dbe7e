#include <cstdlib>
#include <filesystem>

#include "core/error.h"
#include "core/file.h"
#include "core/generator.h"
#include "core/system.h"
#include "cuda/emulator/emulator.h"
#include "cuda/emulator/machine.h"
#include "cuda/jit/disk_cache.h"
#include "cuda/jit/kernel.h"
#include "cuda/jit/sources.h"

namespace rushlight::cuda::emulator {
namespace {

namespace fs = std::filesystem;

// Linking the C library would take as long as compiling, so kernels find its functions in the process.
constexpr const char* kCompile =
    "g++ -std=c++20 -Og -w -pipe -shared -fPIC -nostdlib -nostdinc -fno-exceptions -fno-asynchronous-unwind-tables "
    "-fno-stack-protector -fno-gnu-unique -fno-math-errno -ffp-contract=off -fno-strict-aliasing -fwrapv "
    "-o kernel.so kernel.cpp";

// Makes every load and store call the emulator first.
constexpr const char* kCheckAddresses =
    " -fsanitize=kernel-address --param asan-instrumentation-with-call-threshold=0 --param asan-stack=0 "
    "--param asan-globals=0";

/// Addresses are checked only where each tensor has an allocation of its own, as that slows kernels down severalfold.
std::string compile_command() {
  const char* setting = std::getenv("RUSHLIGHT_CUDA_NO_CACHING");
  return text(kCompile, setting != nullptr && std::string_view(setting) == "1" ? kCheckAddresses : "",
              " 2> errors.txt");
}

class TemporaryFolder {
 public:
  TemporaryFolder() { check(fs::create_directory(path_), "the folder ", path_.string(), " exists already"); }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  std::string read(const char* name) const {
    const system::File file(path_ / name, system::File::Mode::Read);
    std::string bytes(file.size(), '\0');
    file.read_at(0, bytes);
    return bytes;
  }
  std::string write(const char* name, std::string_view bytes) const {
    system::File file(path_ / name, system::File::Mode::Write);
    file.write(bytes);
    file.close();
    return file.path();
  }
  bool run_inside(const std::string& command) const {
    std::string quoted;
    for (const char letter : path_.string()) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
    // NOLINTNEXTLINE(bugprone-command-processor): the command is made of constants, and the path is quoted
    return std::system(text("cd '", quoted, "' && ", command).c_str()) == 0;
  }

 private:
  fs::path path_ = fs::temp_directory_path() / text("rushlight-kernel-", Generator::unpredictable_seed() >> 1U);
};

}  // namespace

void* load(const std::string& source, const std::string& name) {
  static const std::string builtins = with_includes_expanded("#include \"cuda/emulator/builtins.cuh\"");
  const std::string whole = builtins + source;
  const TemporaryFolder folder;
  const std::string library_bytes = cached_on_disk(text(compile_command(), "\n", whole), [&] {
    folder.write("kernel.cpp", whole);
    if (!folder.run_inside(compile_command()))
      fail("g++ could not compile the kernel ", name, ":\n", folder.read("errors.txt"));
    return folder.read("kernel.so");
  });
  std::string reasons;
  void* library = system::load_library(folder.write("loaded.so", library_bytes).c_str(), reasons);
  check(library != nullptr, "the emulator could not load the kernel ", name, ": ", reasons);
  auto* image = static_cast<Image*>(system::find_symbol(library, "rushlight_image"));
  check(image->parameter_bytes <= kMostParameterBytes, "the parameters of ", name, " take ", image->parameter_bytes,
        " bytes");
  return image;
}

}  // namespace rushlight::cuda::emulator
