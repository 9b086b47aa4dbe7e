// Quantization, and the products of quantized tensors.
#include "ops/quantized.h"

#include "dispatch/modes.h"
#include "onnx/element_types.h"
#include "onnx/windows.h"
#include "ops/arithmetic.h"
#include "ops/creation.h"
#include "ops/extremes.h"
#include "ops/indexing.h"
#include "ops/joining.h"
#include "ops/logic.h"
#include "ops/precision.h"
#include "ops/products.h"
#include "ops/ranges.h"
#include "ops/reshape.h"
#include "ops/rounding.h"
#include "ops/sum.h"
#include "ops/views.h"

namespace rushlight::onnx {
namespace {

using namespace ops;

/// Scales or zero points, shaped to broadcast against `input`: one in all, or one for each index along `dim`.
Tensor for_each_along(const Tensor& values, const Tensor& input, int64_t dim) {
  if (!values.defined()) return values;
  if (values.numel() == 1) return reshape(values, Dims{});
  check(values.sizes() == Ints{input.size(dim)}, "scales or zero points of shape ", values.sizes(),
        " do not suit the axis ", dim, " of the shape ", input.sizes());
  return along(values, wrap_dim(dim, input.dim()), input.dim());
}

/// The same for the first input of QuantizeLinear or DequantizeLinear, where they may also be one for each block.
Tensor for_each_element(const Call& call, const Tensor& values) {
  const int64_t block = call.integer("block_size");
  if (block <= 0 || !values.defined()) return for_each_along(values, call[0], call.integer("axis"));
  const int64_t axis = call.axis();
  Dims shape(call[0].sizes());
  shape[axis] = (shape[axis] - 1) / block + 1;
  check(values.sizes() == shape, "blocks of ", block, " need scales and zero points of shape ", shape, ", but got ",
        values.sizes());
  return index_select(values, axis, floor_divide(arange(0, call[0].size(axis), 1, DType::Int64, call.device()), block));
}

Tensor centred(const Tensor& values, const Tensor& zero_point, DType dtype) {
  return zero_point.defined() ? in_dtype(values, dtype) - in_dtype(zero_point, dtype) : in_dtype(values, dtype);
}

/// Rounds numbers of steps to the element type of the node's first output.
Tensor saturate(const Call& call, const Tensor& steps, const Tensor& zero_point) {
  const int64_t type = call.node().outputs[0].element_type;
  const Tensor wide = widened(steps);
  const Tensor offset = zero_point.defined() ? in_dtype(zero_point, wide.dtype()) : Tensor();
  if (is_floating(call.dtype())) return to_narrow(offset.defined() ? wide + offset : wide, type, call.flag("saturate"));
  const auto [lowest, highest] = range_of(type);
  return in_dtype(clamp(offset.defined() ? round(wide) + offset : round(wide), lowest, highest), call.dtype());
}

Tensor quantize(const Call& call) {
  const bool is_plain = is_floating(call[1].dtype()) && !is_narrow(call.node().inputs[1].element_type);
  const DType precision = dtype_for(call.integer("precision")).value_or(is_plain ? call[1].dtype() : DType::Float32);
  const Tensor steps = in_dtype(call[0], precision) / in_dtype(for_each_element(call, call[1]), precision);
  return saturate(call, steps, for_each_element(call, call[2]));
}

Tensor dequantize(const Call& call) {
  const DType wide = compute_dtype(call.dtype());
  const Tensor steps = centred(call[0], for_each_element(call, call[2]), wide);
  return in_dtype(steps * in_dtype(for_each_element(call, call[1]), wide), call.dtype());
}

Tensors quantize_dynamically(const Call& call) {
  const GradMode no_grad(false);
  const Tensor input = widened(call[0]);
  const Tensor sample = input.numel() > 0 ? input : zeros(Dims{}, input.dtype(), input.device());
  const Tensor least = clamp_max(amin(sample), 0);
  const Tensor width = clamp_min(amax(sample), 0) - least;
  const Tensor scale = where(eq(width, 0), 1, width / 255);
  const Tensor zero_point = saturate(call, -least / scale, {});
  return {saturate(call, input / scale, zero_point), in_dtype(scale, call[0].dtype()), zero_point};
}

// What the int8 layer cannot do runs in float64, which is far quicker than int64 and holds the sums exactly. Autocast
// leaves it alone.
constexpr DType kExact = DType::Float64;

/// A matrix's zero points or scales, which may be one for each of its rows (`dim` is -2) or columns (-1).
Tensor for_matrix(const Tensor& values, const Tensor& matrix, int64_t dim) {
  return values.defined() && values.dim() > 1 ? values : for_each_along(values, matrix, dim);
}

/// Bytes and their zero points, both moved by as much as gives the bytes this dtype. The zero points are int32.
std::pair<Tensor, Tensor> recoded(const Tensor& bytes, const Tensor& zero_point, DType dtype) {
  constexpr int64_t kMiddle = 128;
  const Tensor zero =
      zero_point.defined() ? in_dtype(zero_point, DType::Int32) : zeros(Dims{}, DType::Int32, bytes.device());
  if (bytes.dtype() == dtype) return {bytes, zero};
  return {in_dtype(in_dtype(bytes, DType::UInt8) + kMiddle, dtype),
          dtype == DType::UInt8 ? zero + kMiddle : zero - kMiddle};
}

/// The product of matrices of uint8 and int8, as int32.
Tensor byte_product(const Tensor& a, const Tensor& b) {
  // The layer gives float32, which holds a sum of this many products exactly.
  constexpr int64_t kMostTerms = 512;
  const Tensor scales = ones(Dims{b.size(1)}, DType::Float32, b.device());
  Tensor total;
  for (int64_t first = 0; first < b.size(0); first += kMostTerms) {
    const int64_t count = std::min(kMostTerms, b.size(0) - first);
    const Tensor sums = int8_layer(narrow(a, 1, first, count), t(narrow(b, 0, first, count)), scales, Tensor(),
                                   Tensor(), 1.0, 0, false);
    total = total.defined() ? total + in_dtype(sums, DType::Int32) : in_dtype(sums, DType::Int32);
  }
  return total;
}

/// The zero points are taken out afterwards, because the layer needs its own as a number, and these may be computed.
Tensor product_with_matrix(const Tensor& a, const Tensor& a_zero, const Tensor& b, const Tensor& b_zero) {
  const auto [left, left_zero] = recoded(a, a_zero, DType::UInt8);
  const auto [right, right_zero] = recoded(b, b_zero, DType::Int8);
  // A further row of ones gives the sums of the columns, without another pass over the weight.
  const Tensor row = ones(Dims{1, b.size(0)}, DType::UInt8, a.device());
  const Tensor sums = byte_product(cat(Tensors{flatten(left, 0, -2), row}), right);
  const int64_t rows = sums.size(0) - 1;
  const Tensor products = unflatten(narrow(sums, 0, 0, rows), 0, a.sizes().first(a.dim() - 1));
  const Tensor row_sums = sum(left, Ints{-1}, true, DType::Int32) - left_zero * b.size(0);
  return products - left_zero * narrow(sums, 0, rows, 1) - row_sums * right_zero;
}

Tensor exact_product(const Tensor& a, const Tensor& given_a_zero, const Tensor& b, const Tensor& given_b_zero) {
  const Tensor a_zero = for_matrix(given_a_zero, a, -2);
  const Tensor b_zero = for_matrix(given_b_zero, b, -1);
  const auto is_bytes = [](const Tensor& x) { return itemsize(x.dtype()) == 1 && x.numel() > 0; };
  if (is_bytes(a) && is_bytes(b) && a.dim() >= 2 && b.dim() == 2 && a.size(-1) == b.size(0)) {
    return product_with_matrix(a, a_zero, b, b_zero);
  }
  return matmul(centred(a, a_zero, kExact), centred(b, b_zero, kExact));
}

Tensor exact_convolution(const Call& call, const Tensor& x, const Tensor& x_zero, const Tensor& w, const Tensor& w_zero,
                         const Tensor& bias) {
  return convolve(call, centred(x, for_each_along(x_zero, x, 1), kExact),
                  centred(w, for_each_along(w_zero, w, 0), kExact), bias.defined() ? in_dtype(bias, kExact) : bias);
}

Tensor requantize(const Call& call, const Tensor& sums, const Tensor& left_scale, const Tensor& right_scale) {
  const Tensor factor = widened(left_scale) * widened(right_scale) / widened(for_matrix(call[6], sums, -2));
  return saturate(call, in_dtype(sums, factor.dtype()) * factor, for_matrix(call[7], sums, -2));
}

Tensor quantized_product(const Call& call) {
  return requantize(call, exact_product(call[0], call[2], call[3], call[5]), for_matrix(call[1], call[0], -2),
                    for_matrix(call[4], call[3], -1));
}

Tensor quantized_convolution(const Call& call) {
  const Tensor sums = exact_convolution(call, call[0], call[2], call[3], call[5], call[8]);
  return requantize(call, sums, reshape(call[1], Dims{}), for_each_along(call[4], sums, 1));
}

constexpr std::string_view kQuantizedRoles = "-qq-qqqq";

const Family family{
    {"QuantizeLinear", quantize, {.roles = "-qq"}},
    {"DequantizeLinear", dequantize, {.roles = "-qq"}},
    {"DynamicQuantizeLinear", quantize_dynamically},
    {"MatMulInteger",
     [](const Call& call) { return in_dtype(exact_product(call[0], call[2], call[1], call[3]), DType::Int32); },
     {.roles = "--qq"}},
    {"ConvInteger",
     [](const Call& call) {
       return in_dtype(exact_convolution(call, call[0], call[2], call[1], call[3], {}), DType::Int32);
     },
     {.roles = "--qq", .choices = kPaddingChoices, .check = check_convolution}},
    {"QLinearMatMul", quantized_product, {.roles = kQuantizedRoles}},
    {"QLinearConv",
     quantized_convolution,
     {.roles = kQuantizedRoles, .choices = kPaddingChoices, .check = check_convolution}},
};

}  // namespace
}  // namespace rushlight::onnx
