// The one interface through which data-parallel training exchanges anything.
#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "core/tensor.h"

namespace rushlight::distributed {

class ProcessGroup;

/// Calling it waits until the result is in place.
using Pending = std::function<void()>;

/// Every rank makes the same calls in the same order. A value is contiguous, has no history, and is overwritten with
/// the result. No two exchanges that are under way together have the same key.
class Store {
 public:
  Store() = default;
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  virtual ~Store() = default;

  virtual int64_t rank() const = 0;
  virtual int64_t size() const = 0;
  /// Gives every rank the value that `root` has.
  virtual void broadcast(std::string_view key, const Tensor& value, int64_t root) = 0;
  /// Starts to give every rank the sum of all ranks' values. Integers must add up exactly.
  [[nodiscard]] virtual Pending pushpull(std::string_view key, const Tensor& value) = 0;
};

/// For a process that works alone.
std::shared_ptr<Store> local_store();
std::shared_ptr<Store> group_store(std::shared_ptr<ProcessGroup> group);
/// Has `inner` add up float32 and float64 values in a 16-bit `dtype`.
std::shared_ptr<Store> compressing_store(std::shared_ptr<Store> inner, DType dtype);

/// All ranks' values, joined along the first dimension, in which alone they may differ.
Tensor concatenate(Store& store, std::string_view key, const Tensor& value);

}  // namespace rushlight::distributed
