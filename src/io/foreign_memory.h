// Memory that comes from another library, or goes to one, and DLPack's numbers for describing it.
#pragma once

#include <memory>

#include "core/tensor.h"

namespace rushlight::io {

/// Elements that belong to another library.
struct ForeignMemory {
  /// What keeps them alive. It may be released on any thread.
  using Owner = std::unique_ptr<void, void (*)(void*)>;

  bool is_aligned() const { return reinterpret_cast<uintptr_t>(data) % itemsize(dtype) == 0; }
  /// The first dimension whose negative stride matters, or -1.
  int64_t reversed_dim() const;
  /// A tensor over the elements, or over a copy if they are misaligned.
  Tensor to_tensor(Owner keeper) const;

  void* data = nullptr;
  Dims sizes;
  Dims strides;  ///< in elements
  DType dtype = DType::Float32;
  bool is_read_only = false;
  Device device{};
};

/// The first element, for code outside the library. Raises for a sparse tensor.
std::byte* expose(const Tensor& tensor);

namespace dlpack {

inline constexpr int32_t kCpu = 1;
inline constexpr int32_t kCuda = 2;

/// `DLDataType`.
struct DataType {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;

  bool operator==(const DataType&) const = default;
};

/// `DLDevice`.
struct Place {
  int32_t type;
  int32_t index;
};

// Each raises for what the other side has no word for.
DataType encode(DType dtype);
Place encode(Device device);
DType decode(DataType type);
Device decode(Place place);

/// Raises unless the tensor's memory may be handed to a consumer.
void check_is_exportable(const Tensor& tensor);

}  // namespace dlpack
}  // namespace rushlight::io
