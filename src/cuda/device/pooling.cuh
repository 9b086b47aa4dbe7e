// A thread makes one vector of neighbouring channels of one pixel. The gradients gather too, so nothing is atomic.
//
// Each function starts with the offsets of its own vector and of the plane that it reads, and a value of the type to
// count in. It ends with a place for each pooled dimension: the thread's coordinate there, and the `PooledAxis`.
#pragma once

#include "cuda/device/pooling.h"

namespace rushlight::cuda {

/// It holds `count` inputs from `first`, a dilation apart.
template <class Index>
struct Window {
  Index first, count, padded_length;

  Window(Index output, const PooledAxis& axis) {
    const Index inputs = axis.inputs;
    if (axis.kernel == 0) {
      first = output * axis.inputs / axis.outputs;
      padded_length = count = ((output + 1) * axis.inputs + axis.outputs - 1) / axis.outputs - first;
      return;
    }
    const Index dilation = axis.dilation;
    first = output * Index(axis.stride) - Index(axis.padding);
    const Index end = lesser<Index>(first + (Index(axis.kernel) - 1) * dilation + 1, inputs + Index(axis.padding));
    padded_length = end - first;
    count = lesser(end, inputs);
    if (dilation == 1) {
      first = greater<Index>(first, 0);
      count -= first;
    } else {
      if (first < 0) first += (dilation - 1 - first) / dilation * dilation;
      count = (count - first + dilation - 1) / dilation;
    }
    count = greater<Index>(count, 0);
  }
};

/// An input's place in a window, as seen from either end.
template <class Index>
struct Link {
  Index offset;     // of the other end
  Index place = 0;  // the input's number within the window
  Index area = 1;
};

template <class Index>
void for_each_input(Link<Index> link, auto visit) {
  visit(link);
}
template <class Index>
void for_each_input(Link<Index> link, auto visit, auto output, const PooledAxis& axis, auto... inner) {
  const Window<Index> window(output, axis);
  for (Index i = 0; i < window.count; ++i) {
    const Index offset = link.offset + (window.first + i * Index(axis.dilation)) * Index(axis.input_step);
    for_each_input<Index>({offset, link.place * window.count + i}, visit, inner...);
  }
}

template <class Index>
void for_each_holder(Link<Index> link, bool, auto visit) {
  visit(link);
}
template <class Index>
void for_each_holder(Link<Index> link, bool counts_padding, auto visit, auto coordinate, const PooledAxis& axis,
                     auto... inner) {
  const Index input = coordinate;
  Index output;
  Index end;
  if (axis.kernel == 0) {
    output = input * axis.outputs / axis.inputs;
    end = ((input + 1) * axis.outputs + axis.inputs - 1) / axis.inputs;
  } else {
    const Index reach = input + Index(axis.padding) - (Index(axis.kernel) - 1) * Index(axis.dilation);
    output = reach <= 0 ? 0 : (reach - 1) / Index(axis.stride) + 1;
    end = lesser<Index>((input + Index(axis.padding)) / Index(axis.stride) + 1, axis.outputs);
  }
  for (; output < end; ++output) {
    const Window<Index> window(output, axis);
    Index place = input - window.first;
    if (axis.dilation > 1) {
      if (place % Index(axis.dilation) != 0) continue;
      place /= Index(axis.dilation);
    }
    const Link<Index> next{link.offset + output * Index(axis.output_step), link.place * window.count + place,
                           link.area * (counts_padding ? window.padded_length : window.count)};
    for_each_holder<Index>(next, counts_padding, visit, inner...);
  }
}

template <class Index>
Index area_of(bool) {
  return 1;
}
template <class Index>
Index area_of(bool counts_padding, auto output, const PooledAxis& axis, auto... inner) {
  const Window<Index> window(output, axis);
  return (counts_padding ? window.padded_length : window.count) * area_of<Index>(counts_padding, inner...);
}

template <class T>
using Pooled = decltype(widen(T()) + 0LL);

/// The first of equal values wins, and so does the last NaN. `choices` may be null.
template <int Width, class Index, class T, class Choice>
void max_pool(int64_t own, int64_t plane, Index, Constant<Width>, T* out, const T* in, Choice* choices, T least,
              auto... places) {
  Vector<T, Width> best;
  Vector<Choice, Width> chosen{};
#pragma unroll
  for (T& value : best.lanes) value = least;
  const auto compare = [&](Link<Index> link) {
    const auto values = Vector<T, Width>::load(in + int64_t{link.offset} * Width);
#pragma unroll
    for (int lane = 0; lane < Width; ++lane) {
      const auto value = widen(values[lane]);
      if (!(value > widen(best[lane]) || value != value)) continue;
      best[lane] = values[lane];
      chosen[lane] = link.place;
    }
  };
  for_each_input<Index>({Index(plane)}, compare, places...);
  best.store(out + own * Width);
  if (choices != nullptr) chosen.store(choices + own * Width);
}

/// The axes' input steps are those of a row-major plane.
template <int Width, class Index, class Choice>
void max_pool_indices(int64_t own, int64_t, Index, Constant<Width>, int64_t* out, const Choice* choices,
                      auto... places) {
  int64_t index = -1;
  const Index choice = choices[own];
  for_each_input<Index>({0}, [&](Link<Index> link) { index = link.place == choice ? link.offset : index; }, places...);
  out[own] = index;
}

template <int Width, class T>
void store_totals(T* out, const auto& totals) {
  Vector<T, Width> vector;
#pragma unroll
  for (int lane = 0; lane < Width; ++lane) assign(vector[lane], totals[lane]);
  vector.store(out);
}

template <int Width, class Index, class T, class Choice>
void max_pool_backward(int64_t own, int64_t plane, Index, Constant<Width>, T* out, const T* grad, const Choice* choices,
                       auto... places) {
  Wide<T> totals[Width] = {};
  const auto add = [&](Link<Index> link) {
    const auto chosen = Vector<Choice, Width>::load(choices + int64_t{link.offset} * Width);
    const auto grads = Vector<T, Width>::load(grad + int64_t{link.offset} * Width);
#pragma unroll
    for (int lane = 0; lane < Width; ++lane) totals[lane] += chosen[lane] == link.place ? widen(grads[lane]) : 0;
  };
  for_each_holder<Index>({Index(plane)}, false, add, places...);
  store_totals<Width>(out + own * Width, totals);
}

template <int Width, class Index, class T>
void avg_pool(int64_t own, int64_t plane, Index, Constant<Width>, T* out, const T* in, int64_t counts_padding,
              int64_t divisor, auto... places) {
  Pooled<T> totals[Width] = {};
  const auto add = [&](Link<Index> link) {
    const auto values = Vector<T, Width>::load(in + int64_t{link.offset} * Width);
#pragma unroll
    for (int lane = 0; lane < Width; ++lane) totals[lane] += widen(values[lane]);
  };
  for_each_input<Index>({Index(plane)}, add, places...);
  const Pooled<T> area = divisor != 0 ? divisor : area_of<Index>(counts_padding != 0, places...);
#pragma unroll
  for (auto& total : totals) total /= area;
  store_totals<Width>(out + own * Width, totals);
}

template <int Width, class Index, class T>
void avg_pool_backward(int64_t own, int64_t plane, Index, Constant<Width>, T* out, const T* grad,
                       int64_t counts_padding, int64_t divisor, auto... places) {
  Wide<T> totals[Width] = {};
  const auto add = [&](Link<Index> link) {
    const auto grads = Vector<T, Width>::load(grad + int64_t{link.offset} * Width);
    const Wide<T> area = divisor != 0 ? divisor : link.area;
#pragma unroll
    for (int lane = 0; lane < Width; ++lane) totals[lane] += widen(grads[lane]) / area;
  };
  for_each_holder<Index>({Index(plane)}, counts_padding != 0, add, places...);
  store_totals<Width>(out + own * Width, totals);
}

}  // namespace rushlight::cuda
