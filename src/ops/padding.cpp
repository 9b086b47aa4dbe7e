#include "ops/padding.h"

#include <algorithm>

#include "ops/arithmetic.h"
#include "ops/copy.h"
#include "ops/format.h"
#include "ops/indexing.h"
#include "ops/ranges.h"

namespace rushlight::ops {
namespace {

// No tensor is nearly this long, and sums of such amounts cannot overflow.
constexpr int64_t kLargestAmount = int64_t{1} << 60;

void check_amounts(const Tensor& input, Ints amounts) {
  check(amounts.size() % 2 == 0 && amounts.size() <= 2 * input.dim(), "the padding ", amounts,
        " must hold one pair for each of the last dimensions of the shape ", input.sizes());
  for (const int64_t amount : amounts) {
    check(amount >= -kLargestAmount && amount <= kLargestAmount, "the padding ", amounts, " is too large");
  }
}

/// For each position of the padded dimension, the position of the input that it repeats.
Tensor origins(const Tensor& input, int64_t dim, int64_t before, int64_t after, std::string_view mode) {
  const int64_t size = input.size(dim);
  const int64_t widest = std::max(before, after);
  const auto require = [&](bool holds, const char* problem) {
    check(holds, "padding dimension ", dim, " of the shape ", input.sizes(), " by (", before, ", ", after, ") ",
          problem);
  };
  require(size > 0 && size + before + after >= (mode == "circular" ? 0 : 1), "leaves nothing to repeat");
  if (mode == "circular") {
    // What is cropped is gone before the rest wraps around.
    const int64_t first = std::max<int64_t>(-before, 0);
    const int64_t kept = size - first + std::min<int64_t>(after, 0);
    require(widest <= kept, "would wrap around more than once");
    return remainder(counting(-before - first, size + after - first, input), std::max<int64_t>(kept, 1)) + first;
  }
  const Tensor positions = counting(-before, size + after, input);
  if (mode == "replicate") return clamp(positions, 0, size - 1);
  require(widest < size, "cannot reflect: the padding must be less than the size");
  return size - 1 - abs(size - 1 - abs(positions));
}

}  // namespace

const Op constant_pad{{
    .signature = "constant_pad_nd(Tensor input, int[] pad, Scalar value=0)",
    .doc = "Surrounds the last dimensions with value. pad has a pair of amounts for each, starting from the last.",
    .traits = FunctionOnly,
    .shape =
        [](const Tensor& input, Ints amounts, Scalar value) {
          check_amounts(input, amounts);
          value.check_fits(input.dtype());
          Dims shape(input.sizes());
          for (int64_t i = 0, dim = input.dim() - 1; i < amounts.size(); i += 2, --dim) {
            check(shape[dim] + std::min<int64_t>(amounts[i], 0) + std::min<int64_t>(amounts[i + 1], 0) >= 0,
                  "the padding ", amounts, " crops more than dimension ", dim, " of the shape ", input.sizes(), " has");
            shape[dim] += amounts[i] + amounts[i + 1];
          }
          return empty_in_format_of({input}, shape, input.dtype());
        },
    .gradient =
        [](const Tensor& grad, const Tensor& /*input*/, Ints amounts) {
          Dims opposite;
          for (const int64_t amount : amounts) opposite.push_back(-amount);
          return constant_pad(grad, opposite);
        },
}};

const Op pad{{
    .signature = "pad(Tensor input, int[] pad, str mode='constant', Scalar? value=None)",
    .traits = Internal,
    .composite =
        [](const Tensor& input, Ints amounts, std::string_view mode, std::optional<Scalar> value) {
          if (mode == "constant") return constant_pad(input, amounts, value.value_or(0));
          check<ErrorKind::NotImplemented>(
              mode == "reflect" || mode == "replicate" || mode == "circular",
              "expected the mode to be 'constant', 'reflect', 'replicate' or 'circular', but got '", mode, "'");
          check_amounts(input, amounts);
          check(value.value_or(0).to<double>() == 0, "the mode '", mode, "' takes no value");
          const int64_t padded = amounts.size() / 2;
          check<ErrorKind::NotImplemented>(
              padded >= 1 && padded <= 3 && (input.dim() == padded + 1 || input.dim() == padded + 2), "the mode '",
              mode,
              "' pads 1 to 3 dimensions that follow a channel dimension and perhaps a batch, but got the padding ",
              amounts, " for the shape ", input.sizes());
          Tensor result = input;
          for (int64_t i = 0, dim = input.dim() - 1; i < amounts.size(); i += 2, --dim) {
            if (amounts[i] == 0 && amounts[i + 1] == 0) continue;
            result = index_select(result, dim, origins(input, dim, amounts[i], amounts[i + 1], mode));
          }
          if (result.is(input)) return clone(input);
          if (!input.looks_channels_last() || mode == "circular" || input.dim() != padded + 2) return result;
          return contiguous(result, input.dim() == 4 ? MemoryFormat::ChannelsLast : MemoryFormat::ChannelsLast3d);
        },
}};

}  // namespace rushlight::ops
