#include "profiler/thread_log.h"

#include <omp.h>

#include <algorithm>

namespace rushlight::profiler {
namespace {

// Beyond this many totals, a new one is told apart by its name alone.
constexpr size_t kMostTotals = size_t{1} << 17U;
// A stream queues about a thousand launches, so the oldest of these has run, and asking for its time does not wait.
constexpr size_t kMostLaunched = 4096;

Phase phase_within(Phase outer, SpanKind kind) {
  switch (kind) {
    case SpanKind::Backward: return Phase::Backward;
    case SpanKind::Optimizer: return Phase::Optimizer;
    case SpanKind::Loader: return Phase::Loader;
    case SpanKind::Communication: return Phase::Communication;
    // The model that an optimizer's closure calls.
    case SpanKind::Module: return outer == Phase::Optimizer ? Phase::Forward : outer;
    default: return outer;
  }
}

MemoryRole role_in(const Key& key, bool is_compiled) {
  switch (key.phase) {
    case Phase::Forward: return key.module != nullptr || is_compiled ? MemoryRole::Activation : MemoryRole::Other;
    case Phase::Backward: return MemoryRole::Backward;
    case Phase::Loader: return MemoryRole::Input;
    // An optimizer's state is named as such once its step is over.
    default: return MemoryRole::Temporary;
  }
}

}  // namespace

size_t ThreadLog::KeyHash::operator()(const Key& key) const {
  constexpr auto kGoldenRatio = static_cast<size_t>(0x9e3779b97f4a7c15U);
  auto hash = static_cast<size_t>(key.phase);
  for (const Text text : {key.name, key.shapes, key.stack, key.module})
    hash = (hash + reinterpret_cast<uintptr_t>(text)) * kGoldenRatio;
  return hash;
}

void ThreadLog::Accounts::add(const Measures& measures) const {
  if (total != nullptr) *total += measures;
  if (event != nullptr) event->measures += measures;
}

void ThreadLog::hand_to(int64_t thread) {
  while (!open_.empty()) pop(steady_nanoseconds());
  thread_ = thread;
}

bool ThreadLog::wants_stack(const SpanStart& start) const {
  if (!profile_.options.records_stacks || start.node >= 0) return false;
  return open_.empty() || (open_.back().key.kind != SpanKind::Operator && open_.back().key.kind != SpanKind::Backward);
}

Key ThreadLog::key_for(const SpanStart& start, std::string_view stack) {
  Texts& texts = profile_.texts;
  Key key = open_.empty() ? Key() : open_.back().key;
  key.kind = start.kind;
  key.phase = phase_within(key.phase, start.kind);
  key.shapes = nullptr;
  const bool is_named_by_user = start.kind == SpanKind::User || start.kind == SpanKind::Module;
  key.name = is_named_by_user ? texts.find_or_add(start.name) : texts.always_add(start.name);
  if (key.name == nullptr) key.name = texts.always_add("(other names)");
  if (start.kind == SpanKind::Module) key.module = key.name;
  if (!stack.empty() && wants_stack(start)) key.stack = texts.find_or_add(stack);
  return key;
}

void ThreadLog::begin(uint64_t ticket, const SpanStart& start, std::string_view stack) {
  Key key = key_for(start, stack);
  SpanInputs inputs;
  if (profile_.options.records_shapes && start.inputs) {
    inputs = (*start.inputs)();
    key.shapes = profile_.texts.find_or_add(inputs.shapes);
  }
  const NodeOrigin origin = start.node >= 0 ? profile_.origin_of(start.node) : NodeOrigin();
  if (origin.node >= 0) {
    key.module = origin.module;
    key.stack = origin.stack;
  }
  OpenSpan& span = push(ticket, key);
  span.measures.count = 1;
  if (Event* event = span.accounts.event) {
    event->node = start.node;
    event->forward = origin.event;
    if (key.shapes != nullptr) event->types = profile_.texts.find_or_add(inputs.types);
  }
  span.start = steady_nanoseconds();
}

ThreadLog::Accounts ThreadLog::open_accounts(const Key& key, int64_t parent) {
  const bool has_room = totals_.size() < kMostTotals || totals_.contains(key);
  Accounts accounts{.total = &totals_[has_room ? key : Key{key.kind, key.phase, key.name}]};
  if (const int64_t id = profile_.next_event_id(); id >= 0)
    accounts.event = &events_.emplace_back(Event{.key = key, .id = id, .parent = parent, .thread = thread_});
  return accounts;
}

ThreadLog::OpenSpan& ThreadLog::push(uint64_t ticket, const Key& key) {
  const bool is_shown = profile_.times_host && (key.kind != SpanKind::Module || profile_.options.shows_modules);
  const Accounts accounts = is_shown ? open_accounts(key, innermost_event()) : Accounts();
  return open_.emplace_back(OpenSpan{.ticket = ticket, .key = key, .accounts = accounts});
}

void ThreadLog::pop(int64_t now) {
  if (open_.back().work_start != 0) end_work({});
  const OpenSpan span = open_.back();
  open_.pop_back();
  Measures measures = span.measures;
  measures.cpu_time = now - span.start;
  measures.self_cpu_time = measures.cpu_time - span.time_within;
  span.accounts.add(measures);
  if (Event* event = span.accounts.event) {
    event->start = span.start;
    event->end = now;
  }
  if (open_.empty()) return;
  OpenSpan& outer = open_.back();
  const bool is_shown = span.accounts.total != nullptr;
  outer.time_within += is_shown ? measures.cpu_time : span.time_within;
  outer.measures += {.kernel_time = outer.work_start == 0 ? measures.kernel_time : 0,
                     .cpu_memory = measures.cpu_memory,
                     .self_cpu_memory = is_shown ? 0 : measures.self_cpu_memory,
                     .device_memory = measures.device_memory,
                     .self_device_memory = is_shown ? 0 : measures.self_device_memory,
                     .cost = measures.cost};
}

bool ThreadLog::end(uint64_t ticket) {
  const int64_t now = steady_nanoseconds();
  const auto found = std::ranges::find(open_.rbegin(), open_.rend(), ticket, &OpenSpan::ticket);
  if (found == open_.rend()) return false;
  // Spans that outlive an outer one, as in a generator, go on as a second piece that does not count as a call.
  const std::vector<OpenSpan> inner(found.base(), open_.end());
  for (size_t i = 0; i <= inner.size(); ++i) pop(now);
  for (const OpenSpan& span : inner) push(span.ticket, span.key).start = now;
  return true;
}

void ThreadLog::begin_work(Device device) {
  if (open_.empty()) return;
  // A kernel that converts a layout is timed as a whole.
  const auto is_marked = [](const OpenSpan& span) { return span.mark.has_value(); };
  if (device.type == DeviceType::CUDA && profile_.times_device && device_probe != nullptr &&
      std::ranges::none_of(open_, is_marked))
    open_.back().mark = device_probe->mark(device);
  open_.back().work_start = steady_nanoseconds();
}

void ThreadLog::end_work(Cost cost) {
  if (open_.empty() || open_.back().work_start == 0) return;
  OpenSpan& span = open_.back();
  span.measures += {.kernel_time = steady_nanoseconds() - std::exchange(span.work_start, 0), .cost = cost};
  open_[open_.size() - std::max<size_t>(operator_depth(), 1)].measures.credited_flops += cost.flops;
  const std::optional<DeviceProbe::Mark> mark = std::exchange(span.mark, std::nullopt);
  if (!mark) return;
  Launched& launch = launched_.emplace_back(Launched{*mark, device_probe->mark(mark->device), span.key, cost, {}});
  for (const OpenSpan& outer : open_) launch.spans.push_back(outer.accounts);
  if (launched_.size() > kMostLaunched) settle_oldest_launch();
}

void ThreadLog::settle_oldest_launch() {
  const Launched launch = std::move(launched_.front());
  launched_.pop_front();
  const std::optional<int64_t> start = device_probe->redeem(launch.begin);
  const std::optional<int64_t> end = launch.end ? device_probe->redeem(*launch.end) : std::nullopt;
  if (!start || !end) return;
  const int64_t time = std::max<int64_t>(*end - *start, 0);
  for (const Accounts& span : launch.spans)
    span.add({.device_time = time, .self_device_time = &span == &launch.spans.back() ? time : 0});

  Key key = launch.key;
  key.kind = SpanKind::DeviceKernel;
  const Event* launcher = launch.spans.back().event;
  const Accounts accounts = open_accounts(key, launcher != nullptr ? launcher->id : -1);
  accounts.add({.count = 1, .device_time = time, .self_device_time = time, .cost = launch.cost});
  if (Event* event = accounts.event) {
    event->start = *start;
    event->end = *start + time;
    event->thread = launch.begin.stream;
    event->device = launch.begin.device;
  }
}

void ThreadLog::note_background(std::string_view name, int64_t start, Cost cost) {
  if (!profile_.times_host) return;
  const int64_t now = steady_nanoseconds();
  start = std::max(start, profile_.start);
  const Accounts accounts =
      open_accounts({SpanKind::Background, Phase::Communication, profile_.texts.always_add(name)}, -1);
  accounts.add({.count = 1, .cpu_time = now - start, .cost = cost});
  if (Event* event = accounts.event) {
    event->start = start;
    event->end = now;
  }
}

void ThreadLog::note_node(int64_t node) {
  if (open_.empty()) return;
  const size_t depth = operator_depth();
  for (size_t i = open_.size() - depth; i < open_.size(); ++i) {
    if (Event* event = open_[i].accounts.event; event != nullptr && event->node < 0) event->node = node;
  }
  const Event* maker = depth > 0 ? open_.back().accounts.event : nullptr;
  profile_.remember({node, maker != nullptr ? maker->id : -1, open_.back().key.module, open_.back().key.stack});
}

void ThreadLog::note_block(const BlockChange& change) {
  if (!profile_.options.records_memory) return;
  const int64_t bytes =
      profile_.note_block(change, change.kind == BlockChange::Allocated ? owner_of_new_block() : Owner());
  if (open_.empty()) return;
  open_.back().measures += change.device.type == DeviceType::CPU
                               ? Measures{.cpu_memory = bytes, .self_cpu_memory = bytes}
                               : Measures{.device_memory = bytes, .self_device_memory = bytes};
}

Owner ThreadLog::owner_of_new_block() const {
  if (open_.empty()) {
    if (omp_in_parallel() == 0) return {};
    return {.role = MemoryRole::Temporary, .span = profile_.texts.always_add("(a kernel's threads)")};
  }
  const OpenSpan& span = open_.back();
  const bool is_compiled =
      std::ranges::any_of(open_, [](const OpenSpan& one) { return one.key.kind == SpanKind::Graph; });
  // The operator that the program called, rather than one of its parts.
  const Key& caller = open_[open_.size() - std::max<size_t>(operator_depth(), 1)].key;
  return {.role = span.work_start != 0 ? MemoryRole::Temporary : role_in(span.key, is_compiled),
          .module = span.key.module,
          .span = caller.kind == SpanKind::Module ? nullptr : caller.name};
}

int64_t ThreadLog::innermost_event() const {
  for (auto span = open_.rbegin(); span != open_.rend(); ++span) {
    if (span->accounts.event != nullptr) return span->accounts.event->id;
  }
  return -1;
}

size_t ThreadLog::operator_depth() const {
  const auto is_operator = [](const OpenSpan& span) { return span.key.kind == SpanKind::Operator; };
  return std::ranges::find_if_not(open_.rbegin(), open_.rend(), is_operator) - open_.rbegin();
}

void ThreadLog::finish() {
  const int64_t now = steady_nanoseconds();
  while (!open_.empty()) pop(now);
  while (!launched_.empty()) settle_oldest_launch();
  profile_.totals.insert(profile_.totals.end(), totals_.begin(), totals_.end());
  profile_.events.insert(profile_.events.end(), events_.begin(), events_.end());
}

}  // namespace rushlight::profiler
