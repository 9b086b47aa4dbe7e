#include "ops/class_losses.h"

#include "cuda/backend.h"
#include "cuda/convert.h"
#include "cuda/jit/faults.h"

namespace rushlight::cuda {
namespace {

constexpr const char* kSource = "#include \"cuda/device/class_losses.cuh\"";

int64_t class_dim(const Tensor& scores) { return scores.dim() > 1 ? 1 : 0; }

void pick_targets(const Launch& launch, const Tensor& input, const Tensor& target, int64_t ignore_index) {
  const Opened scores = Opened::read(input);
  const Opened labels = Opened::read(target);
  const int64_t dim = class_dim(input);
  Dims strides(scores.strides());
  strides.erase(dim);
  for_each_element({"pick_target", kSource}, target.sizes(), {as_bits(Opened::write(launch.results[0]))},
                   {labels, Input::positions(target.sizes(), strides),
                    Input::pointer(scores.data(), bits_dtype(input.itemsize())), Input::integer(scores.strides()[dim]),
                    Input::integer(ignore_index), Input::integer(input.size(dim)), faults_of(launch.op)});
}

// Each score is written once, rather than zeroed first.
void place_targets(const Tensor& out, const Tensor& values, const Tensor& target, int64_t ignore_index) {
  const int64_t dim = class_dim(out);
  const auto for_each_class = [&](const Tensor& tensor) {
    Dims strides(tensor.strides());
    strides.insert(dim, 0);
    return tensor.alias(out.sizes(), strides, tensor.offset());
  };
  const Tensor spread_values = for_each_class(values);
  const Tensor spread_target = for_each_class(target);
  const Opened given = Opened::read(spread_values);
  const Opened labels = Opened::read(spread_target);
  for_each_element({"place_target", kSource}, out.sizes(), {as_bits(Opened::write(out))},
                   {as_bits(given), labels, Input::coordinates(out.sizes(), dim), Input::integer(ignore_index)});
}

const KernelFamily family([] {
  implement(ops::pick_targets, pick_targets);
  implement(ops::place_targets, place_targets);
});

}  // namespace
}  // namespace rushlight::cuda
