#include "rushlight/distributed.h"

#include <numeric>

#include "api/cpp/bridge.h"
#include "dispatch/history.h"
#include "dispatch/modes.h"
#include "distributed/mpi/installation.h"
#include "distributed/reducer.h"

namespace rushlight::v1 {
namespace {

namespace inner = rushlight::distributed;
using api::guarded;

// The first is small, so that sending starts early.
constexpr std::array<int64_t, 2> kBucketBytes{int64_t{1} << 20, int64_t{25} << 20};

/// Never destroyed, as MPI has ended by the time that it would be.
std::shared_ptr<inner::ProcessGroup>& world_slot() {
  static auto& group = *new std::shared_ptr<inner::ProcessGroup>;
  return group;
}

inner::ProcessGroup& world() {
  check(world_slot() != nullptr, "call distributed::init_process_group first");
  return *world_slot();
}

std::vector<inner::NamedTensor> inward(const nn::NamedTensors& tensors) {
  std::vector<inner::NamedTensor> converted;
  for (const auto& [name, tensor] : tensors) converted.push_back({name, api::inward(tensor)});
  return converted;
}

}  // namespace

void distributed::init_process_group(double timeout_seconds) {
  guarded("init_process_group", [&] {
    check(world_slot() == nullptr, "it has already been called");
    check<rushlight::ErrorKind::Value>(timeout_seconds > 0, "the timeout must be positive, but got ", timeout_seconds);
    const inner::Seconds timeout(timeout_seconds);
    const std::shared_ptr<inner::mpi::Group> job = inner::mpi::join_own_job(timeout);
    std::vector<int> ranks(job->size());
    std::iota(ranks.begin(), ranks.end(), 0);
    world_slot() = job->subgroup(ranks, timeout);
  });
}

int distributed::get_rank() {
  return guarded("get_rank", [] { return world().rank(); });
}

int distributed::get_world_size() {
  return guarded("get_world_size", [] { return world().size(); });
}

void distributed::all_reduce(const Tensor& tensor, ReduceOp op) {
  static_assert(static_cast<int>(ReduceOp::Max) == static_cast<int>(inner::ReduceOp::Max));
  guarded("all_reduce", [&] { world().all_reduce(api::required(tensor), static_cast<inner::ReduceOp>(op))->wait(); });
}

void distributed::broadcast(const Tensor& tensor, int source) {
  guarded("broadcast", [&] { world().broadcast(api::required(tensor), source)->wait(); });
}

void distributed::barrier() {
  guarded("barrier", [] { world().barrier()->wait(); });
}

struct detail::Replica::State {
  void copy_buffers() const {
    Tensors values;
    // An earlier forward pass may have saved a buffer, such as a mask, whose version must then stay as it is.
    for (const Tensor& buffer : module->buffers()) values.push_back(data_of(api::inward(buffer)));
    if (options.broadcast_buffers && !values.empty()) inner::replicate(*store, values, 0);
  }

  const nn::Module* module;
  distributed::DataParallelOptions options;
  std::shared_ptr<inner::Store> store;
  std::shared_ptr<inner::Reducer> reducer{};
  /// Whether the last forward pass began a step that averages.
  bool is_averaging = false;
};

detail::Replica::Replica(const nn::Module& module, distributed::DataParallelOptions options) {
  guarded("DistributedDataParallel", [&] {
    state_ = std::make_unique<State>(State{&module, options, inner::group_store(world().duplicate())});
    const std::vector<inner::NamedTensor> parameters = inward(module.named_parameters());
    inner::check_replicas_match(*state_->store, parameters);
    if (options.broadcast_buffers) inner::check_replicas_match(*state_->store, inward(module.named_buffers()));
    check(std::ranges::any_of(module.parameters(), [](const Tensor& tensor) { return tensor.requires_grad(); }),
          "no parameter requires a gradient");
    state_->reducer = std::make_shared<inner::Reducer>(state_->store, parameters,
                                                       std::vector(kBucketBytes.begin(), kBucketBytes.end()));
    inner::replicate(*state_->store, api::inward(module.parameters()), 0);
    state_->copy_buffers();
  });
}

detail::Replica::~Replica() = default;

void detail::Replica::before_forward(bool averages) {
  guarded("DistributedDataParallel", [&] {
    if (modes.grad_enabled)
      state_->reducer->before_forward({.averages = averages, .allows_unused = state_->options.find_unused_parameters});
    if (std::exchange(state_->is_averaging, averages && modes.grad_enabled)) state_->copy_buffers();
  });
}

void detail::Replica::watch(const std::vector<Tensor>& outputs) {
  if (!state_->is_averaging) return;
  guarded("DistributedDataParallel", [&] {
    for (const Tensor& output : outputs) {
      if (output.defined()) state_->reducer->watch({api::inward(output)});
    }
  });
}

}  // namespace rushlight::v1
