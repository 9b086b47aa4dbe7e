#include "bindings/tensor.h"

namespace rushlight::python {

void add_subscript_slots(std::vector<PyType_Slot>& slots) {
  const auto length = [](PyObject* self) {
    return guarded([&]() -> Py_ssize_t {
      check<ErrorKind::Type>(tensor_of(self).dim() > 0, "len() of a 0-d tensor");
      return tensor_of(self).size(0);
    });
  };
  slots.push_back({Py_mp_length, reinterpret_cast<void*>(+length)});
}

}  // namespace rushlight::python
