#include <limits>

#include "cpu/dense.h"
#include "cpu/pooling/windows.h"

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

/// The first of equal values wins, and so does the last NaN. `choices` may be null.
template <class T, class Choice>
HWY_FLATTEN void find_maxima(T* out, Choice* choices, const T* x, int64_t channels, List<Link> links) {
  using V = Pack<T>;
  using P = Places<T, Choice>;
  for_each_pack<T>(0, channels, [&](int64_t channel, int64_t lanes) HWY_ATTR {
    V best = V::load(x + links[0].pixel * channels + channel, lanes);
    auto choice = P::all(0);
    auto place = P::all(0);
    for (const Link& link : links.from(1)) {
      const V value = V::load(x + link.pixel * channels + channel, lanes);
      Condition<T> wins = value > best;
      if constexpr (!V::kIsInteger) wins = wins | Condition<T>{hn::IsNaN(value.raw)};
      best = select(wins, value, best);
      place = hn::Add(place, P::all(1));
      choice = hn::IfThenElse(hn::RebindMask(typename P::Tag(), wins.raw), place, choice);
    }
    best.store(out + channel, lanes);
    if (choices != nullptr) P::store(choice, choices + channel, lanes);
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

void pool(const Launch& launch, const Tensor& input, int64_t arrangement, Args args) {
  const Windows windows(input.sizes(), arrangement, ops::PoolingWindows::from(args));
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
