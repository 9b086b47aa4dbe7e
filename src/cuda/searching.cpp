#include "ops/searching.h"

#include "cuda/backend.h"
#include "cuda/dense.h"

namespace rushlight::cuda {
namespace {

void bisect(const Tensor& out, const Tensor& sorted, const Tensor& values, bool right) {
  const DenseInput rows(sorted, sorted.dtype());
  const Opened wanted = Opened::read(values);
  Dims row_starts = contiguous_strides(sorted.sizes());
  row_starts.back() = 0;
  const Ints shape = out.sizes();
  for_each_element(
      {"bisect", "#include \"cuda/device/searching.cuh\""}, shape, {Opened::write(out)},
      {wanted, Input::positions(shape.last(std::min(shape.size(), sorted.dim())), row_starts),
       Input::pointer(rows.data(), sorted.dtype()), Input::integer(sorted.size(-1)), Input::integer(right ? 1 : 0)});
}

const KernelFamily family([] { implement(ops::bisect, bisect); });

}  // namespace
}  // namespace rushlight::cuda
