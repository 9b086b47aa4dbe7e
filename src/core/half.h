#pragma once

#include <bit>
#include <cstdint>

namespace rushlight {

/// IEEE binary16. A storage type: arithmetic happens in float.
struct Half {
  uint16_t bits;

  Half() = default;
  explicit Half(float value) {
    const auto word = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = word & 0x7fffffffU;
    uint32_t rounded = 0;
    if (magnitude > 0x7f800000U) {
      rounded = 0x7e00U;
    } else if (magnitude >= 0x477ff000U) {  // 65520 and above round to infinity
      rounded = 0x7c00U;
    } else if (magnitude < 0x38800000U) {
      // Floats next to 0.5 are 2^-24 apart, as subnormal halves are, so the addition does the rounding.
      rounded = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - std::bit_cast<uint32_t>(0.5F);
    } else {
      rounded = (magnitude - kExponentShift + 0xfffU + ((magnitude >> 13U) & 1U)) >> 13U;
    }
    bits = static_cast<uint16_t>(rounded | ((word >> 16U) & 0x8000U));
  }

  operator float() const {
    const uint32_t magnitude = bits & 0x7fffU;
    uint32_t word = (magnitude << 13U) + kExponentShift;
    if (magnitude >= 0x7c00U) word += kExponentShift;
    if (magnitude < 0x400U) word = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    return std::bit_cast<float>(word | (uint32_t{bits & 0x8000U} << 16U));
  }

 private:
  static constexpr uint32_t kExponentShift = (127U - 15U) << 23U;
};

/// The upper half of a float. A storage type: arithmetic happens in float.
struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;
  explicit BFloat16(float value) {
    const auto word = std::bit_cast<uint32_t>(value);
    const bool is_nan = (word & 0x7fffffffU) > 0x7f800000U;
    bits = static_cast<uint16_t>(is_nan ? 0x7fc0U : (word + 0x7fffU + ((word >> 16U) & 1U)) >> 16U);
  }

  operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16U); }
};

}  // namespace rushlight
