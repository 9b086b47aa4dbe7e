#include "dispatch/writes.h"

#include "dispatch/modes.h"

namespace rushlight {
namespace {

struct ByteRange {
  uintptr_t begin;
  uintptr_t end;
};

ByteRange range_of(const Tensor& tensor, const std::byte* storage_start) {
  const uintptr_t begin = reinterpret_cast<uintptr_t>(storage_start) + tensor.offset() * tensor.itemsize();
  return {begin, begin + static_cast<uintptr_t>(extent(tensor.sizes(), tensor.strides()) * tensor.itemsize())};
}

}  // namespace

void announce_write(const Tensor& target, const Debt* writer) {
  check(!target.storage().is_read_only(),
        "the tensor shares the memory of a read-only array, and cannot be written. Clone it first.");
  target.storage().prepare_for_write(writer);
  target.bump_version();
}

void check_elements_are_distinct(const Tensor& target) {
  if (target.is_contiguous()) return;
  for (int64_t dim = 0; dim < target.dim(); ++dim) {
    check(target.strides()[dim] != 0 || target.sizes()[dim] <= 1, "cannot write to a tensor of shape ", target.sizes(),
          " with strides ", target.strides(),
          ": several of its elements are a single memory location. Clone it first.");
  }
}

bool write_disturbs(const Tensor& target, const Tensor& input, bool is_elementwise) {
  const bool shares_storage = &target.storage() == &input.storage();
  // Two storages can only cover the same memory if both have been seen from outside.
  if (!shares_storage && !(target.storage().is_exposed() && input.storage().is_exposed())) return false;
  if (target.numel() == 0 || input.numel() == 0) return false;
  const ByteRange written = range_of(target, shares_storage ? nullptr : target.storage().plain_data());
  const ByteRange read = range_of(input, shares_storage ? nullptr : input.storage().plain_data());
  if (written.end <= read.begin || read.end <= written.begin) return false;
  if (written.begin == read.begin && target.itemsize() == input.itemsize() && target.sizes() == input.sizes() &&
      same_strides(target.sizes(), target.strides(), input.strides())) {
    return !is_elementwise;
  }
  const bool is_reshaped =
      written.begin == read.begin && written.end == read.end && target.is_contiguous() && input.is_contiguous();
  check(!shares_storage || is_reshaped || !target.is_dense() || !input.is_dense(),
        "the input and the tensor being written partly overlap: some elements of both are a single memory location. "
        "Clone the input first.");
  return true;
}

Tensor private_copy(const Tensor& tensor) {
  static const Op& copy = find_op("copy");
  const GradMode no_grad(false);
  return copy(tensor, tensor);
}

void share_hidden_memory(const Tensor& to, const Tensor& from) {
  {
    // Another thread may be converting either.
    const std::optional<Storage::Lease> source = from.storage().lease(true);
    const std::optional<Storage::Lease> target = to.storage().lease(true);
    if (source && target && source->layout == target->layout) {
      to.storage().take_memory_of(Ref<Storage>::share(&from.storage()));
      return;
    }
  }
  static const Op& copy = find_op("copy");
  const GradMode no_grad(false);
  copy.in_place(to.alias(), from);
}

}  // namespace rushlight
