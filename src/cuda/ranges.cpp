#include "ops/ranges.h"

#include "cuda/backend.h"
#include "cuda/loop.h"

namespace rushlight::cuda {
namespace {

constexpr const char* kSource = "#include \"cuda/device/ranges.cuh\"";

// As in PyTorch, a range of integers drops the fractions of its arguments, and not those of its values.
void arange(const Tensor& out, Scalar start, Scalar /*end*/, Scalar step) {
  const DType dtype = is_floating(out.dtype()) ? DType::Float64 : DType::UInt64;
  for_each_element({"count_from", kSource}, out.sizes(), {Opened::write(out)},
                   {Input::coordinates(out.sizes(), 0), Input::number(start, dtype), Input::number(step, dtype)});
}

void linspace(const Tensor& out, Scalar start, Scalar end, int64_t steps) {
  const auto bound = [&](Scalar value) {
    return is_floating(out.dtype()) ? value.to<double>() : static_cast<double>(value.to<int64_t>());
  };
  const double step = steps > 1 ? (bound(end) - bound(start)) / static_cast<double>(steps - 1) : 0;
  for_each_element({"space_evenly", kSource}, out.sizes(), {Opened::write(out)},
                   {Input::coordinates(out.sizes(), 0), Input::real(bound(start)), Input::real(bound(end)),
                    Input::real(step), Input::integer(steps)});
}

const KernelFamily family([] {
  implement(ops::arange, arange);
  implement(ops::linspace, linspace);
});

}  // namespace
}  // namespace rushlight::cuda
