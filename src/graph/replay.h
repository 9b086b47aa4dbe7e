// Launching a stretch of a schedule's steps on a GPU as one recorded whole, which spares the host's time for each
// kernel.
//
// A recording names addresses. So the results that outlast the stretch are allocated first, in the usual way, and there
// is a recording for each set of addresses that comes a second time, as they do in a loop under a caching allocator.
// Nothing is copied, and no result that a program holds can be overwritten by a later call.
#pragma once

#include <map>
#include <mutex>

#include "core/device_backend.h"
#include "graph/execution.h"

namespace rushlight::graph {

class Replays {
 public:
  explicit Replays(const Schedule& schedule);

  /// As `Schedule::run`.
  std::exception_ptr run(std::vector<Tensor>& values);

 private:
  struct Recorded {
    std::unique_ptr<Recording> recording;  ///< null for addresses that have come once
    std::vector<Tensor> geometry;          ///< of each lasting variable, without data
  };

  void find_borders();
  void run_stretch(Schedule::Run& run, std::vector<Tensor>& values);
  Recorded record(std::vector<Tensor> values) const;

  const Schedule& schedule_;
  // The longest stretch whose tensors are all on one GPU. It is empty if nothing is worth recording.
  size_t begin_ = 0;
  size_t end_ = 0;
  Device device_;
  std::vector<Id> read_;     ///< what the stretch reads, and does not make
  std::vector<Id> lasting_;  ///< what it makes that is needed after it
  std::vector<Id> made_;     ///< the roots of those, if it makes them too
  std::vector<size_t>
      holders_;  ///< for each lasting variable, one with its storage, counting through `read_` and `made_`

  std::mutex mutex_;
  std::map<Key, Recorded> recordings_;
  const Recording* latest_ = nullptr;
  Key circumstances_;
  int64_t attempts_left_ = kMostRecordings;
  // If addresses do not settle within these, they never will.
  static constexpr int64_t kMostRecordings = 16;
};

}  // namespace rushlight::graph
