#include "cpu/normalization/channels.h"

#include <hwy/cache_control.h>

#include <cstring>

#include "cpu/normalization/shares.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/normalization/channels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/halves.h"
#include "cpu/simd/runs.h"

#ifndef RUSHLIGHT_CPU_NORMALIZATION_TILE
#define RUSHLIGHT_CPU_NORMALIZATION_TILE
namespace rushlight::cpu {

/// A range of channels, and a range of the values in each: a value's number is `image * positions + position`.
struct ChannelTile {
  int64_t first_channel;
  int64_t end_channel;
  int64_t begin;
  int64_t end;
};

}  // namespace rushlight::cpu
#endif

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {
namespace {

// Measured on ResNet-50's shapes, on two Zen 3 cores with 32 MB of cache. Prefetching saves a sixth of the time of
// arrays that come from memory, and costs a little on those in cache. Writing around the cache saves another sixth, as
// no line is read only to be overwritten; it is left to results that the next operator would not find in cache anyway.
constexpr size_t kBytesAhead = 2048;
constexpr size_t kBytesWorthPrefetching = size_t{4} << 20U;
constexpr size_t kBytesWorthStreaming = size_t{16} << 20U;

template <class S, class T = ComputeType<S>>
HWY_INLINE Pack<T> load(const S* from, int64_t lanes, std::type_identity_t<T> padding = 0) {
  if constexpr (std::is_same_v<S, T>) {
    return Pack<T>::load(from, lanes, padding);
  } else {
    const Pack<T> values = load_widened(from, lanes);
    return lanes >= Pack<T>::kLanes ? values : select<T>({hn::FirstN(typename Pack<T>::Tag(), lanes)}, values, padding);
  }
}

template <class S, class T>
HWY_INLINE void store(Pack<T> values, S* to, int64_t lanes) {
  if constexpr (std::is_same_v<S, T>) {
    values.store(to, lanes);
  } else {
    std::array<S, 2 * Pack<T>::kLanes> narrowed;
    store_narrowed(narrowed.data(), values, values);
    std::memcpy(to, narrowed.data(), std::min(lanes, Pack<T>::kLanes) * sizeof(S));
  }
}

/// Whether a tile is one dense range of a large channels-last array.
template <class T>
bool comes_from_memory(const ChannelShape& shape, const ChannelTile& tile) {
  return shape.numel() * sizeof(T) >= kBytesWorthPrefetching && tile.end_channel - tile.first_channel == shape.channels;
}

template <bool HasGrad, class S>
HWY_INLINE void prefetch(const S* x, const S* grad, int64_t at) {
  hwy::Prefetch(x + at);
  if constexpr (HasGrad) hwy::Prefetch(grad + at);
}

/// Calls `body(begin, end)` with the offsets of each dense run that a channel has in a tile of a row-major array.
template <class Body>
HWY_INLINE void for_each_run(const ChannelShape& shape, const ChannelTile& tile, int64_t channel, const Body& body) {
  for (int64_t image = tile.begin / shape.positions; image * shape.positions < tile.end; ++image) {
    const int64_t first = image * shape.positions;
    const int64_t shift = (image * shape.channels + channel) * shape.positions - first;
    body(shift + std::max(first, tile.begin), shift + std::min(first + shape.positions, tile.end));
  }
}

template <class S, bool HasGrad, class T = ComputeType<S>>
HWY_FLATTEN void sum_rows(const ChannelShape& shape, const ChannelTile tile, const S* x, const S* grad,
                          const T* centres, double* sums, double* dots) {
  using V = Pack<T>;
  const int64_t channels = shape.channels;
  // A block is read by columns, which the processor cannot foresee, so a later one is fetched in order meanwhile.
  const bool prefetches = comes_from_memory<S>(shape, tile);
  const int64_t ahead = std::max<int64_t>(2 * kBytesAhead / sizeof(S), kTermsInBlock * channels);
  const auto add_block = [&](int64_t first_row, int64_t rows) HWY_ATTR {
    for_each_pack<T>(tile.first_channel, tile.end_channel, [&](int64_t channel, int64_t lanes) HWY_ATTR {
      const V centre = V::load(centres + channel, lanes);
      V sum = 0;
      V dot = 0;
      HWY_UNROLL(8)
      for (int64_t row = 0; row < rows; ++row) {
        const int64_t at = (first_row + row) * channels + channel;
        if (prefetches && row * V::kLanes * sizeof(S) % kAlignment == 0) {
          prefetch<HasGrad>(x, grad, first_row * channels + ahead + channel * kTermsInBlock + row * V::kLanes);
        }
        const V centred = load(x + at, lanes) - centre;
        const V factor = HasGrad ? load(grad + at, lanes) : centred;
        sum = sum + factor;
        dot = mul_add(factor, centred, dot);
      }
      add_widened(sums + channel, sum);
      add_widened(dots + channel, dot);
    });
  };
  int64_t row = tile.begin;
  for (; row + kTermsInBlock <= tile.end; row += kTermsInBlock) add_block(row, kTermsInBlock);
  for (; row < tile.end; ++row) add_block(row, 1);
}

template <class S, bool HasGrad, class T = ComputeType<S>>
HWY_FLATTEN void sum_planes(const ChannelShape& shape, const ChannelTile tile, const S* x, const S* grad,
                            const T* centres, double* sums, double* dots) {
  using V = Pack<T>;
  for (int64_t channel = tile.first_channel; channel < tile.end_channel; ++channel) {
    const T centre = centres[channel];
    RunSums<T> totals;
    for_each_run(shape, tile, channel, [&](int64_t begin, int64_t end) HWY_ATTR {
      totals.add(begin, end, [&](int64_t at, int64_t lanes) HWY_ATTR {
        const V centred = load(x + at, lanes, centre) - V(centre);
        return Factors<T>{HasGrad ? load(grad + at, lanes) : centred, centred};
      });
    });
    sums[channel] = totals.sum();
    dots[channel] = totals.dot();
  }
}

/// One vector of each of a map's coefficients.
template <class T, bool HasGrad>
struct PackedMap {
  using V = Pack<T>;
  using Map = ChannelMap<T>;

  /// `load` makes a vector from a coefficient's array.
  template <class Load>
  HWY_INLINE PackedMap(const T* coefficients, int64_t channels, const Load& load)
      : offset(load(coefficients + Map::Offset * channels)),
        origin(load(coefficients + Map::Origin * channels)),
        slope(load(coefficients + Map::Slope * channels)),
        grad_origin(HasGrad ? load(coefficients + Map::GradOrigin * channels) : V(0)),
        grad_slope(HasGrad ? load(coefficients + Map::GradSlope * channels) : V(0)) {}

  template <class S>
  HWY_INLINE V operator()(const S* x, const S* grad, int64_t at, int64_t lanes) const {
    V value = mul_add(load(x + at, lanes) - origin, slope, offset);
    if constexpr (HasGrad) value = mul_add(load(grad + at, lanes) - grad_origin, grad_slope, value);
    return value;
  }

  V offset, origin, slope, grad_origin, grad_slope;
};

template <class S, bool HasGrad, class T = ComputeType<S>>
HWY_FLATTEN void map_rows(const ChannelShape& shape, const ChannelTile tile, const T* coefficients, T floor, S* out,
                          const S* x, const S* grad) {
  const int64_t channels = shape.channels;
  const bool prefetches = comes_from_memory<S>(shape, tile);
  const bool streams = std::is_same_v<S, T> && out != grad && shape.numel() * sizeof(T) >= kBytesWorthStreaming &&
                       channels * sizeof(T) % kAlignment == 0 && reinterpret_cast<uintptr_t>(out) % kAlignment == 0;
  for (int64_t row = tile.begin; row < tile.end; ++row) {
    for_each_pack<T>(tile.first_channel, tile.end_channel, [&](int64_t channel, int64_t lanes) HWY_ATTR {
      const PackedMap<T, HasGrad> map(coefficients + channel, channels,
                                      [&](const T* from) HWY_ATTR { return Pack<T>::load(from, lanes); });
      const int64_t at = row * channels + channel;
      const Pack<T> value = greater(floor, map(x, grad, at, lanes));
      if (prefetches) prefetch<HasGrad>(x, grad, at + kBytesAhead / sizeof(S));
      if (streams) {
        hn::Stream(value.raw, typename Pack<T>::Tag(), reinterpret_cast<T*>(out + at));
      } else {
        store(value, out + at, lanes);
      }
    });
  }
  if (streams) hwy::FlushStream();
}

template <class S, bool HasGrad, class T = ComputeType<S>>
HWY_FLATTEN void map_planes(const ChannelShape& shape, const ChannelTile tile, const T* coefficients, T floor, S* out,
                            const S* x, const S* grad) {
  for (int64_t channel = tile.first_channel; channel < tile.end_channel; ++channel) {
    const PackedMap<T, HasGrad> map(coefficients + channel, shape.channels,
                                    [](const T* from) HWY_ATTR { return Pack<T>(*from); });
    for_each_run(shape, tile, channel, [&](int64_t begin, int64_t end) HWY_ATTR {
      for_each_pack<T>(begin, end, [&](int64_t at, int64_t lanes) HWY_ATTR {
        store(greater(floor, map(x, grad, at, lanes)), out + at, lanes);
      });
    });
  }
}

/// Also fetches `x`, which the sums will read next.
template <class S, class T = ComputeType<S>>
HWY_FLATTEN void gate_run(const Gate<S> gate, const S* x, const S* grad, int64_t begin, int64_t end) {
  constexpr int64_t kAhead = kBytesAhead / sizeof(S);
  for_each_pack<T>(begin, end, [&](int64_t at, int64_t lanes) HWY_ATTR {
    prefetch<true>(x, grad, at + kAhead);
    prefetch<true>(gate.rectified, gate.gated, at + kAhead);
    Pack<T> value = load(grad + at, lanes);
    if (gate.other_grad != nullptr) {
      hwy::Prefetch(gate.other_grad + at + kAhead);
      value = value + load(gate.other_grad + at, lanes);
    }
    store(select(load(gate.rectified + at, lanes) <= 0, 0, value), gate.gated + at, lanes);
  });
}

/// Sums what passes the gate a part at a time, in parts that change no bit of the sums.
template <class S, class T = ComputeType<S>>
void sum_gated(const ChannelShape& shape, const ChannelTile& tile, const S* x, const S* grad, const Gate<S>& gate,
               const T* centres, double* sums, double* dots) {
  if (shape.order == Order::RowMajor) {
    for (int64_t channel = tile.first_channel; channel < tile.end_channel; ++channel) {
      for_each_run(shape, tile, channel,
                   [&](int64_t begin, int64_t end) HWY_ATTR { gate_run(gate, x, grad, begin, end); });
      sum_planes<S, true>(shape, {channel, channel + 1, tile.begin, tile.end}, x, gate.gated, centres, sums, dots);
    }
    return;
  }
  for (int64_t first = tile.begin; first < tile.end; first += kTermsInBlock) {
    const ChannelTile part{tile.first_channel, tile.end_channel, first, std::min(first + kTermsInBlock, tile.end)};
    for (int64_t row = part.begin; row < part.end; ++row)
      gate_run(gate, x, grad, row * shape.channels + part.first_channel, row * shape.channels + part.end_channel);
    sum_rows<S, true>(shape, part, x, gate.gated, centres, sums, dots);
  }
}

template <class S, class T = ComputeType<S>>
void sum_tile(const ChannelShape& shape, const ChannelTile& tile, const S* x, const S* grad, const Gate<S>* gate,
              const T* centres, double* sums, double* dots) {
  if (gate != nullptr) {
    sum_gated(shape, tile, x, grad, *gate, centres, sums, dots);
    return;
  }
  const auto of_rows = grad != nullptr ? sum_rows<S, true> : sum_rows<S, false>;
  const auto of_planes = grad != nullptr ? sum_planes<S, true> : sum_planes<S, false>;
  (shape.order == Order::ChannelsLast ? of_rows : of_planes)(shape, tile, x, grad, centres, sums, dots);
}

template <class S, class T = ComputeType<S>>
void map_tile(const ChannelShape& shape, const ChannelTile& tile, const T* coefficients, T floor, S* out, const S* x,
              const S* grad) {
  const auto of_rows = grad != nullptr ? map_rows<S, true> : map_rows<S, false>;
  const auto of_planes = grad != nullptr ? map_planes<S, true> : map_planes<S, false>;
  (shape.order == Order::ChannelsLast ? of_rows : of_planes)(shape, tile, coefficients, floor, out, x, grad);
}

}  // namespace
}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rushlight::cpu {
namespace {

// The floats in a cache line, and in the widest vector.
constexpr int64_t kLine = 16;

/// Cuts an array into tiles. The values of a channel fall into chunks by the shape alone, which fixes the order of
/// every sum. The channels fall into as many bands as it then takes to occupy the threads, which changes no sum.
class Tiling {
 public:
  explicit Tiling(const ChannelShape& shape) : shape_(shape) {
    const bool has_rows = shape.order == Order::ChannelsLast;
    // A chunk leaves two doubles for each channel, which at these lengths is a few percent of what it reads.
    const int64_t shortest = has_rows ? std::max<int64_t>(128, 4096 / shape.channels) : 4096;
    chunks_ = chunk_count(shape.count(), shortest);
    const int64_t threads = std::min<int64_t>(available_threads(), ceil_div(shape.numel(), kGrain));
    band_width_ = round_up(ceil_div(shape.channels, ceil_div(threads, chunks_)), has_rows ? kLine : 1);
    bands_ = ceil_div(shape.channels, band_width_);
  }

  int64_t chunks() const { return chunks_; }

  /// Calls `body(chunk, tile)`. A thread gets the same tiles either way, so a pass that goes `backwards` starts with
  /// what the one before left in its cache.
  void for_each(bool backwards, FunctionRef<void(int64_t, const ChannelTile&)> body) const {
    const int64_t tiles = chunks_ * bands_;
    parallel_for(tiles, grain_for(shape_.numel() / tiles), [&](int64_t begin, int64_t end) {
      for (int64_t step = begin; step < end; ++step) {
        const int64_t index = backwards ? begin + end - 1 - step : step;
        const int64_t chunk = index / bands_;
        const int64_t channel = index % bands_ * band_width_;
        body(chunk, {channel, std::min(channel + band_width_, shape_.channels), shape_.count() * chunk / chunks_,
                     shape_.count() * (chunk + 1) / chunks_});
      }
    });
  }

 private:
  ChannelShape shape_;
  int64_t chunks_;
  int64_t band_width_;
  int64_t bands_;
};

/// The sums of `grad` and of `grad * (x - centre)`. Without `grad`, `x - centre` stands in for it.
template <class S, class T = ComputeType<S>>
void centred_sums(const ChannelShape& shape, const S* x, const S* grad, const Gate<S>* gate, const T* centres,
                  double* sums, double* dots) {
  const Tiling tiling(shape);
  const int64_t width = round_up(shape.channels, kLine);
  const Allocation scratch = Allocation::of<double>(tiling.chunks() * 2 * width);
  auto* shares = scratch.data<double>();
  HWY_EXPORT_T(kernels, sum_tile<S>);
  tiling.for_each(false, [&](int64_t chunk, const ChannelTile& tile) {
    double* own = shares + chunk * 2 * width;
    const int64_t end = tile.end_channel == shape.channels ? width : tile.end_channel;
    std::fill(own + tile.first_channel, own + end, 0);
    std::fill(own + width + tile.first_channel, own + width + end, 0);
    HWY_DYNAMIC_DISPATCH_T(kernels)(shape, tile, x, grad, gate, centres, own, own + width);
  });
  add_up_shares(shares, tiling.chunks(), 2 * width);
  std::copy_n(shares, shape.channels, sums);
  std::copy_n(shares + width, shape.channels, dots);
}

/// The mean of a few values from each channel.
template <class S, class T = ComputeType<S>>
void guess_means(const ChannelShape& shape, const S* x, T* guesses) {
  constexpr int kSamples = 8;
  // Steps of the golden ratio do not fall on one position of every image, as even steps would.
  constexpr double kStep = 0.6180339887;
  const bool has_rows = shape.order == Order::ChannelsLast;
  const int64_t channel_step = has_rows ? 1 : shape.positions;
  std::fill_n(guesses, shape.channels, 0);
  for (int sample = 1; sample < kSamples; ++sample) {
    const double fraction = sample * kStep - static_cast<int>(sample * kStep);
    const auto index = static_cast<int64_t>(fraction * static_cast<double>(shape.count()));
    const int64_t position = has_rows ? 0 : index % shape.positions;
    const S* values = x + (index - position) * shape.channels + position;
    // Differences from the first value, so that the guess for a constant channel is exact.
    if (has_rows) {
      for (int64_t c = 0; c < shape.channels; ++c) guesses[c] += values[c] - x[c];
    } else {
      for (int64_t c = 0; c < shape.channels; ++c) guesses[c] += values[c * channel_step] - x[c * channel_step];
    }
  }
  for (int64_t c = 0; c < shape.channels; ++c) {
    const T guess = x[c * channel_step] + guesses[c] / kSamples;
    guesses[c] = std::isfinite(guess) ? guess : 0;
  }
}

}  // namespace

ChannelShape ChannelShape::of(const Tensor& tensor) {
  // Shorter runs would leave most of a vector empty, and are better transposed.
  constexpr int64_t kShortestRun = 8;
  const int64_t channels = tensor.size(1);
  const int64_t positions = product(tensor.sizes().from(2));
  if (channels == 1) return {1, 1, tensor.numel(), Order::RowMajor};
  const bool has_rows = positions < kShortestRun || Access::read(tensor).strides()[1] == 1;
  return {tensor.size(0), channels, positions, has_rows ? Order::ChannelsLast : Order::RowMajor};
}

// E[x²] − E[x]² takes one read, but cancels when the mean dwarfs the spread. So it is taken about a guess at the mean,
// and its result shows whether that was close enough. Only after a bad guess is there a second read, about the mean.
template <class S>
void channel_moments(const ChannelShape& shape, const S* x, double* mean, double* variance) {
  using T = ComputeType<S>;
  // In standard deviations. A guess this far off loses two bits, and normal data gives one in 10^8 channels.
  constexpr double kWorstMiss = 2;
  const Allocation scratch = Allocation::of<T>(shape.channels);
  T* centres = scratch.data<T>();
  guess_means(shape, x, centres);
  const double share = 1 / static_cast<double>(shape.count());
  for (int read = 0; read < 2; ++read) {
    centred_sums<S>(shape, x, nullptr, nullptr, centres, mean, variance);
    bool is_accurate = true;
    for (int64_t c = 0; c < shape.channels; ++c) {
      const double miss = mean[c] * share;
      mean[c] = centres[c] + miss;
      variance[c] = std::max(variance[c] * share - miss * miss, 0.0);
      if (miss * miss > kWorstMiss * kWorstMiss * variance[c]) {
        centres[c] = static_cast<T>(mean[c]);
        is_accurate = false;
      }
    }
    if (is_accurate) return;
  }
}

template <class S>
void channel_gradient_sums(const ChannelShape& shape, const S* x, const S* grad, const double* mean, double* sum,
                           double* dot, const Gate<S>* gate) {
  using T = ComputeType<S>;
  if (shape.numel() == 0) {
    std::fill_n(sum, shape.channels, 0);
    std::fill_n(dot, shape.channels, 0);
    return;
  }
  const Allocation scratch = Allocation::of<T>(shape.channels);
  T* centres = scratch.data<T>();
  for (int64_t c = 0; c < shape.channels; ++c) centres[c] = static_cast<T>(mean[c]);
  centred_sums(shape, x, grad, gate, centres, sum, dot);
  for (int64_t c = 0; c < shape.channels; ++c) dot[c] -= centres[c] == mean[c] ? 0 : (mean[c] - centres[c]) * sum[c];
}

template <class T>
template <class S>
void ChannelMap<T>::apply(const ChannelShape& shape, S* out, const S* x, const S* grad) const {
  if (shape.numel() == 0) return;
  HWY_EXPORT_T(kernels, map_tile<S>);
  Tiling(shape).for_each(true, [&](int64_t /*chunk*/, const ChannelTile& tile) {
    HWY_DYNAMIC_DISPATCH_T(kernels)(shape, tile, coefficients_.data<T>(), floor_, out, x, grad);
  });
}

template void channel_moments(const ChannelShape&, const float*, double*, double*);
template void channel_moments(const ChannelShape&, const double*, double*, double*);
template void channel_gradient_sums(const ChannelShape&, const float*, const float*, const double*, double*, double*,
                                    const Gate<float>*);
template void channel_gradient_sums(const ChannelShape&, const double*, const double*, const double*, double*, double*,
                                    const Gate<double>*);
template void channel_moments(const ChannelShape&, const BFloat16*, double*, double*);
template void channel_gradient_sums(const ChannelShape&, const BFloat16*, const BFloat16*, const double*, double*,
                                    double*, const Gate<BFloat16>*);
template void ChannelMap<float>::apply(const ChannelShape&, BFloat16*, const BFloat16*, const BFloat16*) const;
template void ChannelMap<float>::apply(const ChannelShape&, float*, const float*, const float*) const;
template void ChannelMap<double>::apply(const ChannelShape&, double*, const double*, const double*) const;

}  // namespace rushlight::cpu
#endif
