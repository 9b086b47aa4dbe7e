#include "cuda/cudnn/pooling.h"

#include <vector>

#include "cuda/cudnn/library.h"

namespace rushlight::cuda {
namespace {

constexpr int64_t kAlignment = 16;

bool suits_library(const AveragePooling& pooling, const Strided& input, const Strided& output) {
  const ops::PoolingWindows& windows = pooling.windows;
  if (windows.is_adaptive() || windows.output_size.size() < 2 || pooling.divisor != 0 || !is_floating(input.dtype))
    return false;
  for (int64_t i = 0; i < windows.output_size.size(); ++i) {
    const int64_t padded = input.sizes[i + 2] + 2 * windows.padding[i];
    // With `ceil_mode`, the last window may reach beyond the padding.
    if ((windows.output_size[i] - 1) * windows.stride[i] + windows.kernel_size[i] > padded ||
        std::max(padded, windows.stride[i]) > INT32_MAX)
      return false;
  }
  return std::ranges::all_of(std::array{input, output}, [](const Strided& array) {
    const int64_t count = product(array.sizes);
    return count > 0 && count <= INT32_MAX && alignment_of(array.data, kAlignment) == kAlignment;
  });
}

struct Descriptors {
  Descriptors(const AveragePooling& pooling, const Strided& x, const Strided& y)
      : input(describe_tensor(x.dtype, x.sizes, x.strides)),
        output(describe_tensor(y.dtype, y.sizes, y.strides)),
        one(1, x.dtype),
        zero(0, x.dtype) {
    const auto narrow = [](Ints values) { return std::vector<int>(values.begin(), values.end()); };
    const ops::PoolingWindows& given = pooling.windows;
    cudnn().cudnnSetPoolingNdDescriptor(windows.get(),
                                        pooling.counts_padding ? CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING
                                                               : CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING,
                                        CUDNN_PROPAGATE_NAN, static_cast<int>(given.stride.size()),
                                        narrow(given.kernel_size).data(), narrow(given.padding).data(),
                                        narrow(given.stride).data());
  }

  Descriptor<cudnnPoolingDescriptor_t> windows = create(cudnn().cudnnCreatePoolingDescriptor);
  Descriptor<cudnnTensorDescriptor_t> input;
  Descriptor<cudnnTensorDescriptor_t> output;
  Factor one;
  Factor zero;
};

}  // namespace

bool AveragePooling::try_forward(const Strided& output, const Strided& input) const {
  if (!suits_library(*this, input, output)) return false;
  const Descriptors all(*this, input, output);
  const Session session;
  return cudnn().cudnnPoolingForward.attempt(session.handle(), all.windows.get(), all.one.address(), all.input.get(),
                                             input.data, all.zero.address(), all.output.get(),
                                             output.data) == CUDNN_STATUS_SUCCESS;
}

bool AveragePooling::try_backward(const Strided& of_input, const Strided& of_output) const {
  if (!suits_library(*this, of_input, of_output)) return false;
  const Descriptors all(*this, of_input, of_output);
  const Session session;
  // An average's gradient needs neither the output nor the input, so their gradients stand in for them.
  return cudnn().cudnnPoolingBackward.attempt(session.handle(), all.windows.get(), all.one.address(), all.output.get(),
                                              of_output.data, all.output.get(), of_output.data, all.input.get(),
                                              of_input.data, all.zero.address(), all.input.get(),
                                              of_input.data) == CUDNN_STATUS_SUCCESS;
}

}  // namespace rushlight::cuda
