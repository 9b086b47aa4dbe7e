#include "distributed/mpi/buffers.h"

#include <algorithm>

#include "cpu/convert.h"
#include "dispatch/writes.h"

namespace rushlight::distributed::mpi {
namespace {

int64_t bytes_of(const Tensor& tensor) {
  check(!tensor.is_sparse(), "this operation takes no sparse tensors");
  check(tensor.device().type == DeviceType::CPU, "MPI carries CPU tensors, but got one on ", tensor.device());
  int64_t bytes = 0;
  check(!__builtin_mul_overflow(tensor.numel(), tensor.itemsize(), &bytes), "a dense copy of the shape ",
        tensor.sizes(), " overflows 64 bits");
  return bytes;
}

/// Nothing if the elements do not lie there in logical order.
std::optional<Bytes> own_memory(const Tensor& tensor) {
  const int64_t bytes = bytes_of(tensor);
  if (bytes == 0) return Bytes();
  // Work that was put off is done here, rather than on the engine's thread.
  tensor.storage().settle();
  if (!tensor.is_contiguous() || tensor.storage().layout()) return std::nullopt;
  return Bytes(tensor.data(), bytes);
}

bool overlap(Bytes a, Bytes b) {
  return std::less()(a.data(), b.data() + b.size()) && std::less()(b.data(), a.data() + a.size());
}

}  // namespace

Bytes Buffers::open_for_writing(const Tensor& tensor, bool keeps_values) {
  const int64_t bytes = bytes_of(tensor);
  check_elements_are_distinct(tensor);
  announce_write(tensor);
  if (const std::optional<Bytes> memory = own_memory(tensor)) {
    lenders_.push_back(tensor.alias());
    return written_in_place_.emplace_back(*memory);
  }
  return written_later_.emplace_back(tensor.alias(), keeps_values ? copy_of(tensor) : scratch(bytes)).second;
}

Bytes Buffers::read(const Tensor& tensor) {
  const std::optional<Bytes> memory = own_memory(tensor);
  if (!memory || std::ranges::any_of(written_in_place_, [&](Bytes written) { return overlap(*memory, written); })) {
    return copy_of(tensor);
  }
  lenders_.push_back(tensor.alias());
  return *memory;
}

Bytes Buffers::scratch(int64_t bytes) {
  return bytes == 0 ? Bytes() : Bytes(scratch_.emplace_back(bytes).data(), bytes);
}

Bytes Buffers::copy_of(const Tensor& tensor) {
  const Bytes copy = scratch(bytes_of(tensor));
  cpu::copy_elements({copy.data(), tensor.sizes(), contiguous_strides(tensor.sizes()), tensor.dtype()},
                     {tensor, Access::read(tensor)});
  return copy;
}

void Buffers::finish() const {
  for (const auto& [tensor, copy] : written_later_) {
    cpu::copy_elements({tensor, Access::write(tensor)},
                       {copy.data(), tensor.sizes(), contiguous_strides(tensor.sizes()), tensor.dtype()});
  }
}

}  // namespace rushlight::distributed::mpi
