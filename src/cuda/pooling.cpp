#include "ops/pooling.h"

#include <algorithm>
#include <limits>

#include "cuda/backend.h"
#include "cuda/cudnn/pooling.h"
#include "cuda/dense.h"
#include "cuda/device/pooling.h"
#include "cuda/reduction.h"
#include "ops/format.h"

namespace rushlight::cuda {
namespace {

/// Dense arrays of the input and of the output, in the order of the arrangement.
class Pooling {
 public:
  enum class Makes : uint8_t { Outputs, Inputs, Indices };

  Pooling(Ints input_sizes, int64_t arrangement, Args args)
      : order(static_cast<ops::Arrangement>(arrangement) == ops::Arrangement::Plain ? Order::RowMajor
                                                                                    : Order::ChannelsLast),
        windows(ops::PoolingWindows::from(args)),
        input_sizes_(input_sizes) {}

  /// `read` is the array that the function reads besides the choices, which are never misaligned.
  void run(const char* function, Makes makes, DType dtype, const void* read, List<Input> arguments) const {
    constexpr int64_t kVectorBytes = 16;
    int64_t width = order == Order::ChannelsLast && makes != Makes::Indices
                        ? std::min<int64_t>(kVectorBytes / itemsize(dtype), 8)
                        : 1;
    while (input_sizes_[1] % width != 0 || reinterpret_cast<intptr_t>(read) % (width * itemsize(dtype)) != 0)
      width /= 2;
    Dims inputs(input_sizes_);
    inputs[1] /= width;
    Dims outputs{inputs[0], inputs[1]};
    outputs.extend(windows.output_size);
    const Dims input_steps = makes == Makes::Indices ? contiguous_strides(inputs) : strides_in(inputs, order);
    const Dims output_steps = strides_in(outputs, order);
    const Dims& shape = makes == Makes::Inputs ? inputs : outputs;
    Dims plane_steps(makes == Makes::Inputs ? output_steps : input_steps);
    std::fill(plane_steps.begin() + 2, plane_steps.end(), 0);

    Inputs all{Input::positions(shape, makes == Makes::Inputs ? input_steps : output_steps),
               Input::positions(shape, plane_steps), Input::number(0, index_dtype()),
               Input::constant(static_cast<int>(width))};
    all.extend(arguments);
    for (int64_t i = 0; i < windows.output_size.size(); ++i) {
      PooledAxis axis{inputs[i + 2], outputs[i + 2], 0, 1, 0, 1, input_steps[i + 2], output_steps[i + 2]};
      if (!windows.is_adaptive()) {
        axis.kernel = windows.kernel_size[i];
        axis.stride = windows.stride[i];
        axis.padding = windows.padding[i];
        axis.dilation = windows.dilation[i];
      }
      all.push_back(Input::coordinates(shape, i + 2));
      all.push_back(Input::value("PooledAxis", axis));
    }
    for_each_element({function, "#include \"cuda/device/pooling.cuh\""}, shape, {}, all);
  }

  Order order;
  ops::PoolingWindows windows;

 private:
  DType index_dtype() const {
    // Bounds every offset, coordinate and area, with room for a sum of two.
    double most = static_cast<double>(input_sizes_[0] * input_sizes_[1]);
    for (int64_t i = 0; i < windows.output_size.size(); ++i) {
      const int64_t margin =
          windows.is_adaptive() ? 0 : 2 * windows.padding[i] + windows.stride[i] + windows.dilation[i];
      most *= static_cast<double>(std::max(input_sizes_[i + 2] + margin, windows.output_size[i]));
    }
    return most < 0x1p30 ? DType::Int32 : DType::Int64;
  }

  Ints input_sizes_;
};

/// The maximum of no values.
Scalar least_value(DType dtype) {
  if (is_floating(dtype)) return -std::numeric_limits<double>::infinity();
  return info(dtype).is_signed ? INT64_MIN >> (64 - 8 * itemsize(dtype)) : 0;
}

Input choices_in(const Tensor& choices) {
  if (!choices.defined()) return Input::pointer(nullptr, DType::UInt8);
  return Input::pointer(Opened::read(choices).data(), choices.dtype());
}

void max_pool(const Launch& launch, const Tensor& input, int64_t arrangement, Args args) {
  const Pooling pooling(input.sizes(), arrangement, args);
  const DType dtype = input.dtype();
  const DenseInput x(input, dtype, pooling.order);
  const DenseOutput out(launch.results[0], dtype, pooling.order);
  pooling.run("max_pool", Pooling::Makes::Outputs, dtype, x.data(),
              {Input::pointer(out.data(), dtype), Input::pointer(x.data(), dtype), choices_in(launch.results[1]),
               Input::number(least_value(dtype), dtype)});
  out.finish();
}

void max_pool_indices(const Tensor& result, const Tensor& choices, int64_t arrangement, Ints input_size, Args args) {
  const Pooling pooling(input_size, arrangement, args);
  const DenseOutput out(result, DType::Int64, pooling.order);
  pooling.run("max_pool_indices", Pooling::Makes::Indices, DType::Int64, nullptr,
              {Input::pointer(out.data(), DType::Int64), choices_in(choices)});
  out.finish();
}

void max_pool_backward(const Tensor& out, const Tensor& grad, int64_t arrangement, Ints input_size,
                       const Tensor& choices, Args args) {
  const Pooling pooling(input_size, arrangement, args);
  const DType dtype = out.dtype();
  const DenseInput source(grad, dtype, pooling.order);
  const DenseOutput target(out, dtype, pooling.order);
  pooling.run("max_pool_backward", Pooling::Makes::Inputs, dtype, source.data(),
              {Input::pointer(target.data(), dtype), Input::pointer(source.data(), dtype), choices_in(choices)});
  target.finish();
}

/// Averages the windows of `from`, or spreads it over them.
void average(Pooling::Makes makes, const Pooling& pooling, const Tensor& to, const Tensor& from, bool counts_padding,
             int64_t divisor) {
  const DType dtype = to.dtype();
  const DenseInput source(from, dtype, pooling.order);
  const DenseOutput target(to, dtype, pooling.order);
  const Dims source_strides = strides_in(from.sizes(), pooling.order);
  const Dims target_strides = strides_in(to.sizes(), pooling.order);
  const Strided read(source.data(), from.sizes(), source_strides, dtype);
  const Strided written(target.data(), to.sizes(), target_strides, dtype);
  const AveragePooling library{pooling.windows, counts_padding, divisor};
  const bool is_forward = makes == Pooling::Makes::Outputs;
  if (!(is_forward ? library.try_forward(written, read) : library.try_backward(written, read))) {
    pooling.run(is_forward ? "avg_pool" : "avg_pool_backward", makes, dtype, source.data(),
                {Input::pointer(target.data(), dtype), Input::pointer(source.data(), dtype),
                 Input::integer(counts_padding), Input::integer(divisor)});
  }
  target.finish();
}

void avg_pool(const Tensor& out, const Tensor& input, int64_t arrangement, bool counts_padding, int64_t divisor,
              Args args) {
  const Pooling pooling(input.sizes(), arrangement, args);
  if (!pooling.windows.is_adaptive() || product(pooling.windows.output_size) > 1)
    return average(Pooling::Makes::Outputs, pooling, out, input, counts_padding, divisor);
  // Whole planes have too few results to give each to one thread.
  DimSet planes;
  for (int64_t dim = 2; dim < input.dim(); ++dim) planes.insert(dim);
  const Opened x = Opened::read(input);
  reduce(kAssign, input.sizes(), planes, {},
         {{specialization("Mean", {compute_dtype(input.dtype())}), {Opened::write(out)}}}, {x});
}

void avg_pool_backward(const Tensor& out, const Tensor& grad, int64_t arrangement, Ints input_size, bool counts_padding,
                       int64_t divisor, Args args) {
  average(Pooling::Makes::Inputs, {input_size, arrangement, args}, out, grad, counts_padding, divisor);
}

const KernelFamily family([] {
  implement(ops::max_pool_forward, max_pool);
  implement(ops::max_pool_indices, max_pool_indices);
  implement(ops::max_pool_backward, max_pool_backward);
  implement(ops::avg_pool_forward, avg_pool);
  implement(ops::avg_pool_backward, avg_pool_backward);
});

}  // namespace
}  // namespace rushlight::cuda
