// cuDNN's average pooling.
#include <algorithm>
#include <array>
#include <span>

#include "cuda/simulation/cudnn.h"

namespace rushlight::cuda::simulation {
namespace {

constexpr int kMostDims = 3;

class Averages {
 public:
  Averages(cudnnPoolingDescriptor_t descriptor, cudnnTensorDescriptor_t x_form, Array x, Array y)
      : x_(std::move(x)), y_(std::move(y)) {
    cudnnNanPropagation_t nans{};
    RUSHLIGHT_REAL_CUDNN(cudnnGetPoolingNdDescriptor)(descriptor, kMostDims, &mode_, &nans, &dims_, window_.data(),
                                                      padding_.data(), stride_.data());
    check(mode_ == CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING || mode_ == CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING,
          "the simulated cuDNN pools only averages");
    std::array<int, 2 + kMostDims> sizes{};
    const cudnnStatus_t status =
        RUSHLIGHT_REAL_CUDNN(cudnnGetPoolingNdForwardOutputDim)(descriptor, x_form, 2 + dims_, sizes.data());
    check(status == CUDNN_STATUS_SUCCESS && x_.dtype == y_.dtype &&
              std::ranges::equal(y_.sizes, std::span(sizes).first(2 + dims_)),
          "cuDNN would not pool ", x_.sizes, " to ", y_.sizes);
    x_.check_placement("the input of a pooling", 16);
    y_.check_placement("the output of a pooling", 16);
  }

  /// It takes no bfloat16, as older versions did not.
  cudnnStatus_t start(cudnnHandle_t handle, bool is_backward, const void* alpha, const void* beta) const {
    if (x_.dtype == DType::BFloat16) return CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE;
    enqueue(stream_of(handle), [*this, is_backward, gain = read_factor(alpha, x_.dtype),
                                kept = read_factor(beta, x_.dtype)] { run(is_backward, gain, kept); });
    return CUDNN_STATUS_SUCCESS;
  }

 private:
  void run(bool is_backward, double gain, double kept) const {
    const Dims window = wide(window_);
    const Ints inputs = Ints(x_.sizes).from(2);
    const Ints outputs = Ints(y_.sizes).from(2);
    const std::vector<int64_t> under =
        window_sources(inputs, outputs, window, wide(stride_), wide(padding_), Dims(dims_, 1));
    Numbers x = is_backward ? Numbers(product(x_.sizes)) : x_.load();
    Numbers y = is_backward ? y_.load() : Numbers(product(y_.sizes));
    for (int64_t i = 0; i < std::ssize(y); ++i) {
      const auto taps = std::span(under).subspan(i % product(outputs) * product(window), product(window));
      const bool counts_padding = mode_ == CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING;
      const double share =
          1 / static_cast<double>(std::ssize(taps) - (counts_padding ? 0 : std::ranges::count(taps, -1)));
      for (const int64_t source : taps) {
        if (source < 0) continue;
        double& element = x[i / product(outputs) * product(inputs) + source];
        if (is_backward) element += y[i] * share;
        if (!is_backward) y[i] += element * share;
      }
    }
    (is_backward ? x_ : y_).store(is_backward ? x : y, gain, kept);
  }

  Dims wide(const std::array<int, kMostDims>& values) const {
    Dims all;
    for (int dim = 0; dim < dims_; ++dim) all.push_back(values[dim]);
    return all;
  }

  Array x_;
  Array y_;
  cudnnPoolingMode_t mode_{};
  int dims_ = 0;
  std::array<int, kMostDims> window_{};
  std::array<int, kMostDims> padding_{};
  std::array<int, kMostDims> stride_{};
};

cudnnStatus_t cudnnPoolingForward(cudnnHandle_t handle, cudnnPoolingDescriptor_t windows, const void* alpha,
                                  cudnnTensorDescriptor_t x_form, const void* x, const void* beta,
                                  cudnnTensorDescriptor_t y_form, void* y) {
  return Averages(windows, x_form, array_at(x, x_form), array_at(y, y_form)).start(handle, false, alpha, beta);
}

cudnnStatus_t cudnnPoolingBackward(cudnnHandle_t handle, cudnnPoolingDescriptor_t windows, const void* alpha,
                                   cudnnTensorDescriptor_t y_form, const void* y, cudnnTensorDescriptor_t dy_form,
                                   const void* dy, cudnnTensorDescriptor_t x_form, const void* x, const void* beta,
                                   cudnnTensorDescriptor_t dx_form, void* dx) {
  const Array of_x = array_at(dx, dx_form);
  const Array of_y = array_at(dy, dy_form);
  if (array_at(x, x_form).strides != of_x.strides || array_at(y, y_form).strides != of_y.strides)
    return CUDNN_STATUS_BAD_PARAM;
  return Averages(windows, dx_form, of_x, of_y).start(handle, true, alpha, beta);
}

const Exports exports{RUSHLIGHT_SIMULATE(cudnnPoolingForward), RUSHLIGHT_SIMULATE(cudnnPoolingBackward)};

}  // namespace
}  // namespace rushlight::cuda::simulation
