// Between tensors and the bytes of files.
#pragma once

#include <string>

#include "core/tensor.h"

namespace rushlight::io {

/// A file that is being read. Both reads raise, before they allocate, unless the range lies within it.
class Source {
 public:
  Source() = default;
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  virtual int64_t size() const = 0;
  virtual std::string read(int64_t offset, int64_t bytes) const = 0;
  /// The bytes as a storage of their own, which may map the file.
  virtual Ref<Storage> take(int64_t offset, int64_t bytes, int64_t alignment) const = 0;
};

/// The size of a contiguous array whose shape came from a file. Raises for negative sizes and for overflow.
int64_t array_bytes(Ints sizes, DType dtype);

/// The contiguous array that starts at an offset.
Tensor read_array(const Source& source, int64_t offset, Ints sizes, DType dtype);

/// The storage itself, or a plain copy if it has a hidden layout, which it then keeps.
Ref<Storage> in_plain_order(const Ref<Storage>& storage);

/// A storage that has just the elements of a dense CPU tensor, in row-major order. It may be the tensor's own.
Ref<Storage> row_major_elements(const Tensor& tensor);

/// The tensor itself, or a copy without history if it is on a GPU.
Tensor on_host(const Tensor& tensor);

}  // namespace rushlight::io
