#include "bindings/exchange.h"

#include "core/host.h"

namespace rushlight::python {

Tensor ForeignMemory::borrow() const {
  return to_tensor({owner.inc_ref().ptr(), [](void* object) { release_anywhere(static_cast<PyObject*>(object)); }});
}

Tensor ForeignMemory::share() const {
  Tensor tensor = borrow();
  if (tensor.numel() == 0) return tensor;
  if (!is_aligned()) {
    warn("The given memory is not aligned to the size of its elements, so the tensor has a copy of it.");
  } else if (is_read_only) {
    warn(
        "The given memory is not writable, so writing to the tensor that shares it will raise. Copy it first if need "
        "be.");
  }
  return tensor;
}

}  // namespace rushlight::python
