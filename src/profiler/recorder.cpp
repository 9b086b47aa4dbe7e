// Each thread writes to a desk of its own, under a lock that is only contended while a profile starts or stops.
//
// Locks are taken in this order: an allocator's, the office's, a desk's, a profile's. The host is never called under
// any of them.
#include "profiler/recorder.h"

#include <algorithm>

#include "core/storage.h"
#include "core/system.h"
#include "profiler/thread_log.h"

namespace rushlight::profiler {
namespace {

/// A log for each running profile. A desk is never destroyed, but passes to a new thread when its own has ended.
struct Desk {
  std::mutex mutex;
  std::vector<std::unique_ptr<ThreadLog>> logs;
  int64_t thread = 0;
  std::atomic<bool> is_taken = false;
};

struct Office {
  void announce() const {
    const bool wants_blocks = std::ranges::any_of(running, [](Profile* one) { return one->options.records_memory; });
    const uint8_t wanted = (running.empty() ? 0 : Spans) | (wants_blocks ? Blocks : 0);
    observed |= wanted;
    observed &= wanted | KernelTime;
  }

  std::mutex mutex;
  std::vector<Profile*> running;
  std::deque<Desk> desks;
  int64_t threads = 0;
};

constinit thread_local Desk* own_desk = nullptr;

Office*& office() {
  // Never destroyed, as tensors may outlive static destructors. A child leaves its parent's, whose locks may be held.
  static Office* current = [] {
    system::around_fork(nullptr, nullptr, [] {
      office() = new Office;
      office()->announce();
      own_desk = nullptr;
    });
    return new Office;
  }();
  return current;
}

Desk& take_desk() {
  struct Leaver {
    ~Leaver() {
      if (own_desk != nullptr) own_desk->is_taken = false;
    }
  };
  static thread_local const Leaver leaver;
  Office& all = *office();
  const std::scoped_lock lock(all.mutex);
  const auto vacant = std::ranges::find_if(all.desks, [](const Desk& desk) { return !desk.is_taken; });
  const bool is_new = vacant == all.desks.end();
  Desk& desk = is_new ? all.desks.emplace_back() : *vacant;
  const std::scoped_lock own_lock(desk.mutex);
  desk.is_taken = true;
  desk.thread = ++all.threads;
  for (const auto& log : desk.logs) log->hand_to(desk.thread);
  if (is_new) {
    for (Profile* profile : all.running) desk.logs.push_back(std::make_unique<ThreadLog>(*profile, desk.thread));
  }
  return desk;
}

template <class Visit>
void visit_logs(Desk& desk, const Visit& visit) {
  const std::scoped_lock lock(desk.mutex);
  for (const auto& log : desk.logs) visit(*log);
}

template <class Visit>
void visit_own_logs(const Visit& visit) {
  if (own_desk == nullptr) own_desk = &take_desk();
  visit_logs(*own_desk, visit);
}

/// Its address is null if the storage has no memory just now. This never runs work that was put off.
StorageMemory memory_of(Storage& storage) {
  if (storage.debt() != nullptr) return {};
  const std::optional<Storage::Lease> hidden = storage.lease(false);
  const bool is_small =
      storage.device().type == DeviceType::CPU && static_cast<size_t>(storage.bytes()) < kSmallestCached;
  return {.device = storage.device(),
          .address = hidden ? hidden->buffer->plain_data() : storage.plain_data(),
          .bytes = storage.bytes(),
          // The end of borrowed memory would never be reported.
          .is_unlisted = is_small && storage.owner().second == nullptr && !storage.is_exposed(),
          .may_be_part = storage.is_exposed()};
}

void assign(Storage& storage, MemoryRole role, std::string_view module, Storage* parameter) {
  const StorageMemory memory = memory_of(storage);
  if (memory.address == nullptr) return;
  const StorageMemory model = parameter != nullptr ? memory_of(*parameter) : StorageMemory();
  visit_own_logs([&](const ThreadLog& log) {
    Profile& profile = log.profile();
    if (!profile.options.records_memory) return;
    profile.assign(memory, role, module.empty() ? nullptr : profile.texts.find_or_add(module),
                   parameter != nullptr ? &model : nullptr);
  });
}

class Clerk final : public Observer {
 public:
  Clerk() { observer = this; }

  uint64_t begin(const SpanStart& start) override {
    const uint64_t ticket = ++last_ticket_;
    bool wants_stack = false;
    visit_own_logs([&](const ThreadLog& log) { wants_stack = wants_stack || log.wants_stack(start); });
    const std::string stack = wants_stack && describe_host_stack != nullptr ? describe_host_stack() : std::string();
    visit_own_logs([&](ThreadLog& log) { log.begin(ticket, start, stack); });
    return ticket;
  }

  void end(uint64_t ticket) override {
    bool was_open = false;
    const auto end_in = [&](ThreadLog& log) { was_open = log.end(ticket) || was_open; };
    visit_own_logs(end_in);
    if (was_open) return;
    // A generator or a coroutine may have moved to another thread.
    const std::scoped_lock lock(office()->mutex);
    for (Desk& desk : office()->desks) visit_logs(desk, end_in);
  }

  void begin_work(Device device) override {
    visit_own_logs([&](ThreadLog& log) { log.begin_work(device); });
  }
  void end_work(Cost cost) override {
    visit_own_logs([&](ThreadLog& log) { log.end_work(cost); });
  }
  void note_background(std::string_view name, int64_t start, Cost cost) override {
    visit_own_logs([&](ThreadLog& log) { log.note_background(name, start, cost); });
  }
  void note_node(uint64_t sequence) override {
    visit_own_logs([&](ThreadLog& log) { log.note_node(static_cast<int64_t>(sequence)); });
  }
  void note_block(const BlockChange& change) override {
    visit_own_logs([&](ThreadLog& log) { log.note_block(change); });
  }
  void note_companion(Storage& storage, MemoryRole role, Storage& parameter) override {
    assign(storage, role, {}, &parameter);
  }

 private:
  std::atomic<uint64_t> last_ticket_ = 0;
};

Clerk clerk;

}  // namespace

Recorder::Recorder(const Options& options) : profile_(std::make_unique<Profile>(options)) {
  {
    Office& all = *office();
    const std::scoped_lock lock(all.mutex);
    all.running.push_back(profile_.get());
    for (Desk& desk : all.desks) {
      const std::scoped_lock desk_lock(desk.mutex);
      desk.logs.push_back(std::make_unique<ThreadLog>(*profile_, desk.thread));
    }
    all.announce();
  }
  if (!options.records_memory) return;
  observe_existing_blocks();
  if (device_probe != nullptr) device_probe->observe_existing_blocks();
}

Recorder::~Recorder() { stop(); }

void Recorder::stop() {
  std::vector<std::unique_ptr<ThreadLog>> logs;
  {
    Office& all = *office();
    const std::scoped_lock lock(all.mutex);
    if (std::erase(all.running, profile_.get()) == 0) return;
    all.announce();
    for (Desk& desk : all.desks) {
      const std::scoped_lock desk_lock(desk.mutex);
      const auto own = std::ranges::find(desk.logs, profile_.get(), [](const auto& log) { return &log->profile(); });
      logs.push_back(std::move(*own));
      desk.logs.erase(own);
    }
  }
  for (auto& log : logs) std::exchange(log, nullptr)->finish();
  profile_->end = steady_nanoseconds();
  for (auto& [index, ledger] : profile_->ledgers) ledger.close(profile_->end);
  std::ranges::sort(profile_->events, {}, [](const Event& event) { return std::pair(event.start, event.id); });
}

void assign_memory(Storage& storage, MemoryRole role, std::string_view module) {
  assign(storage, role, module, nullptr);
}

}  // namespace rushlight::profiler
