// What `tensor[key]` and `tensor[key] = value` mean.
#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

/// A key, built from left to right and then used once. Integers, slices and new axes make one view. Index tensors and
/// masks then pick from that view.
class Subscript {
 public:
  /// `input` must outlive this object.
  explicit Subscript(const Tensor& input) : input_(input) {}

  void add_integer(int64_t index) { add(Step::Select, 1, 0, index); }
  /// The bounds may count from the end, and may lie outside the dimension.
  void add_slice(int64_t start, int64_t stop, int64_t step) { add(Step::Slice, 1, 1, start, stop, step); }
  void add_new_axis() { add(Step::Insert, 0, 1); }
  void add_ellipsis();
  /// An index or a mask. Without dimensions, it acts as a Python int or bool.
  void add_tensor(const Tensor& index);

  Tensor read();
  /// `value` is a tensor or a number.
  void write(const Value& value);

  /// The view's recipe is a list of these, each followed by `kStepLength - 1` integers.
  enum class Step : uint8_t {
    Select,  ///< the index
    Slice,   ///< start, stop and step
    Insert,
    Keep,  ///< how many dimensions
  };
  static constexpr int64_t kStepLength = 4;

 private:
  void add(Step step, int64_t consumed, int64_t produced, int64_t a = 0, int64_t b = 0, int64_t c = 0) {
    // One by one: copying a braced list reads it back in wider pieces than it was written in, which stalls.
    steps_.push_back(static_cast<int64_t>(step));
    steps_.push_back(a);
    steps_.push_back(b);
    steps_.push_back(c);
    consumed_ += consumed;
    produced_ += produced;
    keeps_all_ = keeps_all_ && step == Step::Keep;
  }
  /// Gives the ellipsis its dimensions, in `indices_` too, and makes the view.
  Tensor resolve();
  void write_picked(const Tensor& target, const Tensor& values) const;

  const Tensor& input_;
  SmallVector<int64_t, 6 * kStepLength> steps_;
  int64_t consumed_ = 0;  // dimensions of the input that the key names
  int64_t produced_ = 0;  // dimensions of the view that it names
  bool keeps_all_ = true;

  Tensors indices_;              // as `index_by` takes them, but for the dimensions of an ellipsis
  int64_t covered_ = 0;          // how many of `produced_` those stand for
  int64_t ellipsis_step_ = -1;   // where in `steps_` the ellipsis is
  int64_t ellipsis_index_ = -1;  // and where in `indices_`
};

}  // namespace rushlight::ops
