// Convolutions by cuDNN, on channels-last arrays. That is how the hidden layout already has them.
#include "ops/convolution.h"

#include "cuda/backend.h"
#include "cuda/convert.h"
#include "cuda/cudnn/graph.h"
#include "cuda/dense.h"
#include "cuda/plan_cache.h"

namespace rushlight::cuda {
namespace {

// No engine gains from more.
constexpr int64_t kFullAlignment = 32;

constexpr DeviceFunction kAddBias{
    "add_bias", "template <class T> void add_bias(T& y, T x, T bias) { y = cast<T>(widen(x) + widen(bias)); }"};

/// What cuDNN calls the parts of one pass. The arrays are the operator's two tensor arguments, and its result.
struct Pass {
  cudnnBackendDescriptorType_t operation;
  cudnnBackendAttributeName_t window;
  cudnnBackendAttributeName_t alpha;
  cudnnBackendAttributeName_t beta;
  std::array<cudnnBackendAttributeName_t, 3> arrays;
};

constexpr Pass kOutput{CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
                       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
                       {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y}};
constexpr Pass kInputGradient{
    CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
    {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX}};
constexpr Pass kWeightGradient{
    CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
    {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW}};

/// The number of groups follows from the channels of the input and the weight.
struct Problem {
  const Pass& pass;
  std::array<Tensor, 3> tensors;
  Ints stride;
  Ints padding;
  Ints dilation;
};

GraphPlan describe(const Problem& problem, DType dtype, Order order, Ints alignments, EnginePolicy policy) {
  constexpr cudnnConvolutionMode_t kMode = CUDNN_CROSS_CORRELATION;
  const Pass& pass = problem.pass;
  std::vector<GraphPart> parts;
  parts.push_back(GraphPart(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
                      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, compute_dtype(dtype))
                      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1, &kMode)
                      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, Ints{problem.stride.size()})
                      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, problem.padding)
                      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, problem.padding)
                      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, problem.dilation)
                      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, problem.stride)
                      .finish());
  const cudnnBackendAttributeType_t factor = dtype == DType::Float64 ? CUDNN_TYPE_DOUBLE : CUDNN_TYPE_FLOAT;
  GraphPart operation(pass.operation);
  operation.set(pass.window, parts[0])
      .set(pass.alpha, factor, 1, Factor(1, dtype).address())
      .set(pass.beta, factor, 1, Factor(0, dtype).address());
  for (int64_t i = 0; i < alignments.size(); ++i) {
    const Ints sizes = problem.tensors[i].sizes();
    parts.push_back(GraphPart::tensor(i + 1, dtype, sizes, strides_in(sizes, order), alignments[i]).finish());
    operation.set(pass.arrays[i], parts.back());
  }
  std::vector<GraphPart> operations;
  operations.push_back(operation.finish());
  return {std::move(parts), std::move(operations), policy};
}

bool try_convolve(const Problem& problem, DType dtype, Order order) {
  const DenseInput first(problem.tensors[0], dtype, order);
  const DenseInput second(problem.tensors[1], dtype, order);
  const DenseOutput result(problem.tensors[2], dtype, order);
  const std::array<const void*, 3> arrays{first.data(), second.data(), result.data()};
  Dims alignments;
  for (const void* array : arrays) alignments.push_back(alignment_of(array, kFullAlignment));

  EnginePolicy policy = EnginePolicy::for_data(dtype);
  if (problem.stride.size() == 3 && !has_recent_cudnn()) policy.allows_tensor_cores = false;
  PlanCache<GraphPlan>::Key key{problem.pass.operation,     static_cast<int64_t>(dtype), static_cast<int64_t>(order),
                                policy.allows_tensor_cores, policy.is_deterministic,     policy.benchmarks};
  for (const Ints part : {Ints(alignments), problem.stride, problem.padding, problem.dilation}) key.extend(part);
  for (const Tensor& tensor : problem.tensors) key.extend(tensor.sizes());
  {
    const Session session;
    // The session's lock guards its device's cache.
    static auto* const caches = new std::array<PlanCache<GraphPlan>, kMostDevices>;
    GraphPlan& plan =
        (*caches)[current_device()].find(key, [&] { return describe(problem, dtype, order, alignments, policy); });
    if (!plan.try_run(session, {arrays.data(), arrays.size()})) return false;
  }
  result.finish();
  return true;
}

template <const Pass& Which>
void convolve(const Launch& launch, const Tensor& first, const Tensor& second, const Value& bias_or_size, Ints stride,
              Ints padding, Ints dilation, Args args) {
  const Tensor& result = launch;
  const DType dtype = result.dtype();
  const Problem problem{Which, {first, second, result}, stride, padding, dilation};
  if (first.numel() == 0 || second.numel() == 0) {
    fill_elements(result, 0);
  } else if (!is_floating(dtype) || !(try_convolve(problem, dtype, Order::ChannelsLast) ||
                                      // The oldest and most general engines know neither that order nor bfloat16.
                                      try_convolve(problem, compute_dtype(dtype), Order::RowMajor))) {
    through_cpu(launch, args);
    return;
  }
  if (!bias_or_size.is_tensor()) return;
  const Opened bias = Opened::read(bias_or_size.tensor());
  Dims sizes(result.dim() - 1, 1);
  sizes[0] = result.size(1);
  const Dims strides(sizes.size(), bias.strides()[0]);
  const Opened out = Opened::write(result);
  for_each_element(kAddBias, result.sizes(), {out}, {out, Strided(bias.data(), sizes, strides, dtype)});
}

const KernelFamily family([] {
  implement(ops::convolution, convolve<kOutput>);
  implement(ops::convolution_input_gradient, convolve<kInputGradient>);
  implement(ops::convolution_weight_gradient, convolve<kWeightGradient>);
});

}  // namespace
}  // namespace rushlight::cuda
