#include "cuda/runtime/graph.h"

#include "cuda/runtime/driver.h"

namespace rushlight::cuda {
namespace {

using RandomState = std::array<uint64_t, 2>;

std::atomic<Graph*> capturing{nullptr};
std::atomic<int64_t> replays{0};

}  // namespace

PoolId Graph::new_pool() {
  static std::atomic<PoolId> last{0};
  return ++last;
}

Graph* Graph::being_captured() {
  Graph* graph = capturing;
  return graph != nullptr && current_stream().is_capturing() ? graph : nullptr;
}

bool Graph::is_any_being_captured() { return capturing != nullptr; }

int64_t Graph::replay_count() { return replays; }

void Graph::begin_capture(PoolId pool) {
  check(pool_ == 0, "this graph has been captured already. Call reset() first, or make another.");
  check<ErrorKind::Value>(pool != 0, "a graph needs a pool of its own, or that of another graph");
  const Stream stream = current_stream();
  const DeviceScope scope(stream.device);
  check(stream.handle != nullptr, "a CUDA graph must be captured on a stream other than the default one");
  // From outside the pool, where the graph's own work might overwrite it.
  random_state_ = Scratch(sizeof(RandomState));
  Graph* none = nullptr;
  check(capturing.compare_exchange_strong(none, this), "another CUDA graph is being captured");
  stream_ = stream;
  pool_ = pool;
  allocator_of(stream.device).begin_capture(pool);
  // The relaxed mode lets this thread and others go on allocating memory and loading kernels.
  const CUresult status = driver().cuStreamBeginCapture.attempt(stream.handle, CU_STREAM_CAPTURE_MODE_RELAXED);
  if (status != CUDA_SUCCESS) reset();
  driver().cuStreamBeginCapture.require(status);
}

void Graph::end_capture() {
  check(capturing == this, "this graph is not being captured");
  const DeviceScope scope(stream_.device);
  CUgraph graph = nullptr;
  const CUresult ended = driver().cuStreamEndCapture.attempt(stream_.handle, &graph);
  allocator_of(stream_.device).end_capture();
  capturing = nullptr;
  CUresult built = CUDA_SUCCESS;
  if (ended == CUDA_SUCCESS) {
    built = driver().cuGraphInstantiateWithFlags.attempt(&executable_, graph, 0);
    driver().cuGraphDestroy(graph);
  }
  if (executable_ == nullptr) reset();
  driver().cuStreamEndCapture.require(ended);
  driver().cuGraphInstantiateWithFlags.require(built);
}

void Graph::replay() {
  check(executable_ != nullptr, "the graph cannot be replayed, as it has not been captured");
  const DeviceScope scope(stream_.device);
  const Stream stream = current_stream();
  check(!stream.is_capturing(), "a CUDA graph cannot be replayed while another is being captured");
  // A replay on another stream may still be using the same memory.
  last_replay_.block(stream);
  if (random_count_ > 0) {
    Generator& generator = default_generator(stream.device);
    const RandomState state{generator.seed(), generator.claim(random_count_)};
    allocator_of(stream.device).record_use(random_state_.data(), stream);
    copy_to_device(random_state_.data(), state.data(), sizeof(state));
  }
  driver().cuGraphLaunch(executable_, stream.handle);
  last_replay_.record(stream);
  ++replays;
}

void Graph::reset() noexcept {
  if (pool_ == 0 || is_forked_child()) return;
  CachingAllocator& allocator = allocator_of(stream_.device);
  if (capturing == this) {
    CUgraph graph = nullptr;
    if (driver().cuStreamEndCapture.attempt(stream_.handle, &graph) == CUDA_SUCCESS)
      driver().cuGraphDestroy.attempt(graph);
    allocator.end_capture();
    capturing = nullptr;
  }
  // A replay may still be copying the pinned blocks that are about to be reused.
  if (!resources_.empty() && last_replay_.handle() != nullptr)
    driver().cuEventSynchronize.attempt(last_replay_.handle());
  if (executable_ != nullptr) driver().cuGraphExecDestroy.attempt(std::exchange(executable_, nullptr));
  allocator.leave_pool(std::exchange(pool_, 0));
  resources_.clear();
  random_state_ = {};
  random_count_ = 0;
  last_replay_ = {};
}

RandomClaim Graph::claim_random(uint64_t count) {
  return {0, std::exchange(random_count_, random_count_ + count), random_state_.data<uint64_t>()};
}

}  // namespace rushlight::cuda
