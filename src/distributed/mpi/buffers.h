// The tensors of one operation as plain runs of bytes, in logical order.
#pragma once

#include <vector>

#include "core/tensor.h"
#include "distributed/mpi/library.h"

namespace rushlight::distributed::mpi {

/// A contiguous tensor without a hidden layout lends its own memory, and any other is copied. Holds no history, so it
/// may end on any thread.
class Buffers {
 public:
  Bytes write(const Tensor& tensor) { return open_for_writing(tensor, false); }
  Bytes update(const Tensor& tensor) { return open_for_writing(tensor, true); }
  /// Call it after the two above: an input that they overlap is copied.
  Bytes read(const Tensor& tensor);
  Bytes scratch(int64_t bytes);

  /// Moves what was written to copies into their tensors.
  void finish() const;

 private:
  Bytes open_for_writing(const Tensor& tensor, bool keeps_values);
  Bytes copy_of(const Tensor& tensor);

  std::vector<Tensor> lenders_;
  std::vector<Bytes> written_in_place_;
  std::vector<std::pair<Tensor, Bytes>> written_later_;
  std::vector<Allocation> scratch_;
};

}  // namespace rushlight::distributed::mpi
