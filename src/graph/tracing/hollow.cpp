#include "graph/tracing/hollow.h"

namespace rushlight::graph {

Tensor hollow(Ints sizes, Ints strides, DType dtype, Device device) {
  return Tensor::over(Storage::without_data(extent(sizes, strides) * itemsize(dtype)), sizes, strides, 0, dtype,
                      device);
}

Tensors call_on_shapes(Args args, FunctionRef<Tensors(Args)> call) {
  const Device meta{DeviceType::Meta};
  Values changed(args);
  std::vector<Tensors> lists(args.size());
  for (int64_t i = 0; i < args.size(); ++i) {
    if (args[i].kind() == Value::Kind::Device) changed[i] = meta;
    if (args[i].tensors().empty()) continue;
    for (const Tensor& x : args[i].tensors())
      lists[i].push_back(x.defined() ? hollow(x.sizes(), x.strides(), x.dtype(), meta) : Tensor());
    changed[i] = args[i].is_tensor() ? Value(lists[i][0]) : Value(lists[i]);
  }
  return call(changed);
}

}  // namespace rushlight::graph
