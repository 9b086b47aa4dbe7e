#include "ops/copy.h"

#include "cpu/backend.h"
#include "cpu/convert.h"
#include "ops/creation.h"

namespace rushlight::cpu {
namespace {

void assign(const Tensor& out, const Tensor& /*input*/, const Value& source) {
  if (source.is_tensor()) {
    copy_elements(out, source.tensor());
  } else {
    fill_elements(out, source.scalar());
  }
}

void duplicate(const Tensor& out, const Tensor& input) { copy_elements(out, input); }

const KernelFamily family([] {
  implement(ops::copy, assign);
  implement(ops::fill, assign);
  implement(ops::zero, [](const Tensor& out) { fill_elements(out, 0); });
  implement(ops::clone, duplicate);
  implement(ops::to_copy, duplicate);
});

}  // namespace
}  // namespace rushlight::cpu
