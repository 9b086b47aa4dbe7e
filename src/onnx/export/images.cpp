// Pooling, resizing and sampling.
#include <algorithm>
#include <cmath>

#include "onnx/export/rules.h"

namespace rushlight::onnx::exporting {
namespace {

constexpr int64_t kLargestSmallImage = 128;  // as the sum of its sides

struct Windows {
  Dims kernel;
  Dims stride;
  Dims padding;
  Dims dilation;
  bool rounds_up = false;
};

/// Channels and `spatial` more dimensions, with a batch in front if the input has none.
struct Batch {
  explicit Batch(const Call& call)
      : spatial(call.fixed<int64_t>("dims")), added(call.input().dim() == spatial + 1 ? Dims{0} : Dims()) {
    require(is_floating(call.dtype()), "of integers");
    Dims sizes(added.size(), 1);
    sizes.extend(call.input().sizes());
    x = with_sizes(unsqueeze(working(call.input()), added), sizes);
  }

  int64_t spatial;
  Dims added;
  Wire x;
};

Windows sliding_windows(const Call& call, const Batch& batch) {
  const auto option = [&](const char* name) { return per_dimension(name, call.fixed<Ints>(name), batch.spatial); };
  Windows windows{option("kernel_size"), option(call.fixed<Ints>("stride").empty() ? "kernel_size" : "stride"),
                  option("padding"), call.has("dilation") ? option("dilation") : Dims(batch.spatial, 1)};
  // Older opsets count a last window that starts in the padding, so only round up where it makes a difference.
  for (int64_t i = 0; i < batch.spatial && call.fixed<bool>("ceil_mode"); ++i) {
    const int64_t room = batch.x.size(2 + i) + 2 * windows.padding[i] - (windows.kernel[i] - 1) * windows.dilation[i];
    const int64_t floored = room < 1 ? 0 : (room - 1) / windows.stride[i] + 1;
    windows.rounds_up |= batch.x.size(2 + i) == kVaries || floored != call.results()[0].size(i - batch.spatial);
  }
  return windows;
}

Wires pooled(const char* type, const Batch& batch, const Windows& windows, Setting own, bool has_indices) {
  Dims pads = windows.padding;
  pads.extend(windows.padding);
  SmallVector<DType, 2> dtypes{batch.x.dtype()};
  if (has_indices) dtypes.push_back(DType::Int64);
  Wires results = batch.x.builder().emit(type, {batch.x},
                                         {{"kernel_shape", windows.kernel},
                                          {"strides", windows.stride},
                                          {"pads", pads},
                                          {"ceil_mode", windows.rounds_up},
                                          own},
                                         dtypes);
  if (has_indices) {
    // ONNX counts through the whole batch.
    Wire plane = size_of(batch.x, 2);
    for (int64_t dim = 3; dim < batch.x.dim(); ++dim) plane = plane * size_of(batch.x, dim);
    results[1] = node("Mod", {results[1], plane});
  }
  for (Wire& result : results) result = squeeze(result, batch.added);
  return results;
}

Wires max_pool(const Call& call) {
  const Batch batch(call);
  const Windows windows = sliding_windows(call, batch);
  return pooled("MaxPool", batch, windows, {"dilations", windows.dilation}, call.results().size() > 1);
}

Wire avg_pool(const Call& call) {
  const Batch batch(call);
  const Windows windows = sliding_windows(call, batch);
  const bool has_divisor = call.has("divisor_override");
  require(!has_divisor || !windows.rounds_up, "with both divisor_override and ceil_mode");
  const bool counts_padding = has_divisor || call.fixed<bool>("count_include_pad");
  const Wire means = pooled("AveragePool", batch, windows, {"count_include_pad", counts_padding}, false)[0];
  if (!has_divisor) return means;
  return means * (static_cast<double>(product(windows.kernel)) / call.fixed<double>("divisor_override"));
}

/// The sliding windows that adaptive ones are if they divide the input evenly.
std::optional<Windows> even_windows(const Batch& batch, WireList sizes) {
  Dims kernel;
  for (int64_t i = 0; i < batch.spatial; ++i) {
    const int64_t count = sizes[i].integer().value_or(0);
    if (count == 0 || batch.x.size(2 + i) == kVaries || batch.x.size(2 + i) % count != 0) return std::nullopt;
    kernel.push_back(batch.x.size(2 + i) / count);
  }
  return Windows{kernel, kernel, Dims(batch.spatial, 0), Dims(batch.spatial, 1)};
}

bool is_global(WireList sizes) {
  return std::ranges::all_of(sizes, [](Wire size) { return size.integer() == 1; });
}

/// Where each of `count` adaptive windows starts and stops, as columns.
std::pair<Wire, Wire> adaptive_bounds(Wire length, Wire count) {
  require(count.integer() != 0, "to an empty size");
  const Wire index = unsqueeze(range(count), {1});
  return {index * length / count, ((index + 1) * length + count - 1) / count};
}

Wire adaptive_avg_pool(const Call& call) {
  const Wires sizes = call.list("output_size");
  const int64_t rank = call.input().dim();
  if (is_global(sizes) && rank != sizes.size() + 2)
    return reduce("ReduceMean", working(call.input()), dims_between(rank - sizes.size(), rank), true);
  const Batch batch(call);
  if (is_global(sizes)) return node("GlobalAveragePool", {batch.x});
  if (const std::optional<Windows> windows = even_windows(batch, sizes))
    return pooled("AveragePool", batch, *windows, {"count_include_pad", 0}, false)[0];
  Wire x = batch.x;
  for (int64_t dim = 2; dim < batch.x.dim(); ++dim) {
    const Wire length = size_of(batch.x, dim);
    const auto [start, stop] = adaptive_bounds(length, sizes[dim - 2]);
    const Wire places = start + range(length / sizes[dim - 2] + 2);
    const Dims trailing = dims_between(2, batch.x.dim() - dim + 1);
    const Wire members =
        choose(unsqueeze(less(places, stop), trailing), gather(x, dim, minimum(places, stop - 1)), x.like(0));
    x = squeeze(reduce("ReduceSum", members, {dim + 1}, true) / unsqueeze(cast(stop - start, x.dtype()), trailing),
                {dim + 1});
  }
  return squeeze(x, batch.added);
}

Wires adaptive_max_pool(const Call& call) {
  const Batch batch(call);
  const Wires sizes = call.list("output_size");
  if (const std::optional<Windows> windows = even_windows(batch, sizes))
    return pooled("MaxPool", batch, *windows, {"dilations", windows->dilation}, call.results().size() > 1);
  Wire x = batch.x;
  for (int64_t dim = 2; dim < batch.x.dim(); ++dim) {
    const Wire length = size_of(batch.x, dim);
    const auto [start, stop] = adaptive_bounds(length, sizes[dim - 2]);
    const Wire places = minimum(start + range(length / sizes[dim - 2] + 2), stop - 1);
    x = reduce("ReduceMax", gather(x, dim, places), {dim + 1}, false);
  }
  return {squeeze(x, batch.added)};
}

/// One of `sizes` and `scales` is given, for the dimensions after the batch and the channels.
Wire resized(Wire x, WireList sizes, List<double> scales, Settings settings) {
  Builder& builder = x.builder();
  const Wire nothing = builder.opset() >= 13 ? Wire() : builder.constant(Tensor::empty({0}, DType::Float32));
  if (scales.empty()) {
    Wires all{size_of(x, 0), size_of(x, 1)};
    all.extend(sizes);
    return node("Resize", {x, nothing, nothing, builder.vector(all)}, settings);
  }
  const Tensor factors = Tensor::empty({x.dim()}, DType::Float32);
  for (int64_t dim = 0; dim < x.dim(); ++dim)
    factors.data<float>()[dim] = dim < 2 ? 1 : static_cast<float>(scales[dim - 2]);
  return node("Resize", {x, nothing, builder.constant(factors)}, settings);
}

Wire nearest(Wire x, WireList sizes, List<double> scales, bool is_centred) {
  SmallVector<double, 3> factors(scales);
  for (int64_t i = 0; scales.empty() && i < sizes.size(); ++i) {
    const bool is_fixed = x.size(2 + i) != kVaries && sizes[i].integer();
    factors.push_back(is_fixed ? static_cast<double>(*sizes[i].integer()) / static_cast<double>(x.size(2 + i)) : 0.5);
  }
  if (std::ranges::all_of(factors, [](double factor) { return factor == std::floor(factor); })) {
    return resized(x, {}, factors,
                   {{"mode", "nearest"}, {"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}});
  }
  // Runtimes round the positions in their own ways, and would pick other pixels.
  Wire result = x;
  for (int64_t i = 0; i < sizes.size(); ++i) {
    const Wire length = size_of(x, 2 + i);
    Wire step = cast(length, DType::Float32) / cast(sizes[i], DType::Float32);
    if (!scales.empty() && (is_centred || sizes.size() != 2)) step = step.like(1 / scales[i]);
    if (!scales.empty() && !is_centred && sizes.size() == 2) {
      // As in the kernel, a small image that keeps or doubles its size does so evenly.
      const Wire is_whole = node("Or", {equal(sizes[i], length), equal(sizes[i], length * 2)});
      const Wire is_small = at_most(sizes[0] + sizes[1], length.like(kLargestSmallImage));
      step = choose(node("And", {is_whole, is_small}), step, step.like(1 / scales[i]));
    }
    const Wire places = (cast(range(sizes[i]), DType::Float32) + (is_centred ? 0.5 : 0.0)) * step;
    result = gather(result, 2 + i, minimum(cast(places, DType::Int64), length - 1));
  }
  return result;
}

Wire interpolate(const Call& call) {
  const auto mode = call.fixed<std::string_view>("mode");
  const Wire x = working(call.input());
  const Wires sizes = call.list("size");
  SmallVector<double, 3> scales{call.fixed<double>("first_scale"), call.fixed<double>("second_scale"),
                                call.fixed<double>("third_scale")};
  scales.resize(scales[0] > 0 ? sizes.size() : 0);
  if (mode.starts_with("nearest")) return nearest(x, sizes, scales, mode == "nearest-exact");
  require(is_floating(call.dtype()), "of bytes");
  require(mode != "lanczos", "in the mode 'lanczos'");
  const bool aligns = call.fixed<std::optional<bool>>("align_corners").value_or(false);
  const bool copies_kept_sizes = mode != "bicubic" && !call.fixed<bool>("antialias");
  bool scales_are_exact = true;
  for (int64_t i = 0; i < scales.size(); ++i) {
    if (copies_kept_sizes && sizes[i].integer() == x.size(2 + i)) scales[i] = 1;
    scales_are_exact &= x.size(2 + i) != kVaries && static_cast<double>(x.size(2 + i)) * scales[i] ==
                                                        static_cast<double>(sizes[i].integer().value_or(0));
  }
  if (aligns || scales_are_exact) scales.clear();
  // A runtime would copy the input.
  require(scales.empty() || x.sizes() != call.results()[0].sizes(), "with a scale_factor that changes no size");
  SmallVector<Setting, 5> settings{{"mode", mode == "bicubic" ? "cubic" : "linear"},
                                   {"coordinate_transformation_mode", aligns ? "align_corners" : "half_pixel"}};
  if (call.fixed<bool>("antialias")) {
    call.builder().require_opset(18);
    require(!aligns, "with both antialias and align_corners");
    settings.extend({{"antialias", 1}, {"exclude_outside", 1}, {"cubic_coeff_a", -0.5}});
  }
  return resized(x, sizes, scales, settings);
}

Wire grid_sample(const Call& call) {
  Builder& builder = call.builder();
  builder.require_opset(call.input().dim() == 4 ? 16 : 20);
  const std::array modes =
      builder.opset() >= 20 ? std::array{"linear", "nearest", "cubic"} : std::array{"bilinear", "nearest", "bicubic"};
  const std::array paddings{"zeros", "border", "reflection"};
  return node("GridSample", {working(call.input()), working(call["grid"])},
              {{"mode", modes.at(call.fixed<size_t>("interpolation_mode"))},
               {"padding_mode", paddings.at(call.fixed<size_t>("padding_mode"))},
               {"align_corners", call.fixed<bool>("align_corners")}});
}

Wire roi_align(const Call& call) {
  Builder& builder = call.builder();
  builder.require_opset(16);
  const Wire boxes = working(call["boxes"]);
  const Dims size = per_dimension("output_size", call.fixed<Ints>("output_size"), 2);
  return node("RoiAlign",
              {working(call.input()), slice(boxes, {1}, {builder.number(1)}, {builder.number(5)}),
               cast(gather(boxes, 1, builder.number(0)), DType::Int64)},
              {{"output_height", size[0]},
               {"output_width", size[1]},
               {"spatial_scale", call.fixed<double>("spatial_scale")},
               {"sampling_ratio", std::max<int64_t>(call.fixed<int64_t>("sampling_ratio"), 0)},
               {"coordinate_transformation_mode", call.fixed<bool>("aligned") ? "half_pixel" : "output_half_pixel"}});
}

Wire columns_to_image(const Call& call) {
  Builder& builder = call.builder();
  builder.require_opset(18);
  const auto option = [&](const char* name) { return per_dimension(name, call.fixed<Ints>(name), 2); };
  Wires size = call.list("output_size");
  if (size.size() == 1) size.push_back(size[0]);
  Dims pads = option("padding");
  pads.extend(option("padding"));
  const Dims lone = call.input().dim() == 2 ? Dims{0} : Dims();
  return squeeze(
      node("Col2Im",
           {unsqueeze(working(call.input()), lone), builder.vector(size), builder.integers(option("kernel_size"))},
           {{"dilations", option("dilation")}, {"pads", pads}, {"strides", option("stride")}}),
      lone);
}

Wire suppress_overlaps(const Call& call) {
  Builder& builder = call.builder();
  Wire boxes = cast(call.input(), DType::Float32);
  if (call.has("categories")) {
    // Each category is moved to where it overlaps no other. The 0 stands in if there are no boxes.
    const Wire all = concat({flattened(boxes), unsqueeze(boxes.like(0), {0})}, 0);
    const Wire span = reduce("ReduceMax", all, {0}, false) - reduce("ReduceMin", all, {0}, false) + 1;
    boxes = boxes + unsqueeze(call.operand("categories", DType::Float32) * span, {1});
  }
  const Wire chosen =
      node(DType::Int64, "NonMaxSuppression",
           {unsqueeze(boxes, {0}), unsqueeze(call.operand("scores", DType::Float32), {0, 1}),
            builder.integers({INT32_MAX}), unsqueeze(call.operand("iou_threshold", DType::Float32), {0})});
  return gather(chosen, 1, builder.number(2));
}

const Rules rules{
    {"nms", suppress_overlaps},
    {"col2im", columns_to_image, always},
    {"max_pool", max_pool, always},
    {"avg_pool", avg_pool, always},
    {"adaptive_max_pool", adaptive_max_pool, always},
    {"adaptive_avg_pool", adaptive_avg_pool, always},
    {"interpolate", interpolate, [](Args args) { return args[2].as<std::string_view>() != "area"; }},
    {"grid_sampler, grid_sampler_2d, grid_sampler_3d", grid_sample, always},
    {"roi_align", roi_align, always},
};

}  // namespace
}  // namespace rushlight::onnx::exporting
