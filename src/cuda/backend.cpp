#include "cuda/backend.h"

#include <algorithm>
#include <mutex>

#include "core/device_backend.h"
#include "cuda/convert.h"
#include "cuda/runtime/graph.h"
#include "cuda/runtime/pinned.h"
#include "cuda/runtime/probe.h"
#include "cuda/runtime/settings.h"
#include "cuda/transfer.h"
#include "dispatch/detour.h"

namespace rushlight::cuda {
namespace {

std::vector<void (*)()>& families() {
  static std::vector<void (*)()> functions;
  return functions;
}

/// By the records' numbers.
constinit std::vector<Kernel> own_kernels;

bool is_on_host(const Tensor& tensor) { return tensor.defined() && tensor.device().type == DeviceType::CPU; }

int device_of(TensorList results, Args args) {
  const auto is_on_gpu = [](const Tensor& x) { return x.defined() && x.device().type == DeviceType::CUDA; };
  if (const auto* found = std::ranges::find_if(results, is_on_gpu); found != results.end())
    return found->device().index;
  for (const Value& value : args) {
    const TensorList tensors = value.tensors();
    if (const auto* found = std::ranges::find_if(tensors, is_on_gpu); found != tensors.end())
      return found->device().index;
  }
  return current_device();
}

/// A 0-d CPU tensor may stand among those of any device. Most kernels are spared that case.
Tensors with_scalars_moved(const Kernel& kernel, const Launch& launch, Args args) {
  for (int64_t i = 0; i < args.size(); ++i) {
    if (std::ranges::none_of(args[i].tensors(), is_on_host)) continue;
    if (const Parameter& parameter = launch.op.schema().parameters[i]; parameter.is_written) {
      check(!Graph::being_captured(), "a CUDA graph cannot capture ", launch.op.name(), ", which changes its ",
            parameter.name, " on the CPU");
      continue;
    }
    Tensors moved(args[i].tensors());
    for (Tensor& tensor : moved) {
      if (is_on_host(tensor)) tensor = snapshot_on_device(tensor);
    }
    Values changed(args);
    changed[i] = args[i].is_tensor() ? Value(moved[0]) : Value(moved);
    return with_scalars_moved(kernel, launch, changed);
  }
  return kernel(launch, args);
}

Tensors run_own_kernel(const Launch& launch, Args args) {
  const DeviceScope scope(device_of(launch.results, args));
  const Kernel& kernel = own_kernels[launch.op.id()];
  const bool takes_host_tensors = launch.op.has(Pointwise | Overwrites | CrossesDevices);
  return takes_host_tensors ? kernel(launch, args) : with_scalars_moved(kernel, launch, args);
}

Tensors run_through_cpu(const Launch& launch, Args args) {
  const DeviceScope scope(device_of(launch.results, args));
  return through_cpu(launch, args);
}

Stream stream_on(Device device, void* handle) { return {device.index, static_cast<CUstream_st*>(handle)}; }

/// One for each device, as blocks of a shared pool are only reused on their own stream.
Stream recording_stream(int device) {
  static std::mutex mutex;
  static std::array<Stream, kMostDevices> streams;
  const std::scoped_lock lock(mutex);
  if (streams[device].handle == nullptr) streams[device] = Stream::make(device);
  return streams[device];
}

class Backend final : public DeviceBackend {
 public:
  Device resolve(Device device) override {
    const int index = device.index >= 0 ? device.index : current_device();
    check_device(index);
    register_kernels();
    return gpu(index);
  }

  Ref<Storage> allocate(int64_t bytes, Device device) override {
    struct Block {
      std::byte* address;
      int device;
    };
    auto block = std::make_unique<Block>(Block{nullptr, device.index});
    std::byte* address = block->address = cuda::allocate(bytes, device.index);
    const auto free = [](void* owner) {
      const std::unique_ptr<Block> owned(static_cast<Block*>(owner));
      release(owned->address, owned->device);
    };
    return Storage::own(address, bytes, block.release(), free, device);
  }

  void undo_layout(Storage& to, Storage& from, const Layout& layout) override {
    const DeviceScope scope(to.device().index);
    const Stream stream = cuda::current_stream();
    cuda::undo_layout(to.address(), from.address(), to.bytes(), layout);
    cuda::record_use(from, stream);
    // To the program this was a read, after which it would order no other stream.
    if (has_side_streams() && !stream.is_capturing()) Event(stream).wait_quietly();
  }

  void read(void* to, const void* from, int64_t bytes, Device device) override {
    const DeviceScope scope(device.index);
    copy_to_host(to, from, bytes);
  }

  Device select(Device device) override {
    const Device previous = gpu(current_device());
    set_current_device(device.index);
    return previous;
  }
  void* current_stream(Device device) override { return cuda::current_stream(device.index).handle; }
  void set_current_stream(Device device, void* stream) override { cuda::set_current_stream(stream_on(device, stream)); }
  void order_streams(Device device, void* waiting, void* awaited) override {
    stream_on(device, waiting).wait_for(stream_on(device, awaited));
  }
  void record_use(Storage& storage, void* stream) override {
    cuda::record_use(storage, stream_on(storage.device(), stream));
  }

  bool can_record() override { return !Graph::is_any_being_captured(); }
  std::unique_ptr<Recording> record(Device device, const Recording* sibling, FunctionRef<void()> work) override {
    auto graph = std::make_unique<Graph>();
    try {
      const StreamScope scope(recording_stream(device.index));
      graph->begin_capture(sibling != nullptr ? dynamic_cast<const Graph&>(*sibling).pool() : Graph::new_pool());
      work();
      graph->end_capture();
    } catch (const Error&) {
      return nullptr;
    }
    return graph;
  }
  int64_t settings_version() override { return settings.changes; }

  Ref<Storage> allocate_pinned(int64_t bytes) override { return cuda::allocate_pinned(bytes); }
  bool is_pinned(const void* address) override { return cuda::is_pinned(address); }
};

}  // namespace

KernelFamily::KernelFamily(void (*implement_all)()) { families().push_back(implement_all); }

void implement(const Op& op, Kernel kernel) {
  own_kernels.resize(all_ops().size());
  own_kernels[op.id()] = kernel;
  register_kernel(op, DeviceType::CUDA, run_own_kernel);
}

void register_kernels() {
  static std::once_flag once;
  std::call_once(once, [] {
    for (const auto implement_all : families()) implement_all();
    register_detour(DeviceType::CUDA, run_through_cpu);
  });
}

void initialize() {
  static Backend backend;
  register_backend(DeviceType::CUDA, backend);
  offer_probe();
}

}  // namespace rushlight::cuda
