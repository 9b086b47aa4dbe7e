#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include "core/half.h"

namespace rushlight {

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
};
inline constexpr int kDTypeCount = 13;

/// Promotion never goes from a later category to an earlier one.
enum class Category : uint8_t { Bool, Integer, Floating };

struct DTypeInfo {
  std::string_view name;
  uint8_t itemsize;
  Category category;
  bool is_signed;
};

inline constexpr std::array<DTypeInfo, kDTypeCount> kDTypes{{
    {"bool", 1, Category::Bool, false},
    {"uint8", 1, Category::Integer, false},
    {"int8", 1, Category::Integer, true},
    {"int16", 2, Category::Integer, true},
    {"int32", 4, Category::Integer, true},
    {"int64", 8, Category::Integer, true},
    {"uint16", 2, Category::Integer, false},
    {"uint32", 4, Category::Integer, false},
    {"uint64", 8, Category::Integer, false},
    {"float16", 2, Category::Floating, true},
    {"bfloat16", 2, Category::Floating, true},
    {"float32", 4, Category::Floating, true},
    {"float64", 8, Category::Floating, true},
}};

constexpr const DTypeInfo& info(DType dtype) { return kDTypes[static_cast<size_t>(dtype)]; }
constexpr int64_t itemsize(DType dtype) { return info(dtype).itemsize; }
constexpr Category category(DType dtype) { return info(dtype).category; }
constexpr bool is_floating(DType dtype) { return dtype >= DType::Float16; }
constexpr bool is_integer(DType dtype) { return category(dtype) == Category::Integer; }

/// The type that kernels compute in: float32, float64 or int64. Other dtypes are converted on the way in and out.
constexpr DType compute_dtype(DType dtype) {
  if (!is_floating(dtype)) return DType::Int64;
  return dtype == DType::Float64 ? DType::Float64 : DType::Float32;
}

/// Whether a result of type `from` may be written to a tensor of type `to`.
constexpr bool can_cast(DType from, DType to) { return category(from) <= category(to); }

DType promote_types(DType a, DType b);

/// The dtype that Python floats, and true division of integers, give.
DType default_dtype();
void set_default_dtype(DType dtype);

void append(std::string& out, DType dtype);

/// Calls `visitor.operator()<T>()` with the C++ type of `dtype`: `visit(dtype, [&]<class T>() { ... })`.
template <class Visitor>
constexpr decltype(auto) visit(DType dtype, const Visitor& visitor) {
  switch (dtype) {
    case DType::Bool: return visitor.template operator()<bool>();
    case DType::UInt8: return visitor.template operator()<uint8_t>();
    case DType::Int8: return visitor.template operator()<int8_t>();
    case DType::Int16: return visitor.template operator()<int16_t>();
    case DType::Int32: return visitor.template operator()<int32_t>();
    case DType::Int64: return visitor.template operator()<int64_t>();
    case DType::UInt16: return visitor.template operator()<uint16_t>();
    case DType::UInt32: return visitor.template operator()<uint32_t>();
    case DType::UInt64: return visitor.template operator()<uint64_t>();
    case DType::Float16: return visitor.template operator()<Half>();
    case DType::BFloat16: return visitor.template operator()<BFloat16>();
    case DType::Float32: return visitor.template operator()<float>();
    case DType::Float64: break;
  }
  return visitor.template operator()<double>();
}

/// As `visit`, with double for float64 and float for every other dtype.
template <class Visitor>
decltype(auto) visit_floating(DType dtype, const Visitor& visitor) {
  if (dtype == DType::Float64) return visitor.template operator()<double>();
  return visitor.template operator()<float>();
}

/// As `visit`, with the C++ type of `compute_dtype(dtype)`.
template <class Visitor>
decltype(auto) visit_compute(DType dtype, const Visitor& visitor) {
  if (!is_floating(dtype)) return visitor.template operator()<int64_t>();
  return visit_floating(dtype, visitor);
}

/// As `visit`, with an unsigned integer of the dtype's size, for kernels that only move elements.
template <class Visitor>
decltype(auto) visit_bits(DType dtype, const Visitor& visitor) {
  switch (itemsize(dtype)) {
    case 1: return visitor.template operator()<uint8_t>();
    case 2: return visitor.template operator()<uint16_t>();
    case 4: return visitor.template operator()<uint32_t>();
    default: return visitor.template operator()<uint64_t>();
  }
}

template <class T>
inline constexpr DType dtype_of = [] {
  auto dtype = DType::Bool;
  while (!visit(dtype, []<class U>() { return std::is_same_v<T, U>; })) {
    dtype = static_cast<DType>(static_cast<int>(dtype) + 1);
  }
  return dtype;
}();

template <class T>
inline constexpr bool is_16_bit_float = std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>;

/// Converts one element. Unlike `static_cast` it is defined for every value: floats truncate, then wrap.
template <class To, class From>
To element_cast(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (is_16_bit_float<From> || is_16_bit_float<To>) {
    if constexpr (is_16_bit_float<To>)
      return To(static_cast<float>(value));
    else
      return element_cast<To>(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    constexpr auto kLimit = static_cast<From>(0x1p63);
    if (std::is_same_v<To, uint64_t> && value >= kLimit && value < 2 * kLimit) return static_cast<To>(value);
    return static_cast<To>(value >= -kLimit && value < kLimit ? static_cast<int64_t>(value) : INT64_MIN);
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace rushlight
