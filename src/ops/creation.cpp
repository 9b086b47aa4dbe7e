// New tensors that are uninitialised or hold one value.
#include "ops/creation.h"

#include <algorithm>

#include "core/device_backend.h"
#include "ops/dim_range.h"
#include "ops/format.h"

namespace rushlight::ops {
namespace {

using OptionalDType = std::optional<DType>;
using OptionalDevice = std::optional<Device>;

Tensor allocate(Ints size, OptionalDType dtype, OptionalDevice device) {
  return Tensor::empty(size, dtype.value_or(default_dtype()), device.value_or(Device()));
}

Tensor allocate_like(const Tensor& input, OptionalDType dtype, OptionalDevice device,
                     std::optional<MemoryFormat> format) {
  const DType type = dtype.value_or(input.dtype());
  const Device place = device ? resolve(*device) : input.device();
  const bool preserves = format.value_or(MemoryFormat::Preserve) == MemoryFormat::Preserve;
  if (preserves && place == input.device()) return Tensor::empty_like(input, type);
  // So that a convolution's weight reaches the GPU in the order that it is used in.
  if (preserves && place.type == DeviceType::CUDA && input.is_contiguous() && hides_channels_last(input))
    return Tensor::empty_channels_last(input.sizes(), type, place);
  const Dims strides =
      preserves ? dense_strides_like(input.sizes(), input.strides()) : strides_for(input.sizes(), *format);
  return Tensor::empty_strided(input.sizes(), strides, type, place);
}

Tensor allocate_beside(const Tensor& input, Ints size, OptionalDType dtype, OptionalDevice device) {
  return Tensor::empty(size, dtype.value_or(input.dtype()), device.value_or(input.device()));
}

Tensor filled(Tensor tensor, Scalar value) {
  fill.in_place(tensor, value);
  return tensor;
}

template <int Fill>
Tensor constant(Ints size, OptionalDType dtype, OptionalDevice device) {
  return filled(allocate(size, dtype, device), Fill);
}

template <int Fill>
Tensor constant_like(const Tensor& input, OptionalDType dtype, OptionalDevice device,
                     std::optional<MemoryFormat> format) {
  return filled(allocate_like(input, dtype, device, format), Fill);
}

template <int Fill>
Tensor constant_beside(const Tensor& input, Ints size, OptionalDType dtype, OptionalDevice device) {
  return filled(allocate_beside(input, size, dtype, device), Fill);
}

constexpr uint32_t kLike = Factory | FunctionOnly | NoGradient;
constexpr uint32_t kNew = Factory | MethodOnly | NoGradient;

}  // namespace

void check_fill_value(const Value& value, DType dtype) {
  if (value.is_tensor()) {
    check(value.tensor().dim() == 0, "the value must be a number or a 0-dimensional tensor, but has the shape ",
          value.tensor().sizes());
  } else {
    value.scalar().check_fits(dtype);
  }
}

const Op fill{{
    .signature = "fill(Tensor input, Operand value)",
    .doc = "Sets every element to value.",
    .traits = Overwrites | Idempotent | InPlaceOnly | Complex,
    .check = [](const Tensor& input, const Value& value) { check_fill_value(value, input.dtype()); },
    .gradient = [](const Backward& b) -> Tensors { return {b.needs(0) ? zeros_like(b.grad()) : Tensor(), b.grad()}; },
}};

const Op fill_copy{{
    .signature = "fill(Tensor input, Operand value)",
    .doc = "A tensor like input whose every element is value.",
    .traits = FunctionOnly,
    .composite = [](const Tensor& input, const Value& value) { return fill(input, value); },
}};

const Op zero{{
    .signature = "zero(Tensor input)",
    .doc = "Sets every element to 0.",
    .traits = Overwrites | Idempotent | InPlaceOnly | Complex,
    .gradient = [](const Tensor& grad) { return zeros_like(grad); },
}};

const Op empty{{
    .signature = "empty(int... size, *, dtype? dtype=None, device? device=None, memory_format? memory_format=None)",
    .doc = "A tensor whose elements are uninitialised.",
    .traits = Factory,
    .composite =
        [](Ints size, OptionalDType dtype, OptionalDevice device, std::optional<MemoryFormat> format) {
          if (!format) return allocate(size, dtype, device);
          checked_numel(size);
          return Tensor::empty_strided(size, strides_for(size, *format), dtype.value_or(default_dtype()),
                                       device.value_or(Device()));
        },
}};

const Op empty_strided{{
    .signature = "empty_strided(int[] size, int[] stride, *, dtype? dtype=None, device? device=None)",
    .doc = "An uninitialised tensor with the given strides.",
    .traits = Factory,
    .composite =
        [](Ints size, Ints stride, OptionalDType dtype, OptionalDevice device) {
          return Tensor::empty_strided(size, stride, dtype.value_or(default_dtype()), device.value_or(Device()));
        },
}};

const Op empty_permuted{{
    .signature = "empty_permuted(int[] size, int[] physical_layout, *, dtype? dtype=None, device? device=None)",
    .doc = "An uninitialised dense tensor whose dimensions lie in memory in the given order, outermost first.",
    .traits = Factory,
    .composite =
        [](Ints size, Ints layout, OptionalDType dtype, OptionalDevice device) {
          checked_numel(size);
          const Dims dims = dims_between(0, size.size());
          check(std::ranges::is_permutation(layout, dims), "the layout ", layout,
                " must name each dimension of the shape ", size, " once");
          Dims physical;
          for (const int64_t dim : layout) physical.push_back(size[dim]);
          const Dims steps = contiguous_strides(physical);
          Dims strides(size.size());
          for (const int64_t place : dims) strides[layout[place]] = steps[place];
          return empty_strided(size, strides, dtype, device);
        },
}};

const Op empty_channels_last{{
    .signature = "_empty_channels_last(int[] size, *, dtype? dtype=None, device? device=None)",
    .doc = "An uninitialised contiguous tensor whose channels lie innermost in memory.",
    .traits = Factory | Internal,
    .composite =
        [](Ints size, OptionalDType dtype, OptionalDevice device) {
          check(size.size() >= 2, "expected a batch and a channel dimension, but got the shape ", size);
          return Tensor::empty_channels_last(size, dtype.value_or(default_dtype()), device.value_or(Device()));
        },
}};

const Op zeros{{
    .signature = "zeros(int... size, *, dtype? dtype=None, device? device=None)",
    .doc = "A tensor of zeros.",
    .traits = Factory,
    .composite = constant<0>,
}};

const Op ones{{
    .signature = "ones(int... size, *, dtype? dtype=None, device? device=None)",
    .doc = "A tensor of ones.",
    .traits = Factory,
    .composite = constant<1>,
}};

const Op full{{
    .signature = "full(int[] size, Scalar fill_value, *, dtype? dtype=None, device? device=None)",
    .doc = "A tensor whose every element is fill_value.",
    .traits = Factory,
    .composite =
        [](Ints size, Scalar value, OptionalDType dtype, OptionalDevice device) {
          return filled(allocate(size, dtype.value_or(value.natural_dtype()), device), value);
        },
}};

const Op scalar_tensor{{
    .signature = "scalar_tensor(Scalar s, *, dtype? dtype=None, device? device=None)",
    .doc = "A 0-d tensor that holds s, in the default dtype unless another is given.",
    .traits = Factory,
    .composite = [](Scalar value, OptionalDType dtype,
                    OptionalDevice device) { return filled(allocate({}, dtype, device), value); },
}};

const Op empty_like{{
    .signature =
        "empty_like(Tensor input, *, dtype? dtype=None, device? device=None, memory_format? memory_format=None)",
    .doc = "An uninitialised tensor of input's shape.",
    .traits = kLike,
    .composite = allocate_like,
}};

const Op zeros_like{{
    .signature =
        "zeros_like(Tensor input, *, dtype? dtype=None, device? device=None, memory_format? memory_format=None)",
    .doc = "Zeros in input's shape.",
    .traits = kLike,
    .composite = constant_like<0>,
}};

const Op ones_like{{
    .signature =
        "ones_like(Tensor input, *, dtype? dtype=None, device? device=None, memory_format? memory_format=None)",
    .doc = "Ones in input's shape.",
    .traits = kLike,
    .composite = constant_like<1>,
}};

const Op full_like{{
    .signature = "full_like(Tensor input, Scalar fill_value, *, dtype? dtype=None, device? device=None, memory_format? "
                 "memory_format=None)",
    .doc = "fill_value in input's shape.",
    .traits = kLike,
    .composite =
        [](const Tensor& input, Scalar value, OptionalDType dtype, OptionalDevice device,
           std::optional<MemoryFormat> format) { return filled(allocate_like(input, dtype, device, format), value); },
}};

const Op new_empty{{
    .signature = "new_empty(Tensor input, int... size, *, dtype? dtype=None, device? device=None)",
    .doc = "An uninitialised tensor with this one's dtype and device.",
    .traits = kNew,
    .composite = allocate_beside,
}};

const Op new_empty_strided{{
    .signature = "new_empty_strided(Tensor input, int[] size, int[] stride, *, dtype? dtype=None, device? device=None)",
    .doc = "An uninitialised tensor with the given strides, and this one's dtype and device.",
    .traits = kNew,
    .composite =
        [](const Tensor& input, Ints size, Ints stride, OptionalDType dtype, OptionalDevice device) {
          return empty_strided(size, stride, dtype.value_or(input.dtype()), device.value_or(input.device()));
        },
}};

const Op new_zeros{{
    .signature = "new_zeros(Tensor input, int... size, *, dtype? dtype=None, device? device=None)",
    .doc = "Zeros with this tensor's dtype and device.",
    .traits = kNew,
    .composite = constant_beside<0>,
}};

const Op new_ones{{
    .signature = "new_ones(Tensor input, int... size, *, dtype? dtype=None, device? device=None)",
    .doc = "Ones with this tensor's dtype and device.",
    .traits = kNew,
    .composite = constant_beside<1>,
}};

const Op new_full{{
    .signature = "new_full(Tensor input, int[] size, Scalar fill_value, *, dtype? dtype=None, device? device=None)",
    .doc = "fill_value with this tensor's dtype and device.",
    .traits = kNew,
    .composite = [](const Tensor& input, Ints size, Scalar value, OptionalDType dtype,
                    OptionalDevice device) { return filled(allocate_beside(input, size, dtype, device), value); },
}};

}  // namespace rushlight::ops
