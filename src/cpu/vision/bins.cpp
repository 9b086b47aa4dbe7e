// The geometry is computed in `T` and not in double. Its rounding decides which pixels a bin holds, and pretrained
// detectors learnt with the bins that float32 gives.
#include "cpu/vision/bins.h"

#include <algorithm>
#include <cmath>

#include "cpu/dense.h"

namespace rushlight::cpu {
namespace {

using ops::Binning;

bool is_rounded(Binning binning) { return binning == Binning::Rounded || binning == Binning::RoundedClosed; }

}  // namespace

template <class T>
std::vector<Region<T>> read_regions(const Tensor& boxes, const ops::RegionPooling& pooling) {
  const DenseInput rows(boxes, DType::Float64);
  const int64_t images = pooling.input_size[0];
  const auto place = [&](double coordinate) {
    const T scaled = static_cast<T>(coordinate) * static_cast<T>(pooling.spatial_scale);
    if (is_rounded(pooling.binning)) return std::round(scaled);
    return pooling.binning == Binning::SampledAligned ? scaled - T{0.5} : scaled;
  };
  std::vector<Region<T>> regions(boxes.size(0));
  for (int64_t i = 0; i < boxes.size(0); ++i) {
    const double* box = rows.data<double>() + 5 * i;
    check<ErrorKind::Index>(box[0] >= 0 && box[0] < static_cast<double>(images) && box[0] == std::floor(box[0]), "box ",
                            i, " has the image index ", box[0], ", but the batch has ", images, " images");
    Region<T>& region = regions[i];
    region.image = static_cast<int64_t>(box[0]);
    region.is_finite = true;
    for (int64_t axis = 0; axis < 2; ++axis) {
      region.start[axis] = place(box[2 - axis]);
      T length = place(box[4 - axis]) - region.start[axis];
      region.is_finite = region.is_finite && std::isfinite(length);
      if (pooling.binning == Binning::RoundedClosed) length += 1;
      region.length[axis] = pooling.binning == Binning::SampledAligned ? length : std::max(length, T{1});
    }
  }
  return regions;
}

template <class T>
void Bins<T>::Axis::add(int64_t index, T weight) {
  if (weight == 0) return;
  // Samples come in order, so only those of the last one can be the same pixel.
  for (int64_t i = std::max<int64_t>(starts.back(), std::ssize(taps) - 2); i < std::ssize(taps); ++i) {
    if (taps[i].index != index) continue;
    taps[i].weight += weight;
    return;
  }
  taps.push_back({index, weight});
}

template <class T>
void Bins<T>::Axis::add_samples(T origin, T bin_length, int64_t sampling_ratio, int64_t size) {
  const T samples = sampling_ratio > 0 ? static_cast<T>(sampling_ratio) : std::ceil(bin_length);
  const auto limit = static_cast<T>(size);
  T first = 0;
  T count = std::max(samples, T{0});
  if (sampling_ratio <= 0 && samples > 1) {
    // A box may be any size. Its samples are over half a pixel apart, so few of them can lie in the image.
    first = std::clamp(std::floor((-1 - origin) / (bin_length / samples)) - 1, T{0}, samples);
    count = std::min(samples - first, 2 * limit + 8);
  }
  for (int64_t i = 0; i < static_cast<int64_t>(count); ++i) {
    const T position = origin + (first + static_cast<T>(i) + T{0.5}) * bin_length / samples;
    // A sample within a pixel of the border takes the border's value, and one further out counts as zero.
    if (!(position >= -1 && position <= limit)) continue;
    const int64_t low = std::clamp(static_cast<int64_t>(position), int64_t{0}, size - 1);
    const T fraction = low == size - 1 ? 0 : std::max(position, T{0}) - static_cast<T>(low);
    add(low, (1 - fraction) / samples);
    add(low + 1, fraction / samples);
  }
}

template <class T>
void Bins<T>::Axis::add_pixels(T begin, T end, int64_t size) {
  const auto within = [size](double at) {
    return static_cast<int64_t>(std::clamp(at, 0.0, static_cast<double>(size)));
  };
  const int64_t first = within(begin);
  const int64_t count = within(end) - first;
  for (int64_t i = 0; i < count; ++i) taps.push_back({first + i, 1 / static_cast<T>(count)});
}

template <class T>
void Bins<T>::cut(const Region<T>& region) {
  for (int64_t dim = 0; dim < 2; ++dim) {
    Axis& axis = axes_[dim];
    axis.taps.clear();
    axis.starts.assign(1, 0);
    const int64_t size = pooling_.input_size[2 + dim];
    const T start = region.start[dim];
    const T bin_length = region.length[dim] / static_cast<T>(pooling_.output_size[dim]);
    for (int64_t bin = 0; bin < pooling_.output_size[dim]; ++bin) {
      const T before = static_cast<T>(bin) * bin_length;
      if (is_rounded(pooling_.binning)) {
        // As in torchvision, the image's last pixel is left out where the box's second corner is.
        axis.add_pixels(start + std::floor(before), start + std::ceil(static_cast<T>(bin + 1) * bin_length),
                        pooling_.binning == Binning::Rounded ? size - 1 : size);
      } else {
        axis.add_samples(start + before, bin_length, pooling_.sampling_ratio, size);
      }
      axis.starts.push_back(std::ssize(axis.taps));
    }
  }
}

template std::vector<Region<float>> read_regions(const Tensor&, const ops::RegionPooling&);
template std::vector<Region<double>> read_regions(const Tensor&, const ops::RegionPooling&);
template class Bins<float>;
template class Bins<double>;

}  // namespace rushlight::cpu
