// The one loop over strided operands, which calls a device function for each element of a shape.
#pragma once

#include <array>
#include <cstring>

#include "core/access.h"
#include "cuda/device/faults.h"
#include "cuda/jit/kernel.h"

namespace rushlight::cuda {

/// Elements on the current device. The sizes broadcast to the loop's shape.
struct Strided {
  Strided(const void* first, Ints shape, Ints steps, DType type)
      : data(static_cast<std::byte*>(const_cast<void*>(first))), sizes(shape), strides(steps), dtype(type) {}
  Strided(const Tensor& tensor, const Access& access)
      : Strided(access.data(), tensor.sizes(), access.strides(), tensor.dtype()) {}

  std::byte* data;
  Ints sizes;
  Ints strides;
  DType dtype;
};

/// A tensor's elements where they lie. As with `Access`, a kernel opens its inputs before its outputs.
class Opened {
 public:
  static Opened read(const Tensor& tensor) { return {tensor, false}; }
  static Opened write(const Tensor& tensor) { return {tensor, true}; }

  operator Strided() const { return {access_.data(), sizes_, strides(), dtype_}; }
  std::byte* data() const { return access_.data(); }
  Ints strides() const { return access_.strides(); }

 private:
  Opened(const Tensor& tensor, bool for_writing)
      : access_(Access::on_device(tensor, for_writing)), sizes_(tensor.sizes()), dtype_(tensor.dtype()) {}

  Access access_;
  Ints sizes_;
  DType dtype_;
};

/// An argument of the device function.
struct Input {
  enum class Kind : uint8_t { Elements, Positions, Value };
  static constexpr size_t kMostBytes = 64;

  /// The operand's element, in the type that stores it.
  Input(const Strided& strided) : kind(Kind::Elements), elements(strided), type(type_name(strided.dtype)) {}
  Input(const Opened& opened) : Input(Strided(opened)) {}
  Input(const Faults& faults) : Input(value("Faults", faults)) {}

  /// The offset that an operand with these strides would have, as an int32 or an int64.
  static Input positions(Ints sizes, Ints strides) {
    return {Kind::Positions, {nullptr, sizes, strides, DType::UInt8}};
  }
  /// The coordinate along one dimension of the shape.
  static Input coordinates(Ints shape, int64_t dim);
  // These are the same at every element.
  static Input number(Scalar number, DType dtype);
  static Input integer(int64_t value) { return number(value, DType::Int64); }
  static Input real(double value) { return number(value, DType::Float64); }
  static Input pointer(const void* address, DType dtype);
  static Input constant(int value) { return Input::value(specialization("Constant", {value}), 0); }
  /// Any struct that the device also knows, by its lasting name.
  template <class T>
  static Input value(const char* type, const T& value) {
    static_assert(sizeof(T) <= kMostBytes && std::is_trivially_copyable_v<T>);
    Input input(Kind::Value, {nullptr, {}, {}, DType::UInt8});
    input.type = type;
    input.word_count = ceil_div(sizeof(T), sizeof(uint64_t));
    std::memcpy(input.words.data(), &value, sizeof(T));
    return input;
  }

  Kind kind;
  Strided elements;
  const char* type = nullptr;
  int64_t word_count = 0;
  std::array<uint64_t, kMostBytes / sizeof(uint64_t)> words{};

 private:
  Input(Kind what, const Strided& strided) : kind(what), elements(strided) {}
};
using Inputs = SmallVector<Input, 6>;

/// It takes a reference to each output's element, and then the inputs. Both strings last.
struct DeviceFunction {
  const char* name;
  const char* source;  ///< defines it, or includes the file that does
};

/// One output from one input, as `element_cast` makes it.
inline constexpr DeviceFunction kAssign{"assign", ""};

/// Threads follow the memory order of the first output, or of the first input if there is none. An output may be the
/// very elements of an input.
void for_each_element(DeviceFunction function, Ints shape, List<Strided> outputs, List<Input> inputs);

}  // namespace rushlight::cuda
