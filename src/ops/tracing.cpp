#include "ops/tracing.h"

#include "ops/closeness.h"
#include "ops/ranges.h"
#include "ops/reshape.h"

namespace rushlight::ops {

const Op size_of{{
    .signature = "_size(Tensor input, int dim)",
    .doc = "The size of a dimension, as a 0-d tensor on the CPU.",
    .traits = Internal | NoGradient,
    .composite = [](const Tensor& input, int64_t dim) { return Tensor::from_scalar(input.size(dim), DType::Int64); },
}};

const Op positions_in{{
    .signature = "_positions(Tensor input)",
    .doc = "The position of each element in row-major order, in input's shape.",
    .traits = Internal | NoGradient,
    .composite =
        [](const Tensor& input) {
          return view(arange(0, input.numel(), 1, DType::Int64, input.device()), input.sizes());
        },
}};

const Op check_unchanged{{
    .signature = "_check_unchanged(Tensor input, Tensor expected, str place) -> None",
    .doc = "Raises unless input has the values that a program read from it at place, while it was traced.",
    .traits = Internal | NoGradient | CrossesDevices,
    .composite =
        [](const Tensor& input, const Tensor& expected, std::string_view place) {
          if (input.device().type == DeviceType::Meta) return;
          const bool is_alike = input.sizes() == expected.sizes() && input.dtype() == expected.dtype() &&
                                input.device() == expected.device();
          check(is_alike && allclose(input, expected, 0.0, 0.0, true).item().to<bool>(), "the code at ", place,
                " read the value of a weight, which has changed since the graph was captured. Capture it again.");
        },
}};

}  // namespace rushlight::ops
