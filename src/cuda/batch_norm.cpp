// Batch normalisation. cuDNN does whatever sums over the batch; with given statistics the rest is pointwise.
#include "cuda/backend.h"
#include "cuda/convert.h"
#include "cuda/cudnn/library.h"
#include "cuda/dense.h"
#include "ops/normalization.h"

namespace rushlight::cuda {
namespace {

// cuDNN's vector loads need this.
constexpr int64_t kAlignment = 16;
// Some of its kernels give each sample a block along the grid's second dimension.
constexpr int64_t kLongestBatch = 65535;

constexpr DeviceFunction kSnapshot{"snapshot", R"(
void snapshot(double& mean, double& scale, auto running_mean, auto running_var, double eps) {
  mean = widen(running_mean);
  scale = 1 / sqrt(widen(running_var) + eps);
})"};

constexpr DeviceFunction kNormalize{"normalize", R"(
template <class T>
void normalize(T& y, T x, double mean, double scale, auto weight, auto bias) {
  using W = Wide<T>;
  y = cast<T>((widen(x) - static_cast<W>(mean)) * (static_cast<W>(scale) * widen(weight)) + widen(bias));
})"};

constexpr DeviceFunction kRescale{"rescale", R"(
template <class T>
void rescale(T& y, T grad, double scale, auto weight) {
  y = cast<T>(widen(grad) * (static_cast<Wide<T>>(scale) * widen(weight)));
})"};

Tensor row_of(const Tensor& statistics, int64_t row) {
  return statistics.alias({statistics.size(1)}, {statistics.stride(1)},
                          statistics.offset() + row * statistics.stride(0));
}

/// One value for each channel, in the shape that broadcasts over `input`.
Tensor along_channels(const Tensor& values, const Tensor& input) {
  if (!values.defined()) return values;
  Dims sizes(input.dim() - 1, 1);
  sizes[0] = values.size(0);
  return values.alias(sizes, Dims(sizes.size(), values.stride(0)), values.offset());
}

/// An input of a pointwise kernel: the values for each channel, or one number if there are none.
class ChannelInput {
 public:
  ChannelInput(const Tensor& values, const Tensor& input, double otherwise = 0)
      : values_(along_channels(values, input)), otherwise_(otherwise), dtype_(compute_dtype(input.dtype())) {
    if (values.defined()) opened_.emplace(Opened::read(values_));
  }
  operator Input() const { return opened_ ? Input(*opened_) : Input::number(otherwise_, dtype_); }

 private:
  Tensor values_;
  double otherwise_;
  DType dtype_;
  std::optional<Opened> opened_;
};

Tensor aligned(const Tensor& tensor) {
  if (alignment_of(Opened::read(tensor).data(), kAlignment) == kAlignment) return tensor;
  Tensor copy = Tensor::empty_like(tensor);
  copy_elements(copy, tensor);
  return copy;
}

/// A tensor of any rank as cuDNN sees it, and arrays with a value for each channel.
class Planes {
 public:
  Planes(const Tensor& input, DType data_dtype)
      : dtype(data_dtype),
        wide(compute_dtype(dtype)),
        order(input.size(0) > kLongestBatch || lies_in(input, Order::ChannelsLast) ? Order::ChannelsLast
                                                                                   : Order::RowMajor),
        channels_(input.size(1)),
        device_(input.device()) {
    const int64_t batch = input.size(0) > kLongestBatch ? 1 : input.size(0);
    const Dims sizes{batch, channels_, input.numel() / channels_ / batch, 1};
    data = describe_tensor(dtype, sizes, strides_in(sizes, order));
    parameters = describe_tensor(wide, {1, channels_, 1, 1}, {channels_, 1, 1, 1});
  }

  Tensor blank() const { return Tensor::empty({channels_}, wide, device_); }
  Tensor given_or(const Tensor& values, double otherwise) const {
    if (values.defined()) return aligned(values);
    Tensor filled = blank();
    fill_elements(filled, otherwise);
    return filled;
  }

  DType dtype;
  DType wide;
  Order order;
  Descriptor<cudnnTensorDescriptor_t> data;
  Descriptor<cudnnTensorDescriptor_t> parameters;

 private:
  int64_t channels_;
  Device device_;
};

/// Tries the input's dtype, and then the one that it computes in.
bool try_dtypes(const Tensor& input, FunctionRef<bool(const Planes&)> attempt) {
  if (input.numel() > INT32_MAX) return false;
  const DType dtype = input.dtype();
  return attempt(Planes(input, dtype)) ||
         (dtype != compute_dtype(dtype) && attempt(Planes(input, compute_dtype(dtype))));
}

void train(const Launch& launch, const Tensor& input, const Tensor& weight, const Tensor& bias, double eps,
           const Tensor& running_mean, const Tensor& running_var, double momentum, Args args) {
  const Tensor& statistics = launch.results[1];
  if (input.numel() == 0) {
    fill_elements(statistics, 0);
    return;
  }
  const auto attempt = [&](const Planes& planes) {
    const Tensor source = aligned(input);
    const Tensor scales = planes.given_or(weight, 1);
    const Tensor shifts = planes.given_or(bias, 0);
    const DenseInput x(source, planes.dtype, planes.order);
    const DenseInput w(scales, planes.wide);
    const DenseInput b(shifts, planes.wide);
    const DenseOutput y(launch.results[0], planes.dtype, planes.order);
    const DenseOutput means(running_mean, planes.wide, Order::RowMajor, true);
    const DenseOutput variances(running_var, planes.wide, Order::RowMajor, true);
    // With each row aligned.
    const Dims strides{round_up(statistics.size(1), kAlignment), 1};
    const Scratch saved(2 * strides[0] * itemsize(planes.wide));
    const cudnnStatus_t status = cudnn().cudnnBatchNormalizationForwardTraining.attempt(
        Session().handle(), CUDNN_BATCHNORM_SPATIAL, Factor(1, planes.dtype).address(),
        Factor(0, planes.dtype).address(), planes.data.get(), x.data(), planes.data.get(), y.data(),
        planes.parameters.get(), w.data(), b.data(), momentum, means.data(), variances.data(), eps, saved.data(),
        saved.data() + strides[0] * itemsize(planes.wide));
    if (is_unsupported(status)) return false;
    cudnn().cudnnBatchNormalizationForwardTraining.require(status);
    for (const DenseOutput* output : {&y, &means, &variances}) output->finish();
    copy_strided(statistics.sizes(), Opened::write(statistics),
                 {saved.data(), statistics.sizes(), strides, planes.wide});
    return true;
  };
  if (eps < CUDNN_BN_MIN_EPSILON || !try_dtypes(input, attempt)) through_cpu(launch, args);
}

void infer(const Launch& launch, const Tensor& input, const Tensor& weight, const Tensor& bias, double eps,
           const Tensor& running_mean, const Tensor& running_var) {
  const Tensor mean = row_of(launch.results[1], 0);
  const Tensor scale = row_of(launch.results[1], 1);
  for_each_element(kSnapshot, mean.sizes(), {Opened::write(mean), Opened::write(scale)},
                   {Opened::read(running_mean), Opened::read(running_var), Input::number(eps, DType::Float64)});
  const Opened x = Opened::read(input);
  const ChannelInput w(weight, input, 1);
  const ChannelInput b(bias, input, 0);
  for_each_element(kNormalize, input.sizes(), {Opened::write(launch.results[0])},
                   {x, ChannelInput(mean, input), ChannelInput(scale, input), w, b});
}

/// All three gradients as in training. Those of the parameters are the same sums in evaluation.
bool try_sums(const Planes& planes, TensorList results, const Tensor& grad, const Tensor& input, const Tensor& weight,
              const Tensor& statistics, double eps) {
  const Tensor source = aligned(input);
  const Tensor incoming = aligned(grad);
  const Tensor scales = planes.given_or(weight, 1);
  const DenseInput x(source, planes.dtype, planes.order);
  const DenseInput dy(incoming, planes.dtype, planes.order);
  const DenseInput w(scales, planes.wide);
  const Dims strides{round_up(statistics.size(1), kAlignment), 1};
  const Scratch saved(2 * strides[0] * itemsize(planes.wide));
  copy_strided(statistics.sizes(), {saved.data(), statistics.sizes(), strides, planes.wide}, Opened::read(statistics));
  // The library cannot leave any out.
  const DenseOutput dx(results[0].defined() ? results[0] : Tensor::empty_like(input), planes.dtype, planes.order);
  const DenseOutput dw(results[1].defined() ? results[1] : planes.blank(), planes.wide);
  const DenseOutput db(results[2].defined() ? results[2] : planes.blank(), planes.wide);
  const Factor one(1, planes.dtype);
  const Factor zero(0, planes.dtype);
  const cudnnStatus_t status = cudnn().cudnnBatchNormalizationBackward.attempt(
      Session().handle(), CUDNN_BATCHNORM_SPATIAL, one.address(), zero.address(), one.address(), zero.address(),
      planes.data.get(), x.data(), planes.data.get(), dy.data(), planes.data.get(), dx.data(), planes.parameters.get(),
      w.data(), dw.data(), db.data(), eps, saved.data(), saved.data() + strides[0] * itemsize(planes.wide));
  if (is_unsupported(status)) return false;
  cudnn().cudnnBatchNormalizationBackward.require(status);
  for (const DenseOutput* output : {&dx, &dw, &db}) output->finish();
  return true;
}

void differentiate(const Launch& launch, const Tensor& grad, const Tensor& input, const Tensor& weight,
                   const Tensor& statistics, bool for_input, bool for_parameters, bool training, double eps,
                   Args args) {
  const TensorList results = launch.results;
  if (input.numel() == 0) {
    for (const Tensor& result : results.from(1)) fill_elements(result, 0);
    return;
  }
  const auto attempt = [&](const Planes& planes) {
    return try_sums(planes, results, grad, input, weight, statistics, eps);
  };
  if ((training || for_parameters) && (eps < CUDNN_BN_MIN_EPSILON || !try_dtypes(input, attempt))) {
    through_cpu(launch, args);
  } else if (!training && for_input) {
    const Opened dy = Opened::read(grad);
    const ChannelInput scale(row_of(statistics, 1), input);
    const ChannelInput w(weight, input, 1);
    for_each_element(kRescale, input.sizes(), {Opened::write(results[0])}, {dy, scale, w});
  }
}

const KernelFamily family([] {
  implement(ops::batch_norm_training, train);
  implement(ops::batch_norm_inference, infer);
  implement(ops::batch_norm_backward, differentiate);
});

}  // namespace
}  // namespace rushlight::cuda
