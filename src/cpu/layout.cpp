// Converts a storage from its hidden layout.
#include "core/host_layout.h"
#include "cpu/backend.h"
#include "cpu/convert.h"

namespace rushlight::cpu {
namespace {

DType any_dtype_of(int64_t itemsize) {
  switch (itemsize) {
    case 1: return DType::UInt8;
    case 2: return DType::Int16;
    case 4: return DType::Int32;
    case 8: return DType::Int64;
    default: return DType::Complex128;
  }
}

void undo_layout(Storage& to, Storage& from, const Layout& layout) {
  const int64_t image = layout.channels * layout.positions;
  const Dims sizes{to.bytes() / (image * layout.itemsize), layout.channels, layout.positions};
  const DType dtype = any_dtype_of(layout.itemsize);
  copy_elements({to.data(), sizes, contiguous_strides(sizes), dtype},
                {from.data(), sizes, channels_last_strides(sizes), dtype});
}

const KernelFamily family([] { undo_layout_on_host = undo_layout; });

}  // namespace
}  // namespace rushlight::cpu
