#include <algorithm>

#include "cpu/dense.h"
#include "cpu/pooling/windows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/pooling/average.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/family.h"
#include "cpu/simd/runs.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {
namespace {

// The pixels that are added at once: enough for a 4x4 window, and few enough streams for the prefetcher.
constexpr int64_t kLinksInBlock = 16;
// The channels whose totals stay on the stack while a larger window goes by.
constexpr int64_t kChannelsInBand = 1024;

/// Stores `finish(sum of term(link, values))` for each channel.
template <class T, class Term, class Finish>
HWY_FLATTEN void add_links(T* out, const T* from, int64_t channels, List<Link> links, const Term& term,
                           const Finish& finish) {
  using V = Pack<T>;
  const auto sum_of = [&](List<Link> block, int64_t channel, int64_t lanes) HWY_ATTR {
    V sum = 0;
    for (const Link& link : block) sum = sum + term(link, V::load(from + link.pixel * channels + channel, lanes));
    return sum;
  };
  if (V::kIsInteger || links.size() <= kLinksInBlock) {
    // Several vectors share the cost of following each link.
    constexpr int64_t kVectors = 4;
    int64_t done = 0;
    for (; done + kVectors * V::kLanes <= channels; done += kVectors * V::kLanes) {
      V sums[kVectors]{0, 0, 0, 0};  // NOLINT(modernize-avoid-c-arrays): GCC keeps only plain arrays in registers
      for (const Link& link : links) {
        const T* pixel = from + link.pixel * channels + done;
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) sums[v] = sums[v] + term(link, V::load(pixel + v * V::kLanes));
      }
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) finish(sums[v]).store(out + done + v * V::kLanes);
    }
    for_each_pack<T>(done, channels, [&](int64_t channel, int64_t lanes) HWY_ATTR {
      finish(sum_of(links, channel, lanes)).store(out + channel, lanes);
    });
  } else if constexpr (!V::kIsInteger) {
    for (int64_t first = 0; first < channels; first += kChannelsInBand) {
      const int64_t width = std::min(kChannelsInBand, channels - first);
      std::array<double, kChannelsInBand> totals;
      std::fill_n(totals.data(), round_up(width, V::kLanes), 0);
      for (int64_t start = 0; start < links.size(); start += kLinksInBlock) {
        const List<Link> block(links.data() + start, std::min(kLinksInBlock, links.size() - start));
        for_each_pack<T>(0, width, [&](int64_t channel, int64_t lanes) HWY_ATTR {
          add_widened(totals.data() + channel, sum_of(block, first + channel, lanes));
        });
      }
      for (int64_t channel = 0; channel < width; ++channel) out[first + channel] = static_cast<T>(totals[channel]);
    }
    for_each_pack<T>(0, channels, [&](int64_t channel, int64_t lanes) HWY_ATTR {
      finish(V::load(out + channel, lanes)).store(out + channel, lanes);
    });
  }
}

template <class T>
void average_window(T* out, const T* x, int64_t channels, List<Link> links) {
  const Pack<T> area = element_cast<T>(links[0].area);
  add_links(
      out, x, channels, links, [](const Link& /*link*/, Pack<T> values) HWY_ATTR { return values; },
      [&](Pack<T> sum) HWY_ATTR { return sum / area; });
}

template <class T>
void gather_shares(T* out, const T* grad, int64_t channels, List<Link> links) {
  // One division then serves all the windows.
  if (!links.empty() && std::ranges::all_of(links, [&](const Link& link) { return link.area == links[0].area; })) {
    average_window(out, grad, channels, links);
    return;
  }
  add_links(
      out, grad, channels, links, [](const Link& link, Pack<T> values) HWY_ATTR { return values / Pack<T>(link.area); },
      [](Pack<T> sum) HWY_ATTR { return sum; });
}

void pool(const Tensor& result, const Tensor& input, int64_t arrangement, bool counts_padding, int64_t divisor,
          Args args) {
  const Windows windows(input.sizes(), arrangement, ops::PoolingWindows::from(args), counts_padding, divisor);
  const int64_t channels = windows.channels();
  visit_compute(input.dtype(), [&]<class T>() {
    const DenseInput x(windows.as_pixels(input), dtype_of<T>);
    const DenseOutput out(windows.as_pixels(result), dtype_of<T>);
    windows.for_each_output([&](int64_t pixel, List<Link> links) {
      average_window(out.data<T>() + pixel * channels, x.data<T>(), channels, links);
    });
    out.finish();
  });
}

void differentiate(const Tensor& result, const Tensor& grad, int64_t arrangement, Ints input_size, bool counts_padding,
                   int64_t divisor, Args args) {
  const Windows windows(input_size, arrangement, ops::PoolingWindows::from(args), counts_padding, divisor);
  const int64_t channels = windows.channels();
  visit_floating(grad.dtype(), [&]<class T>() {
    const DenseInput g(windows.as_pixels(grad), dtype_of<T>);
    const DenseOutput out(windows.as_pixels(result), dtype_of<T>);
    windows.for_each_input([&](int64_t pixel, List<Link> links) {
      gather_shares(out.data<T>() + pixel * channels, g.data<T>(), channels, links);
    });
    out.finish();
  });
}

}  // namespace

void implement_average_pooling() {
  implement(ops::avg_pool_forward, pool);
  implement(ops::avg_pool_backward, differentiate);
}

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

RUSHLIGHT_KERNEL_FAMILY(implement_average_pooling)
