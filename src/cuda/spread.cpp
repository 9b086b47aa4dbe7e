#include "ops/spread.h"

#include <algorithm>

#include "cuda/backend.h"
#include "cuda/reduction.h"
#include "ops/sum.h"

namespace rushlight::cuda {
namespace {

void moments(const Launch& launch, const Tensor& input, Ints dim, double correction, bool /*keepdim*/,
             bool takes_root) {
  const Ints shape = input.sizes();
  const DimSet dims = DimSet::or_all(dim, input.dim());
  const auto length = static_cast<double>(ops::reduced_length(shape, dims));
  const Opened elements = Opened::read(input);
  const ReducedResult spreads(launch.results[0], shape, dims);
  const ReducedResult means(launch.results[1], shape, dims);
  reduce(kAssign, shape, dims, {}, {{specialization("SpreadAndMean", {takes_root}), {spreads, means}}}, {elements},
         length > 0 ? std::max(length - correction, 0.0) : 0);
}

// In double, where no square of a float overflows.
void euclidean_norm(const Tensor& out, const Tensor& input, Ints dim) {
  const DimSet dims = DimSet::or_all(dim, input.dim());
  const Opened elements = Opened::read(input);
  reduce({"square", ""}, input.sizes(), dims, {}, {{"RootOfSum<double>", {ReducedResult(out, input.sizes(), dims)}}},
         {elements});
}

const KernelFamily family([] {
  implement(ops::moments, moments);
  implement(ops::euclidean_norm, euclidean_norm);
});

}  // namespace
}  // namespace rushlight::cuda
