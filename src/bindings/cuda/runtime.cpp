// `_C._cuda`, which exists only in a build with the back end. `rushlight.cuda` is its public face.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "bindings/casters.h"
#include "core/host.h"
#include "core/observer.h"
#include "cuda/backend.h"
#include "cuda/cudnn/attention.h"
#include "cuda/library.h"
#include "cuda/runtime/graph.h"
#include "cuda/runtime/pinned.h"
#include "cuda/runtime/settings.h"
#include "cuda/versions.h"
#include "dispatch/backlog.h"

namespace rushlight::python {
namespace {

using cuda::Event;
using cuda::Graph;
using cuda::Stream;

/// For whatever orders or observes the GPU's work: the kernels that `compile` has put off come first.
struct AfterBacklog {
  AfterBacklog() { pay_backlog(); }
};
constexpr nb::call_guard<AfterBacklog> kInOrder;

std::vector<int> devices_in_use() {
  std::vector<int> devices;
  for (int device = 0; device < cuda::kMostDevices && !cuda::is_forked_child(); ++device) {
    if (cuda::has_context(device)) devices.push_back(device);
  }
  return devices;
}

void bind_devices(nb::module_& module) {
  using Properties = cuda::DeviceProperties;
  nb::class_<Properties>(module, "DeviceProperties")
      .def_ro("name", &Properties::name)
      .def_ro("major", &Properties::major)
      .def_ro("minor", &Properties::minor)
      .def_ro("total_memory", &Properties::memory_bytes)
      .def_ro("multi_processor_count", &Properties::multiprocessors)
      .def_ro("max_threads_per_multi_processor", &Properties::threads_per_multiprocessor)
      .def_ro("warp_size", &Properties::warp_size)
      .def_ro("shared_memory_per_block_optin", &Properties::shared_bytes_per_block)
      .def_ro("L2_cache_size", &Properties::l2_bytes)
      .def_ro("is_integrated", &Properties::is_integrated)
      .def("__repr__", [](const Properties& self) {
        return text("DeviceProperties(name='", self.name, "', major=", self.major, ", minor=", self.minor,
                    ", total_memory=", self.memory_bytes, ", multi_processor_count=", self.multiprocessors, ")");
      });
  module.def("device_count", cuda::device_count);
  module.def("is_simulated", cuda::is_simulated);
  module.def("check_device", cuda::check_device);
  module.def("properties", cuda::properties);
  module.def("current_device", cuda::current_device);
  module.def("set_device", cuda::set_current_device);
  module.def("devices_in_use", devices_in_use);
  module.def("start", [](int device) { cuda::context_of(device); });
  module.def("can_access_peer", cuda::can_access_peer);
  module.def("synchronize", cuda::synchronize, kInOrder);
  module.def("default_generator", cuda::default_generator, nb::rv_policy::reference);
  module.def("seed_all", cuda::seed_all, kInOrder);
}

void wrap_stream(Stream* self, int device, uintptr_t handle) {
  cuda::check_device(device);
  new (self) Stream{device, reinterpret_cast<CUstream_st*>(handle)};  // NOLINT(performance-no-int-to-ptr)
}

void bind_streams(nb::module_& module) {
  nb::class_<Stream>(module, "Stream")
      .def("__init__", wrap_stream)
      .def_static("from_pool", Stream::from_pool)
      .def_ro("device", &Stream::device)
      .def_prop_ro("handle", [](const Stream& self) { return reinterpret_cast<uintptr_t>(self.handle); })
      .def("priority", &Stream::priority)
      .def("is_capturing", &Stream::is_capturing)
      .def("wait_for", &Stream::wait_for, kInOrder)
      .def("is_idle", &Stream::is_idle, kInOrder)
      .def("synchronize", &Stream::synchronize, kInOrder);
  module.def("current_stream", [](int device) {
    cuda::check_device(device);
    return cuda::current_stream(device);
  });
  module.def("set_stream", cuda::set_current_stream, kInOrder);

  nb::class_<Event>(module, "Event")
      .def("__init__",
           [](Event* self, bool is_timed, bool sleeps) { new (self) Event(Event::Options{is_timed, sleeps}); })
      .def_prop_ro("device", &Event::device)
      .def_prop_ro("handle", [](const Event& self) { return reinterpret_cast<uintptr_t>(self.handle()); })
      .def("record", &Event::record, kInOrder)
      .def("block", &Event::block, kInOrder)
      .def("is_done", &Event::is_done)
      .def("synchronize", &Event::synchronize)
      .def("milliseconds_until", &Event::milliseconds_until);

  nb::class_<Graph>(module, "Graph")
      .def(nb::init<>())
      .def_static("new_pool", Graph::new_pool)
      .def_static("replay_count", Graph::replay_count)
      .def("begin_capture", &Graph::begin_capture, kInOrder)
      .def("end_capture", &Graph::end_capture, kInOrder)
      .def(
          "replay",
          [](Graph& self) {
            const Span span(SpanKind::Graph, "cudaGraphLaunch");
            const ObservedWork work(cuda::gpu(self.device()));
            self.replay();
          },
          kInOrder)
      .def("reset", &Graph::reset)
      .def("pool", &Graph::pool);
}

nb::dict memory_stats(int device) {
  const cuda::MemoryStats stats = cuda::allocator_of(device).stats();
  nb::dict found;
  const auto add = [&](const char* name, const cuda::Tally& tally) {
    found[text(name, ".all.allocated").c_str()] = tally.allocated;
    found[text(name, ".all.current").c_str()] = tally.current;
    found[text(name, ".all.freed").c_str()] = tally.freed;
    found[text(name, ".all.peak").c_str()] = tally.peak;
  };
  add("active_bytes", stats.active);
  add("allocated_bytes", stats.allocated);
  add("allocation", stats.allocations);
  found["num_alloc_retries"] = stats.retries;
  found["num_ooms"] = stats.failures;
  add("requested_bytes", stats.requested);
  add("reserved_bytes", stats.reserved);
  add("segment", stats.segments);
  return found;
}

void bind_memory(nb::module_& module) {
  module.def("memory_stats", memory_stats);
  module.def("reset_peaks", [](int device) { cuda::allocator_of(device).reset_peaks(); });
  module.def("reset_totals", [](int device) { cuda::allocator_of(device).reset_totals(); });
  module.def("set_memory_limit", [](int device, int64_t bytes) { cuda::allocator_of(device).set_limit(bytes); });
  module.def("memory_info", [](int device) {
    const cuda::MemoryInfo info = cuda::memory_info(device);
    return std::pair(info.free, info.total);
  });
  module.def("empty_cache", [] {
    const HostUnlocked unlocked;
    for (const int device : devices_in_use()) {
      const cuda::DeviceScope scope(device);
      cuda::allocator_of(device).empty_cache();
      cuda::release_cached_pinned_memory();
    }
  });
  module.def("record_stream", [](const Tensor& tensor, Stream stream) { cuda::record_use(tensor.storage(), stream); });
}

void set_switch(const std::string& name, bool value) {
  cuda::Settings& settings = cuda::settings;
  const std::array<std::pair<const char*, std::atomic<bool>*>, 7> switches{{
      {"matmul.allow_tf32", &settings.products_allow_tf32},
      {"matmul.allow_fp16_reduced_precision_reduction", &settings.float16_sums_may_round},
      {"matmul.allow_bf16_reduced_precision_reduction", &settings.bfloat16_sums_may_round},
      {"cudnn.allow_tf32", &settings.cudnn_allows_tf32},
      {"cudnn.deterministic", &settings.cudnn_is_deterministic},
      {"cudnn.benchmark", &settings.cudnn_benchmarks},
      {"deterministic", &settings.is_deterministic},
  }};
  for (const auto& [known, setting] : switches) {
    if (name == known && setting->exchange(value) != value) ++settings.changes;
  }
}

/// The names of the records that have a kernel on either device, and how each runs on a GPU.
nb::dict kernel_table() {
  cuda::register_kernels();
  nb::dict table;
  for (const Op* op : all_ops()) {
    if (kernel_of(*op, DeviceType::CUDA) || kernel_of(*op, DeviceType::CPU))
      table[nb::str(op->name().data(), op->name().size())] = kernel_of(*op, DeviceType::CUDA) ? "kernel"
                                                             : op->composite                  ? "composite"
                                                                                              : "cpu";
  }
  return table;
}

const Part part([](nb::module_& extension) {
  nb::module_ module = extension.def_submodule("_cuda");
  bind_devices(module);
  bind_streams(module);
  bind_memory(module);
  module.def("set_switch", set_switch, kInOrder);
  module.def("add_library_folder", cuda::add_library_folder);
  module.def("toolkit_version", cuda::toolkit_version);
  module.def("cudnn_version", cuda::cudnn_version);
  module.def("kernel_table", kernel_table);
  module.def("fused_attention_count", cuda::fused_attention_count);
  module.def("cpu_detours", cuda::cpu_detours);
});

}  // namespace
}  // namespace rushlight::python
