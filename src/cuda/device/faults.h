// What a kernel leaves for the host when its data is wrong. It goes on without the offending element.
#pragma once

#include <cstdint>

namespace rushlight::cuda {

enum class FaultKind : int32_t { Index, ElementIndex, Target, DivisionByZero, Probability, Weight };

/// Lies in host memory that the devices can write. The first fault stays until the host takes it.
struct FaultRecord {
  enum : uint32_t { kEmpty, kClaimed, kWritten };

  uint32_t state;
  FaultKind kind;
  int64_t culprit;
  int64_t value;
  int64_t size;
  int64_t dim;
};

struct Faults {
  FaultRecord* record;
  int64_t culprit;  ///< the operator's id
};

}  // namespace rushlight::cuda
