#include "onnx/element_types.h"

#include <algorithm>
#include <cmath>

#include "ops/arithmetic.h"
#include "ops/creation.h"
#include "ops/float_parts.h"
#include "ops/logic.h"
#include "ops/precision.h"
#include "ops/rounding.h"

namespace rushlight::onnx {
namespace {

using namespace ops;

/// What a narrow float has besides finite numbers.
enum class Specials : uint8_t { None, Nan, NanWithoutNegativeZero, NanAndInfinity };

struct ElementType {
  int64_t number;
  DType dtype;
  int64_t narrow_bits = 0;
  // Of a narrow float:
  int64_t mantissa_bits = 0;
  int64_t least_exponent = 0;
  double largest = 0;
  Specials specials = Specials::None;
};

constexpr auto kElementTypes = std::to_array<ElementType>({
    {1, DType::Float32},
    {2, DType::UInt8},
    {3, DType::Int8},
    {4, DType::UInt16},
    {5, DType::Int16},
    {6, DType::Int32},
    {7, DType::Int64},
    {9, DType::Bool},
    {10, DType::Float16},
    {11, DType::Float64},
    {12, DType::UInt32},
    {13, DType::UInt64},
    {16, DType::BFloat16},
    {17, DType::BFloat16, 8, 3, -6, 448, Specials::Nan},                        // float8e4m3fn
    {18, DType::BFloat16, 8, 3, -7, 240, Specials::NanWithoutNegativeZero},     // float8e4m3fnuz
    {19, DType::BFloat16, 8, 2, -14, 57344, Specials::NanAndInfinity},          // float8e5m2
    {20, DType::BFloat16, 8, 2, -15, 57344, Specials::NanWithoutNegativeZero},  // float8e5m2fnuz
    {21, DType::UInt8, 4},
    {22, DType::Int8, 4},
    {23, DType::BFloat16, 4, 1, 0, 6},                          // float4e2m1
    {24, DType::BFloat16, 8, 0, -127, 0x1p127, Specials::Nan},  // float8e8m0
    {25, DType::UInt8, 2},
    {26, DType::Int8, 2},
    {27, DType::BFloat16, 6, 3, 0, 7.5},  // float6e2m3
    {28, DType::BFloat16, 6, 2, -2, 28},  // float6e3m2
});

const ElementType* find_type(int64_t number) {
  const auto* const found = std::ranges::find(kElementTypes, number, &ElementType::number);
  return found == kElementTypes.end() ? nullptr : found;
}

/// The greatest power of two that is not above each element's magnitude, or else the least normal number.
Tensor leading_power(const Tensor& input, const ElementType& type) {
  return scale_binary(ones_like(input), clamp_min(binary_exponent(input) - 1, type.least_exponent));
}

Tensor to_power_of_two(const Tensor& input, const ElementType& type, bool saturates, std::string_view round_mode) {
  const double least = std::ldexp(1.0, static_cast<int>(type.least_exponent));
  const Tensor within = clamp(abs(input), least, type.largest);
  const Tensor below = leading_power(within, type);
  const Tensor goes_up = round_mode == "up" ? gt(within, below) : ge(within, below * 1.5);
  const Tensor rounded = round_mode == "down" ? below : where(goes_up, below * 2, below);
  return where(saturates ? isnan(input) : ne(within, abs(input)), NAN, rounded);
}

Tensor to_small_float(const Tensor& input, const ElementType& type, bool saturates) {
  const Tensor finite = clamp(input, -2 * type.largest, 2 * type.largest);
  const Tensor step = leading_power(finite, type) * std::ldexp(1.0, static_cast<int>(-type.mantissa_bits));
  Tensor rounded = round(finite / step) * step;
  if (saturates || type.specials == Specials::None) {
    rounded = clamp(rounded, -type.largest, type.largest);
  } else {
    const double beyond = type.specials == Specials::NanAndInfinity ? INFINITY : NAN;
    rounded = where(gt(abs(rounded), type.largest), rounded * beyond, rounded);
  }
  if (type.specials == Specials::None) return where(isnan(input), -0.0, rounded);
  return type.specials == Specials::NanWithoutNegativeZero ? where(eq(rounded, 0), 0, rounded) : rounded;
}

}  // namespace

std::optional<DType> dtype_for(int64_t element_type) {
  const ElementType* type = find_type(element_type);
  return type == nullptr ? std::nullopt : std::optional(type->dtype);
}

bool is_narrow(int64_t element_type) {
  const ElementType* type = find_type(element_type);
  return type != nullptr && type->narrow_bits > 0;
}

IntegerRange range_of(int64_t element_type) {
  const ElementType& type = *find_type(element_type);
  const int64_t count = int64_t{1} << (type.narrow_bits > 0 ? type.narrow_bits : 8 * itemsize(type.dtype));
  const int64_t lowest = info(type.dtype).is_signed ? -count / 2 : 0;
  return {lowest, lowest + count - 1};
}

Tensor to_narrow(const Tensor& input, int64_t element_type, bool saturates, std::string_view round_mode) {
  const ElementType& type = *find_type(element_type);
  if (is_integer(type.dtype)) {
    const auto [lowest, highest] = range_of(element_type);
    const Tensor whole = in_dtype(input, DType::Int64);
    const Tensor wrapped = bitwise_and(whole - lowest, highest - lowest) + lowest;
    return in_dtype(is_floating(input.dtype()) ? where(eq(wrapped, whole), whole, 0) : wrapped, type.dtype);
  }
  const Tensor wide = in_dtype(input, DType::Float64);
  return in_dtype(type.mantissa_bits == 0 ? to_power_of_two(wide, type, saturates, round_mode)
                                          : to_small_float(wide, type, saturates),
                  type.dtype);
}

}  // namespace rushlight::onnx
