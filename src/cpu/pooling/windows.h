// Which inputs each pooling window holds, and which windows hold each input.
//
// Kernels work on channels-last arrays, in which a pixel is a dense run of channels. Both directions gather: a pixel
// of the result is computed from a list of pixels and written once, so any split among threads gives the same bits.
#pragma once

#include <vector>

#include "core/function_ref.h"
#include "ops/pooling.h"

namespace rushlight::cpu {

/// An input pixel's place in a window, as seen from either end.
struct Link {
  int64_t pixel;  ///< at the other end, counted over the whole batch
  int64_t place;  ///< the input's number within the window
  double area;    ///< what the window's average divides by
};

class Windows {
 public:
  using Body = FunctionRef<void(int64_t pixel, List<Link> links)>;

  /// `counts_padding` and a `divisor` other than 0 only affect the areas.
  Windows(Ints input_sizes, int64_t arrangement, const ops::PoolingWindows& windows, bool counts_padding = false,
          int64_t divisor = 0);

  /// The length of a pixel.
  int64_t channels() const { return channels_; }
  /// A view of a `[batch, channels, ...]` tensor whose row-major order is that of the kernels' arrays.
  Tensor as_pixels(const Tensor& tensor) const;

  /// Calls `body` for each output pixel, with its window's inputs in row-major order, on several threads.
  void for_each_output(Body body) const { walk<true>(body); }
  /// Calls `body` for each input pixel, with the outputs whose windows hold it, on several threads.
  void for_each_input(Body body) const { walk<false>(body); }

 private:
  /// A window along one dimension. It holds `count` inputs from `first`, a dilation apart.
  struct Span {
    int64_t first;
    int64_t count;
    double length;
  };
  struct Range {
    int64_t begin = 0;
    int64_t end = 0;
  };
  struct Axis {
    int64_t dilation = 1;
    std::vector<Span> spans;     // one for each output
    std::vector<Range> holders;  // for each input, outputs among which are all that hold it
    int64_t longest_span = 0;
    int64_t most_holders = 0;
  };

  static Axis make_axis(int64_t size, const ops::PoolingWindows& windows, int64_t dim, bool counts_padding);
  template <bool FromOutputs>
  static int64_t extend(List<Link> outer, const Axis& axis, int64_t index, Link* links);
  template <bool FromOutputs>
  void walk(Body body) const;

  bool merges_images_;
  int64_t images_;
  int64_t channels_;
  double unit_area_;
  std::vector<Axis> axes_;
};

}  // namespace rushlight::cpu
