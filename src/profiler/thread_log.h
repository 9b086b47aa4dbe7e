// One thread's part of a profile. A span is added to the totals as it ends, so they need no events.
#pragma once

#include <deque>

#include "profiler/profile.h"

namespace rushlight::profiler {

/// Its functions are those of `Observer`. The caller keeps other threads out.
class ThreadLog {
 public:
  ThreadLog(Profile& profile, int64_t thread) : profile_(profile), thread_(thread) {}

  Profile& profile() const { return profile_; }
  /// Another thread takes over from one that has ended.
  void hand_to(int64_t thread);
  /// Whether `begin` would use the host's stack, rather than take over that of an outer span.
  bool wants_stack(const SpanStart& start) const;

  void begin(uint64_t ticket, const SpanStart& start, std::string_view stack);
  /// False if that span is not open here.
  bool end(uint64_t ticket);
  void begin_work(Device device);
  void end_work(Cost cost);
  void note_background(std::string_view name, int64_t start, Cost cost);
  void note_node(int64_t node);
  void note_block(const BlockChange& change);

  /// Ends the open spans, waits for the GPU, and moves all to the profile.
  void finish();

 private:
  /// Where a span's measures go.
  struct Accounts {
    void add(const Measures& measures) const;

    Measures* total = nullptr;  // null for a module that is not shown
    Event* event = nullptr;     // also if there are enough events
  };
  struct OpenSpan {
    uint64_t ticket;
    Key key;
    Accounts accounts{};
    Measures measures{};
    int64_t start = 0;
    int64_t time_within = 0;  // of other spans
    int64_t work_start = 0;   // 0 unless a kernel runs
    std::optional<DeviceProbe::Mark> mark{};
  };
  /// A kernel that the GPU may not have run yet.
  struct Launched {
    DeviceProbe::Mark begin;
    std::optional<DeviceProbe::Mark> end;
    Key key;
    Cost cost;
    std::vector<Accounts> spans;  // all that were open, the innermost last
  };
  struct KeyHash {
    size_t operator()(const Key& key) const;
  };

  Key key_for(const SpanStart& start, std::string_view stack);
  Accounts open_accounts(const Key& key, int64_t parent);
  OpenSpan& push(uint64_t ticket, const Key& key);
  void pop(int64_t now);
  int64_t innermost_event() const;
  /// How many spans at the top of the stack are operators.
  size_t operator_depth() const;
  Owner owner_of_new_block() const;
  void settle_oldest_launch();

  Profile& profile_;
  int64_t thread_;
  std::vector<OpenSpan> open_;
  std::deque<Launched> launched_;
  // `Accounts` point into these two.
  std::deque<Event> events_;
  std::unordered_map<Key, Measures, KeyHash> totals_;
};

}  // namespace rushlight::profiler
