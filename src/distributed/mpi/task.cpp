#include "distributed/mpi/task.h"

#include "core/error.h"
#include "core/host.h"
#include "distributed/mpi/engine.h"

namespace rushlight::distributed::mpi {
namespace {

constexpr Seconds kInterruptInterval{0.05};

/// Without the rank and the tag that a message's name has.
std::string_view kind_of(std::string_view name) { return name.substr(0, name.find(' ')); }

}  // namespace

std::string name_ranks(std::span<const int> ranks) {
  std::string names = ranks.size() == 1 ? "rank " : "ranks ";
  for (const int& rank : ranks) names += text(&rank == ranks.data() ? "" : ", ", rank);
  return names;
}

Channel::~Channel() {
  if (communicator) Engine::get().retire(*communicator);
}

void Task::wait(std::optional<Seconds> limit) {
  Span span;
  if (is_observed(Spans)) span.open({SpanKind::Communication, text("wait for ", kind_of(name_))});
  const Clock::time_point start = Clock::now();
  if (!has_ended_) Engine::get().check_process();
  if (!is_awaited_) {
    waiting_since_ = start;
    is_awaited_ = true;
  }
  while (!has_ended_) {
    const Seconds left = limit ? *limit - Seconds(Clock::now() - start) : kInterruptInterval;
    check(left.count() > 0, name_, ": timed out after ", limit.value_or(left).count(), " s");
    {
      const HostUnlocked unlocked;
      if (sleep_until_ended(std::min(left, kInterruptInterval))) break;
    }
    if (host.poll_interrupt != nullptr) host.poll_interrupt();
  }
  check(failure_.empty(), name_, ": ", failure_);
}

int Task::source() const { fail("only a receive has a source, and this is ", name_); }

bool Task::sleep_until_ended(Seconds limit) {
  std::unique_lock lock(mutex_);
  return ended_.wait_for(lock, limit, [&] { return is_completed(); });
}

bool Task::poll(Library& library) {
  const size_t before = requests_.size();
  for (size_t i = 0; i < requests_.size();) {
    // Taken out first: a request that fails is gone too.
    const Request request = requests_[i];
    requests_.erase(requests_.begin() + static_cast<ptrdiff_t>(i));
    if (!library.test(request.handle)) requests_.insert(requests_.begin() + static_cast<ptrdiff_t>(i++), request);
  }
  return requests_.size() < before;
}

void Task::end(const std::string& failure) {
  failure_ = failure;
  conclude(failure);
  if (is_observed(Spans))
    observer->note_background(text("mpi:", kind_of(name_)), started_, {.bytes = static_cast<double>(bytes_)});
  {
    const std::scoped_lock lock(mutex_);
    has_ended_ = true;
  }
  ended_.notify_all();
}

void Task::post(Bytes bytes, bool is_receive, std::span<const int> peers, FunctionRef<Handle(Library&, Bytes)> start) {
  waiting_since_ = Clock::now();
  for (size_t done = 0; done < bytes.size(); done += kLongestMessage) {
    const Bytes piece = bytes.subspan(done, std::min(kLongestMessage, bytes.size() - done));
    requests_.push_back({start(Engine::get().library(), piece), is_receive, peers});
  }
}

void Task::send(Bytes bytes, int destination, int tag, bool needs_peer) {
  post(bytes, false, std::span(channel_->members).subspan(destination, needs_peer ? 1 : 0),
       [&](Library& library, Bytes piece) { return library.send(*channel_->communicator, piece, destination, tag); });
}

void Task::receive(Bytes bytes, std::optional<int> source, int tag, bool needs_peer) {
  const std::span<const int> members = channel_->members;
  post(bytes, true, source ? members.subspan(*source, needs_peer ? 1 : 0) : members,
       [&](Library& library, Bytes piece) { return library.receive(*channel_->communicator, piece, source, tag); });
}

void Task::broadcast(Bytes bytes, int root) {
  post(bytes, false, {},
       [&](Library& library, Bytes piece) { return library.broadcast(*channel_->communicator, piece, root); });
}

}  // namespace rushlight::distributed::mpi
