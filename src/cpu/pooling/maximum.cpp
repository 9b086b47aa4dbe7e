#include <limits>

#include "core/threads.h"
#include "cpu/dense.h"
#include "cpu/pooling/windows.h"
#include "ops/format.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/pooling/maximum.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/family.h"
#include "cpu/simd/runs.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {
namespace {

/// Places within windows, in integer lanes as wide as `T`. `Choice` is their type in memory.
template <class T, class Choice>
struct Places {
  using Tag = hn::RebindToUnsigned<typename Pack<T>::Tag>;
  using Narrow = hn::Rebind<Choice, Tag>;
  using Vector = hn::Vec<Tag>;
  static constexpr bool kIsNarrower = sizeof(Choice) < sizeof(T);

  static HWY_INLINE Vector all(int64_t place) { return hn::Set(Tag(), static_cast<hn::TFromD<Tag>>(place)); }

  static HWY_INLINE Vector load(const Choice* from, int64_t lanes) {
    const auto narrow = lanes == Pack<T>::kLanes ? hn::LoadU(Narrow(), from) : hn::LoadN(Narrow(), from, lanes);
    if constexpr (kIsNarrower) {
      return hn::PromoteTo(Tag(), narrow);
    } else {
      return narrow;
    }
  }

  static HWY_INLINE void store(Vector places, Choice* to, int64_t lanes) {
    hn::Vec<Narrow> narrow;
    if constexpr (kIsNarrower) {
      narrow = hn::TruncateTo(Narrow(), places);
    } else {
      narrow = places;
    }
    lanes == Pack<T>::kLanes ? hn::StoreU(narrow, Narrow(), to) : hn::StoreN(narrow, Narrow(), to, lanes);
  }
};

/// The first of equal values wins, and so does the last NaN.
template <class T>
HWY_INLINE Condition<T> beats(Pack<T> value, Pack<T> best) {
  if constexpr (Pack<T>::kIsInteger) {
    return value > best;
  } else {
    return (value > best) | Condition<T>{hn::IsNaN(value.raw)};
  }
}

/// For `Vectors` vectors of channels, each with this many lanes. `choices` may be null.
template <int Vectors, class T, class Choice>
HWY_INLINE void find_maxima_from(int64_t channel, int64_t lanes, T* out, Choice* choices, const T* x, int64_t channels,
                                 List<Link> links) {
  using V = Pack<T>;
  using P = Places<T, Choice>;
  // NOLINTBEGIN(modernize-avoid-c-arrays): GCC keeps only plain arrays in registers
  V best[Vectors];
  typename P::Vector choice[Vectors];
  // NOLINTEND(modernize-avoid-c-arrays)
  auto place = P::all(0);
#pragma GCC unroll 4
  for (int v = 0; v < Vectors; ++v) {
    best[v] = V::load(x + links[0].pixel * channels + channel + v * V::kLanes, lanes);
    choice[v] = place;
  }
  for (const Link& link : links.from(1)) {
    place = hn::Add(place, P::all(1));
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      const V value = V::load(x + link.pixel * channels + channel + v * V::kLanes, lanes);
      const Condition<T> wins = beats(value, best[v]);
      best[v] = select(wins, value, best[v]);
      choice[v] = hn::IfThenElse(hn::RebindMask(typename P::Tag(), wins.raw), place, choice[v]);
    }
  }
#pragma GCC unroll 4
  for (int v = 0; v < Vectors; ++v) {
    best[v].store(out + channel + v * V::kLanes, lanes);
    if (choices != nullptr) P::store(choice[v], choices + channel + v * V::kLanes, lanes);
  }
}

template <class T, class Choice>
HWY_FLATTEN void find_maxima(T* out, Choice* choices, const T* x, int64_t channels, List<Link> links) {
  // Each comparison waits for the one before it, so several vectors go side by side.
  constexpr int kVectors = 4;
  constexpr int64_t kLanes = Pack<T>::kLanes;
  int64_t done = 0;
  for (; done + kVectors * kLanes <= channels; done += kVectors * kLanes)
    find_maxima_from<kVectors>(done, kLanes, out, choices, x, channels, links);
  for_each_pack<T>(done, channels, [&](int64_t channel, int64_t lanes) HWY_ATTR {
    find_maxima_from<1>(channel, lanes, out, choices, x, channels, links);
  });
}

template <class T, class Choice>
HWY_FLATTEN void gather_chosen(T* out, const T* grad, const Choice* choices, int64_t channels, List<Link> links) {
  using V = Pack<T>;
  using P = Places<T, Choice>;
  for_each_pack<T>(0, channels, [&](int64_t channel, int64_t lanes) HWY_ATTR {
    V total = 0;
    for (const Link& link : links) {
      const int64_t at = link.pixel * channels + channel;
      const auto is_chosen = hn::Eq(P::load(choices + at, lanes), P::all(link.place));
      total =
          total + V(hn::IfThenElseZero(hn::RebindMask(typename V::Tag(), is_chosen), V::load(grad + at, lanes).raw));
    }
    total.store(out + channel, lanes);
  });
}

template <class Visitor>
void visit_choices(const Tensor& choices, const Visitor& visitor) {
  if (!choices.defined()) {
    visitor(static_cast<uint8_t*>(nullptr));
  } else if (choices.dtype() == DType::UInt8) {
    visitor(choices.data<uint8_t>());
  } else {
    visitor(choices.data<uint32_t>());
  }
}

/// The maximum of no values.
template <class T>
T least_value(DType dtype) {
  if constexpr (std::is_floating_point_v<T>) {
    return -std::numeric_limits<T>::infinity();
  } else {
    return info(dtype).is_signed ? INT64_MIN >> (64 - 8 * itemsize(dtype)) : 0;
  }
}

/// Where the maximum of a dense run is.
template <class T>
HWY_FLATTEN int64_t place_of_maximum(const T* x, int64_t count) {
  using V = Pack<T>;
  constexpr T kLeast = -std::numeric_limits<T>::infinity();
  const typename V::Tag tag;
  V best = kLeast;
  Condition<T> has_nan{hn::MaskFalse(tag)};
  for_each_pack<T>(0, count, [&](int64_t i, int64_t lanes) HWY_ATTR {
    const V value = V::load(x + i, lanes, kLeast);
    best = greater(value, best);
    has_nan = has_nan | Condition<T>{hn::IsNaN(value.raw)};
  });
  if (!in_every_lane(!has_nan)) {
    while (count > 1 && !std::isnan(x[count - 1])) --count;
    return count - 1;
  }
  const V maximum = hn::MaxOfLanes(tag, best.raw);
  for (int64_t i = 0; i < count; i += V::kLanes) {
    const intptr_t lane = hn::FindFirstTrue(tag, (V::load(x + i, count - i, kLeast) == maximum).raw);
    if (lane >= 0) return std::min(i + lane, count - 1);
  }
  return 0;
}

/// For plain planes that are one window each.
template <class T>
void pool_whole_planes(T* out, const Tensor& choices, const T* x, int64_t planes, int64_t size) {
  visit_choices(choices, [&]<class Choice>(Choice* chosen) {
    parallel_for(planes, grain_for(size), [&](int64_t begin, int64_t end) {
      for (int64_t plane = begin; plane < end; ++plane) {
        const int64_t place = place_of_maximum(x + plane * size, size);
        out[plane] = x[plane * size + place];
        if (chosen != nullptr) chosen[plane] = static_cast<Choice>(place);
      }
    });
  });
}

/// The maxima of `count` adjacent windows that lie within a sequence, whose stride is 1 or 2.
template <class T>
HWY_FLATTEN void slide_along(T* out, const T* x, int64_t count, int64_t kernel, int64_t stride, int64_t dilation) {
  using V = Pack<T>;
  for_each_pack<T>(0, count, [&](int64_t i, int64_t lanes) HWY_ATTR {
    const auto tap = [&](int64_t index) HWY_ATTR -> V {
      const T* first = x + i * stride + index * dilation;
      if (stride == 1) return V::load(first, lanes);
      // A whole vector's last element is not in any window, and may be beyond the array.
      const int64_t reach = i + V::kLanes < count ? 2 * V::kLanes : 2 * lanes - 1;
      const V upper = reach > V::kLanes ? V::load(first + V::kLanes, reach - V::kLanes) : V(0);
      return hn::ConcatEven(typename V::Tag(), upper.raw, V::load(first, reach).raw);
    };
    V best = tap(0);
    for (int64_t index = 1; index < kernel; ++index) {
      const V value = tap(index);
      best = select(beats(value, best), value, best);
    }
    best.store(out + i, lanes);
  });
}

/// For plain sequences, without choices.
template <class T>
void pool_sequences(T* out, const T* x, int64_t sequences, int64_t size, const ops::PoolingWindows& windows) {
  const int64_t outputs = windows.output_size[0];
  const int64_t kernel = windows.kernel_size[0];
  const int64_t stride = windows.stride[0];
  const int64_t padding = windows.padding[0];
  const int64_t dilation = windows.dilation[0];
  const int64_t first_whole = ceil_div(padding, stride);
  const int64_t end_of_whole = ceil_div(std::max<int64_t>(size + padding - (kernel - 1) * dilation, 0), stride);
  parallel_for(sequences * outputs, grain_for(kernel), [&](int64_t begin, int64_t end) {
    for (int64_t at = begin, count = 0; at < end; at += count) {
      const int64_t output = at % outputs;
      const T* sequence = x + at / outputs * size;
      const int64_t start = output * stride - padding;
      if (output >= first_whole && output < end_of_whole) {
        count = std::min(std::min(end_of_whole, outputs) - output, end - at);
        slide_along(out + at, sequence + start, count, kernel, stride, dilation);
        continue;
      }
      count = 1;
      out[at] = -std::numeric_limits<T>::infinity();
      for (int64_t i = start; i < std::min(size, start + kernel * dilation); i += dilation) {
        if (i >= 0 && (sequence[i] > out[at] || std::isnan(sequence[i]))) out[at] = sequence[i];
      }
    }
  });
}

/// Takes the plain inputs whose windows are so cheap that transposing them would be most of the time.
bool try_pooling_plainly(const Launch& launch, const Tensor& input, const ops::PoolingWindows& windows) {
  // Shorter rows would leave lanes idle, or be mostly edges.
  constexpr int64_t kFewestInARow = 32;
  const Ints sizes = input.sizes().from(2);
  const int64_t size = product(sizes);
  const bool is_whole =
      product(windows.output_size) == 1 && size >= kFewestInARow &&
      (windows.is_adaptive() || (windows.kernel_size == sizes && windows.dilation == Dims(sizes.size(), 1) &&
                                 windows.padding == Dims(sizes.size(), 0)));
  const bool slides = sizes.size() == 1 && !windows.is_adaptive() && !launch.results[1].defined() &&
                      windows.stride[0] <= 2 && windows.output_size[0] >= kFewestInARow;
  if (!is_floating(input.dtype()) || !(is_whole || slides)) return false;
  visit_floating(input.dtype(), [&]<class T>() {
    const DenseInput x(input, dtype_of<T>);
    const DenseOutput out(launch.results[0], dtype_of<T>);
    if (is_whole) {
      pool_whole_planes(out.data<T>(), launch.results[1], x.data<T>(), input.numel() / size, size);
    } else {
      pool_sequences(out.data<T>(), x.data<T>(), input.numel() / size, size, windows);
    }
    out.finish();
  });
  return true;
}

void pool(const Launch& launch, const Tensor& input, int64_t arrangement, Args args) {
  const ops::PoolingWindows given = ops::PoolingWindows::from(args);
  const bool is_plain = static_cast<ops::Arrangement>(arrangement) == ops::Arrangement::Plain;
  if (is_plain && try_pooling_plainly(launch, input, given)) return;
  const Windows windows(input.sizes(), arrangement, given);
  const int64_t channels = windows.channels();
  visit_compute(input.dtype(), [&]<class T>() {
    const DenseInput x(windows.as_pixels(input), dtype_of<T>);
    const DenseOutput out(windows.as_pixels(launch.results[0]), dtype_of<T>);
    visit_choices(launch.results[1], [&](auto* choices) {
      windows.for_each_output([&](int64_t pixel, List<Link> links) {
        T* maxima = out.data<T>() + pixel * channels;
        auto* chosen = choices != nullptr ? choices + pixel * channels : nullptr;
        if (links.empty()) {
          std::fill_n(maxima, channels, least_value<T>(input.dtype()));
          if (chosen != nullptr) std::fill_n(chosen, channels, 0);
        } else {
          find_maxima(maxima, chosen, x.data<T>(), channels, links);
        }
      });
    });
    out.finish();
  });
}

void locate(const Tensor& result, const Tensor& choices, int64_t arrangement, Ints input_size, Args args) {
  const Windows windows(input_size, arrangement, ops::PoolingWindows::from(args));
  const int64_t channels = windows.channels();
  const int64_t positions = product(input_size.from(2));
  const DenseOutput out(windows.as_pixels(result), DType::Int64);
  visit_choices(choices, [&](const auto* chosen) {
    windows.for_each_output([&](int64_t pixel, List<Link> links) {
      const int64_t image_start = links.empty() ? 0 : links[0].pixel / positions * positions;
      for (int64_t at = pixel * channels; at < (pixel + 1) * channels; ++at) {
        out.data<int64_t>()[at] = links.empty() ? -1 : links[chosen[at]].pixel - image_start;
      }
    });
  });
  out.finish();
}

void differentiate(const Tensor& result, const Tensor& grad, int64_t arrangement, Ints input_size,
                   const Tensor& choices, Args args) {
  const Windows windows(input_size, arrangement, ops::PoolingWindows::from(args));
  const int64_t channels = windows.channels();
  visit_floating(grad.dtype(), [&]<class T>() {
    const DenseInput g(windows.as_pixels(grad), dtype_of<T>);
    const DenseOutput out(windows.as_pixels(result), dtype_of<T>);
    visit_choices(choices, [&](const auto* chosen) {
      windows.for_each_input([&](int64_t pixel, List<Link> links) {
        gather_chosen(out.data<T>() + pixel * channels, g.data<T>(), chosen, channels, links);
      });
    });
    out.finish();
  });
}

}  // namespace

void implement_max_pooling() {
  implement(ops::max_pool_forward, pool);
  implement(ops::max_pool_indices, locate);
  implement(ops::max_pool_backward, differentiate);
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

RUSHLIGHT_KERNEL_FAMILY(implement_max_pooling)
