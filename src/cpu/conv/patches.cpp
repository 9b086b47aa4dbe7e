#include "cpu/conv/patches.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace rushlight::cpu {
namespace {

/// For runs so short that a call of memcpy would take longer than the copy.
template <class T>
void copy_run(T* to, const T* from, int64_t count) {
  constexpr int64_t kChunk = 16 / sizeof(T);
  if (count > 16 * kChunk) {
    std::memcpy(to, from, count * sizeof(T));
  } else if (count >= kChunk) {
    // The last chunk may overlap the one before it.
    for (int64_t i = 0; i < count; i += kChunk)
      std::memcpy(to + std::min(i, count - kChunk), from + std::min(i, count - kChunk), 16);
  } else {
#pragma GCC unroll 3
    for (int64_t i = 0; i < kChunk - 1; ++i) {
      if (i < count) to[i] = from[i];
    }
  }
}

}  // namespace

template <class T>
Patches<T>::Patches(const T* images, int64_t channels, int64_t pixel_stride, Axis height, Axis width)
    : images_(images),
      channels_(channels),
      pixel_stride_(pixel_stride),
      height_(std::move(height)),
      width_(std::move(width)) {
  const auto has_gap = [](int64_t tap, int64_t next) { return next != tap + 1; };
  if (channels == pixel_stride && std::ranges::adjacent_find(width_.taps, has_gap) == width_.taps.end())
    run_taps_ = std::ssize(width_.taps);
}

template <class T>
Matrix<T> Patches<T>::matrix() const {
  const auto is_identity = [](const Axis& axis) {
    return axis.step == 1 && axis.points == axis.extent && axis.taps.size() == 1 && axis.taps[0] == 0;
  };
  if (is_identity(height_) && is_identity(width_)) return {images_, pixel_stride_};
  return {.gathered = this};
}

template <class T>
void Patches<T>::gather(T* to, int64_t to_stride, int64_t row, int64_t rows, int64_t column, int64_t columns) const {
  const int64_t run = run_taps_ * channels_;
  const int64_t runs_across = std::ssize(width_.taps) / run_taps_;
  const int64_t first_x = row % width_.points;
  const int64_t first_y = row / width_.points % height_.points;
  const int64_t first_image = row / width_.points / height_.points;
  for (int64_t done = 0; done < columns;) {
    const int64_t index = (column + done) / run;
    const int64_t skipped = (column + done) % run;
    const int64_t count = std::min(run - skipped, columns - done);
    const int64_t tap_y = height_.taps[index / runs_across];
    const int64_t tap_x = width_.taps[index % runs_across * run_taps_];
    T* target = to + done;
    for (int64_t i = 0, x = first_x, y = first_y, image = first_image; i < rows; ++i, target += to_stride) {
      const int64_t pixel_y = y * height_.step + tap_y;
      const int64_t pixel_x = x * width_.step + tap_x;
      const int64_t offset = ((image * height_.extent + pixel_y) * width_.extent + pixel_x) * pixel_stride_ + skipped;
      const bool has_row = pixel_y >= 0 && pixel_y < height_.extent;
      if (has_row && pixel_x >= 0 && pixel_x + run_taps_ <= width_.extent) {
        copy_run(target, images_ + offset, count);
      } else {
        const int64_t begin = std::clamp<int64_t>(-pixel_x * channels_ - skipped, 0, count);
        const int64_t end = has_row ? std::clamp((width_.extent - pixel_x) * channels_ - skipped, begin, count) : begin;
        std::fill_n(target, count, T{0});
        if (end > begin) copy_run(target + begin, images_ + (offset + begin), end - begin);
      }
      if (++x < width_.points) continue;
      x = 0;
      if (++y < height_.points) continue;
      y = 0;
      ++image;
    }
    done += count;
  }
}

template class Patches<float>;
template class Patches<double>;
template class Patches<int64_t>;

}  // namespace rushlight::cpu
