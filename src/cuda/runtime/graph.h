// A stream's work, recorded once and then launched as a whole.
#pragma once

#include "core/device_backend.h"
#include "cuda/runtime/generator.h"
#include "cuda/runtime/memory.h"

struct CUgraphExec_st;

namespace rushlight::cuda {

/// A replay uses the very addresses that were captured. What is allocated during the capture therefore comes from a
/// pool that nothing else uses while the graph lasts. A process captures one graph at a time.
class Graph final : public Recording {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() override { reset(); }

  static PoolId new_pool();
  /// The graph into which the current stream's work goes, if any.
  static Graph* being_captured();
  static bool is_any_being_captured();
  /// Of all graphs in this process.
  static int64_t replay_count();

  /// Captures the current stream, which may not be a default one. Graphs that never run at once may share a pool.
  void begin_capture(PoolId pool);
  void end_capture();
  /// Launches the work on the current stream.
  void replay() override;
  /// Drops the work, or a capture that is under way.
  void reset() noexcept;
  PoolId pool() const { return pool_; }
  int device() const { return stream_.device; }

  RandomClaim claim_random(uint64_t count);
  /// Holds something that replays need.
  void keep(std::shared_ptr<void> resource) { resources_.push_back(std::move(resource)); }

 private:
  Stream stream_;
  PoolId pool_ = 0;
  CUgraphExec_st* executable_ = nullptr;
  Scratch random_state_;  ///< the seed and the first counter of the replay
  uint64_t random_count_ = 0;
  std::vector<std::shared_ptr<void>> resources_;
  Event last_replay_;
};

}  // namespace rushlight::cuda
