// Brings a convolution's tensors into channels-last arrays, and chooses who computes it.
#include "ops/convolution.h"

#include <algorithm>

#include "core/threads.h"
#include "cpu/backend.h"
#include "cpu/conv/direct.h"
#include "cpu/conv/sliding.h"
#include "cpu/conv/strips.h"
#include "cpu/conv/volumes.h"
#include "cpu/conv/winograd.h"
#include "cpu/dense.h"
#include "cpu/fused_operands.h"
#include "cpu/onednn/onednn.h"

namespace rushlight::cpu {
namespace {

/// With fewer channels in a group, gathering or transforming the input takes longer than multiplying it.
bool is_wide(const ConvShape& shape) {
  constexpr int64_t kFewestChannels = 32;
  // Groups are gathered one by one, from a part of each pixel.
  constexpr int64_t kFewestInGroups = 64;
  return std::min(shape.group_inputs(), shape.group_outputs()) >=
         (shape.groups > 1 && shape.taps() > 1 ? kFewestInGroups : kFewestChannels);
}

/// The best of our own implementations.
Engine own_engine(const ConvShape& shape, ConvPass pass) {
  if (is_wide(shape))
    return allows_winograd && winograd_can_compute(shape) && winograd_pays(shape) ? Engine::Winograd : Engine::Direct;
  if (pass == ConvPass::Output && suits_strips(shape)) return Engine::Direct;
  return suits_sliding(shape) ? Engine::Sliding : Engine::Direct;
}

/// Whether benchmarks/convolutions.py shows our implementation ahead of oneDNN.
bool beats_library(Engine engine, const ConvShape& shape, ConvPass pass, bool is_fused) {
  if (engine == Engine::Winograd) return true;
  if (onednn::is_preferred<float>()) return false;
  if (engine == Engine::Sliding) return sliding_pays(shape, pass);
  if (is_wide(shape)) return true;
  // The library needs a second pass for an epilogue, and longer to start than a layer of single pixels takes.
  if (shape.groups == 1 && shape.taps() == 1) return is_fused || shape.height.output * shape.width.output == 1;
  constexpr int64_t kFewestStemOutputs = 32;
  return pass == ConvPass::Output && suits_strips(shape) && (is_fused || shape.out_channels >= kFewestStemOutputs);
}

Engine best_engine(const ConvShape& shape, ConvPass pass, bool is_fused) {
  const Engine own = own_engine(shape, pass);
  if constexpr (onednn::kIsBuilt) {
    if (!beats_library(own, shape, pass, is_fused)) return Engine::OneDnn;
  }
  return own;
}

/// oneDNN may still decline.
Engine engine_for(const ConvShape& shape, ConvPass pass, bool is_fused) {
  const Engine forced = shape.batch == 0 || shape.in_channels == 0 ? Engine::Direct : forced_engine.load();
  if (forced == Engine::Automatic) return best_engine(shape, pass, is_fused);
  if (forced == Engine::Sliding && !can_slide(shape)) return Engine::Direct;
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
    Engine engine = engine_for(shape, problem.pass, false);
    if constexpr (onednn::kIsBuilt) {
      if (engine == Engine::OneDnn && onednn::try_convolve(problem)) return;
    }
    if (engine == Engine::OneDnn) engine = own_engine(shape, problem.pass);
    if (engine == Engine::Winograd) convolve_by_winograd(problem);
    if (engine == Engine::Sliding) convolve_by_sliding(problem);
    if (engine != Engine::Direct) return;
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
  Engine engine = engine_for(shape, ConvPass::Output, true);
  if constexpr (onednn::kIsBuilt) {
    if (engine == Engine::OneDnn) {
      if (const auto format = onednn::weight_format(library_share(shape)))
        return {engine, format->size, format->variant};
    }
  }
  if (engine == Engine::OneDnn) engine = own_engine(shape, ConvPass::Output);
  if (engine == Engine::Winograd) return {engine, winograd_packed_size(shape)};
  const PackedFormat format = engine == Engine::Sliding ? sliding_format(shape) : direct_format(shape);
  return {engine, format.size, format.variant};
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
  if (packing.engine == Engine::Sliding) pack_for_sliding(to, shape, filters.data<float>());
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
                    if (packing.engine == Engine::Sliding) convolve_by_sliding(problem);
                    if (packing.engine == Engine::OneDnn) solve_in_library(problem);
                  }
                  if (packing.engine == Engine::Direct) convolve_directly(problem);
                  return true;
                });
  });
}

void gate_input_gradient(const Tensor& result, const Tensor& grad, const Tensor& weight, Ints size, Ints stride,
                         Ints padding, Ints dilation, int64_t groups, const Tensor& other_grad,
                         const Tensor& rectified) {
  const ConvShape shape = planar_shape(size, weight.sizes(), stride, padding, dilation, groups);
  const DenseInput addend(other_grad, DType::Float32, Order::ChannelsLast);
  const DenseInput gate(rectified, DType::Float32, Order::ChannelsLast);
  const Epilogue<float> epilogue{.addend = addend.data<float>(), .gate = gate.data<float>()};
  const Engine engine = engine_for(shape, ConvPass::InputGradient, false);
  const bool fuses = engine == Engine::Winograd || (engine == Engine::Direct && groups == 1 && stride == Ints{1, 1});
  solve_in<float>(ConvPass::InputGradient, shape, result, grad, weight, Tensor(), [&](ConvProblem<float> problem) {
    if (fuses) problem.epilogue = &epilogue;
    solve(problem);
    const int64_t channels = shape.in_channels;
    if (!fuses) apply_epilogue(epilogue, problem.result, channels, result.numel() / channels, channels);
    return true;
  });
}

const KernelFamily family([] {
  implement(ops::gated_input_gradient, gate_input_gradient);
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
