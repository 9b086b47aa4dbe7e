#include "distributed/mpi/group.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "core/error.h"
#include "distributed/mpi/engine.h"
#include "distributed/mpi/messages.h"
#include "distributed/reduction.h"

namespace rushlight::distributed::mpi {
namespace {

// What a rank receives in one round of a reduction: little enough to be added while it is still in the cache.
constexpr size_t kRoundBytes = size_t{4} << 20U;
// With many ranks, messages stay long enough to hide a network's latency.
constexpr size_t kShortestPiece = size_t{256} << 10U;
// If a rank receives no more than this when all send it everything, a second round would cost more than it saves.
constexpr size_t kOneRoundBytes = size_t{32} << 10U;

Bytes piece_of(Bytes whole, size_t index, size_t length) {
  const size_t begin = std::min(index * length, whole.size());
  return whole.subspan(begin, std::min(length, whole.size() - begin));
}

}  // namespace

std::shared_ptr<Group> Group::join(void* loaded, Seconds limit) {
  std::shared_ptr<Channel> world = Engine::get().join(loaded, limit);
  return world != nullptr ? std::make_shared<Group>(std::move(world)) : nullptr;
}

std::shared_ptr<Group> Group::alone() {
  return std::make_shared<Group>(std::make_shared<Channel>(std::vector{0}, 0, Seconds::max()));
}

std::shared_ptr<Group> Group::subgroup(const std::vector<int>& ranks, Seconds timeout) {
  std::vector<int> members;
  std::vector<int> others;
  for (const int member : ranks) {
    check_rank(member);
    members.push_back(channel_->members[member]);
    if (member != rank()) others.push_back(member);
  }
  check<ErrorKind::Value>(std::set(ranks.begin(), ranks.end()).size() == ranks.size() && others.size() < ranks.size(),
                          "a new group must have this rank, and no rank twice");
  const auto own = static_cast<int>(std::ranges::find(ranks, rank()) - ranks.begin());
  const auto channel = std::make_shared<Channel>(std::move(members), own, timeout);
  if (!others.empty()) {
    const Terms terms{.kind = Kind::NewGroup, .members = digest(std::vector<int64_t>(ranks.begin(), ranks.end()))};
    const auto task = std::make_shared<Collective>(channel_, terms, std::move(others), timeout);
    // This call blocks the engine, but only once every member is known to be about to make it.
    task->rounds.push_back({.then = [channel, parent = *channel_->communicator, ranks] {
      channel->communicator = Engine::get().library().subset(parent, ranks);
    }});
    start(task)->wait();
  }
  return std::make_shared<Group>(channel);
}

std::shared_ptr<ProcessGroup> Group::duplicate() {
  std::vector<int> ranks(size());
  std::iota(ranks.begin(), ranks.end(), 0);
  return subgroup(ranks, channel_->timeout);
}

Group::Pending Group::barrier_within(Seconds timeout) {
  return start(std::make_shared<Collective>(channel_, Terms{Kind::Barrier}, peers(), timeout));
}

Group::Pending Group::broadcast(const Tensor& tensor, int root) {
  check_rank(root);
  const auto task = prepare({Kind::Broadcast, tensor.dtype(), tensor.numel(), std::nullopt, root});
  const Bytes bytes = rank() == root ? task->buffers.read(tensor) : task->buffers.write(tensor);
  task->rounds.push_back({.broadcast = Transfer{root, bytes}});
  return start(task);
}

Group::Pending Group::all_reduce(const Tensor& tensor, ReduceOp op) {
  const auto task = prepare({Kind::AllReduce, tensor.dtype(), tensor.numel(), op});
  const Bytes whole = task->buffers.update(tensor);
  const bool is_small = whole.size() * (size() - 1) <= kOneRoundBytes;
  const std::vector<Bytes> parts = is_small ? std::vector(size(), whole) : share_out(whole, tensor.dtype());
  plan_reduction(*task, parts, parts[rank()], tensor.dtype(), op, [&](int /*rank*/) { return !is_small; });
  return start(task);
}

Group::Pending Group::reduce(const Tensor& tensor, ReduceOp op, int root) {
  check_rank(root);
  const auto task = prepare({Kind::Reduce, tensor.dtype(), tensor.numel(), op, root});
  Buffers& buffers = task->buffers;
  const std::vector<Bytes> parts =
      share_out(rank() == root ? buffers.update(tensor) : buffers.read(tensor), tensor.dtype());
  const Bytes result = rank() == root ? parts[root] : buffers.scratch(std::ssize(parts[rank()]));
  plan_reduction(*task, parts, result, tensor.dtype(), op, [&](int other) { return other == root; });
  return start(task);
}

Group::Pending Group::reduce_scatter(const Tensor& output, TensorList inputs, ReduceOp op) {
  check_list(inputs, output);
  const auto task = prepare({Kind::ReduceScatter, output.dtype(), std::nullopt, op});
  const Bytes result = task->buffers.write(output);
  std::vector<Bytes> parts;
  for (const Tensor& input : inputs) parts.push_back(task->buffers.read(input));
  plan_reduction(*task, parts, result, output.dtype(), op, [](int /*rank*/) { return false; });
  return start(task);
}

Group::Pending Group::all_gather(TensorList outputs, const Tensor& input) {
  check_list(outputs, input);
  const auto task = prepare({Kind::AllGather, input.dtype()});
  std::vector<Bytes> targets;
  for (const Tensor& output : outputs) targets.push_back(task->buffers.write(output));
  return exchange(task, targets, std::vector(size(), task->buffers.read(input)));
}

Group::Pending Group::gather(TensorList outputs, const Tensor& input, int root) {
  check_rank(root);
  const auto task = prepare({.kind = Kind::Gather, .dtype = input.dtype(), .root = root});
  std::vector<Bytes> targets(size());
  if (rank() == root) {
    check_list(outputs, input);
    for (int other = 0; other < size(); ++other) targets[other] = task->buffers.write(outputs[other]);
  }
  std::vector<Bytes> sources(size());
  sources[root] = task->buffers.read(input);
  return exchange(task, targets, sources);
}

Group::Pending Group::scatter(const Tensor& output, TensorList inputs, int root) {
  check_rank(root);
  if (rank() == root) check_list(inputs, output);
  const auto task = prepare({.kind = Kind::Scatter, .dtype = output.dtype(), .root = root});
  std::vector<Bytes> targets(size());
  targets[root] = task->buffers.write(output);
  std::vector<Bytes> sources(size());
  if (rank() == root) {
    for (int other = 0; other < size(); ++other) sources[other] = task->buffers.read(inputs[other]);
  }
  return exchange(task, targets, sources);
}

Group::Pending Group::all_to_all(TensorList outputs, TensorList inputs) {
  check<ErrorKind::Value>(inputs.size() == size(), "expected a list of ", size(), " inputs, but got ", inputs.size());
  check_list(inputs, inputs[rank()]);
  check_list(outputs, inputs[rank()]);
  const auto task = prepare({Kind::AllToAll, inputs[rank()].dtype()});
  std::vector<Bytes> targets;
  std::vector<Bytes> sources;
  for (const Tensor& output : outputs) targets.push_back(task->buffers.write(output));
  for (const Tensor& input : inputs) sources.push_back(task->buffers.read(input));
  return exchange(task, targets, sources);
}

Group::Pending Group::send(const Tensor& tensor, int destination, int tag) {
  check_rank(destination);
  check<ErrorKind::Value>(destination != rank(), "a rank cannot send to itself");
  return start(make_send(channel_, tensor, destination, tag));
}

Group::Pending Group::receive(const Tensor& tensor, std::optional<int> source, int tag) {
  if (source) check_rank(*source);
  check<ErrorKind::Value>(source != rank() && size() > 1, "a rank cannot receive from itself");
  return start(make_receive(channel_, tensor, source, tag));
}

std::vector<int> Group::peers() const {
  std::vector<int> others;
  for (int step = 1; step < size(); ++step) others.push_back((rank() + step) % size());
  return others;
}

std::shared_ptr<Collective> Group::prepare(const Terms& terms) const {
  if (terms.op) check_reducible(*terms.dtype, *terms.op);
  return std::make_shared<Collective>(channel_, terms, peers(), channel_->timeout);
}

Group::Pending Group::exchange(const std::shared_ptr<Collective>& task, const std::vector<Bytes>& outputs,
                               const std::vector<Bytes>& inputs) const {
  Round& round = task->rounds.emplace_back();
  for (const int peer : peers()) {
    round.sends.push_back({peer, inputs[peer]});
    round.receives.push_back({peer, outputs[peer]});
  }
  round.then = [to = outputs[rank()], from = inputs[rank()]] { std::ranges::copy(from, to.begin()); };
  return start(task);
}

void Group::plan_reduction(Collective& task, const std::vector<Bytes>& parts, Bytes result, DType dtype, ReduceOp op,
                           FunctionRef<bool(int)> wants) const {
  const std::vector<int> others = peers();
  const size_t piece =
      std::max(kShortestPiece, kRoundBytes / std::max<size_t>(others.size(), 1) / kAlignment * kAlignment);
  const size_t longest = std::ranges::max(parts, {}, &Bytes::size).size();
  const size_t pieces = (longest + piece - 1) / piece;
  std::vector<Bytes> inboxes(size());
  for (const int peer : others) inboxes[peer] = task.buffers.scratch(std::ssize(piece_of(result, 0, piece)));

  task.rounds.resize(pieces + 1);
  for (size_t index = 0; index < pieces; ++index) {
    Round& round = task.rounds[index];
    // The results travel along with the next round's terms.
    Round& next = task.rounds[index + 1];
    const Bytes total = piece_of(result, index, piece);
    std::vector<const std::byte*> terms(size());
    terms[rank()] = piece_of(parts[rank()], index, piece).data();
    for (const int peer : others) {
      const Bytes theirs = piece_of(parts[peer], index, piece);
      terms[peer] = inboxes[peer].data();
      round.sends.push_back({peer, theirs});
      round.receives.push_back({peer, inboxes[peer].first(total.size())});
      if (wants(peer)) next.sends.push_back({peer, total});
      if (wants(rank())) next.receives.push_back({peer, theirs});
    }
    round.then = [total, terms = std::move(terms), dtype, op] { combine(total, terms, dtype, op); };
  }
}

std::vector<Bytes> Group::share_out(Bytes whole, DType dtype) const {
  const size_t unit = itemsize(dtype);
  const size_t length = (whole.size() / unit + size() - 1) / size() * unit;
  std::vector<Bytes> parts;
  for (int other = 0; other < size(); ++other) parts.push_back(piece_of(whole, other, length));
  return parts;
}

Group::Pending Group::start(std::shared_ptr<Task> task) const {
  if (size() > 1) {
    Engine::get().submit(task);
  } else {
    while (!task->advance()) {
    }
    task->end();
  }
  return task;
}

}  // namespace rushlight::distributed::mpi
