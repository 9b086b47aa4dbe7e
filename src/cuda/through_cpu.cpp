// The way round for operators that the GPU has no kernel for.
#include <map>
#include <mutex>

#include "core/host.h"
#include "cuda/backend.h"
#include "cuda/runtime/graph.h"
#include "cuda/transfer.h"

namespace rushlight::cuda {
namespace {

struct Detours {
  std::mutex mutex;
  std::map<std::string, int64_t> counts;
};

Detours& detours() {
  static auto* const instance = new Detours;
  return *instance;
}

void note_detour(const Op& op) {
  {
    const std::scoped_lock lock(detours().mutex);
    if (++detours().counts[std::string(op.name())] > 1) return;
  }
  warn(text(op.name(), " has no CUDA kernel", kernel_of(op, DeviceType::CUDA) ? " for these arguments" : "",
            ", so it runs on the CPU, which is slow. This is said once.")
           .c_str());
}

bool is_on_gpu(const Tensor& tensor) { return tensor.defined() && tensor.device().type == DeviceType::CUDA; }

/// The CPU's kernels may count on the strides that a shape rule chose.
Tensor empty_twin(const Tensor& tensor, Device device) {
  if (!tensor.is_dense()) return Tensor::empty(tensor.sizes(), tensor.dtype(), device);
  return Tensor::empty_strided(tensor.sizes(), tensor.strides(), tensor.dtype(), device);
}

Tensor copy_on(Device device, const Tensor& tensor) {
  Tensor twin = empty_twin(tensor, device);
  transfer(twin, tensor);
  return twin;
}

Tensor argument_on_host(const Tensor& tensor) {
  if (!is_on_gpu(tensor)) return tensor;
  if (tensor.storage().device().type == DeviceType::CUDA) return copy_on({}, tensor);
  // A gradient that needs only the shape passes on what was not saved.
  Tensor absent = tensor.stand_in();
  absent.impl()->device = {};
  return absent;
}

}  // namespace

Tensors through_cpu(const Launch& launch, Args args) {
  const Op& op = launch.op;
  check(!Graph::being_captured(), "a CUDA graph cannot capture ", op.name(), ", which would run on the CPU");
  note_detour(op);

  const std::vector<Parameter>& parameters = op.schema().parameters;
  std::vector<Tensors> copies(args.size());
  Values on_host(args);
  for (int64_t i = 0; i < args.size(); ++i) {
    for (const Tensor& tensor : args[i].tensors()) copies[i].push_back(argument_on_host(tensor));
    if (!copies[i].empty()) on_host[i] = args[i].is_tensor() ? Value(copies[i][0]) : Value(copies[i]);
    if (args[i].kind() == Value::Kind::Device) on_host[i] = Device();
    if (parameters[i].type == ParameterType::Generator) on_host[i] = &generator_for(args[i].as<Generator*>());
  }
  Tensors results;
  for (const Tensor& result : launch.results)
    results.push_back(!is_on_gpu(result) ? result : op.has(Updates) ? copy_on({}, result) : empty_twin(result, {}));

  Tensors made = kernel_of(op, DeviceType::CPU)({op, results}, on_host);

  const auto copy_back = [](TensorList originals, TensorList changed) {
    for (int64_t i = 0; i < originals.size(); ++i) {
      if (is_on_gpu(originals[i])) transfer(originals[i], changed[i]);
    }
  };
  copy_back(launch.results, results);
  for (int64_t i = 0; i < args.size(); ++i) {
    if (parameters[i].is_written) copy_back(args[i].tensors(), copies[i]);
  }
  for (Tensor& result : made) {
    if (result.defined()) result = copy_on(gpu(current_device()), result);
  }
  return made;
}

std::vector<std::pair<std::string, int64_t>> cpu_detours() {
  const std::scoped_lock lock(detours().mutex);
  return {detours().counts.begin(), detours().counts.end()};
}

}  // namespace rushlight::cuda
