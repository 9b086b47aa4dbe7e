#include "cpu/conv/direct.h"

#include <algorithm>

#include "core/allocator.h"
#include "core/shape.h"
#include "core/threads.h"
#include "cpu/conv/patches.h"
#include "cpu/conv/strips.h"
#include "cpu/gemm/epilogue.h"
#include "cpu/gemm/packed.h"
#include "cpu/gemm/thin.h"

namespace rushlight::cpu {
namespace {

template <class T>
Patches<T> input_patches(const ConvShape& shape, const T* input) {
  const auto along = [](const ConvAxis& axis) {
    typename Patches<T>::Axis result{axis.input, axis.output, axis.stride, {}};
    for (int64_t tap = 0; tap < axis.kernel; ++tap) result.taps.push_back(tap * axis.dilation - axis.padding);
    return result;
  };
  return {input, shape.group_inputs(), shape.in_channels, along(shape.height), along(shape.width)};
}

/// The input pixels along an axis that leave the same remainder by the stride. They all meet the same kernel taps, so
/// their gradient is a convolution of the output's with stride 1.
template <class T>
struct Phase {
  Phase(const ConvAxis& axis, int64_t remainder)
      : first(remainder), grid{axis.output, ceil_div(axis.input - remainder, axis.stride), 1, {}} {
    for (int64_t tap = axis.kernel - 1; tap >= 0; --tap) {
      const int64_t distance = remainder + axis.padding - tap * axis.dilation;
      if (distance % axis.stride != 0) continue;
      kernel_taps.push_back(tap);
      grid.taps.push_back(distance / axis.stride);
    }
  }

  int64_t first;
  typename Patches<T>::Axis grid;
  std::vector<int64_t> kernel_taps;
};

/// One group's weight with a row for each of some taps and each output channel, and a column for each input channel.
template <class T>
class WeightByTap final : public Gathered<T> {
 public:
  WeightByTap(const ConvShape& shape, const T* weight, const Phase<T>& y, const Phase<T>& x) : shape_(shape) {
    for (const int64_t row : y.kernel_taps) {
      for (const int64_t column : x.kernel_taps)
        taps_.push_back(weight + (row * shape.width.kernel + column) * shape.group_inputs());
    }
  }

  int64_t rows() const { return std::ssize(taps_) * shape_.group_outputs(); }
  Matrix<T> matrix() const {
    return taps_.size() == 1 ? Matrix<T>{taps_[0], filter_size()} : Matrix<T>{.gathered = this};
  }

  void gather(T* to, int64_t to_stride, int64_t row, int64_t rows, int64_t column, int64_t columns) const override {
    constexpr int64_t kRowsAhead = 4;
    const int64_t outputs = shape_.group_outputs();
    const int64_t filter = filter_size();
    for (int64_t i = 0; i < rows; ++i) {
      const T* from = taps_[(row + i) / outputs] + (row + i) % outputs * filter + column;
      for (int64_t line = 0; line < columns; line += 64 / sizeof(T))
        __builtin_prefetch(from + kRowsAhead * filter + line);
      std::copy_n(from, columns, to + i * to_stride);
    }
  }

 private:
  int64_t filter_size() const { return shape_.taps() * shape_.group_inputs(); }

  const ConvShape& shape_;
  std::vector<const T*> taps_;
};

/// Copies a phase's gradient to its pixels, or zeros them if `values` is null.
template <class T>
void spread_phase(const ConvShape& shape, const Phase<T>& y, const Phase<T>& x, const T* values, T* result) {
  const int64_t channels = shape.group_inputs();
  parallel_for(shape.batch * y.grid.points, grain_for(x.grid.points * channels), [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      const int64_t pixel_y =
          line / y.grid.points * shape.height.input + y.first + line % y.grid.points * shape.height.stride;
      for (int64_t point = 0; point < x.grid.points; ++point) {
        T* to = result + (pixel_y * shape.width.input + x.first + point * shape.width.stride) * shape.in_channels;
        if (values == nullptr) {
          std::fill_n(to, channels, T{0});
        } else {
          std::copy_n(values + (line * x.grid.points + point) * channels, channels, to);
        }
      }
    }
  });
}

template <class T>
void input_gradient(const ConvShape& shape, const T* grad, const T* weight, T* result, const Epilogue<T>* epilogue) {
  const bool is_one_phase = shape.height.stride == 1 && shape.width.stride == 1;
  for (int64_t first_y = 0; first_y < std::min(shape.height.stride, shape.height.input); ++first_y) {
    const Phase<T> y(shape.height, first_y);
    for (int64_t first_x = 0; first_x < std::min(shape.width.stride, shape.width.input); ++first_x) {
      const Phase<T> x(shape.width, first_x);
      const WeightByTap<T> filters(shape, weight, y, x);
      if (filters.rows() == 0) {
        spread_phase<T>(shape, y, x, nullptr, result);
        continue;
      }
      const Patches<T> patches(grad, shape.group_outputs(), shape.out_channels, y.grid, x.grid);
      Product<T> product{shape.batch * y.grid.points * x.grid.points,
                         shape.group_inputs(),
                         filters.rows(),
                         patches.matrix(),
                         filters.matrix(),
                         result,
                         shape.in_channels};
      const Allocation dense = is_one_phase ? Allocation() : Allocation::of<T>(product.m * product.n);
      if (!is_one_phase) {
        product.c = dense.data<T>();
        product.c_stride = product.n;
      }
      product.epilogue = epilogue;
      multiply(product);
      if (!is_one_phase) spread_phase(shape, y, x, product.c, result);
    }
  }
}

int64_t packed_group_size(const ConvShape& shape) {
  return packed_factor_size(shape.taps() * shape.group_inputs(), shape.group_outputs());
}

bool gathers_patches(const ConvShape& shape) {
  return input_patches<float>(shape, nullptr).matrix().gathered != nullptr;
}

template <class T>
void convolve_group(const ConvProblem<T>& problem, int64_t group) {
  const ConvShape& shape = problem.shape;
  const int64_t filter = shape.taps() * shape.group_inputs();
  const int64_t in_input = group * shape.group_inputs();
  const int64_t in_output = group * shape.group_outputs();
  const int64_t in_weight = in_output * filter;
  if (problem.pass == ConvPass::Output) {
    const Patches<T> patches = input_patches(shape, problem.first + in_input);
    const Epilogue<T> epilogue =
        problem.epilogue != nullptr ? problem.epilogue->from(in_output, in_output) : Epilogue<T>();
    multiply<T>({.m = shape.output_pixels(),
                 .n = shape.group_outputs(),
                 .k = filter,
                 .a = patches.matrix(),
                 .b = {problem.packed == nullptr ? problem.second + in_weight : nullptr, 1, filter},
                 .c = problem.result + in_output,
                 .c_stride = shape.out_channels,
                 .bias = problem.bias != nullptr ? problem.bias + in_output : nullptr,
                 .epilogue = problem.epilogue != nullptr ? &epilogue : nullptr,
                 .packed_b = problem.packed != nullptr ? problem.packed + group * packed_group_size(shape) : nullptr});
  } else if (problem.pass == ConvPass::WeightGradient) {
    const Patches<T> patches = input_patches(shape, problem.second + in_input);
    multiply<T>({shape.group_outputs(),
                 filter,
                 shape.output_pixels(),
                 {problem.first + in_output, 1, shape.out_channels},
                 patches.matrix(),
                 problem.result + in_weight,
                 filter});
  } else {
    input_gradient(shape, problem.first + in_output, problem.second + in_weight, problem.result + in_input,
                   problem.epilogue);
  }
}

}  // namespace

template <class T>
void convolve_directly(const ConvProblem<T>& problem) {
  if constexpr (std::is_same_v<T, float>) {
    if (problem.pass == ConvPass::Output && suits_strips(problem.shape)) {
      convolve_by_strips(problem);
      return;
    }
  }
  const int64_t groups = problem.shape.groups;
  // With few groups, each is split among the threads instead.
  parallel_for(groups, groups >= 4 * int64_t{available_threads()} ? 1 : groups, [&](int64_t begin, int64_t end) {
    for (int64_t group = begin; group < end; ++group) convolve_group(problem, group);
  });
}

PackedFormat direct_format(const ConvShape& shape) {
  enum Variant : uint8_t { InPlace, Gathers, Strips };
  if (suits_strips(shape)) return {strips_packed_size(shape), Strips};
  const bool gathers = gathers_patches(shape);
  if (!gathers && std::min(shape.output_pixels(), shape.group_outputs()) <= kThinSide) return {};
  return {shape.groups * packed_group_size(shape), gathers ? Gathers : InPlace};
}

void pack_directly(float* to, const ConvShape& shape, const float* weight) {
  if (suits_strips(shape)) {
    pack_for_strips(to, shape, weight);
    return;
  }
  const int64_t filter = shape.taps() * shape.group_inputs();
  for (int64_t group = 0; group < shape.groups; ++group) {
    pack_right_factor(to + group * packed_group_size(shape),
                      {weight + group * shape.group_outputs() * filter, 1, filter}, filter, shape.group_outputs(),
                      gathers_patches(shape));
  }
}

template void convolve_directly(const ConvProblem<float>&);
template void convolve_directly(const ConvProblem<double>&);
template void convolve_directly(const ConvProblem<int64_t>&);

}  // namespace rushlight::cpu
