// Every step is one of the general loops, over the shape [images, groups, channels of a group, positions], and so
// follows whichever layout the input has.
#include "cuda/backend.h"
#include "cuda/dense.h"
#include "cuda/reduction.h"
#include "ops/normalization.h"

namespace rushlight::cuda {
namespace {

constexpr const char* kSource = "#include \"cuda/device/standardizing.cuh\"";

class Groups {
 public:
  Groups(const Tensor& input, int64_t groups)
      : order(lies_in(input, Order::ChannelsLast) ? Order::ChannelsLast : Order::RowMajor),
        shape{input.size(0), groups, input.size(1) / groups, product(input.sizes().from(2))} {
    const int64_t channels = input.size(1);
    element_strides_ = contiguous_strides(shape);
    if (order == Order::ChannelsLast) element_strides_ = {channels * shape[3], shape[2], 1, channels};
    group_strides_ = {groups, 1, 0, 0};
    channel_strides_ = {0, shape[2], 1, 0};
    plane_strides_ = {channels, shape[2], 1, 0};
  }

  Strided elements(const void* data, DType dtype) const { return {data, shape, element_strides_, dtype}; }
  Strided by_group(const void* data, DType dtype) const { return {data, shape, group_strides_, dtype}; }
  Strided by_channel(const void* data, DType dtype) const { return {data, shape, channel_strides_, dtype}; }
  Strided by_plane(const void* data, DType dtype) const { return {data, shape, plane_strides_, dtype}; }
  int64_t count() const { return shape[0] * shape[1]; }

  Order order;
  Dims shape;

 private:
  Dims element_strides_;
  Dims group_strides_;
  Dims channel_strides_;
  Dims plane_strides_;
};

/// A weight or a bias, or a number in place of one that is absent.
class Parameter {
 public:
  Parameter(const Tensor& tensor, double otherwise)
      : dtype_(tensor.defined() ? tensor.dtype() : DType::Float32), values_(tensor, dtype_), otherwise_(otherwise) {}

  Input in(const Groups& groups) const {
    if (values_.data() == nullptr) return Input::number(otherwise_, dtype_);
    return groups.by_channel(values_.data(), dtype_);
  }

 private:
  DType dtype_;
  DenseInput values_;
  double otherwise_;
};

void forward(const Launch& launch, const Tensor& input, const Tensor& weight, const Tensor& bias, double eps,
             int64_t group_count) {
  const DType dtype = input.dtype();
  const Groups groups(input, group_count);
  const DenseInput dense(input, dtype, groups.order);
  const Parameter weights(weight, 1);
  const Parameter biases(bias, 0);
  const DenseOutput out(launch.results[0], dtype, groups.order);
  const DenseOutput statistics(launch.results[1], DType::Float64);
  const Strided x = groups.elements(dense.data(), dtype);
  const Strided means = groups.by_group(statistics.data(), DType::Float64);
  const Strided scales = groups.by_group(statistics.data<double>() + groups.count(), DType::Float64);
  reduce(kAssign, groups.shape, DimSet({2, 3}, 4), {}, {{"MeanAndScale", {means, scales}}}, {x}, eps);
  for_each_element({"normalize", kSource}, groups.shape, {groups.elements(out.data(), dtype)},
                   {x, means, scales, weights.in(groups), biases.in(groups)});
  out.finish();
  statistics.finish();
}

void backward(const Launch& launch, const Tensor& grad, const Tensor& input, const Tensor& weight,
              const Tensor& statistics, bool /*for_input*/, bool /*for_parameters*/, int64_t group_count) {
  const DType dtype = input.dtype();
  const DType wide = compute_dtype(dtype);
  Groups groups(input, group_count);
  if (input.numel() == 0) groups.shape[0] = 0;
  const DenseInput dense_input(input, dtype, groups.order);
  const DenseInput dense_grad(grad, dtype, groups.order);
  const DenseInput saved(statistics, DType::Float64);
  const Strided x = groups.elements(dense_input.data(), dtype);
  const Strided g = groups.elements(dense_grad.data(), dtype);
  const Strided means = groups.by_group(saved.data(), DType::Float64);
  const Strided scales = groups.by_group(saved.data<double>() + groups.count(), DType::Float64);

  const Dims planes{groups.shape[0], groups.shape[1], groups.shape[2], 1};
  const int64_t bytes = product(planes) * itemsize(wide);
  const Scratch memory(4 * bytes);
  const Strided plane_dots = groups.by_plane(memory.data(), wide);
  const Strided plane_sums = groups.by_plane(memory.data() + bytes, wide);
  const char* sum = specialization("Sum", {wide});
  reduce({"parameter_terms", kSource}, groups.shape, DimSet({3}, 4), {}, {{sum, {plane_dots}}, {sum, {plane_sums}}},
         {x, g, means, scales});
  const auto add_planes = [&](int64_t dim, const Strided& dots, const Strided& sums, const Input& factor) {
    reduce({"weigh_both", kSource}, planes, DimSet({dim}, 4), {}, {{sum, {dots}}, {sum, {sums}}},
           {plane_dots, plane_sums, factor});
  };
  if (launch.results[1].defined()) {
    add_planes(0, groups.by_channel(Opened::write(launch.results[1]).data(), wide),
               groups.by_channel(Opened::write(launch.results[2]).data(), wide), Input::number(1, DType::Float32));
  }
  if (!launch.results[0].defined()) return;
  const Parameter weights(weight, 1);
  const Strided dots = groups.by_group(memory.data() + 2 * bytes, wide);
  const Strided sums = groups.by_group(memory.data() + 3 * bytes, wide);
  add_planes(2, dots, sums, weights.in(groups));
  const DenseOutput out(launch.results[0], dtype, groups.order);
  const Input share = Input::number(1 / static_cast<double>(groups.shape[2] * groups.shape[3]), wide);
  for_each_element({"input_gradient", kSource}, groups.shape, {groups.elements(out.data(), dtype)},
                   {x, g, means, scales, weights.in(groups), dots, sums, share});
  out.finish();
}

const KernelFamily family([] {
  implement(ops::group_norm_forward, forward);
  implement(ops::group_norm_backward, backward);
});

}  // namespace
}  // namespace rushlight::cuda
