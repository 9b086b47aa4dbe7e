// Copies, and conversions of dtype, device and memory format.
#include "ops/copy.h"

#include "core/device_backend.h"
#include "core/host.h"
#include "ops/creation.h"

namespace rushlight::ops {
namespace {

using OptionalFormat = std::optional<MemoryFormat>;

Tensor pass_through(const Tensor& grad) { return grad; }

void warn_if_parts_are_lost(DType to, DType from) {
  if (is_complex(from) && !is_complex(to) && to != DType::Bool)
    warn("Casting complex values to real discards the imaginary part");
}

bool already_has(const Tensor& input, OptionalFormat format) {
  if (!format || format == MemoryFormat::Preserve) return true;
  // Where sizes of 1 make a tensor contiguous in both formats, its strides are what later operators go by.
  const bool wants_channels_last = format != MemoryFormat::Contiguous;
  return wants_channels_last ? input.strides() == strides_for(input.sizes(), *format) : !input.looks_channels_last();
}

Tensor convert(const Tensor& input, std::optional<Device> device, std::optional<DType> dtype, bool non_blocking,
               bool copy, OptionalFormat format) {
  const bool is_same =
      dtype.value_or(input.dtype()) == input.dtype() && (!device || resolve(*device) == input.device());
  return is_same && !copy && already_has(input, format) ? input : to_copy(input, dtype, device, format, non_blocking);
}

template <DType Target>
Op cast_method(const char* signature) {
  return Op({
      .signature = signature,
      .doc = "This tensor in the dtype that the method is named for; a copy only if it has another.",
      .traits = MethodOnly,
      .composite = [](const Tensor& input,
                      OptionalFormat format) { return convert(input, {}, Target, false, false, format); },
  });
}

}  // namespace

const Op copy{{
    .signature = "copy(Tensor input, Operand src, bool non_blocking=False)",
    .doc = "Overwrites the elements with those of src, which is broadcast and converted.",
    .traits = Overwrites | CrossesDevices | InPlaceOnly | Complex,
    .check =
        [](const Tensor& input, const Value& src) {
          if (!src.is_tensor()) return;
          warn_if_parts_are_lost(input.dtype(), src.tensor().dtype());
          check(broadcasts_to(src.tensor().sizes(), input.sizes()), "the shape ", src.tensor().sizes(),
                " does not broadcast to ", input.sizes());
        },
    .gradient = [](const Backward& b) -> Tensors { return {b.needs(0) ? zeros_like(b.grad()) : Tensor(), b.grad()}; },
}};

const Op to_copy{{
    .signature = "_to_copy(Tensor input, *, dtype? dtype=None, device? device=None, memory_format? memory_format=None, "
                 "bool non_blocking=False)",
    .traits = Internal | Complex | CrossesDevices,
    .check = [](const Tensor& input,
                std::optional<DType> dtype) { warn_if_parts_are_lost(dtype.value_or(input.dtype()), input.dtype()); },
    .shape = [](Args args) { return empty_like.composite(args); },
    .gradient = pass_through,
}};

const Op clone{{
    .signature = "clone(Tensor input, *, memory_format? memory_format=None)",
    .doc = "A copy, through which gradients flow.",
    .traits = Complex,
    .shape = [](const Tensor& input, const Value& format) { return empty_like.composite({input, {}, {}, format}); },
    .gradient = pass_through,
}};

const Op contiguous{{
    .signature = "contiguous(Tensor input, *, memory_format memory_format=contiguous_format)",
    .doc = "This tensor if its elements already lie in the given order, or else a copy in which they do.",
    .traits = MethodOnly,
    .composite = [](const Tensor& input,
                    MemoryFormat format) { return input.is_contiguous(format) ? input : clone(input, format); },
}};

const Op to{{
    .signature = "to(Tensor input, device? device=None, dtype? dtype=None, bool non_blocking=False, bool copy=False, "
                 "*, memory_format? memory_format=None)",
    .doc = "This tensor on another device, or in another dtype or memory format; a copy only if one is needed.",
    .traits = MethodOnly,
    .composite = convert,
}};

const Op to_dtype{{
    .signature =
        "to(Tensor input, dtype dtype, bool non_blocking=False, bool copy=False, *, memory_format? memory_format=None)",
    .traits = MethodOnly,
    .composite = [](const Tensor& input, DType dtype, bool non_blocking, bool force,
                    OptionalFormat format) { return convert(input, {}, dtype, non_blocking, force, format); },
}};

const Op to_other{{
    .signature = "to(Tensor input, Tensor other, bool non_blocking=False, bool copy=False, *, memory_format? "
                 "memory_format=None)",
    .traits = MethodOnly | CrossesDevices,
    .composite =
        [](const Tensor& input, const Tensor& other, bool non_blocking, bool force, OptionalFormat format) {
          return convert(input, other.device(), other.dtype(), non_blocking, force, format);
        },
}};

const Op type_as{{
    .signature = "type_as(Tensor input, Tensor other)",
    .doc = "This tensor with other's dtype and device.",
    .traits = MethodOnly | CrossesDevices,
    .composite = [](const Tensor& input, const Tensor& other) { return to_other(input, other); },
}};

const Op cpu{{
    .signature = "cpu(Tensor input, *, memory_format? memory_format=None)",
    .doc = "This tensor on the CPU.",
    .traits = MethodOnly,
    .composite = [](const Tensor& input,
                    OptionalFormat format) { return convert(input, Device(), {}, false, false, format); },
}};

const Op to_bool = cast_method<DType::Bool>("bool(Tensor input, *, memory_format? memory_format=None)");
const Op to_uint8 = cast_method<DType::UInt8>("byte(Tensor input, *, memory_format? memory_format=None)");
const Op to_int8 = cast_method<DType::Int8>("char(Tensor input, *, memory_format? memory_format=None)");
const Op to_int16 = cast_method<DType::Int16>("short(Tensor input, *, memory_format? memory_format=None)");
const Op to_int32 = cast_method<DType::Int32>("int(Tensor input, *, memory_format? memory_format=None)");
const Op to_int64 = cast_method<DType::Int64>("long(Tensor input, *, memory_format? memory_format=None)");
const Op to_float16 = cast_method<DType::Float16>("half(Tensor input, *, memory_format? memory_format=None)");
const Op to_bfloat16 = cast_method<DType::BFloat16>("bfloat16(Tensor input, *, memory_format? memory_format=None)");
const Op to_float32 = cast_method<DType::Float32>("float(Tensor input, *, memory_format? memory_format=None)");
const Op to_float64 = cast_method<DType::Float64>("double(Tensor input, *, memory_format? memory_format=None)");
const Op to_complex32 = cast_method<DType::Complex32>("chalf(Tensor input, *, memory_format? memory_format=None)");
const Op to_complex64 = cast_method<DType::Complex64>("cfloat(Tensor input, *, memory_format? memory_format=None)");
const Op to_complex128 = cast_method<DType::Complex128>("cdouble(Tensor input, *, memory_format? memory_format=None)");

}  // namespace rushlight::ops
