#include "cuda/jit/kernel.h"

#include <cstdlib>
#include <mutex>
#include <unordered_map>

#include "core/error.h"
#include "cuda/emulator/emulator.h"
#include "cuda/jit/compiler.h"
#include "cuda/jit/sources.h"
#include "cuda/runtime/device.h"
#include "dispatch/schema.h"

namespace rushlight::cuda {
namespace {

/// Values that are made on first use and never end. No lock is held while one is made, so that other threads go on
/// launching while one compiles.
template <class T>
class Memo {
 public:
  const T& get(const Key& key, FunctionRef<T()> make) {
    {
      const std::lock_guard lock(mutex_);
      if (const auto found = values_.find(key.bytes()); found != values_.end()) return found->second;
    }
    T value = make();
    const std::lock_guard lock(mutex_);
    return values_.emplace(key.bytes(), std::move(value)).first->second;
  }

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  std::mutex mutex_;
  std::unordered_map<std::string, T, Hash, std::equal_to<>> values_;
};

std::string whole_source(const DeviceKernel::Source& source, const std::string& entry) {
  return with_includes_expanded(
      text("#include \"cuda/device/prelude.cuh\"\n", source.text, "\nRUSHLIGHT_ENTRY(", entry, ", Main)\n"));
}

void* load(const DeviceKernel::Source& source) {
  const std::string entry = text("rushlight_", source.name);
  const std::string whole = whole_source(source, entry);
  if constexpr (kCanSimulate) {
    if (is_simulated()) {
      const char* architectures = std::getenv("RUSHLIGHT_CUDA_ALSO_COMPILE");
      for (const std::string_view architecture : split_trimmed(architectures != nullptr ? architectures : "", ','))
        compile_for(std::stoi(std::string(architecture)), whole, entry);
      return emulator::load(whole, entry);
    }
  }
  const DeviceProperties& device = properties(current_device());
  return load_kernel(compile_for(10 * device.major + device.minor, whole, entry), entry.c_str());
}

void* find_kernel(const Key& key, FunctionRef<DeviceKernel::Source()> write) {
  // Leaked, as other threads may launch while the process ends.
  static auto* const kernels = new std::array<Memo<void*>, kMostDevices>;
  return (*kernels)[current_device()].get(key, [&] { return load(write()); });
}

Key key_of(const char* name, std::initializer_list<TemplateArgument> arguments) {
  Key key(name);
  for (const TemplateArgument& argument : arguments) key.add(argument.type, argument.number);
  return key;
}

}  // namespace

const char* type_name(DType dtype) {
  static constexpr std::array<const char*, kDTypeCount> kNames{
      "Bool",     "uint8_t", "int8_t",   "int16_t", "int32_t", "int64_t",  "uint16_t", "uint32_t",
      "uint64_t", "Half",    "BFloat16", "float",   "double",  "uint32_t", "uint64_t", "Bits128"};
  return kNames[static_cast<size_t>(dtype)];
}

const char* remembered_text(const Key& key, FunctionRef<std::string()> write) {
  static auto* const texts = new Memo<std::string>;
  return texts->get(key, write).c_str();
}

const char* specialization(const char* name, std::initializer_list<TemplateArgument> arguments) {
  return remembered_text(key_of(name, arguments), [&] {
    std::string list;
    for (const TemplateArgument& argument : arguments)
      list += text(list.empty() ? "" : ", ", argument.type != nullptr ? argument.type : text(argument.number));
    return text(name, "<", list, ">");
  });
}

DeviceKernel::DeviceKernel(const Key& key, FunctionRef<Source()> write) : function_(find_kernel(key, write)) {}

DeviceKernel::DeviceKernel(const char* header, const char* name, std::initializer_list<TemplateArgument> arguments)
    : DeviceKernel(key_of(name, arguments), [&] {
        return Source{name, text("#include \"", header, "\"\nusing Main = ", specialization(name, arguments), ";")};
      }) {}

void DeviceKernel::launch(Extent grid, Extent block, const void* parameters, size_t bytes) const {
  if (grid.x == 0 || grid.y == 0) return;
  check(grid.x <= INT32_MAX && grid.y <= UINT16_MAX, "a grid of ", grid.x, " by ", grid.y,
        " blocks is more than a GPU can launch");
  const auto as_dim3 = [](Extent extent) {
    return Dim3{static_cast<uint32_t>(extent.x), static_cast<uint32_t>(extent.y), 1};
  };
  cuda::launch(function_, as_dim3(grid), as_dim3(block), 0, parameters, bytes);
}

}  // namespace rushlight::cuda
