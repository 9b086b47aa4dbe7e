// Writing a graph of products, pointwise steps and reductions for cuDNN, which compiles the patterns that it knows
// into one kernel. All steps compute in float32.
#pragma once

#include "cuda/cudnn/graph.h"

namespace rushlight::cuda {

inline Dims last_two_swapped(Ints values) {
  Dims swapped(values);
  std::swap(swapped[values.size() - 2], swapped.back());
  return swapped;
}

class Fusion {
 public:
  static constexpr int64_t kAlignment = 16;

  struct Array {
    size_t part;
    Dims sizes;
    Dims strides;
  };

  /// An array in memory. An execution lists their addresses in the order of these calls and those of `number`.
  Array stored(DType dtype, Ints sizes, Ints strides);
  /// A float on the host, which has as many dimensions as what it is applied to.
  Array number(int64_t dims);
  /// An array that exists only within the kernel.
  Array inner(Ints sizes, DType dtype = DType::Float32);

  // Each step returns its result, which is `to`, or else an inner array like the first input.
  Array apply(cudnnPointwiseMode_t mode, List<Array> inputs) { return apply(inner(inputs[0].sizes), mode, inputs); }
  Array apply(const Array& to, cudnnPointwiseMode_t mode, List<Array> inputs);
  Array multiply(const Array& to, const Array& left, const Array& right);
  /// Over the dimensions in which `to` is shorter.
  Array reduce(const Array& to, cudnnReduceTensorOp_t fold, const Array& input);
  /// With the last two dimensions swapped.
  Array transposed(const Array& input, DType dtype);
  /// The lower triangle of each matrix, and `other` above it.
  Array lower_triangle(const Array& input, const Array& other);

  GraphPlan plan(EnginePolicy policy) && { return {std::move(parts_), std::move(steps_), policy}; }

 private:
  enum class Place : uint8_t { Device, Host, Kernel };

  Array add_array(Place place, DType dtype, Ints sizes, Ints strides);
  const GraphPart& keep(GraphPart part) { return parts_.emplace_back(std::move(part)); }
  Array add_pointwise(const Array& to, GraphPart function, List<Array> inputs);

  std::vector<GraphPart> parts_;
  std::vector<GraphPart> steps_;
  int64_t addresses_ = 0;
};

}  // namespace rushlight::cuda
