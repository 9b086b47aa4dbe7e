#pragma once

namespace rushlight::cuda {

/// `T` is double, or uint64_t so that integers wrap.
template <class T>
void count_from(auto& y, int64_t position, T first, T step) {
  assign(y, first + static_cast<T>(position) * step);
}

/// Each half counts from its own end, so that both ends are exact.
void space_evenly(auto& y, int64_t position, double first, double last, double step, int64_t count) {
  assign(y, position == 0 || position < count / 2 ? first + position * step : last - (count - 1 - position) * step);
}

}  // namespace rushlight::cuda
