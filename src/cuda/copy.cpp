// `copy` and `to_copy` may cross devices, and are in transfer.cpp.
#include "ops/copy.h"

#include "cuda/backend.h"
#include "cuda/convert.h"
#include "ops/creation.h"

namespace rushlight::cuda {
namespace {

void fill(const Tensor& out, const Tensor& /*input*/, const Value& source) {
  if (!source.is_tensor()) return fill_elements(out, source.scalar());
  if (source.tensor().device().type == DeviceType::CPU) return fill_elements(out, source.tensor().item());
  copy_elements(out, source.tensor());
}

const KernelFamily family([] {
  implement(ops::fill, fill);
  implement(ops::zero, [](const Tensor& out) { fill_elements(out, 0); });
  implement(ops::clone, [](const Tensor& out, const Tensor& input) { copy_elements(out, input); });
});

}  // namespace
}  // namespace rushlight::cuda
