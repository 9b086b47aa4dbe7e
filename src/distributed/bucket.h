// One block of memory in which the gradients of several parameters travel together.
#pragma once

#include <optional>
#include <vector>

#include "core/tensor.h"

namespace rushlight::distributed {

/// The order of a gradient's elements in a bucket, on which all ranks must agree.
struct ElementOrder {
  static ElementOrder row_major(const Tensor& parameter);
  /// The parameter's own, with its hidden layout.
  static ElementOrder of(const Tensor& parameter);

  Dims strides;
  int64_t channels = 1;
  int64_t positions = 1;
};

/// A bucket lends each parameter a slot as its `.grad`, so the sum arrives where the optimizer reads it. A slot is a
/// storage of its own, and behaves like any other gradient: one that the user keeps is never overwritten.
///
/// A gradient that cannot move there is copied in and out instead: one that the user can reach in another way, or
/// that is laid out differently on this rank.
class Bucket {
 public:
  /// Returns the number of its slot. All have one dtype and device, and are added before the first `put`.
  int64_t add(const Tensor& parameter, ElementOrder order);

  /// Call it before each round of `put`s.
  void open();
  /// Writes `scale` times the parameter's gradient, or zeros, to its slot.
  void put(int64_t slot, double scale, bool may_lend);
  /// Makes the slot's values the parameter's gradient.
  void take(int64_t slot, bool may_lend);

  /// All slots, end to end.
  const Tensor& values() const { return values_; }
  int64_t bytes() const { return length_ * itemsize(dtype_); }
  /// Whether a parameter of this dtype and device belongs here.
  bool suits(const Tensor& parameter) const { return parameter.dtype() == dtype_ && parameter.device() == device_; }

 private:
  struct Slot {
    Tensor parameter;
    ElementOrder order;
    int64_t offset;
    Ref<Storage> part{};
  };

  std::optional<Layout> layout_of(const Slot& slot) const;
  bool is_attached(const Slot& slot) const;
  bool holds(const Slot& slot, const Tensor& grad) const;
  Tensor view_of(Slot& slot) const;

  std::vector<Slot> slots_;
  int64_t length_ = 0;
  DType dtype_ = DType::Float32;
  Device device_;
  Tensor values_;
};

}  // namespace rushlight::distributed
