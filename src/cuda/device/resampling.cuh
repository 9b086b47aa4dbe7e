#pragma once

namespace rushlight::cuda {

template <class Number>
Number weighted_sum(const auto* in) {
  return widen(*in);
}
/// Each dimension has the output's coordinate, the input's step, and its taps: three integers for each output, which
/// are the first input, their count, and where their weights start.
template <class Number>
Number weighted_sum(const auto* in, int64_t output, int64_t step, const int64_t* spans, const Number* weights,
                    auto... inner) {
  const int64_t* span = spans + 3 * output;
  in += span[0] * step;
  weights += span[2];
  Number sum = 0;
#pragma unroll 1
  for (const Number* end = weights + span[1]; weights != end; ++weights, in += step)
    sum = fma(*weights, weighted_sum<Number>(in, inner...), sum);
  return sum;
}

template <class T>
void resample(T& y, int64_t plane, const T* in, auto... dimensions) {
  assign(y, weighted_sum<Wide<T>>(in + plane, dimensions...));
}

}  // namespace rushlight::cuda
