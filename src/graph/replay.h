// Launching all the steps of a schedule on a GPU as one recorded whole, which spares the host's time for each kernel.
//
// A recording names addresses. So the outputs are allocated first, in the usual way, and there is a recording for each
// set of addresses of inputs and outputs that comes a second time, as they do in a loop under a caching allocator.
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

  /// As `Schedule::run`, but an output may come as another tensor of its storage.
  std::exception_ptr run(std::vector<Tensor>& values);

 private:
  Key addresses_of(const std::vector<Tensor>& values) const;
  std::unique_ptr<Recording> record(const std::vector<Tensor>& values) const;

  const Schedule& schedule_;
  std::optional<Device> device_;  ///< nothing if the schedule is never to be recorded
  std::vector<Id> made_;          ///< the outputs' storages
  std::mutex mutex_;
  /// Null for addresses that have come once.
  std::map<Key, std::unique_ptr<Recording>> recordings_;
  const Recording* latest_ = nullptr;
  Key circumstances_;
  int64_t recorded_ = 0;
};

}  // namespace rushlight::graph
