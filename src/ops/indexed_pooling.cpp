// Unpooling and fractional pooling, which both work through the indices of maxima.
#include "ops/indexed_pooling.h"

#include "ops/format.h"
#include "ops/pooling.h"
#include "ops/random.h"
#include "ops/rearranging.h"
#include "ops/reshape.h"

namespace rushlight::ops {
namespace {

void check_input(const Tensor& input, int64_t dims) {
  check_pooled_shape(input, dims);
  check<ErrorKind::NotImplemented>(is_floating(input.dtype()), "not implemented for ", input.dtype());
}

Dims with_planes(const Tensor& batch, Ints plane) {
  Dims sizes(batch.sizes().first(2));
  sizes.extend(plane);
  return sizes;
}

/// The arrangement of a result whose strides are contiguous unless `may_show`.
int64_t arrangement_for(const Tensor& batch, bool may_show) {
  const Arrangement arrangement = arrangement_of(batch);
  return static_cast<int64_t>(arrangement == Arrangement::Strided && !may_show ? Arrangement::Hidden : arrangement);
}

/// The size that pooling would have shrunk to the input's, or `wanted` if that is less than a stride away.
Dims unpooled_size(Ints pooled, Ints kernel_size, Ints stride, Ints padding, Ints wanted) {
  const int64_t dims = pooled.size();
  const Dims kernels = window_option("kernel_size", kernel_size, dims, 1);
  const Dims strides = window_option("stride", stride.empty() ? kernel_size : stride, dims, 1);
  const Dims paddings = window_option("padding", padding, dims, 0);
  check<ErrorKind::Value>(wanted.empty() || wanted.size() == dims || wanted.size() == dims + 2,
                          "output_size must have ", dims, " or ", dims + 2, " entries, but got ", wanted);
  Dims size;
  for (int64_t dim = 0; dim < dims; ++dim) {
    const int64_t usual = checked_numel({pooled[dim] - 1, strides[dim]}) + kernels[dim] - 2 * paddings[dim];
    size.push_back(wanted.empty() ? usual : wanted.last(dims)[dim]);
    check<ErrorKind::Value>(size.back() > usual - strides[dim] && size.back() < usual + strides[dim],
                            "the output_size ", wanted, " must be less than the stride ", strides[dim], " away from ",
                            usual);
    check<ErrorKind::Value>(size.back() >= 0, "the padding ", paddings, " leaves the result a size of ", size.back());
  }
  return size;
}

}  // namespace

const Op max_unpool{{
    .signature = "max_unpool(Tensor input, Tensor indices, int dims, int[] kernel_size, int[]? stride, int[] padding, "
                 "int[]? output_size)",
    .traits = Internal | CastsFloat32,
    .composite =
        [](const Tensor& input, const Tensor& indices, int64_t dims, Ints kernel_size, Ints stride, Ints padding,
           Ints output_size) {
          check_input(input, dims);
          check(indices.dtype() == DType::Int64 && indices.sizes() == input.sizes(),
                "expected int64 indices of the input's shape ", input.sizes(), ", but got ", indices.dtype(), " and ",
                indices.sizes());
          const Dims size = unpooled_size(input.sizes().last(dims), kernel_size, stride, padding, output_size);
          const bool is_batched = input.dim() == dims + 2;
          const Tensor batch = is_batched ? input : unsqueeze(input, 0);
          const Tensor result = put_in_planes(batch, is_batched ? indices : unsqueeze(indices, 0),
                                              arrangement_for(batch, is_batched && dims == 2), size, false);
          return is_batched ? result : squeeze(result, 0);
        },
}};

const Op fractional_max_pool{{
    .signature = "fractional_max_pool(Tensor input, int dims, int[] kernel_size, int[] output_size, Tensor? samples) "
                 "-> Tensor[]",
    .traits = Internal | CastsFloat32,
    .composite = [](const Tensor& input, int64_t dims, Ints kernel_size, Ints output_size,
                    const Tensor& given) -> Tensors {
      check_input(input, dims);
      const Dims kernels = window_option("kernel_size", kernel_size, dims, 1);
      const Dims size = window_option("output_size", output_size, dims, 0);
      for (int64_t dim = 0; dim < dims; ++dim) {
        check(size[dim] + kernels[dim] - 1 <= input.size(dim - dims), "the input ", input.sizes(), " has no room for ",
              size, " different windows of the kernel_size ", kernels);
      }
      const bool is_batched = input.dim() == dims + 2;
      const Tensor batch = is_batched ? input : unsqueeze(input, 0);
      const Dims shape = with_planes(batch, {dims});
      const Tensor samples = given.defined() ? given : rand(shape, std::nullopt, input.dtype(), input.device());
      check(samples.dtype() == input.dtype() && samples.dim() == 3 && samples.size(0) >= shape[0] &&
                samples.sizes().from(1) == Ints(shape).from(1),
            "expected _random_samples of ", input.dtype(), " and the shape ", shape, ", but got ", samples.dtype(),
            " and ", samples.sizes());
      // For images, PyTorch has the width's sample first.
      const Tensor indices = fractional_max_indices(batch, dims == 2 ? flip(samples, Dims{2}) : samples, kernels, size);
      const Tensor maxima = take_from_planes(batch, indices, arrangement_for(batch, false));
      if (is_batched) return {maxima, indices};
      return {squeeze(maxima, 0), squeeze(indices, 0)};
    },
}};

const Op fractional_max_indices{{
    .signature = "_fractional_max_indices(Tensor input, Tensor samples, int[] kernel_size, int[] output_size)",
    .traits = Internal | NoGradient | ChecksValues,
    .shape =
        [](const Tensor& input, const Tensor& /*samples*/, Ints /*kernel_size*/, Ints output_size) {
          return Tensor::empty(with_planes(input, output_size), DType::Int64, input.device());
        },
}};

const Op take_from_planes{{
    .signature = "_take_from_planes(Tensor input, Tensor indices, int arrangement)",
    .traits = Internal,
    .shape =
        [](const Tensor& input, const Tensor& indices, int64_t arrangement) {
          return empty_in(static_cast<Arrangement>(arrangement), indices.sizes(), input.dtype(), input.device());
        },
    .saves = "indices",
    .gradient =
        [](const Tensor& grad, const Tensor& input, const Tensor& indices, int64_t arrangement) {
          return put_in_planes(grad, indices, arrangement, input.sizes().from(2), true);
        },
}};

// Overlapping windows may share their maximum. As in PyTorch, each copy then gets the gradient of the one that stays.
const Op put_in_planes{{
    .signature = "_put_in_planes(Tensor values, Tensor indices, int arrangement, int[] size, bool accumulates)",
    .traits = Internal,
    .shape =
        [](const Tensor& values, const Tensor& /*indices*/, int64_t arrangement, Ints size) {
          check(checked_numel(size) > 0 || values.numel() == 0, "planes of the size ", size,
                " have no room for values");
          return empty_in(static_cast<Arrangement>(arrangement), with_planes(values, size), values.dtype(),
                          values.device());
        },
    .saves = "indices",
    .gradient = [](const Tensor& grad, const Tensor& /*values*/, const Tensor& indices,
                   int64_t arrangement) { return take_from_planes(grad, indices, arrangement); },
}};

}  // namespace rushlight::ops
