#include "graph/replay.h"

#include <algorithm>

#include "core/observer.h"

namespace rushlight::graph {
namespace {

// Launching a recording costs about as much as launching a few kernels.
constexpr int64_t kFewestLaunches = 4;
// A recording keeps its temporaries for good and its inputs to the end. With this much data the GPU is the bottleneck.
constexpr int64_t kMostBytes = int64_t{2} << 30U;
constexpr size_t kMostSightings = 64;

/// Nothing unless the step is a record's, and all of its tensors are on one GPU.
std::optional<Device> sole_gpu(const Graph& graph, const Step& step) {
  std::optional<Device> device;
  bool is_alone = step.op != nullptr;
  const auto meet = [&](Id id) {
    if (id == kAbsent || !is_alone) return;
    const Device own = graph.variables[id].model.device();
    is_alone = own.type == DeviceType::CUDA && own == device.value_or(own);
    device = own;
  };
  step.for_each_read(meet);
  std::ranges::for_each(step.results, meet);
  return is_alone ? device : std::nullopt;
}

Key addresses_of(const std::vector<Tensor>& tensors) {
  Key key;
  for (const Tensor& tensor : tensors) {
    const std::optional<Storage::Lease> hidden = tensor.storage().lease(false);
    const std::byte* address = hidden ? hidden->buffer->plain_data() : tensor.storage().plain_data();
    key.insert(key.end(), {reinterpret_cast<intptr_t>(address), tensor.offset(), hidden ? 1 : 0});
  }
  return key;
}

}  // namespace

Replays::Replays(const Schedule& schedule) : schedule_(schedule) {
  const Graph& graph = schedule.graph();
  int64_t most = kFewestLaunches - 1;
  for (size_t begin = 0, end = 0; begin < graph.steps.size(); begin = std::max(end, begin + 1)) {
    const std::optional<Device> device = sole_gpu(graph, graph.steps[begin]);
    if (!device) continue;
    int64_t launches = 0;
    for (end = begin; end < graph.steps.size() && sole_gpu(graph, graph.steps[end]) == device; ++end)
      launches += graph.steps[end].op->has(View) ? 0 : 1;
    if (launches > most) std::tie(most, begin_, end_, device_) = std::tuple(launches, begin, end, *device);
  }
  if (begin_ < end_ && schedule.peak_bytes() > kMostBytes) end_ = begin_;
  if (begin_ < end_) find_borders();
}

void Replays::find_borders() {
  const Graph& graph = schedule_.graph();
  enum class Role : uint8_t { None, Read, Made, Lasting };
  std::vector<Role> roles(graph.variables.size());
  std::map<Id, size_t> holder_of_root;
  for (size_t i = begin_; i < end_; ++i) {
    graph.steps[i].for_each_read([&](Id id) {
      if (roles[id] != Role::None) return;
      roles[id] = Role::Read;
      holder_of_root.try_emplace(graph.root(id), read_.size());
      read_.push_back(id);
    });
    for (const Id id : graph.steps[i].results) {
      if (id != kAbsent) roles[id] = Role::Made;
    }
  }
  const auto need_later = [&](Id id) {
    if (roles[id] != Role::Made) return;
    roles[id] = Role::Lasting;
    const auto [holder, is_new] = holder_of_root.try_emplace(graph.root(id), read_.size() + made_.size());
    if (is_new) made_.push_back(graph.root(id));
    lasting_.push_back(id);
    holders_.push_back(holder->second);
  };
  for (size_t i = end_; i < graph.steps.size(); ++i) graph.steps[i].for_each_read(need_later);
  std::ranges::for_each(graph.outputs, need_later);
}

Replays::Recorded Replays::record(std::vector<Tensor> values) const {
  Recorded recorded;
  recorded.recording = backend_of(device_).record(device_, latest_, [&] {
    std::vector<Tensor> own(values.size());
    Schedule::Run run(schedule_, own);
    run.skip_to(begin_);
    own = std::move(values);
    if (const std::exception_ptr failure = run.advance_to(end_)) std::rethrow_exception(failure);
    for (const Id id : lasting_) recorded.geometry.push_back(own[id].stand_in());
  });
  return recorded;
}

void Replays::run_stretch(Schedule::Run& run, std::vector<Tensor>& values) {
  DeviceBackend& backend = backend_of(device_);
  // Recordings share their temporaries, so they must all run on one stream.
  const Key circumstances{reinterpret_cast<intptr_t>(backend.current_stream(device_)), backend.settings_version()};
  if (std::exchange(circumstances_, circumstances) != circumstances) {
    recordings_.clear();
    latest_ = nullptr;
  }
  if (attempts_left_ == 0 && latest_ == nullptr) return;

  std::vector<Tensor> held;
  for (const Id id : read_) {
    if (!held.emplace_back(values[id]).defined()) return;
  }
  try {
    for (const Id id : made_) held.push_back(allocate(schedule_.graph().variables[id]));
  } catch (const Error&) {
    // One step at a time needs less memory.
    return;
  }
  for (size_t i = 0; i < made_.size(); ++i) values[made_[i]] = held[read_.size() + i];

  const Key key = addresses_of(held);
  const auto known = recordings_.find(key);
  if (known != recordings_.end() && !known->second.recording && attempts_left_ > 0) {
    known->second = record(values);
    attempts_left_ = known->second.recording ? attempts_left_ - 1 : 0;
    if (known->second.recording) latest_ = known->second.recording.get();
  }
  if (known == recordings_.end() || !known->second.recording) {
    // A step that converted a hidden layout did work on the host, which no recording would repeat.
    if (!run.advance_to(end_) && addresses_of(held) == key) recordings_.try_emplace(key);
    if (recordings_.size() > kMostSightings)
      std::erase_if(recordings_, [](const auto& entry) { return !entry.second.recording; });
    return;
  }
  {
    const Span span(SpanKind::Graph, "graph replay");
    const ObservedWork work(device_);
    known->second.recording->replay();
  }
  run.skip_to(end_);
  for (size_t i = 0; i < lasting_.size(); ++i) {
    const Tensor& model = known->second.geometry[i];
    values[lasting_[i]] = held[holders_[i]].alias_as(model.dtype(), model.sizes(), model.strides(), model.offset());
  }
}

std::exception_ptr Replays::run(std::vector<Tensor>& values) {
  Schedule::Run run(schedule_, values);
  if (begin_ < end_ && !run.advance_to(begin_) && backend_of(device_).can_record()) {
    if (const std::unique_lock lock(mutex_, std::try_to_lock); lock.owns_lock()) run_stretch(run, values);
  }
  return run.finish();
}

}  // namespace rushlight::graph
