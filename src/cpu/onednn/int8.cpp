// Quantized layers on oneDNN's convolutions. A linear layer is a 1x1 convolution of one row of pixels.
#ifdef RUSHLIGHT_ONEDNN

#include <cmath>
#include <cstring>
#include <mutex>

#include "cpu/backend.h"
#include "cpu/conv/problem.h"
#include "cpu/dense.h"
#include "cpu/onednn/plans.h"
#include "ops/quantized.h"

namespace rushlight::cpu::onednn {
namespace {

using ops::Int8Layer;

/// What a primitive is made with. The other scales and zero points are given when it runs.
struct Settings {
  bool has_bias;
  bool has_input_zero;
  bool gives_bytes;
  bool has_output_zero;
  bool has_residual;
  float residual_scale;
  int32_t residual_zero;
  float low;
  float high;

  auto operator<=>(const Settings&) const = default;
};

ConvShape shape_of(const Int8Layer& layer, const Tensor& result) {
  const Tensor& weight = layer.weight;
  if (layer.is_linear()) {
    const int64_t rows = result.numel() / weight.size(0);
    return {1, weight.size(1), weight.size(0), 1, {1, 1, 1, 1, 0, 1}, {rows, rows, 1, 1, 0, 1}};
  }
  const auto axis = [&](int64_t i) {
    return ConvAxis{layer.input.size(2 + i), result.size(2 + i), weight.size(2 + i),
                    layer.stride[i],         layer.padding[i],   layer.dilation[i]};
  };
  return {result.size(0), layer.input.size(1), result.size(1), layer.groups, axis(0), axis(1)};
}

Settings settings_of(const Int8Layer& layer) {
  const bool gives_bytes = layer.output_scale.has_value();
  return {.has_bias = layer.bias.defined(),
          .has_input_zero = layer.input_zero != 0,
          .gives_bytes = gives_bytes,
          .has_output_zero = gives_bytes && layer.output_zero != 0,
          .has_residual = layer.residual.defined(),
          .residual_scale = gives_bytes ? static_cast<float>(layer.residual_scale) : 1,
          .residual_zero = gives_bytes ? static_cast<int32_t>(layer.residual_zero) : 0,
          .low = static_cast<float>(layer.low.value_or(-INFINITY)),
          .high = static_cast<float>(layer.high.value_or(INFINITY))};
}

dnnl::primitive_attr attributes_for(const Settings& settings, int64_t groups) {
  dnnl::primitive_attr attributes = with_our_scratch();
  attributes.set_scales_mask(DNNL_ARG_SRC, 0);
  attributes.set_scales_mask(DNNL_ARG_WEIGHTS, groups > 1 ? 0b11 : 0b1);
  if (settings.gives_bytes) attributes.set_scales_mask(DNNL_ARG_DST, 0);
  if (settings.has_input_zero) attributes.set_zero_points_mask(DNNL_ARG_SRC, 0);
  if (settings.has_output_zero) attributes.set_zero_points_mask(DNNL_ARG_DST, 0);
  dnnl::post_ops after;
  if (settings.has_residual) after.append_sum(settings.residual_scale, settings.residual_zero);
  if (settings.low == 0 && std::isinf(settings.high)) {
    after.append_eltwise(dnnl::algorithm::eltwise_relu, 0, 0);
  } else if (!std::isinf(settings.low) || !std::isinf(settings.high)) {
    after.append_eltwise(dnnl::algorithm::eltwise_clip, settings.low, settings.high);
  }
  attributes.set_post_ops(after);
  return attributes;
}

struct Plan {
  Plan(const ConvShape& shape, const Settings& settings) {
    const ConvAxis& y = shape.height;
    const ConvAxis& x = shape.width;
    dnnl::memory::dims sizes{shape.group_outputs(), shape.group_inputs(), y.kernel, x.kernel};
    if (shape.groups > 1) sizes.insert(sizes.begin(), shape.groups);
    given_weight = {sizes, Type::s8, shape.groups > 1 ? Tag::gohwi : Tag::ohwi};
    filters = {{shape.out_channels}, Type::f32, Tag::x};
    description = dnnl::convolution_forward::primitive_desc(
        engine(), dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct,
        {{shape.batch, shape.in_channels, y.input, x.input}, Type::u8, Tag::nhwc}, {sizes, Type::s8, Tag::any},
        settings.has_bias ? filters : Descriptor(),
        {{shape.batch, shape.out_channels, y.output, x.output}, settings.gives_bytes ? Type::u8 : Type::f32, Tag::nhwc},
        {y.stride, x.stride}, {y.dilation - 1, x.dilation - 1}, {y.padding, x.padding}, {y.padding, x.padding},
        attributes_for(settings, shape.groups));
    primitive = dnnl::convolution_forward(description);
  }

  Descriptor given_weight;
  Descriptor filters;
  dnnl::convolution_forward::primitive_desc description;
  dnnl::primitive primitive;
};

Ref<Storage> pack(const Int8Layer& layer, const Plan& plan, const Descriptor& wanted) {
  const DenseInput weight(layer.weight, DType::Int8, layer.is_linear() ? Order::RowMajor : Order::ChannelsLast);
  const auto is_narrow = [](int8_t value) { return std::abs(value) <= ops::kLargestNarrowWeight; };
  check(!layer.is_narrow || std::all_of(weight.data<int8_t>(), weight.data<int8_t>() + layer.weight.numel(), is_narrow),
        "the weight was quantized to 7 bits, but has a value beyond ", ops::kLargestNarrowWeight);
  Ref<Storage> packed = Storage::allocate(static_cast<int64_t>(wanted.get_size()));
  dnnl::memory from = wrap(plan.given_weight, weight.data<int8_t>());
  dnnl::memory to = wrap(wanted, packed->data());
  dnnl::stream stream(engine());
  dnnl::reorder(from, to).execute(stream, from, to);
  stream.wait();
  return packed;
}

/// Weights in the order that a primitive reads. A quantized layer is only ever run, so they nearly always hit.
class PackedWeights {
 public:
  Ref<Storage> get(const Int8Layer& layer, const Plan& plan) {
    const Tensor& weight = layer.weight;
    const Descriptor wanted = plan.description.weights_desc();
    if (weight.storage().is_exposed()) return pack(layer, plan, wanted);
    const uint64_t stamp = weight.storage().stamp();
    const std::scoped_lock lock(mutex_);
    for (auto [entry, end] = entries_.equal_range(stamp); entry != end; ++entry) {
      const Entry& known = entry->second;
      if (known.offset == weight.offset() && known.strides == weight.strides() && known.order == wanted)
        return known.packed;
    }
    drop_stale();
    Entry made{weight.impl()->storage, weight.offset(), weight.strides(), wanted, pack(layer, plan, wanted)};
    return entries_.emplace(stamp, std::move(made))->second.packed;
  }

 private:
  struct Entry {
    Ref<Storage> source;
    int64_t offset;
    Dims strides;
    Descriptor order;
    Ref<Storage> packed;
  };

  void drop_stale() {
    for (auto entry = entries_.begin(); entry != entries_.end();) {
      Storage& source = *entry->second.source;
      const bool is_abandoned = std::cmp_equal(source.use_count(), entries_.count(entry->first));
      entry = is_abandoned || source.stamp() != entry->first ? entries_.erase(entry) : std::next(entry);
    }
  }

  std::mutex mutex_;
  std::multimap<uint64_t, Entry> entries_;
};

void run_layer(const Tensor& result, Args args) {
  static auto* const packed_weights = new PackedWeights;
  const Int8Layer layer(args);
  const Settings settings = settings_of(layer);
  const Order order = layer.is_linear() ? Order::RowMajor : Order::ChannelsLast;
  const OurThreads threads;
  const Plan& plan = plan_for<Plan>(shape_of(layer, result), settings);
  const Ref<Storage> packed = packed_weights->get(layer, plan);
  const DenseInput input(layer.input, DType::UInt8, order);
  const DenseInput weight_scales(layer.weight_scales, DType::Float32);
  const DenseInput bias(layer.bias, DType::Float32);
  const DenseInput residual(layer.residual, result.dtype(), order);
  const DenseOutput output(result, result.dtype(), order);
  if (settings.has_residual) {
    parallel_for(result.numel() * result.itemsize(), kGrain * 4, [&](int64_t begin, int64_t end) {
      std::memcpy(output.data<std::byte>() + begin, residual.data<std::byte>() + begin, end - begin);
    });
  }

  const Descriptor scale({1}, Type::f32, Tag::x);
  const Descriptor zero({1}, Type::s32, Tag::x);
  const std::array scales{static_cast<float>(layer.input_scale), static_cast<float>(layer.output_scale.value_or(1))};
  const std::array zeros{static_cast<int32_t>(layer.input_zero), static_cast<int32_t>(layer.output_zero)};
  const Descriptor scratch_size = plan.description.scratchpad_desc();
  const Allocation scratch(static_cast<int64_t>(scratch_size.get_size()));
  std::unordered_map<int, dnnl::memory> arguments{
      {DNNL_ARG_SCRATCHPAD, wrap(scratch_size, scratch.data())},
      {DNNL_ARG_SRC, wrap(plan.description.src_desc(), input.data<uint8_t>())},
      {DNNL_ARG_WEIGHTS, wrap(plan.description.weights_desc(), packed->data())},
      {DNNL_ARG_DST, wrap(plan.description.dst_desc(), output.data<std::byte>())},
      {DNNL_ARG_ATTR_SCALES | DNNL_ARG_SRC, wrap(scale, scales.data())},
      {DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS, wrap(plan.filters, weight_scales.data<float>())}};
  if (settings.has_bias) arguments.emplace(DNNL_ARG_BIAS, wrap(plan.filters, bias.data<float>()));
  if (settings.gives_bytes) arguments.emplace(DNNL_ARG_ATTR_SCALES | DNNL_ARG_DST, wrap(scale, &scales[1]));
  if (settings.has_input_zero) arguments.emplace(DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_SRC, wrap(zero, zeros.data()));
  if (settings.has_output_zero) arguments.emplace(DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_DST, wrap(zero, &zeros[1]));
  dnnl::stream stream(engine());
  plan.primitive.execute(stream, arguments);
  stream.wait();
  output.finish();
}

bool has_vnni() {
  return has_instructions(dnnl::cpu_isa::avx512_core_vnni) || has_instructions(dnnl::cpu_isa::avx2_vnni);
}

/// Leaves out the shapes that `try_convolve` does, and those whose sums could overflow 32 bits.
bool takes(const Int8Layer& layer) {
  constexpr int64_t kMostTerms = INT32_MAX / (UINT8_MAX * -INT8_MIN);
  constexpr int64_t kWidestVector = 16;
  const Tensor& input = layer.input;
  const Tensor& weight = layer.weight;
  if ((!layer.is_narrow && !has_vnni()) || input.numel() == 0 || weight.numel() == 0 || weight.dim() < 2) return false;
  const int64_t most_outputs = input.numel() / std::max<int64_t>(1, weight.size(1) * layer.groups) * weight.size(0);
  if (weight.numel() / weight.size(0) > kMostTerms || std::max(input.numel(), most_outputs) > INT32_MAX / 4)
    return false;
  if (layer.is_linear()) return true;
  if (input.dim() != 4 || weight.dim() != 4 || layer.groups < 1) return false;
  for (const Ints option : {layer.stride, layer.padding, layer.dilation}) {
    if (option.size() != 2) return false;
  }
  for (int64_t i = 0; i < 2; ++i) {
    const int64_t size = input.size(2 + i);
    if (layer.dilation[i] > size || layer.stride[i] > size) return false;
    if (layer.padding[i] > (weight.size(2 + i) - 1) * layer.dilation[i]) return false;
  }
  const bool fills_vectors = weight.size(1) % kWidestVector == 0 && weight.size(0) / layer.groups % kWidestVector == 0;
  return fills_vectors || weight.size(2) * weight.size(3) > 1 || (layer.stride[0] == 1 && layer.stride[1] == 1);
}

const KernelFamily family([] {
  implement(ops::int8_layer_kernel, run_layer);
  ops::int8_support = {.takes = takes, .needs_narrow_weights = [] { return !has_vnni(); }};
});

}  // namespace
}  // namespace rushlight::cpu::onednn

#endif
