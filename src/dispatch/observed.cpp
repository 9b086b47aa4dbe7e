#include "dispatch/observed.h"

#include <algorithm>

namespace rushlight {
namespace {

std::atomic<int64_t> kernel_nanoseconds{0};
std::atomic<int64_t> kernel_launches{0};

// A list of more tensors, such as all of a model's parameters, is shown as empty.
constexpr int64_t kLongestShownList = 30;

void append_shape(std::string& out, const Value& value) {
  if (value.is_tensor()) {
    append(out, value.tensor().sizes());
    return;
  }
  out += '[';
  if (value.tensors().size() <= kLongestShownList) {
    for (const Tensor& tensor : value.tensors()) {
      if (&tensor != value.tensors().data()) out += ", ";
      append_shape(out, tensor);
    }
  }
  out += ']';
}

/// As PyTorch's traces spell them.
std::string type_name(const Value& value) {
  if (value.is_number()) return "Scalar";
  if (value.kind() == Value::Kind::IntList) return "ScalarList";
  if (value.kind() == Value::Kind::TensorList) return "TensorList";
  if (!value.is_tensor()) return {};
  switch (const DType dtype = value.tensor().dtype()) {
    case DType::Float32: return "float";
    case DType::Float64: return "double";
    case DType::Float16: return "c10::Half";
    case DType::BFloat16: return "c10::BFloat16";
    case DType::Int64: return "long int";
    case DType::Int32: return "int";
    default: return text(dtype);
  }
}

SpanInputs describe(Args args) {
  SpanInputs inputs{"[", "["};
  for (const Value& value : args) {
    const char* separator = &value == args.data() ? "" : ", ";
    inputs.shapes += separator;
    append_shape(inputs.shapes, value);
    inputs.types += text(separator, "\"", type_name(value), "\"");
  }
  inputs.shapes += ']';
  inputs.types += ']';
  return inputs;
}

/// An element that broadcasting repeats counts once.
double bytes_of(TensorList tensors) {
  double total = 0;
  for (const Tensor& tensor : tensors) {
    if (!tensor.defined() || tensor.numel() == 0) continue;
    int64_t elements = 1;
    for (int64_t dim = 0; dim < tensor.dim(); ++dim) elements *= tensor.strides()[dim] != 0 ? tensor.sizes()[dim] : 1;
    total += static_cast<double>(elements) * static_cast<double>(tensor.itemsize());
  }
  return total;
}

/// Such a kernel reads no more of its first argument than it returns.
bool is_lookup(const Op& op) {
  constexpr std::string_view kNames[] = {"_index", "index_select", "gather", "embedding"};
  return std::ranges::find(kNames, op.name()) != std::end(kNames);
}

Cost cost_of(const Op& op, Args args, TensorList results) {
  Cost cost{.bytes = bytes_of(results)};
  const bool looks_up = is_lookup(op);
  if (looks_up) cost.bytes += std::min(cost.bytes, bytes_of(args[0].tensors()));
  for (int64_t i = looks_up || op.has(Overwrites) ? 1 : 0; i < args.size(); ++i)
    cost.bytes += bytes_of(args[i].tensors()) * (op.schema().parameters[i].is_written ? 2 : 1);
  if (op.flops != nullptr) {
    cost.flops = op.flops(args, results);
  } else if (op.has(Pointwise)) {
    cost.flops = static_cast<double>(results[0].numel());
  }
  return cost;
}

}  // namespace

void open_call(Span& span, std::string_view prefix, const Op& op, std::string_view suffix, Args args) {
  const auto inputs = [&] { return describe(args); };
  span.open({.kind = SpanKind::Operator, .name = text(prefix, op.name(), suffix), .inputs = inputs});
}

Tensors run_observed(const Kernel& kernel, const Launch& launch, Args args, Device device) {
  const bool is_recorded = is_observed(Spans);
  ObservedWork work(device);
  const int64_t start = steady_nanoseconds();
  Tensors made = kernel(launch, args);
  kernel_nanoseconds.fetch_add(steady_nanoseconds() - start, std::memory_order_relaxed);
  kernel_launches.fetch_add(1, std::memory_order_relaxed);
  if (is_recorded) work.cost = cost_of(launch.op, args, launch.results.empty() ? TensorList(made) : launch.results);
  return made;
}

KernelTotals kernel_time(FunctionRef<void()> work) {
  struct Switch {
    ~Switch() {
      if (!was_on) observed &= static_cast<uint8_t>(~KernelTime);
    }
    bool was_on = (observed.fetch_or(KernelTime) & KernelTime) != 0;
  };
  const Switch on;
  const KernelTotals before{kernel_nanoseconds, kernel_launches};
  work();
  return {kernel_nanoseconds - before.nanoseconds, kernel_launches - before.launches};
}

}  // namespace rushlight
