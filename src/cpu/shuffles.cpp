#include "ops/shuffles.h"

#include "cpu/backend.h"
#include "cpu/convert.h"

namespace rushlight::cpu {
namespace {

void regroup(const Tensor& result, const Tensor& input, int64_t /*arrangement*/, Ints factors, Ints order) {
  const Access in = Access::read(input);
  const Access out = Access::write(result);
  const Dims shape = ops::permuted(factors, order);
  const Dims from = ops::permuted(ops::split_strides(input.sizes(), in.strides(), factors), order);
  const Dims to = ops::split_strides(result.sizes(), out.strides(), shape);
  copy_elements({out.data(), shape, to, result.dtype()}, {in.data(), shape, from, input.dtype()});
}

const KernelFamily family([] { implement(ops::regroup, regroup); });

}  // namespace
}  // namespace rushlight::cpu
