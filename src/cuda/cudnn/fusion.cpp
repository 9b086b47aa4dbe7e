#include "cuda/cudnn/fusion.h"

namespace rushlight::cuda {
namespace {

// Beyond the ids of all arrays that have an address.
constexpr int64_t kFirstInnerId = 1000;

GraphPart pointwise_function(cudnnPointwiseMode_t mode, DType dtype = DType::Float32) {
  GraphPart function(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  function.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, 1, &mode)
      .set(CUDNN_ATTR_POINTWISE_MATH_PREC, dtype);
  return function;
}

}  // namespace

Fusion::Array Fusion::add_array(Place place, DType dtype, Ints sizes, Ints strides) {
  const bool is_inner = place == Place::Kernel;
  const bool is_on_host = place == Place::Host;
  const int64_t id = is_inner ? kFirstInnerId + std::ssize(parts_) : ++addresses_;
  keep(GraphPart::tensor(id, dtype, sizes, strides, kAlignment)
           .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, 1, &is_inner)
           .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, 1, &is_on_host)
           .finish());
  return {parts_.size() - 1, sizes, strides};
}

Fusion::Array Fusion::stored(DType dtype, Ints sizes, Ints strides) {
  return add_array(Place::Device, dtype, sizes, strides);
}

Fusion::Array Fusion::number(int64_t dims) {
  const Dims ones(dims, 1);
  return add_array(Place::Host, DType::Float32, ones, ones);
}

Fusion::Array Fusion::inner(Ints sizes, DType dtype) {
  return add_array(Place::Kernel, dtype, sizes, contiguous_strides(sizes));
}

Fusion::Array Fusion::add_pointwise(const Array& to, GraphPart function, List<Array> inputs) {
  constexpr std::array kInputs{CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                               CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
  GraphPart step(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  step.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, keep(function.finish()))
      .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, parts_[to.part]);
  for (int64_t i = 0; i < inputs.size(); ++i) step.set(kInputs[i], parts_[inputs[i].part]);
  steps_.push_back(step.finish());
  return to;
}

Fusion::Array Fusion::apply(const Array& to, cudnnPointwiseMode_t mode, List<Array> inputs) {
  return add_pointwise(to, pointwise_function(mode), inputs);
}

Fusion::Array Fusion::multiply(const Array& to, const Array& left, const Array& right) {
  const GraphPart& product =
      keep(GraphPart(CUDNN_BACKEND_MATMUL_DESCRIPTOR).set(CUDNN_ATTR_MATMUL_COMP_TYPE, DType::Float32).finish());
  steps_.push_back(GraphPart(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
                       .set(CUDNN_ATTR_OPERATION_MATMUL_DESC, product)
                       .set(CUDNN_ATTR_OPERATION_MATMUL_ADESC, parts_[left.part])
                       .set(CUDNN_ATTR_OPERATION_MATMUL_BDESC, parts_[right.part])
                       .set(CUDNN_ATTR_OPERATION_MATMUL_CDESC, parts_[to.part])
                       .finish());
  return to;
}

Fusion::Array Fusion::reduce(const Array& to, cudnnReduceTensorOp_t fold, const Array& input) {
  const GraphPart& reduction =
      keep(GraphPart(CUDNN_BACKEND_REDUCTION_DESCRIPTOR)
               .set(CUDNN_ATTR_REDUCTION_COMP_TYPE, DType::Float32)
               .set(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, 1, &fold)
               .finish());
  steps_.push_back(GraphPart(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
                       .set(CUDNN_ATTR_OPERATION_REDUCTION_DESC, reduction)
                       .set(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, parts_[input.part])
                       .set(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, parts_[to.part])
                       .finish());
  return to;
}

// Within a graph, a reshape is a view: the same offsets, reached by other sizes and strides.
Fusion::Array Fusion::transposed(const Array& input, DType dtype) {
  Array to = add_array(Place::Kernel, dtype, last_two_swapped(input.sizes), last_two_swapped(input.strides));
  steps_.push_back(GraphPart(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR)
                       .set(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, parts_[input.part])
                       .set(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, parts_[to.part])
                       .finish());
  return to;
}

Fusion::Array Fusion::lower_triangle(const Array& input, const Array& other) {
  const auto coordinates = [&](int64_t dim) {
    GraphPart function = pointwise_function(CUDNN_POINTWISE_GEN_INDEX);
    function.set(CUDNN_ATTR_POINTWISE_AXIS, Ints{dim});
    return add_pointwise(inner(input.sizes, DType::Int32), std::move(function), {input});
  };
  const Array row = coordinates(input.sizes.size() - 2);
  const Array column = coordinates(input.sizes.size() - 1);
  const Array is_kept = add_pointwise(inner(input.sizes, DType::Bool),
                                      pointwise_function(CUDNN_POINTWISE_CMP_GE, DType::Bool), {row, column});
  return apply(CUDNN_POINTWISE_BINARY_SELECT, {input, other, is_kept});
}

}  // namespace rushlight::cuda
