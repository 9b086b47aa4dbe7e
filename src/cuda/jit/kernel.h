// Kernels, compiled when they are first needed.
#pragma once

#include <algorithm>
#include <bit>
#include <string>

#include "core/dtype.h"
#include "core/function_ref.h"
#include "core/small_vector.h"
#include "cuda/runtime/launch.h"

namespace rushlight::cuda {

/// What every architecture takes.
inline constexpr size_t kMostParameterBytes = 4096;
inline constexpr int64_t kWarpThreads = 32;

/// The least power of two that reaches `count`, but at most `limit`.
inline int64_t threads_for(int64_t count, int64_t limit) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(count, 1, limit))));
}

/// The name in kernels of the type that stores a dtype. A complex number is only so many bits there.
const char* type_name(DType dtype);

/// Tells one piece of generated text from all others, and is far quicker to make than the text.
class Key {
 public:
  template <class... Parts>
  explicit Key(Parts... parts) {
    add(parts...);
  }

  /// Integers, enumerators, and strings that never end or move: their addresses stand for them.
  template <class... Parts>
  void add(Parts... parts) {
    (words_.push_back(word(parts)), ...);
  }
  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(words_.data()), words_.size() * sizeof(int64_t)};
  }

 private:
  static int64_t word(const char* text) { return reinterpret_cast<intptr_t>(text); }
  template <class T>
  static int64_t word(T number) {
    return static_cast<int64_t>(number);
  }

  SmallVector<int64_t, 32> words_;
};

/// What `write` first gave for this key. It lasts, so it can be part of another key.
const char* remembered_text(const Key& key, FunctionRef<std::string()> write);

/// A type, by its lasting name or its dtype, or an integer.
struct TemplateArgument {
  TemplateArgument(const char* name) : type(name) {}
  TemplateArgument(DType dtype) : type(type_name(dtype)) {}
  template <std::integral T>
  TemplateArgument(T value) : number(static_cast<int64_t>(value)) {}

  const char* type = nullptr;
  int64_t number = 0;
};

/// `name<arguments...>`, as a text that lasts.
const char* specialization(const char* name, std::initializer_list<TemplateArgument> arguments);

/// A kernel on the current device. In its source it is a struct with a type `Parameters`, a constant `kMostThreads`
/// for each block, and `static void run(const Parameters&)`.
class DeviceKernel {
 public:
  struct Source {
    std::string name;  ///< what profilers show
    std::string text;  ///< may include the files of cuda/device; ends by naming the struct `Main`
  };

  DeviceKernel(const Key& key, FunctionRef<Source()> write);
  /// A struct template of a header, such as "cuda/device/softmax.cuh".
  DeviceKernel(const char* header, const char* name, std::initializer_list<TemplateArgument> arguments);

  struct Extent {
    int64_t x;
    int64_t y = 1;
  };
  /// Queues it on the current stream, unless the grid is empty.
  template <class Parameters>
  void launch(Extent grid, Extent block, const Parameters& parameters) const {
    static_assert(sizeof(Parameters) <= kMostParameterBytes);
    launch(grid, block, &parameters, sizeof(Parameters));
  }
  void launch(Extent grid, Extent block, const void* parameters, size_t bytes) const;

 private:
  void* function_;
};

}  // namespace rushlight::cuda
