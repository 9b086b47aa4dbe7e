#include "graph/replay.h"

#include <algorithm>

namespace rushlight::graph {
namespace {

// Launching a recording costs about as much as launching a few kernels.
constexpr size_t kFewestSteps = 4;
// A recording keeps its temporaries for good and its inputs to the end, and with this much data the GPU is the
// bottleneck.
constexpr int64_t kMostBytes = int64_t{2} << 30U;
// If addresses do not settle within these, they never will.
constexpr int64_t kMostRecordings = 16;
constexpr size_t kMostSightings = 64;

std::optional<Device> sole_gpu(const Schedule& schedule) {
  const Graph& graph = schedule.graph();
  const auto launches = [](const Step& step) { return step.op != nullptr && !step.op->has(View); };
  if (std::ranges::count_if(graph.steps, launches) < static_cast<int64_t>(kFewestSteps)) return std::nullopt;
  std::optional<Device> device;
  bool is_alone = true;
  const auto meet = [&](Id id) {
    if (id == kAbsent) return;
    if (!device) device = graph.variables[id].model.device();
    is_alone = is_alone && graph.variables[id].model.device() == device;
  };
  for (const Step& step : graph.steps) {
    if (step.op == nullptr) return std::nullopt;
    step.for_each_read(meet);
    std::ranges::for_each(step.results, meet);
  }
  const bool suits = is_alone && device && device->type == DeviceType::CUDA && schedule.peak_bytes() <= kMostBytes;
  return suits ? device : std::nullopt;
}

}  // namespace

Replays::Replays(const Schedule& schedule) : schedule_(schedule), device_(sole_gpu(schedule)) {
  const Graph& graph = schedule.graph();
  for (const Id output : graph.outputs) {
    const Id root = graph.root(output);
    if (std::ranges::count(graph.inputs, root) == 0 && std::ranges::count(made_, root) == 0) made_.push_back(root);
  }
}

Key Replays::addresses_of(const std::vector<Tensor>& values) const {
  Key key;
  for (const std::vector<Id>* ids : {&schedule_.graph().inputs, &made_}) {
    for (const Id id : *ids) {
      if (!values[id].defined()) return {};
      Storage& storage = values[id].storage();
      const std::optional<Storage::Lease> hidden = storage.lease(false);
      const std::byte* address = hidden ? hidden->buffer->plain_data() : storage.plain_data();
      key.insert(key.end(), {reinterpret_cast<intptr_t>(address), values[id].offset(), hidden ? 1 : 0});
    }
  }
  return key;
}

std::unique_ptr<Recording> Replays::record(const std::vector<Tensor>& values) const {
  return backend_of(*device_).record(*device_, latest_, [&] {
    std::vector<Tensor> scratch = values;
    if (const std::exception_ptr failure = schedule_.run(scratch)) std::rethrow_exception(failure);
  });
}

std::exception_ptr Replays::run(std::vector<Tensor>& values) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock.owns_lock() || !device_ || !backend_of(*device_).can_record()) return schedule_.run(values);
  const Graph& graph = schedule_.graph();
  DeviceBackend& backend = backend_of(*device_);
  // Recordings share their temporaries, so they must all run on one stream.
  const Key circumstances{reinterpret_cast<intptr_t>(backend.current_stream(*device_)), backend.settings_version()};
  if (std::exchange(circumstances_, circumstances) != circumstances) {
    recordings_.clear();
    latest_ = nullptr;
  }

  std::vector<Tensor> held = values;
  try {
    for (const Id id : made_) held[id] = allocate(graph.variables[id]);
  } catch (const Error&) {
    // One step at a time needs less memory.
    held.clear();
    return schedule_.run(values);
  }
  const Key key = addresses_of(held);
  const auto known = recordings_.find(key);
  if (known != recordings_.end() && !known->second && recorded_ < kMostRecordings) {
    known->second = record(held);
    ++recorded_;
    if (known->second) latest_ = known->second.get();
    if (!known->second) device_.reset();
  }
  if (known != recordings_.end() && known->second) {
    known->second->replay();
    for (const Id output : graph.outputs) values[output] = held[graph.root(output)];
    return nullptr;
  }

  for (const Id id : made_) values[id] = held[id];
  std::exception_ptr failure = schedule_.run(values);
  // A step that converted a hidden layout did work on the host, which no recording would repeat.
  if (!failure && !key.empty() && addresses_of(held) == key) recordings_.try_emplace(key);
  if (recordings_.size() > kMostSightings) std::erase_if(recordings_, [](const auto& entry) { return !entry.second; });
  return failure;
}

}  // namespace rushlight::graph
