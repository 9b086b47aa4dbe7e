// cuDNN's handles, and batch normalisation.
#include "cuda/simulation/cudnn.h"

#include <array>
#include <cmath>

#include "core/system.h"

namespace rushlight::cuda::simulation {
namespace {

struct Handle {
  int device;
  CUstream stream;
};

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  *handle = reinterpret_cast<cudnnHandle_t>(new Handle{bound_device, nullptr});
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  reinterpret_cast<Handle*>(handle)->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

/// The elements of each channel of [batch, channels, height, width].
struct Channels {
  explicit Channels(const Array& x)
      : count(x.sizes[1]), plane(x.sizes[2] * x.sizes[3]), share(1 / static_cast<double>(x.sizes[0] * plane)) {}

  int64_t of(size_t element) const { return static_cast<int64_t>(element) / plane % count; }
  template <class Term>
  Numbers sums(size_t elements, const Term& term) const {
    Numbers totals(count);
    for (size_t i = 0; i < elements; ++i) totals[of(i)] += term(i, of(i));
    return totals;
  }

  int64_t count;
  int64_t plane;
  double share;
};

/// It takes no bfloat16, as older versions did not.
cudnnStatus_t check_batch_norm(cudnnBatchNormMode_t mode, double eps, std::initializer_list<Array> data,
                               std::initializer_list<Array> parameters) {
  const Array& x = *data.begin();
  if (x.dtype == DType::BFloat16) return CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE;
  if (mode != CUDNN_BATCHNORM_SPATIAL || eps < CUDNN_BN_MIN_EPSILON || x.sizes.size() != 4)
    return CUDNN_STATUS_BAD_PARAM;
  for (const Array& array : data) {
    if (array.sizes != x.sizes || array.strides != x.strides || array.dtype != x.dtype) return CUDNN_STATUS_BAD_PARAM;
    array.check_placement("the data of a batch norm", 16);
  }
  for (const Array& array : parameters) {
    if (array.sizes != Dims{1, x.sizes[1], 1, 1} || array.dtype != compute_dtype(x.dtype))
      return CUDNN_STATUS_BAD_PARAM;
    if (array.data != nullptr) array.check_placement("a parameter of a batch norm");
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBatchNormalizationForwardTraining(cudnnHandle_t handle, cudnnBatchNormMode_t mode, const void* alpha,
                                                     const void* beta, cudnnTensorDescriptor_t x_form,
                                                     const void* x_data, cudnnTensorDescriptor_t y_form, void* y_data,
                                                     cudnnTensorDescriptor_t parameter_form, const void* weight_data,
                                                     const void* bias_data, double momentum, void* running_mean,
                                                     void* running_variance, double eps, void* saved_mean,
                                                     void* saved_scale) {
  const auto vector = [&](const void* data) { return array_at(data, parameter_form); };
  const Array x = array_at(x_data, x_form);
  const Array y = array_at(y_data, y_form);
  const std::array vectors{vector(weight_data),      vector(bias_data),  vector(running_mean),
                           vector(running_variance), vector(saved_mean), vector(saved_scale)};
  if (weight_data == nullptr || bias_data == nullptr || (running_mean == nullptr) != (running_variance == nullptr))
    return CUDNN_STATUS_BAD_PARAM;
  const cudnnStatus_t status =
      check_batch_norm(mode, eps, {x, y}, {vectors[0], vectors[1], vectors[2], vectors[3], vectors[4], vectors[5]});
  if (status != CUDNN_STATUS_SUCCESS) return status;
  enqueue(stream_of(handle), [=, gain = read_factor(alpha, x.dtype), kept = read_factor(beta, x.dtype)] {
    const Channels channels(x);
    Numbers values = x.load();
    const Numbers mean = channels.sums(values.size(), [&](size_t i, int64_t) { return values[i] * channels.share; });
    const Numbers variance = channels.sums(values.size(), [&](size_t i, int64_t c) {
      return (values[i] - mean[c]) * (values[i] - mean[c]) * channels.share;
    });
    Numbers scale;
    for (const double value : variance) scale.push_back(1 / std::sqrt(value + eps));
    const Numbers weight = vectors[0].load();
    const Numbers bias = vectors[1].load();
    for (size_t i = 0; i < values.size(); ++i) {
      const int64_t c = channels.of(i);
      values[i] = (values[i] - mean[c]) * scale[c] * weight[c] + bias[c];
    }
    y.store(values, gain, kept);
    vectors[2].store(mean, momentum, 1 - momentum);
    vectors[3].store(variance, momentum / (1 - channels.share), 1 - momentum);
    vectors[4].store(mean);
    vectors[5].store(scale);
  });
  return status;
}

cudnnStatus_t cudnnBatchNormalizationBackward(cudnnHandle_t handle, cudnnBatchNormMode_t mode, const void* data_alpha,
                                              const void* data_beta, const void* parameter_alpha,
                                              const void* parameter_beta, cudnnTensorDescriptor_t x_form,
                                              const void* x_data, cudnnTensorDescriptor_t dy_form, const void* dy_data,
                                              cudnnTensorDescriptor_t dx_form, void* dx_data,
                                              cudnnTensorDescriptor_t parameter_form, const void* weight_data,
                                              void* weight_gradient, void* bias_gradient, double eps,
                                              const void* saved_mean, const void* saved_scale) {
  const auto vector = [&](const void* data) { return array_at(data, parameter_form); };
  const Array x = array_at(x_data, x_form);
  const Array dy = array_at(dy_data, dy_form);
  const Array dx = array_at(dx_data, dx_form);
  const std::array vectors{vector(weight_data), vector(weight_gradient), vector(bias_gradient), vector(saved_mean),
                           vector(saved_scale)};
  for (const Array& array : vectors) {
    if (array.data == nullptr) return CUDNN_STATUS_BAD_PARAM;
  }
  const cudnnStatus_t status =
      check_batch_norm(mode, eps, {x, dy, dx}, {vectors[0], vectors[1], vectors[2], vectors[3], vectors[4]});
  if (status != CUDNN_STATUS_SUCCESS) return status;
  const std::array factors{read_factor(data_alpha, x.dtype), read_factor(data_beta, x.dtype),
                           read_factor(parameter_alpha, x.dtype), read_factor(parameter_beta, x.dtype)};
  enqueue(stream_of(handle), [=] {
    const Channels channels(x);
    const Numbers weight = vectors[0].load();
    const Numbers mean = vectors[3].load();
    const Numbers scale = vectors[4].load();
    Numbers values = x.load();
    Numbers grad = dy.load();
    for (size_t i = 0; i < values.size(); ++i) values[i] = (values[i] - mean[channels.of(i)]) * scale[channels.of(i)];
    const Numbers of_bias = channels.sums(grad.size(), [&](size_t i, int64_t) { return grad[i]; });
    const Numbers of_weight = channels.sums(grad.size(), [&](size_t i, int64_t) { return grad[i] * values[i]; });
    for (size_t i = 0; i < grad.size(); ++i) {
      const int64_t c = channels.of(i);
      grad[i] = weight[c] * scale[c] * (grad[i] - (of_bias[c] + values[i] * of_weight[c]) * channels.share);
    }
    dx.store(grad, factors[0], factors[1]);
    vectors[1].store(of_weight, factors[2], factors[3]);
    vectors[2].store(of_bias, factors[2], factors[3]);
  });
  return status;
}

const Exports exports{
    RUSHLIGHT_SIMULATE(cudnnCreate),
    RUSHLIGHT_SIMULATE(cudnnSetStream),
    RUSHLIGHT_SIMULATE(cudnnBatchNormalizationForwardTraining),
    RUSHLIGHT_SIMULATE(cudnnBatchNormalizationBackward),
};

}  // namespace

void* real_cudnn_function(const char* name) {
  // The back end has opened it by now, wherever it lies.
  static void* const library = [] {
    std::string reasons;
    return system::load_library(text("libcudnn.so.", CUDNN_MAJOR).c_str(), reasons);
  }();
  return system::find_symbol(library, name);
}

CUstream stream_of(cudnnHandle_t handle) {
  const Handle& found = *reinterpret_cast<Handle*>(handle);
  check(found.device == bound_device, "the cuDNN handle is another device's");
  return found.stream;
}

DType dtype_for(cudnnDataType_t type) {
  switch (type) {
    case CUDNN_DATA_HALF: return DType::Float16;
    case CUDNN_DATA_BFLOAT16: return DType::BFloat16;
    case CUDNN_DATA_FLOAT: return DType::Float32;
    case CUDNN_DATA_DOUBLE: return DType::Float64;
    case CUDNN_DATA_INT32: return DType::Int32;
    case CUDNN_DATA_BOOLEAN: return DType::Bool;
    default: fail("the simulated cuDNN has no data type ", static_cast<int>(type));
  }
}

Array array_at(const void* data, cudnnTensorDescriptor_t tensor) {
  cudnnDataType_t type{};
  int rank = 0;
  std::array<int, CUDNN_DIM_MAX> sizes{};
  std::array<int, CUDNN_DIM_MAX> strides{};
  const cudnnStatus_t status = RUSHLIGHT_REAL_CUDNN(cudnnGetTensorNdDescriptor)(tensor, CUDNN_DIM_MAX, &type, &rank,
                                                                                sizes.data(), strides.data());
  check(status == CUDNN_STATUS_SUCCESS, "cuDNN cannot read a tensor's descriptor");
  Array array{data, dtype_for(type), {}, {}};
  for (int dim = 0; dim < rank; ++dim) {
    array.sizes.push_back(sizes[dim]);
    array.strides.push_back(strides[dim]);
  }
  return array;
}

}  // namespace rushlight::cuda::simulation
