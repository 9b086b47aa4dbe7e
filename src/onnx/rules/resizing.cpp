// Resize, and its forerunner Upsample.
#include <algorithm>
#include <cmath>

#include "onnx/operators.h"
#include "onnx/order.h"
#include "ops/arithmetic.h"
#include "ops/indexing.h"
#include "ops/rounding.h"

namespace rushlight::onnx {
namespace {

using namespace ops;

/// How one dimension changes. Coordinates are float32, because that decides ties and sizes as other runtimes do.
struct Axis {
  int64_t from;
  int64_t to;
  float scale = 1;
  float start = 0;  ///< of the region of interest, as a fraction
  float end = 1;

  bool is_unchanged() const { return from == to && scale == 1 && start == 0 && end == 1; }
  /// Whether the scale says no more than the sizes do.
  bool is_exact() const { return scale == static_cast<float>(to) / static_cast<float>(from); }
};

std::vector<double> scales_of(const Call& call) {
  if (call.has("height_scale")) return {1, 1, call.real("height_scale"), call.real("width_scale")};
  return call.has("scales") ? call.attribute("scales").reals : read_reals(call[call.version() < 11 ? 1 : 2]);
}

int64_t checked_size(float size) {
  check(size >= 0 && size <= 0x1p31F, "cannot resize to ", static_cast<double>(size), " elements");
  return static_cast<int64_t>(size);
}

std::vector<Axis> axes_of(const Call& call, bool crops) {
  std::vector<Axis> axes;
  for (const int64_t size : call[0].sizes()) axes.push_back({size, size});
  const Dims named = call.has("axes") ? Dims(call.integers("axes")) : dims_between(0, call[0].dim());
  const std::vector<double> scales = scales_of(call);
  const Dims sizes = read_integers(call[3]);
  const std::vector<double> region = crops ? read_reals(call[1]) : std::vector<double>();
  check(std::ssize(scales) + sizes.size() == named.size() && (scales.empty() || sizes.empty()), "expected either ",
        named.size(), " scales or as many sizes, but got ", scales.size(), " and ", sizes.size());
  check(!crops || std::ssize(region) == 2 * named.size(), "expected a roi of ", 2 * named.size(), " numbers, but got ",
        region.size());

  std::vector<float> ratios;
  for (int64_t i = 0; i < named.size(); ++i) {
    Axis& axis = axes[call.wrap(named[i])];
    const auto from = static_cast<float>(axis.from);
    if (crops) {
      axis.start = static_cast<float>(region[i]);
      axis.end = static_cast<float>(region[named.size() + i]);
    }
    if (sizes.empty()) {
      check(scales[i] > 0, "a scale must be positive, but got ", scales[i]);
      axis.scale = static_cast<float>(scales[i]);
      if (axis.scale != 1) axis.to = checked_size(from * axis.scale);
    } else if (sizes[i] != axis.from) {
      check(axis.from > 0, "cannot resize the empty shape ", call[0].sizes(), " to ", sizes);
      checked_size(static_cast<float>(sizes[i]));
      axis.to = sizes[i];
      axis.scale = static_cast<float>(axis.to) / from;
    }
    ratios.push_back(axis.scale);
  }
  if (!crops && std::ranges::all_of(axes, [](const Axis& axis) { return axis.from == axis.to; })) {
    // Scales that change no size move nothing in ONNX Runtime, and exporters count on that.
    for (Axis& axis : axes) axis.scale = 1;
  }
  const std::string_view policy = call.string("keep_aspect_ratio_policy");
  if (sizes.empty() || !policy.starts_with("not_")) return axes;
  const float scale = policy == "not_larger" ? std::ranges::min(ratios) : std::ranges::max(ratios);
  for (const int64_t dim : named) {
    Axis& axis = axes[call.wrap(dim)];
    axis.scale = scale;
    axis.to = checked_size(std::round(scale * static_cast<float>(axis.from)));
  }
  return axes;
}

/// The elements that each result is a weighted sum of: `positions[tap][result]`.
struct Taps {
  std::vector<Dims> positions;
  std::vector<std::vector<double>> weights;
};

class Resizing {
 public:
  explicit Resizing(const Call& call)
      : call_(call),
        mode_(call.string("mode")),
        transform_(call.version() < 11 ? "asymmetric" : call.string("coordinate_transformation_mode")),
        axes_(axes_of(call, crops())) {}

  Tensor run() const {
    const Tensor& input = call_[0];
    if (std::ranges::all_of(axes_, &Axis::is_unchanged)) return input;
    if (const Tensor result = try_interpolate(); result.defined()) return result;
    const bool blends = mode_ != "nearest";
    Tensor result = !blends ? input : is_floating(input.dtype()) ? widened(input) : in_dtype(input, DType::Float64);
    for (int64_t dim = 0; dim < input.dim(); ++dim) {
      if (axes_[dim].is_unchanged()) continue;
      result =
          blends ? blend(result, dim) : index_select(result, dim, integer_tensor(nearest(axes_[dim]), input.device()));
    }
    if (blends && !is_floating(input.dtype())) {
      result = clamp(round(result), extreme_of(input.dtype(), false), extreme_of(input.dtype(), true));
    }
    result = in_dtype(result, input.dtype());
    for (int64_t dim = 0; dim < input.dim() && crops(); ++dim) result = extrapolate(result, dim);
    return result;
  }

 private:
  bool crops() const { return transform_ == "tf_crop_and_resize"; }

  /// Where in the input a result lies.
  float source(const Axis& axis, int64_t index) const {
    const auto x = static_cast<float>(index);
    const auto from = static_cast<float>(axis.from);
    const auto to = static_cast<float>(axis.to);
    if (transform_ == "asymmetric") return x / axis.scale;
    if (transform_ == "tf_half_pixel_for_nn") return (x + 0.5F) / axis.scale;
    if (transform_ == "align_corners") return axis.to == 1 ? 0 : x * (from - 1) / (to - 1);
    if (crops()) {
      if (axis.to == 1) return 0.5F * (axis.start + axis.end) * (from - 1);
      return axis.start * (from - 1) + x * (axis.end - axis.start) * (from - 1) / (to - 1);
    }
    if (transform_ == "pytorch_half_pixel" && axis.to == 1) return 0;
    const float offset = transform_ == "half_pixel_symmetric" ? from / 2 * (1 - to / (axis.scale * from)) : 0;
    return offset + (x + 0.5F) / axis.scale - 0.5F;
  }

  /// Keeps a coordinate that is far outside, or not a number, within what an integer can hold.
  static float bounded(float coordinate, const Axis& axis) {
    return std::fmin(std::fmax(coordinate, -2.0F), static_cast<float>(axis.from + 1));
  }

  Dims nearest(const Axis& axis) const {
    const std::string_view rounding =
        call_.version() >= 11 ? call_.string("nearest_mode") : std::string_view(axis.scale < 1 ? "ceil" : "floor");
    Dims positions;
    for (int64_t i = 0; i < axis.to; ++i) {
      const double x = bounded(source(axis, i), axis);
      const double rounded = rounding == "floor"               ? std::floor(x)
                             : rounding == "ceil"              ? std::ceil(x)
                             : rounding == "round_prefer_ceil" ? std::floor(x + 0.5)
                                                               : std::ceil(x - 0.5);
      positions.push_back(std::clamp<int64_t>(static_cast<int64_t>(rounded), 0, axis.from - 1));
    }
    return positions;
  }

  double filter(double distance, double a) const {
    if (mode_ != "cubic") return std::max(1 - distance, 0.0);
    if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
    return distance < 2 ? ((distance - 5) * distance + 8) * distance * a - 4 * a : 0;
  }

  Taps taps(const Axis& axis) const {
    const double stretch = call_.flag("antialias") && axis.to > 0 ? std::max(1.0, 1.0 / axis.scale) : 1;
    const auto reach = static_cast<int64_t>(std::ceil((mode_ == "cubic" ? 2 : 1) * stretch));
    const bool excludes_outside = call_.flag("exclude_outside");
    const double coefficient = call_.real("cubic_coeff_a");
    Taps found{std::vector<Dims>(2 * reach), std::vector<std::vector<double>>(2 * reach)};
    for (int64_t i = 0; i < axis.to; ++i) {
      const double x = bounded(source(axis, i), axis);
      double total = 0;
      for (int64_t tap = 0; tap < 2 * reach; ++tap) {
        const int64_t position = static_cast<int64_t>(std::floor(x)) - reach + 1 + tap;
        const int64_t inside = std::clamp<int64_t>(position, 0, axis.from - 1);
        const double distance = std::abs(static_cast<double>(position) - x) / stretch;
        found.positions[tap].push_back(inside);
        found.weights[tap].push_back(excludes_outside && inside != position ? 0 : filter(distance, coefficient));
        total += found.weights[tap].back();
      }
      for (std::vector<double>& weights : found.weights) weights.back() /= total == 0 ? 1 : total;
    }
    return found;
  }

  Tensor blend(const Tensor& input, int64_t dim) const {
    const Taps found = taps(axes_[dim]);
    Tensor total;
    for (size_t tap = 0; tap < found.positions.size(); ++tap) {
      const Tensor weights = along(real_tensor(found.weights[tap], input.dtype(), input.device()), dim, input.dim());
      const Tensor term = index_select(input, dim, integer_tensor(found.positions[tap], input.device())) * weights;
      total = total.defined() ? total + term : term;
    }
    return total;
  }

  Tensor extrapolate(const Tensor& result, int64_t dim) const {
    const Axis& axis = axes_[dim];
    std::vector<double> is_outside;
    for (int64_t i = 0; i < axis.to; ++i) {
      is_outside.push_back(source(axis, i) < 0 || source(axis, i) > static_cast<float>(axis.from - 1) ? 1 : 0);
    }
    const Tensor mask = along(real_tensor(is_outside, DType::Bool, result.device()), dim, result.dim());
    return masked_fill(result, mask, call_.real("extrapolation_value"));
  }

  bool matches_interpolate(const Axis& axis) const {
    if (axis.to == 0) return false;
    if (mode_ == "nearest") {
      if (axis.to % axis.from != 0) return false;
      const Dims positions = nearest(axis);
      for (int64_t i = 0; i < axis.to; ++i) {
        if (positions[i] != i / (axis.to / axis.from)) return false;
      }
      return true;
    }
    const bool is_centred = transform_ == "half_pixel" || (transform_ == "pytorch_half_pixel" && axis.to > 1);
    return transform_ == "align_corners" || (is_centred && axis.is_exact());
  }

  /// The common cases have a kernel of their own. Undefined for the others.
  Tensor try_interpolate() const {
    static const Op& interpolate = find_op("interpolate");
    const Tensor& input = call_[0];
    const int64_t dims = input.dim() - 2;
    if (dims < 1 || dims > 3 || input.numel() == 0 || !is_floating(input.dtype()) || !axes_[0].is_unchanged() ||
        !axes_[1].is_unchanged() || crops() || call_.flag("antialias") || call_.flag("exclude_outside")) {
      return {};
    }
    Dims sizes;
    for (int64_t dim = 2; dim < input.dim(); ++dim) {
      if (!matches_interpolate(axes_[dim])) return {};
      sizes.push_back(axes_[dim].to);
    }
    if (mode_ == "nearest") return interpolate(input, sizes, "nearest-exact", std::nullopt, false);
    if (mode_ == "cubic" && (dims != 2 || call_.real("cubic_coeff_a") != -0.75)) return {};
    constexpr std::array kLinear{"linear", "bilinear", "trilinear"};
    return interpolate(input, sizes, mode_ == "cubic" ? "bicubic" : kLinear[dims - 1], transform_ == "align_corners",
                       false);
  }

  const Call& call_;
  std::string_view mode_;
  std::string_view transform_;
  std::vector<Axis> axes_;
};

Tensor resize(const Call& call) { return Resizing(call).run(); }

const Family family{
    {"Resize",
     resize,
     {.roles = "-hhh",
      .choices = "mode=nearest|linear|cubic nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil "
                 "keep_aspect_ratio_policy=stretch|not_larger|not_smaller "
                 "coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|"
                 "asymmetric|tf_half_pixel_for_nn|tf_crop_and_resize"}},
    {"Upsample", resize, {.roles = "-h", .choices = "mode=nearest|linear|bilinear"}},
};

}  // namespace
}  // namespace rushlight::onnx
