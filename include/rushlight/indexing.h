// The parts of a key. Python's `x[0, 1:, ..., None, mask]` is `x.index({0, Slice(1), Ellipsis, None, mask})`.
#pragma once

#include "rushlight/call.h"

namespace rushlight::v1::indexing {

inline constexpr std::nullopt_t None = std::nullopt;

enum class EllipsisType : uint8_t {};
inline constexpr EllipsisType Ellipsis{};

struct Slice {
  explicit Slice(std::optional<int64_t> first = None, std::optional<int64_t> end = None, int64_t stride = 1)
      : start(first), stop(end), step(stride) {}

  std::optional<int64_t> start;
  std::optional<int64_t> stop;
  int64_t step;
};

/// It borrows a tensor, which is a mask or holds positions.
class Index {
 public:
  using Value = std::variant<std::monostate, EllipsisType, int64_t, Slice, const Tensor*>;

  Index(std::nullopt_t /*new_axis*/) {}
  Index(EllipsisType ellipsis) : value_(ellipsis) {}
  Index(detail::Integer auto position) : value_(static_cast<int64_t>(position)) {}
  Index(Slice slice) : value_(slice) {}
  Index(const Tensor& tensor) : value_(&tensor) {}

  const Value& value() const { return value_; }

 private:
  Value value_;
};

}  // namespace rushlight::v1::indexing
