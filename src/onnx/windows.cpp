#include "onnx/windows.h"

#include <algorithm>

#include "ops/padding.h"
#include "ops/pooling.h"

namespace rushlight::onnx {
namespace {

Dims option(const Call& call, const char* name, int64_t count, int64_t least) {
  const Ints values = call.integers(name);
  if (values.empty()) return Dims(count, least);
  check(values.size() == count, "expected ", count, " ", name, ", but got ", values);
  return ops::window_option(name, values, count, least);
}

}  // namespace

Windows::Windows(const Call& call, Ints kernel_shape)
    : kernel(ops::window_option("kernel_shape", kernel_shape, kernel_shape.size(), 1)),
      strides(option(call, "strides", dims(), 1)),
      dilations(option(call, "dilations", dims(), 1)) {
  const Dims pads = option(call, "pads", 2 * dims(), 0);
  before = Ints(pads).first(dims());
  after = Ints(pads).last(dims());
}

Windows Windows::over(const Call& call, const Tensor& input, Ints kernel_shape) {
  Windows windows(call, kernel_shape);
  check(windows.dims() > 0 && input.dim() == windows.dims() + 2, "the kernel shape ", kernel_shape,
        " does not suit an input of shape ", input.sizes());
  const std::string_view mode = call.string("auto_pad");
  for (int64_t dim = 0; dim < windows.dims() && !mode.empty() && mode != "NOTSET"; ++dim) {
    const int64_t size = input.size(dim + 2);
    const int64_t reach = (ceil_div(size, windows.strides[dim]) - 1) * windows.strides[dim] + windows.span(dim);
    windows.share(dim, mode == "VALID" ? 0 : std::max<int64_t>(reach - size, 0), mode == "SAME_UPPER");
  }
  return windows;
}

void Windows::share(int64_t dim, int64_t total, bool has_more_after) {
  before[dim] = has_more_after ? total / 2 : total - total / 2;
  after[dim] = total - before[dim];
}

Tensor padded(const Tensor& input, Ints before, Ints after, Scalar value) {
  Dims amounts;
  for (int64_t dim = before.size() - 1; dim >= 0; --dim) amounts.extend({before[dim], after[dim]});
  return amounts == Dims(amounts.size(), 0) ? input : ops::constant_pad(input, amounts, value);
}

Tensor convolve(const Call& call, const Tensor& input, const Tensor& weight, const Tensor& bias) {
  static const Op& convolution = find_op("convolution");
  check(weight.dim() >= 3, "expected a weight of at least 3 dimensions, but got the shape ", weight.sizes());
  Windows windows = Windows::over(call, input, weight.sizes().from(2));
  // The record pads both ends alike.
  Dims even;
  for (int64_t dim = 0; dim < windows.dims(); ++dim) {
    even.push_back(std::min(windows.before[dim], windows.after[dim]));
    windows.before[dim] -= even[dim];
    windows.after[dim] -= even[dim];
  }
  return convolution(padded(input, windows.before, windows.after), weight, bias, windows.strides, even,
                     windows.dilations, false, 0, call.integer("group"));
}

void check_convolution(const Call& call) {
  const int64_t dims = call.integers("kernel_shape").size();
  check<ErrorKind::NotImplemented>(dims <= 3, call.node().op, " in ", dims, " dimensions");
}

}  // namespace rushlight::onnx
