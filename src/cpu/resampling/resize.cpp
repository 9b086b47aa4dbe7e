// Resampling, one dimension at a time. An array is a stack of planes whose rows hold pixels: all the channels of a
// channels-last tensor, or else one number. Every output is gathered, so any split among threads gives the same bits.
#include <algorithm>

#include "core/threads.h"
#include "cpu/dense.h"
#include "ops/format.h"
#include "ops/resampling_taps.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/resampling/resize.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/family.h"
#include "cpu/simd/runs.h"

HWY_BEFORE_NAMESPACE();
namespace rushlight::cpu::HWY_NAMESPACE {
namespace {

using ops::Taps;

/// Bytes are summed in fixed point, and come back to their range after each dimension.
template <class T>
HWY_INLINE Pack<T> settled(Pack<T> sum, [[maybe_unused]] int fractional_bits) {
  if constexpr (Pack<T>::kIsInteger) {
    const Pack<T> rounded = hn::ShiftRightSame((sum + Pack<T>((1 << fractional_bits) / 2)).raw, fractional_bits);
    return hn::Clamp(rounded.raw, Pack<T>(0).raw, Pack<T>(UINT8_MAX).raw);
  } else {
    return sum;
  }
}

/// Weighted sums of whole runs, such as rows or pixels.
template <class T>
class RunBlender {
 public:
  explicit RunBlender(const Taps& taps) : taps_(taps), weights_(taps.weights().begin(), taps.weights().end()) {}

  /// `run(tap)` is where the input for that tap of the output starts.
  template <class Run>
  HWY_INLINE void blend(T* out, int64_t length, int64_t output, const Run& run) const {
    using V = Pack<T>;
    const int64_t count = taps_.span(output).count;
    const T* const weights = weights_.data() + taps_.span(output).start;
    const int bits = taps_.fractional_bits();
    if (count == 0) {
      std::fill_n(out, length, T{0});
      return;
    }
    const T* const first = run(0);
    const V first_weight = weights[0];
    for_each_pack<T>(0, length, [&](int64_t i, int64_t lanes) HWY_ATTR {
      V sum = V::load(first + i, lanes) * first_weight;
      for (int64_t tap = 1; tap < count; ++tap) sum = mul_add(V::load(run(tap) + i, lanes), V(weights[tap]), sum);
      settled(sum, bits).store(out + i, lanes);
    });
  }

  HWY_FLATTEN HWY_NOINLINE void blend_rows(T* out, int64_t length, int64_t output, const T* const* rows) const {
    blend(out, length, output, [rows](int64_t tap) { return rows[tap]; });
  }

  HWY_FLATTEN HWY_NOINLINE void blend_pixels(T* out, const T* row, int64_t channels) const {
    for (int64_t output = 0; output < taps_.outputs(); ++output) {
      const T* const first = row + taps_.span(output).first * channels;
      blend(out + output * channels, channels, output, [=](int64_t tap) { return first + tap * channels; });
    }
  }

 private:
  const Taps& taps_;
  std::vector<T> weights_;
};

/// Resamples a row whose pixels are shorter than a vector, so that each lane has inputs and weights of its own.
template <class T>
class LaneBlender {
 public:
  LaneBlender(const Taps& taps, int64_t channels)
      : inputs_(taps.inputs() * channels), outputs_(taps.outputs() * channels), bits_(taps.fractional_bits()) {
    for (int64_t first = 0; first < outputs_; first += kLanes) add_vector(taps, channels, first);
  }

  void blend(T* out, const T* row) const {
    if (reach_ <= kLanes) {
      blend_within<1>(out, row);
    } else if (reach_ <= 2 * kLanes) {
      blend_within<2>(out, row);
    } else {
      blend_within<0>(out, row);
    }
  }

 private:
  using V = Pack<T>;
  using Offset = hwy::MakeSigned<T>;
  static constexpr int64_t kLanes = V::kLanes;

  /// One tap of each lane.
  struct Step {
    int64_t base = 0;
    std::array<Offset, kLanes> offsets{};  ///< from the base; -1 for a lane that has no more taps
    std::array<T, kLanes> weights{};
  };

  void add_vector(const Taps& taps, int64_t channels, int64_t first) {
    std::array<Taps::Span, kLanes> spans{};
    int64_t count = 1;
    for (int64_t lane = 0; lane < std::min(kLanes, outputs_ - first); ++lane) {
      spans[lane] = taps.span((first + lane) / channels);
      spans[lane].first = spans[lane].first * channels + (first + lane) % channels;
      count = std::max(count, spans[lane].count);
    }
    counts_.push_back(count);
    for (int64_t tap = 0; tap < count; ++tap) {
      Step& step = steps_.emplace_back();
      step.base = inputs_ - 1;
      for (const Taps::Span& span : spans) {
        if (tap < span.count) step.base = std::min(step.base, span.first + tap * channels);
      }
      for (int64_t lane = 0; lane < kLanes; ++lane) {
        const Taps::Span& span = spans[lane];
        step.offsets[lane] = tap < span.count ? static_cast<Offset>(span.first + tap * channels - step.base) : -1;
        if (tap < span.count) step.weights[lane] = static_cast<T>(taps.weights()[span.start + tap]);
        reach_ = std::max<int64_t>(reach_, step.offsets[lane] + 1);
      }
    }
  }

  /// Inputs that lie within one or two vectors are shuffled into place, which is much faster than a gather.
  template <int Vectors>
  static HWY_INLINE V fetch(const Step& step, const T* row, int64_t length) {
    const typename V::Tag tag;
    const auto offsets = Pack<Offset>::load(step.offsets.data());
    // Not ZeroIfNegative, which on AVX2 also clears any byte that has its top bit set (Highway 1.4, GCC 12).
    const auto places = hn::Max(offsets.raw, Pack<Offset>(0).raw);
    const T* const from = row + step.base;
    const int64_t left = length - step.base;
    V values;
    if constexpr (Vectors == 1) {
      values = hn::TableLookupLanes(V::load(from, left).raw, hn::IndicesFromVec(tag, places));
    } else if constexpr (Vectors == 2) {
      const V upper = left > kLanes ? V::load(from + kLanes, left - kLanes) : V(0);
      values = hn::TwoTablesLookupLanes(tag, V::load(from, left).raw, upper.raw, hn::IndicesFromVec(tag, places));
    } else {
      values = hn::GatherIndex(tag, from, places);
    }
    // A zero weight would not do, as it turns an infinity into NaN.
    return hn::IfThenZeroElse(hn::RebindMask(tag, hn::IsNegative(offsets.raw)), values.raw);
  }

  template <int Vectors>
  HWY_FLATTEN HWY_NOINLINE void blend_within(T* out, const T* row) const {
    const Step* step = steps_.data();
    const int64_t* count = counts_.data();
    const int64_t length = inputs_;
    const int bits = bits_;
    for_each_pack<T>(0, outputs_, [&](int64_t i, int64_t lanes) HWY_ATTR {
      const Step* const end = step + *count++;
      V sum = fetch<Vectors>(*step, row, length) * V::load(step->weights.data());
      while (++step != end) sum = mul_add(fetch<Vectors>(*step, row, length), V::load(step->weights.data()), sum);
      settled(sum, bits).store(out + i, lanes);
    });
  }

  int64_t inputs_;
  int64_t outputs_;
  int bits_;
  int64_t reach_ = 0;
  std::vector<int64_t> counts_;  // of the steps for each vector of outputs
  std::vector<Step> steps_;
};

/// Resamples planes of `Stored` elements down their columns and across their rows.
template <class Stored>
class PlaneResampler {
 public:
  PlaneResampler(const Taps& down, const Taps& across, int64_t channels)
      : down_(down),
        across_(across),
        channels_(channels),
        input_length_(across.inputs() * channels),
        output_length_(across.outputs() * channels),
        rows_(down),
        pixels_(across) {
    if (channels < Pack<T>::kLanes && input_length_ <= INT32_MAX) lanes_.emplace(across, channels);
  }

  void run(Stored* out, const Stored* in, int64_t planes) const {
    const int64_t work = std::max(input_length_, output_length_) * std::max<int64_t>(down_.longest_span(), 1);
    // Going across is the slower of the two, so it is done where there are fewer rows. Bytes have a set order.
    const bool starts_across = kIsBytes || (down_.outputs() > down_.inputs() && !across_.is_identity());
    parallel_for(planes * down_.outputs(), grain_for(work), [&](int64_t begin, int64_t end) {
      if (starts_across) {
        across_then_down(out, in, begin, end);
      } else if constexpr (!kIsBytes) {
        down_then_across(out, in, begin, end);
      }
    });
  }

 private:
  static constexpr bool kIsBytes = std::is_same_v<Stored, uint8_t>;
  using T = std::conditional_t<kIsBytes, int32_t, Stored>;

  void go_across(T* out, const T* row) const {
    if (lanes_) {
      lanes_->blend(out, row);
    } else {
      pixels_.blend_pixels(out, row, channels_);
    }
  }

  /// The input row for the first tap of an output row. Both count over all planes.
  int64_t first_source(int64_t row) const {
    return row / down_.outputs() * down_.inputs() + down_.span(row % down_.outputs()).first;
  }

  void across_then_down(Stored* out, const Stored* in, int64_t begin, int64_t end) const {
    // Neighbouring output rows share most of their sources, which wait in a ring.
    const int64_t slots = down_.longest_span();
    const Allocation ring = Allocation::of<T>(slots * output_length_);
    const Allocation wide = Allocation::of<T>(kIsBytes ? std::max(input_length_, output_length_) : 0);
    std::vector<int64_t> held(slots, -1);
    std::vector<const T*> rows(slots);
    for (int64_t row = begin; row < end; ++row) {
      const int64_t output = row % down_.outputs();
      const int64_t first = first_source(row);
      for (int64_t tap = 0; tap < down_.span(output).count; ++tap) {
        const int64_t source = first + tap;
        T* const slot = ring.data<T>() + source % slots * output_length_;
        rows[tap] = slot;
        if (std::exchange(held[source % slots], source) == source) continue;
        if constexpr (kIsBytes) {
          convert(wide.data<T>(), in + source * input_length_, input_length_);
          go_across(slot, wide.data<T>());
        } else {
          go_across(slot, in + source * input_length_);
        }
      }
      if constexpr (kIsBytes) {
        rows_.blend_rows(wide.data<T>(), output_length_, output, rows.data());
        convert(out + row * output_length_, wide.data<T>(), output_length_);
      } else {
        rows_.blend_rows(out + row * output_length_, output_length_, output, rows.data());
      }
    }
  }

  void down_then_across(T* out, const T* in, int64_t begin, int64_t end) const {
    const Allocation between = Allocation::of<T>(down_.is_identity() || across_.is_identity() ? 0 : input_length_);
    std::vector<const T*> rows(down_.longest_span());
    for (int64_t row = begin; row < end; ++row) {
      const int64_t output = row % down_.outputs();
      const T* const first = in + first_source(row) * input_length_;
      T* const target = out + row * output_length_;
      for (int64_t tap = 0; tap < down_.span(output).count; ++tap) rows[tap] = first + tap * input_length_;
      if (across_.is_identity()) {
        rows_.blend_rows(target, input_length_, output, rows.data());
      } else if (down_.is_identity()) {
        go_across(target, first);
      } else {
        rows_.blend_rows(between.data<T>(), input_length_, output, rows.data());
        go_across(target, between.data<T>());
      }
    }
  }

  template <class To, class From>
  static void convert(To* HWY_RESTRICT to, const From* HWY_RESTRICT from, int64_t count) {
    for (int64_t i = 0; i < count; ++i) to[i] = static_cast<To>(from[i]);
  }

  const Taps& down_;
  const Taps& across_;
  int64_t channels_;
  int64_t input_length_;
  int64_t output_length_;
  RunBlender<T> rows_;
  RunBlender<T> pixels_;
  std::optional<LaneBlender<T>> lanes_;
};

template <class Stored>
void resample_as(const Tensor& result, const Tensor& input, Order order, bool is_adjoint,
                 const ops::Resampling& resampling) {
  const auto taps_along = [&](int64_t dim) {
    Taps taps = dim < 0 ? Taps::identity(1) : Taps::along(dim, resampling, input.dtype());
    if (std::is_same_v<Stored, uint8_t>) taps.quantize(resampling.rounds_as_pillow);
    return is_adjoint ? taps.transposed() : taps;
  };
  const int64_t dims = input.dim() - 2;
  const Taps depth = taps_along(dims - 3);
  const Taps height = taps_along(dims - 2);
  const Taps width = taps_along(dims - 1);
  const int64_t channels = order == Order::ChannelsLast ? input.size(1) : 1;
  const int64_t volumes = input.size(0) * input.size(1) / channels;
  const PlaneResampler<Stored> planes(height, width, channels);

  const DenseInput in(input, dtype_of<Stored>, order);
  const DenseOutput out(result, dtype_of<Stored>, order);
  if (depth.is_identity()) {
    planes.run(out.data<Stored>(), in.data<Stored>(), volumes * depth.inputs());
  } else {
    // Along the depth, each plane is a row of one long pixel.
    const Taps none = taps_along(-1);
    const bool starts_with_planes = depth.outputs() > depth.inputs();
    const int64_t slices = std::min(depth.inputs(), depth.outputs());
    const int64_t length = product((starts_with_planes ? result : input).sizes().last(2)) * channels;
    const PlaneResampler<Stored> stacks(depth, none, length);
    const Allocation between = Allocation::of<Stored>(volumes * slices * length);
    if (starts_with_planes) {
      planes.run(between.data<Stored>(), in.data<Stored>(), volumes * slices);
      stacks.run(out.data<Stored>(), between.data<Stored>(), volumes);
    } else {
      stacks.run(between.data<Stored>(), in.data<Stored>(), volumes);
      planes.run(out.data<Stored>(), between.data<Stored>(), volumes * slices);
    }
  }
  out.finish();
}

void resample(const Tensor& result, const Tensor& input, int64_t arrangement, bool is_adjoint, Args args) {
  const bool is_plain = static_cast<ops::Arrangement>(arrangement) == ops::Arrangement::Plain;
  const Order order = is_plain ? Order::RowMajor : Order::ChannelsLast;
  const ops::Resampling resampling = ops::Resampling::from(args);
  if (input.dtype() == DType::UInt8) {
    resample_as<uint8_t>(result, input, order, is_adjoint, resampling);
  } else {
    visit_floating(input.dtype(), [&]<class T>() { resample_as<T>(result, input, order, is_adjoint, resampling); });
  }
}

}  // namespace

void implement_resampling() { implement(ops::resample, resample); }

}  // namespace rushlight::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

RUSHLIGHT_KERNEL_FAMILY(implement_resampling)
