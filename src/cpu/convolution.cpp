// Brings a convolution's tensors into channels-last arrays, and chooses who computes it.
#include "ops/convolution.h"

#include <algorithm>

#include "core/threads.h"
#include "cpu/backend.h"
#include "cpu/conv/depthwise.h"
#include "cpu/conv/direct.h"
#include "cpu/conv/strips.h"
#include "cpu/conv/volumes.h"
#include "cpu/conv/winograd.h"
#include "cpu/dense.h"
#include "cpu/fused_operands.h"
#include "cpu/onednn/onednn.h"

namespace rushlight::cpu {
namespace {

Engine best_engine(const ConvShape& shape, ConvPass pass, bool is_fused) {
  // With fewer channels in a group, gathering or transforming the input takes longer than multiplying it, and
  // benchmarks/convolutions.py shows oneDNN ahead.
  constexpr int64_t kFewestChannels = 32;
  const bool is_wide = std::min(shape.group_inputs(), shape.group_outputs()) >= kFewestChannels;
  if (is_wide && allows_winograd && winograd_can_compute(shape) && winograd_pays(shape)) return Engine::Winograd;
  if constexpr (onednn::kIsBuilt) {
    // The library needs a second pass for an epilogue, which takes longer than it gains on these.
    const bool fuses_well =
        is_fused && (is_depthwise(shape) || suits_strips(shape) || (shape.groups == 1 && shape.taps() == 1));
    const bool is_stem = pass == ConvPass::Output && suits_strips(shape) && shape.out_channels >= kFewestChannels;
    if (!(is_wide || fuses_well || is_stem) || onednn::is_preferred<float>()) return Engine::OneDnn;
  }
  return Engine::Direct;
}

/// oneDNN may still decline.
Engine engine_for(const ConvShape& shape, ConvPass pass, bool is_fused) {
  const Engine forced = shape.batch == 0 || shape.in_channels == 0 ? Engine::Direct : forced_engine.load();
  if (forced == Engine::Automatic) return best_engine(shape, pass, is_fused);
  return forced == Engine::Winograd && !winograd_can_compute(shape) ? Engine::Direct : forced;
}

/// A kernel that covers the whole input makes a linear layer, which is a 1x1 convolution of one long pixel. Taken as it
/// comes, its input gradient (the first layer of a generator) would mostly multiply padding.
ConvShape simplified(const ConvShape& shape) {
  const auto covers = [](const ConvAxis& axis) { return axis.kernel == axis.input && axis.padding == 0; };
  if (shape.groups > 1 || !covers(shape.height) || !covers(shape.width)) return shape;
  constexpr ConvAxis kPoint{1, 1, 1, 1, 0, 1};
  return {shape.batch, shape.in_channels * shape.taps(), shape.out_channels, 1, kPoint, kPoint};
}

template <class T>
void solve(ConvProblem<T> problem) {
  problem.shape = simplified(problem.shape);
  const ConvShape& shape = problem.shape;
  if constexpr (std::is_same_v<T, float>) {
    const Engine engine = engine_for(shape, problem.pass, false);
    if (engine == Engine::Winograd) {
      convolve_by_winograd(problem);
      return;
    }
    if constexpr (onednn::kIsBuilt) {
      if (engine == Engine::OneDnn && onednn::try_convolve(problem)) return;
    }
  }
  convolve_directly(problem);
}

/// Brings the tensors to arrays of `T` for `solve`, and returns whether that computed the result.
template <class T, class Solve>
bool solve_in(ConvPass pass, const ConvShape& shape, const Tensor& result, const Tensor& first, const Tensor& second,
              const Tensor& bias, const Solve& solve) {
  const DenseInput a(first, dtype_of<T>, Order::ChannelsLast);
  const DenseInput b(second, dtype_of<T>, Order::ChannelsLast);
  const DenseInput offsets(bias, dtype_of<T>);
  const DenseOutput out(result, dtype_of<T>, Order::ChannelsLast);
  if (!solve(ConvProblem<T>{pass, shape, a.data<T>(), b.data<T>(), offsets.data<T>(), out.data<T>()})) return false;
  out.finish();
  return true;
}

template <ConvPass Pass>
void convolve(const Tensor& result, const Tensor& first, const Tensor& second, const Value& bias_or_size, Ints stride,
              Ints padding, Ints dilation, int64_t groups) {
  const Tensor& input = Pass == ConvPass::Output ? first : Pass == ConvPass::InputGradient ? result : second;
  const Tensor& output = Pass == ConvPass::Output ? result : first;
  const Tensor& weight = Pass == ConvPass::WeightGradient ? result : second;
  const auto axis = [&](int64_t i) {
    return ConvAxis{input.size(2 + i), output.size(2 + i), weight.size(2 + i), stride[i], padding[i], dilation[i]};
  };
  const int64_t dims = stride.size();
  const ConvShape shape{input.size(0), input.size(1), output.size(1), groups, axis(dims - 2), axis(dims - 1)};
  const Tensor bias = Pass == ConvPass::Output ? bias_or_size.tensor() : Tensor();
  if constexpr (onednn::kIsBuilt) {
    // Volumes are summed from several parts, each of which would be rounded.
    if (result.dtype() == DType::BFloat16 && dims == 2 && input.numel() > 0) {
      const Engine engine = forced_engine;
      if ((engine == Engine::OneDnn || (engine == Engine::Automatic && onednn::is_preferred<BFloat16>())) &&
          solve_in<BFloat16>(Pass, simplified(shape), result, first, second, bias, onednn::try_convolve<BFloat16>))
        return;
    }
  }
  visit_compute(result.dtype(), [&]<class T>() {
    solve_in<T>(Pass, shape, result, first, second, bias, [&](const ConvProblem<T>& problem) {
      if (dims == 2) {
        solve(problem);
      } else {
        convolve_volumes<T>(problem, axis(0), [](const ConvProblem<T>& part) { solve(part); });
      }
      return true;
    });
  });
}

ConvShape planar_shape(Ints input, Ints weight, Ints stride, Ints padding, Ints dilation, int64_t groups) {
  const auto axis = [&](int64_t i) {
    const int64_t room = input[2 + i] + 2 * padding[i] - (weight[2 + i] - 1) * dilation[i] - 1;
    return ConvAxis{input[2 + i], room / stride[i] + 1, weight[2 + i], stride[i], padding[i], dilation[i]};
  };
  return simplified({input[0], input[1], weight[0], groups, axis(0), axis(1)});
}

/// The images that oneDNN takes at a time, so that the epilogue finds their outputs in cache. They divide the batch,
/// because another number might want the weight in another form.
ConvShape library_share(ConvShape shape) {
  constexpr int64_t kFloatsForAThread = 1 << 18;
  // With fewer, reading the weight again costs more than the cache saves.
  constexpr int64_t kPixelsForAThread = 512;
  const int64_t pixels = available_threads() * std::max(kFloatsForAThread / shape.out_channels, kPixelsForAThread);
  int64_t images = std::min(ceil_div(pixels, shape.height.output * shape.width.output), shape.batch);
  while (shape.batch % images != 0) ++images;
  shape.batch = images;
  return shape;
}

/// Who computes a fused convolution in float32, and from what form of the weight.
Packing packing_for(const ConvShape& shape) {
  if (shape.batch == 0 || shape.in_channels == 0) return {};
  const Engine engine = engine_for(shape, ConvPass::Output, true);
  if (engine == Engine::Winograd) return {engine, winograd_packed_size(shape)};
  if constexpr (onednn::kIsBuilt) {
    if (engine == Engine::OneDnn) {
      if (const auto format = onednn::weight_format(library_share(shape)))
        return {engine, format->size, format->variant};
    }
  }
  const PackedFormat format = direct_format(shape);
  return {Engine::Direct, format.size, format.variant};
}

ConvShape shape_to_pack(Args args) {
  return planar_shape(args[1].ints(), args[0].tensor().sizes(), args[2].ints(), args[3].ints(), args[4].ints(),
                      args[5].as<int64_t>());
}

void pack(const Tensor& packed, const Tensor& weight, Args args) {
  const ConvShape shape = shape_to_pack(args);
  const Packing packing = packing_for(shape);
  const DenseInput filters(weight, DType::Float32, Order::ChannelsLast);
  float* to = packing.open_to_write(packed);
  if (to == nullptr) return;
  if (packing.engine == Engine::Winograd) pack_for_winograd(to, shape, filters.data<float>());
  if (packing.engine == Engine::Direct) pack_directly(to, shape, filters.data<float>());
  if constexpr (onednn::kIsBuilt) {
    if (packing.engine == Engine::OneDnn) onednn::pack_weight(to, library_share(shape), filters.data<float>());
  }
}

void solve_in_library(const ConvProblem<float>& problem) {
  if constexpr (onednn::kIsBuilt) {
    ConvProblem<float> part = problem;
    // Each share would otherwise pack the weight anew.
    if (problem.packed != nullptr) part.shape = library_share(problem.shape);
    const ConvShape& shape = part.shape;
    for (int64_t image = 0; image < problem.shape.batch; image += shape.batch) {
      const int64_t offset = image * shape.height.output * shape.width.output * shape.out_channels;
      part.first = problem.first + image * shape.height.input * shape.width.input * shape.in_channels;
      part.result = problem.result + offset;
      const Epilogue<float> epilogue = problem.epilogue->from(offset, 0);
      if (onednn::try_convolve(part)) {
        apply_epilogue(epilogue, part.result, shape.out_channels, shape.output_pixels(), shape.out_channels);
      } else {
        convolve_directly<float>({ConvPass::Output, shape, part.first, part.second, nullptr, part.result, &epilogue});
      }
    }
  }
}

void convolve_and_finish(const Tensor& result, const Tensor& input, const Tensor& weight, const Tensor& packed,
                         Ints stride, Ints padding, Ints dilation, int64_t groups, Args args) {
  const ConvShape shape = planar_shape(input.sizes(), weight.sizes(), stride, padding, dilation, groups);
  visit_floating(result.dtype(), [&]<class T>() {
    const EpilogueInput<T> epilogue(ops::EpilogueArguments::from(args), Order::ChannelsLast);
    Packing packing;
    const T* ready = nullptr;
    if constexpr (std::is_same_v<T, float>) {
      packing = packing_for(shape);
      ready = packing.open_to_read(packed);
    }
    // Once packed, the weight is not read, so it need not be brought into order either.
    solve_in<T>(ConvPass::Output, shape, result, input, ready != nullptr ? Tensor() : weight, Tensor(),
                [&](ConvProblem<T> problem) {
                  problem.epilogue = &epilogue.get();
                  problem.packed = ready;
                  if constexpr (std::is_same_v<T, float>) {
                    if (packing.engine == Engine::Winograd) convolve_by_winograd(problem);
                    if (packing.engine == Engine::OneDnn) solve_in_library(problem);
                  }
                  if (packing.engine == Engine::Direct) convolve_directly(problem);
                  return true;
                });
  });
}

const KernelFamily family([] {
  implement(ops::fused_convolution, convolve_and_finish);
  implement(ops::pack_filters, pack);
  ops::register_packed_form(ops::pack_filters, DeviceType::CPU,
                            [](Args args) { return packing_for(shape_to_pack(args)).form(); });
  implement(ops::convolution, convolve<ConvPass::Output>);
  implement(ops::convolution_input_gradient, convolve<ConvPass::InputGradient>);
  implement(ops::convolution_weight_gradient, convolve<ConvPass::WeightGradient>);
});

}  // namespace
}  // namespace rushlight::cpu
