// The plain values that describe tensors, and that operators take.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "rushlight/error.h"

namespace rushlight::v1 {

enum class DType : uint8_t {
  Bool,
  UInt8,
  Int8,
  Int16,
  Int32,
  Int64,
  UInt16,
  UInt32,
  UInt64,
  Float16,
  BFloat16,
  Float32,
  Float64,
  Complex32,
  Complex64,
  Complex128,
};

inline constexpr DType kBool = DType::Bool;
inline constexpr DType kUInt8 = DType::UInt8;
inline constexpr DType kInt8 = DType::Int8;
inline constexpr DType kInt16 = DType::Int16;
inline constexpr DType kInt32 = DType::Int32, kInt = kInt32;
inline constexpr DType kInt64 = DType::Int64, kLong = kInt64;
inline constexpr DType kUInt16 = DType::UInt16;
inline constexpr DType kUInt32 = DType::UInt32;
inline constexpr DType kUInt64 = DType::UInt64;
inline constexpr DType kFloat16 = DType::Float16, kHalf = kFloat16;
inline constexpr DType kBFloat16 = DType::BFloat16;
inline constexpr DType kFloat32 = DType::Float32, kFloat = kFloat32;
inline constexpr DType kFloat64 = DType::Float64, kDouble = kFloat64;
inline constexpr DType kComplex32 = DType::Complex32;
inline constexpr DType kComplex64 = DType::Complex64;
inline constexpr DType kComplex128 = DType::Complex128;

std::ostream& operator<<(std::ostream& stream, DType dtype);

namespace detail {

template <class T>
concept Integer = std::integral<T> && !std::same_as<T, bool>;
/// `std::complex`, without the weight of its header.
template <class T>
concept Complex = std::floating_point<typename T::value_type> && requires(T number) { number.imag(); };
template <class T>
concept Number = std::integral<T> || std::floating_point<T> || Complex<T>;

}  // namespace detail

/// The dtype whose elements are a `T`. The 16-bit floats have no such type.
template <detail::Number T>
inline constexpr DType dtype_of = [] {
  static_assert(sizeof(T) <= (detail::Complex<T> ? 16 : 8), "no dtype is as wide as this type");
  if (std::same_as<T, bool>) return kBool;
  if (std::floating_point<T>) return sizeof(T) == 4 ? kFloat32 : kFloat64;
  if (detail::Complex<T>) return sizeof(T) == 8 ? kComplex64 : kComplex128;
  if (std::signed_integral<T>)
    return sizeof(T) == 1 ? kInt8 : sizeof(T) == 2 ? kInt16 : sizeof(T) == 4 ? kInt32 : kInt64;
  return sizeof(T) == 1 ? kUInt8 : sizeof(T) == 2 ? kUInt16 : sizeof(T) == 4 ? kUInt32 : kUInt64;
}();

/// A tensor on the meta device has a shape and a dtype, and no data.
enum class DeviceType : uint8_t { CPU, CUDA, Meta };

inline constexpr DeviceType kCPU = DeviceType::CPU;
inline constexpr DeviceType kCUDA = DeviceType::CUDA;
inline constexpr DeviceType kMeta = DeviceType::Meta;

class Device {
 public:
  /// Without an index, it is the current device of its type.
  Device(DeviceType type = kCPU, int index = -1) : type_(type), index_(index) {}
  /// Reads "cpu", "cuda:1" and the like.
  Device(const std::string& name);
  Device(const char* name) : Device(std::string(name)) {}

  DeviceType type() const { return type_; }
  int index() const { return index_; }
  bool operator==(const Device&) const = default;

 private:
  DeviceType type_;
  int index_;
};

std::ostream& operator<<(std::ostream& stream, Device device);

enum class MemoryFormat : uint8_t { Preserve, Contiguous, ChannelsLast, ChannelsLast3d };

/// A number that remembers whether it is a bool, an integer, a float or complex, since that decides a result's dtype.
class Scalar {
 public:
  enum class Kind : uint8_t { Bool, Signed, Unsigned, Floating, Complex };

  Scalar() = default;
  template <std::integral T>
  Scalar(T value)
      : real_(static_cast<double>(value)),
        bits_(static_cast<uint64_t>(value)),
        kind_(std::same_as<T, bool>     ? Kind::Bool
              : std::signed_integral<T> ? Kind::Signed
                                        : Kind::Unsigned) {}
  template <std::floating_point T>
  Scalar(T value) : real_(static_cast<double>(value)), kind_(Kind::Floating) {}
  template <detail::Complex T>
  Scalar(T value) : real_(value.real()), imaginary_(value.imag()), kind_(Kind::Complex) {}

  Kind kind() const { return kind_; }

  /// A float is truncated to give an integer. Throws if that is out of range, or if an imaginary part would be lost.
  template <detail::Number T>
  T to() const {
    if constexpr (std::same_as<T, bool>) {
      return real_ != 0 || imaginary_ != 0;
    } else if constexpr (std::integral<T>) {
      return static_cast<T>(to_integer(std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
    } else if constexpr (std::floating_point<T>) {
      return static_cast<T>(to_real());
    } else {
      return T(static_cast<typename T::value_type>(real_), static_cast<typename T::value_type>(imaginary_));
    }
  }

 private:
  uint64_t to_integer(int64_t least, uint64_t most) const;
  double to_real() const;

  double real_ = 0;
  double imaginary_ = 0;
  uint64_t bits_ = 0;
  Kind kind_ = Kind::Signed;
};

/// Sizes, dimensions, strides and so on: a list of integers, one that stands for all of them, or none at all.
class Ints {
 public:
  enum class Kind : uint8_t { List, Single, None };

  Ints() = default;
  Ints(std::initializer_list<int64_t> values) : values_(values) {}
  Ints(std::vector<int64_t> values) : values_(std::move(values)) {}
  Ints(detail::Integer auto value) : values_{static_cast<int64_t>(value)}, kind_(Kind::Single) {}
  Ints(std::nullopt_t /*none*/) : kind_(Kind::None) {}

  Kind kind() const { return kind_; }
  const std::vector<int64_t>& values() const { return values_; }

 private:
  std::vector<int64_t> values_;
  Kind kind_ = Kind::List;
};

/// The last argument of a function that makes a tensor: a dtype, a device, or `dtype(kFloat16).device(kCUDA)`.
class TensorOptions {
 public:
  TensorOptions() = default;
  TensorOptions(DType dtype) : dtype_(dtype) {}
  TensorOptions(Device device) : device_(device) {}
  TensorOptions(DeviceType type) : device_(type) {}

  [[nodiscard]] TensorOptions dtype(DType dtype) const { return {dtype, device_, requires_grad_}; }
  [[nodiscard]] TensorOptions device(Device device) const { return {dtype_, device, requires_grad_}; }
  [[nodiscard]] TensorOptions requires_grad(bool requires_grad) const { return {dtype_, device_, requires_grad}; }

  std::optional<DType> dtype() const { return dtype_; }
  std::optional<Device> device() const { return device_; }
  bool requires_grad() const { return requires_grad_; }

 private:
  TensorOptions(std::optional<DType> dtype, std::optional<Device> device, bool requires_grad)
      : dtype_(dtype), device_(device), requires_grad_(requires_grad) {}

  std::optional<DType> dtype_;
  std::optional<Device> device_;
  bool requires_grad_ = false;
};

inline TensorOptions dtype(DType dtype) { return dtype; }
inline TensorOptions device(Device device) { return device; }
inline TensorOptions requires_grad(bool requires_grad = true) { return TensorOptions().requires_grad(requires_grad); }

}  // namespace rushlight::v1
