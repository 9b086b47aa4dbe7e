#include "quantization/ranges.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>
#include <span>

#include "ops/copy.h"
#include "ops/extremes.h"

namespace rushlight::quantization {
namespace {

// At least half are in use, which is eight for each byte.
constexpr int64_t kBins = 4096;
constexpr int64_t kLargestByte = 255;
// Fewer values than this for each byte make a histogram of noise, in which any tail looks free to cut.
constexpr double kFewestValuesEach = 32;
// The divergence counts how often values are clipped, not how far. So it would cut deep into a range whose values come
// in spikes, as those of images with a plain background do.
constexpr double kMostClipped = 1e-3;

/// The Kullback-Leibler divergence of the bins, spread evenly within each of `levels` groups, from the bins themselves
/// with `clipped` more in the last.
double divergence(std::span<const double> bins, double clipped, int64_t levels, double total) {
  const int64_t size = std::ssize(bins);
  const double kept = total - clipped;
  double sum = 0;
  for (int64_t level = 0; level < levels; ++level) {
    const int64_t end = (level + 1) * size / levels;
    const int64_t begin = level * size / levels;
    const std::span<const double> group = bins.subspan(begin, end - begin);
    const double in_use = static_cast<double>(std::ranges::count_if(group, [](double count) { return count > 0; }));
    // An empty group can only be met by what was clipped, and counts as half a value.
    const double spread = in_use > 0 ? std::reduce(group.begin(), group.end()) / in_use : 0.5;
    for (int64_t bin = begin; bin < end; ++bin) {
      const double share = (bins[bin] + (bin == size - 1 ? clipped : 0)) / total;
      if (share > 0) sum += share * std::log(share * kept / spread);
    }
  }
  return sum;
}

}  // namespace

void Observer::observe(const Tensor& values) {
  if (values.numel() == 0) return;
  const auto low = ops::amin(values).item().to<double>();
  const auto high = ops::amax(values).item().to<double>();
  check<ErrorKind::Value>(std::isfinite(low) && std::isfinite(high), "calibration met values from ", low, " to ", high,
                          ", which bytes cannot hold. Exclude this layer.");
  low_ = std::min(low_, low);
  high_ = std::max(high_, high);
  if (method_ != Calibration::Entropy || low_ == high_) return;
  const Tensor plain = ops::to(values, Device(), DType::Float32, false, true, MemoryFormat::Contiguous);
  count(plain.data<float>(), plain.numel());
}

void Observer::count(const float* values, int64_t size) {
  const double reach = std::max(-low_, high_);
  if (counts_.empty()) {
    counts_.resize(kBins);
    bin_width_ = reach / kBins;
  }
  while (bin_width_ * kBins < reach) {
    for (int64_t bin = 0; bin < kBins; ++bin)
      counts_[bin] = 2 * bin < kBins ? counts_[2 * bin] + counts_[2 * bin + 1] : 0;
    bin_width_ *= 2;
  }
  // Zeros are exact on any grid, and after a ReLU they would outweigh all else.
  for (const float value : std::span(values, size)) {
    if (value != 0) ++counts_[std::min(kBins - 1, static_cast<int64_t>(std::abs(value) / bin_width_))];
  }
}

double Observer::least_lossy_bound() const {
  constexpr int64_t kBinsPerTry = 8;
  const int64_t levels = low_ < 0 && high_ > 0 ? (kLargestByte + 1) / 2 : kLargestByte + 1;
  const double total = std::reduce(counts_.begin(), counts_.end());
  if (total < kFewestValuesEach * static_cast<double>(levels)) return INFINITY;
  int64_t best = kBins;
  double least = INFINITY;
  for (int64_t bins = kBins; bins >= levels; bins -= kBinsPerTry) {
    const double clipped = std::reduce(counts_.begin() + bins, counts_.end());
    if (clipped > kMostClipped * total) break;
    const double loss = divergence(std::span(counts_).first(bins), clipped, levels, total);
    if (loss < least) best = bins;
    least = std::min(least, loss);
  }
  return static_cast<double>(best) * bin_width_;
}

Grid Observer::grid() const {
  const double bound = counts_.empty() ? INFINITY : least_lossy_bound();
  const double low = std::max(low_, -bound);
  const double scale = static_cast<float>((std::min(high_, bound) - low) / kLargestByte);
  if (scale < FLT_MIN) return {1, 0};
  return {scale, std::clamp<int64_t>(std::llround(-low / scale), 0, kLargestByte)};
}

}  // namespace rushlight::quantization
