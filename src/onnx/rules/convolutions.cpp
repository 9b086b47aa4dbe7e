// Convolutions and poolings.
#include <algorithm>

#include "onnx/order.h"
#include "onnx/windows.h"
#include "ops/arithmetic.h"
#include "ops/creation.h"
#include "ops/exponential.h"
#include "ops/extremes.h"
#include "ops/gather.h"
#include "ops/indexing.h"
#include "ops/pooling.h"
#include "ops/ranges.h"
#include "ops/reshape.h"
#include "ops/spread.h"
#include "ops/sum.h"
#include "ops/views.h"

namespace rushlight::onnx {
namespace {

using namespace ops;

Tensor convolve_transposed(const Call& call) {
  static const Op& convolution = find_op("convolution");
  const Tensor& input = call[0];
  check(input.dim() >= 3 && call[1].dim() == input.dim(), "a weight of shape ", call[1].sizes(),
        " does not suit an input of shape ", input.sizes());
  Windows windows(call, call[1].sizes().from(2));
  const int64_t dims = windows.dims();
  const Dims extra =
      window_option("output_padding", call.has("output_padding") ? call.integers("output_padding") : Ints{0}, dims, 0);
  const Ints asked = call.integers("output_shape");
  const Dims shape =
      asked.empty() ? Dims() : window_option("output_shape", asked.last(std::min(dims, asked.size())), dims, 1);
  const std::string_view mode = call.string("auto_pad");

  // The record crops both ends alike, and what remains is cropped or padded afterwards.
  Dims even;
  for (int64_t dim = 0; dim < dims; ++dim) {
    const int64_t size = input.size(dim + 2);
    const int64_t whole = (size - 1) * windows.strides[dim] + windows.span(dim) + extra[dim];
    if (!shape.empty() || mode.starts_with("SAME")) {
      const int64_t excess = whole - (shape.empty() ? size * windows.strides[dim] : shape[dim]);
      windows.share(dim, std::max<int64_t>(excess, 0), mode == "SAME_UPPER");
      windows.after[dim] += std::min<int64_t>(excess, 0);
    }
    const int64_t after = windows.after[dim] - extra[dim];
    even.push_back(std::max<int64_t>(std::min(windows.before[dim], after), 0));
    windows.before[dim] = even[dim] - windows.before[dim];
    windows.after[dim] = even[dim] - after;
  }
  const bool grows = std::ranges::max(windows.after) > 0;
  const Tensor spread = convolution(input, call[1], grows ? Tensor() : call[2], windows.strides, even,
                                    windows.dilations, true, 0, call.integer("group"));
  const Tensor result = padded(spread, windows.before, windows.after);
  return grows && call.has(2) ? result + along(in_dtype(call[2], result.dtype()), 1, result.dim()) : result;
}

Tensor convolve_deformed(const Call& call) {
  static const Op& deform_conv2d = find_op("deform_conv2d");
  check<ErrorKind::NotImplemented>(call[1].dim() == 4, "expected a weight of 4 dimensions, but got ", call[1].sizes());
  const Windows windows = Windows::over(call, call[0], call[1].sizes().from(2));
  return deform_conv2d(padded(call[0], windows.before, windows.after), call[2], call[1], call[3], call[4],
                       windows.strides, Dims{0, 0}, windows.dilations);
}

void check_deformed(const Call& call) {
  const int64_t dims = call.integers("kernel_shape").size();
  check<ErrorKind::NotImplemented>(dims == 0 || dims == 2, "DeformConv in ", dims, " dimensions");
}

/// A view with a further dimension at the end for each of the kernel's. `first` is where the pooled dimensions start.
Tensor unfolded(Tensor input, const Windows& windows, int64_t first) {
  for (int64_t dim = 0; dim < windows.dims(); ++dim) {
    input = unfold(input, first + dim, windows.span(dim), windows.strides[dim]);
    input = slice(input, input.dim() - 1, 0, windows.span(dim), windows.dilations[dim]);
  }
  return input;
}

class Pooling {
 public:
  explicit Pooling(const Call& call)
      : windows(Windows::over(call, call[0], call.integers("kernel_shape"))),
        rounds_up(call.flag("ceil_mode") && !call.string("auto_pad").starts_with("SAME")) {
    for (int64_t dim = 0; dim < windows.dims(); ++dim) {
      const int64_t stride = windows.strides[dim];
      const int64_t end = windows.before[dim] + call[0].size(dim + 2);
      const int64_t room = end + windows.after[dim] - windows.span(dim) + (rounds_up ? stride - 1 : 0);
      check(room >= 0, "the kernel shape ", windows.kernel, " is too large for the input ", call[0].sizes());
      int64_t steps = room / stride;
      // A window that would start after the input does not count.
      if (rounds_up && steps * stride >= end) --steps;
      overhang.push_back(steps * stride + windows.span(dim) - end);
      suits_records =
          suits_records && windows.before[dim] == windows.after[dim] && windows.before[dim] <= windows.kernel[dim] / 2;
    }
  }

  bool is_dilated() const { return std::ranges::max(windows.dilations) > 1; }

  /// The input with just the padding that the windows cover.
  Tensor covered(const Tensor& input, Scalar value = 0) const { return padded(input, windows.before, overhang, value); }

  Tensor sums(const Tensor& covered) const {
    if (is_dilated()) return sum(unfolded(covered, windows, 2), dims_between(-windows.dims(), 0));
    return avg_pool(covered, windows.dims(), windows.kernel, windows.strides, 0, false, true, 1);
  }

  Windows windows;
  bool rounds_up;
  Dims overhang;  ///< how far the last window reaches beyond the input
  bool suits_records = true;
};

/// From positions within a padded plane to those within the whole input.
Tensor flat_positions(const Call& call, Tensor positions, Ints padded_sizes, Ints before) {
  const Ints sizes = call[0].sizes().from(2);
  const Tensor planes = arange(0, product(call[0].sizes().first(2)), 1, DType::Int64, call.device());
  Dims shape(call[0].sizes().first(2));
  shape.resize(call[0].dim(), 1);
  Tensor flat = reshape(planes * product(sizes), shape);
  for (int64_t dim = sizes.size() - 1; dim >= 0; --dim) {
    const Tensor coordinate = clamp(remainder(positions, padded_sizes[dim]) - before[dim], 0, sizes[dim] - 1);
    flat = flat + coordinate * product(call.flag("storage_order") ? sizes.first(dim) : sizes.from(dim + 1));
    positions = floor_divide(positions, padded_sizes[dim]);
  }
  return flat;
}

Tensors pool_maxima(const Call& call) {
  const Pooling pooling(call);
  const Windows& windows = pooling.windows;
  const bool is_direct = pooling.suits_records;
  const Dims none(windows.dims(), 0);
  const Tensor input = is_direct ? call[0] : pooling.covered(call[0], extreme_of(call[0].dtype(), false));
  Tensors results =
      max_pool.results(input, windows.dims(), windows.kernel, windows.strides, is_direct ? windows.before : none,
                       windows.dilations, is_direct && pooling.rounds_up, call.wants(1));
  if (call.wants(1))
    results[1] = flat_positions(call, results[1], input.sizes().from(2), is_direct ? none : windows.before);
  return results;
}

Tensor pool_averages(const Call& call) {
  const Pooling pooling(call);
  const Windows& windows = pooling.windows;
  const bool counts_padding = call.flag("count_include_pad");
  if (pooling.suits_records && !pooling.is_dilated()) {
    return avg_pool(call[0], windows.dims(), windows.kernel, windows.strides, windows.before, pooling.rounds_up,
                    counts_padding);
  }
  const Tensor input = widened(call[0]);
  Dims plane(input.sizes());
  plane[0] = plane[1] = 1;
  Tensor counted = ones(plane, input.dtype(), input.device());
  if (counts_padding) {
    // What rounding up adds beyond the padding still does not count.
    Dims beyond;
    for (int64_t dim = 0; dim < windows.dims(); ++dim) beyond.push_back(pooling.overhang[dim] - windows.after[dim]);
    counted = padded(padded(counted, windows.before, windows.after, 1), Dims(windows.dims(), 0), beyond);
  } else {
    counted = pooling.covered(counted);
  }
  return in_dtype(pooling.sums(pooling.covered(input)) / clamp_min(pooling.sums(counted), 1), call[0].dtype());
}

/// The standard's example counts what the last window covers beyond the padding here, and ONNX Runtime does not.
void check_averages(const Call& call) {
  const bool is_dilated =
      std::ranges::any_of(call.integers("dilations"), [](int64_t dilation) { return dilation > 1; });
  check<ErrorKind::NotImplemented>(!is_dilated || !call.flag("ceil_mode") || !call.flag("count_include_pad"),
                                   "AveragePool with dilations, ceil_mode and count_include_pad together");
}

Tensor pool_norms(const Call& call) {
  const Pooling pooling(call);
  const double power = call.real("p");
  const Tensor totals = pooling.sums(pooling.covered(pow(abs(widened(call[0])), power)));
  // The root is infinitely steep at zero, where the gradient is taken to be zero instead.
  return in_dtype(pow(where(eq(totals, 0), 0, totals), 1 / power), call[0].dtype());
}

Dims positions_of(const Call& call) {
  check(call[0].dim() >= 3, "expected a batch, channels and positions, but got the shape ", call[0].sizes());
  return dims_between(2, call[0].dim());
}

Tensor unpool(const Call& call) {
  const Windows windows = Windows::over(call, call[0], call.integers("kernel_shape"));
  check(call[1].sizes() == call[0].sizes(), "the indices ", call[1].sizes(), " and the values ", call[0].sizes(),
        " differ in shape");
  Dims shape(call[0].sizes());
  for (int64_t dim = 0; dim < windows.dims(); ++dim) {
    shape[dim + 2] =
        (shape[dim + 2] - 1) * windows.strides[dim] + windows.kernel[dim] - windows.before[dim] - windows.after[dim];
  }
  if (call.has(2)) shape = read_integers(call[2]);
  return put(zeros(shape, call[0].dtype(), call.device()), call[1], call[0]);
}

Tensor columns_to_image(const Call& call) {
  const Tensor& columns = call[0];
  const Dims image = read_integers(call[1]);
  Windows windows(call, read_integers(call[2]));
  const int64_t block = checked_numel(windows.kernel);
  check(columns.dim() == 3 && image.size() == windows.dims() && columns.size(1) % block == 0, "columns of shape ",
        columns.sizes(), " do not suit blocks of shape ", windows.kernel, " in an image of shape ", image);
  // The padding's pixels all have one further number, whose total is dropped.
  const int64_t pixels = checked_numel(image);
  const Tensor numbers = reshape(arange(0, pixels, 1, DType::Int64, call.device()), image);
  const Tensor places =
      t(reshape(unfolded(padded(numbers, windows.before, windows.after, pixels), windows, 0), Dims{-1, block}));
  check(places.size(1) == columns.size(2), "expected ", places.size(1), " blocks, but got ", columns.size(2));
  const int64_t channels = columns.size(1) / block;
  const Tensor totals = index_add(zeros(Dims{columns.size(0), channels, pixels + 1}, columns.dtype(), call.device()), 2,
                                  flatten(places), reshape(columns, Dims{columns.size(0), channels, places.numel()}));
  return unflatten(narrow(totals, 2, 0, pixels), 2, image);
}

constexpr Details kConvolution{.roles = "-ww", .choices = kPaddingChoices, .check = check_convolution};
constexpr Details kPooling{.choices = kPaddingChoices};

const Family family{
    {"Conv", [](const Call& call) { return convolve(call, call[0], call[1], call[2]); }, kConvolution},
    {"ConvTranspose", convolve_transposed, kConvolution},
    {"DeformConv", convolve_deformed, {.roles = "-w-w", .check = check_deformed}},
    {"MaxPool", pool_maxima, kPooling},
    {"AveragePool", pool_averages, {.choices = kPaddingChoices, .check = check_averages}},
    {"LpPool", pool_norms, kPooling},
    {"GlobalMaxPool", [](const Call& call) { return amax(call[0], positions_of(call), true); }},
    {"GlobalAveragePool",
     [](const Call& call) {
       const int64_t dims = positions_of(call).size();
       return adaptive_avg_pool(call[0], dims, Dims(dims, 1));
     }},
    {"GlobalLpPool", [](const Call& call) { return norm(call[0], call.real("p"), positions_of(call), true); }},
    {"MaxUnpool", unpool, {.roles = "--h"}},
    {"Col2Im", columns_to_image, {.roles = "-hh"}},
};

}  // namespace
}  // namespace rushlight::onnx
