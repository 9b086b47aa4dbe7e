#include "ops/sum.h"

#include "cuda/backend.h"
#include "cuda/reduction.h"
#include "ops/nansum.h"

namespace rushlight::cuda {
namespace {

constexpr DeviceFunction kNonzeroFlag{"nonzero_flag", ""};

void fold(const Tensor& out, const Tensor& input, DimSet dims, const char* how, DeviceFunction term = kAssign) {
  const Opened elements = Opened::read(input);
  reduce(term, input.sizes(), dims, {}, {{how, {ReducedResult(out, input.sizes(), dims)}}}, {elements});
}

void add_up(const Tensor& out, const Tensor& input, Ints dim, const char* how, DeviceFunction term = kAssign) {
  fold(out, input, DimSet::or_all(dim, input.dim()),
       specialization(how, {accumulation_dtype(out.dtype(), input.dtype())}), term);
}

void sum(const Tensor& out, const Tensor& input, Ints dim) {
  if (out.dtype() == DType::Bool) return fold(out, input, DimSet::or_all(dim, input.dim()), "Any");
  add_up(out, input, dim, "Sum");
}

void prod(const Tensor& out, const Tensor& input, Ints dim) {
  if (out.dtype() == DType::Bool) return fold(out, input, DimSet::or_all(dim, input.dim()), "All");
  add_up(out, input, dim, "Product");
}

const KernelFamily family([] {
  implement(ops::sum, sum);
  implement(ops::prod, prod);
  implement(ops::mean, [](const Tensor& out, const Tensor& input, Ints dim) { add_up(out, input, dim, "Mean"); });
  implement(ops::sum_of_numbers, [](const Tensor& out, const Tensor& input, Ints dim) {
    add_up(out, input, dim, "Sum", {"number_or_zero", ""});
  });
  implement(ops::count_nonzero,
            [](const Tensor& out, const Tensor& input, Ints dim) { add_up(out, input, dim, "Sum", kNonzeroFlag); });
  implement(ops::any, [](const Tensor& out, const Tensor& input, std::optional<Ints> dim) {
    fold(out, input, ops::tested_dims(dim, input.dim()), "Any");
  });
  implement(ops::all, [](const Tensor& out, const Tensor& input, std::optional<Ints> dim) {
    fold(out, input, ops::tested_dims(dim, input.dim()), "All");
  });
});

}  // namespace
}  // namespace rushlight::cuda
