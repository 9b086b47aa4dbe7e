// An operation as the engine's thread sees it: something that posts requests, and is asked for more when they end.
#pragma once

#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>
#include <vector>

#include "core/function_ref.h"
#include "core/observer.h"
#include "distributed/mpi/library.h"
#include "distributed/process_group.h"

namespace rushlight::distributed::mpi {

using Clock = std::chrono::steady_clock;

/// "rank 3", or "ranks 1, 2".
std::string name_ranks(std::span<const int> ranks);

/// What the operations of one group share. A group of one has no communicator, and never reaches MPI.
struct Channel {
  Channel(std::vector<int> ranks, int own_rank, Seconds limit)
      : members(std::move(ranks)), rank(own_rank), timeout(limit) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  int size() const { return static_cast<int>(members.size()); }

  const std::vector<int> members;  ///< the rank of each in the whole job
  const int rank;
  const Seconds timeout;

  // The rest belongs to the engine's thread.
  std::optional<Handle> communicator;
  int64_t collectives_queued = 0;
  int64_t collectives_ended = 0;
  /// Why the ranks are out of step for good, if they are.
  std::string fault;
  /// How many messages have gone to, and come from, each rank under each tag.
  std::map<std::pair<int, int>, int64_t> sent, received;
};

class Task : public Work {
 public:
  struct Request {
    Handle handle;
    bool is_receive;
    /// In the whole job. The request cannot end once these have all left it. Empty if it depends on no one's calls.
    std::span<const int> peers;
  };

  /// `bytes` is the size of its tensor, for the profiler.
  Task(std::string name, std::shared_ptr<Channel> channel, int64_t bytes = 0)
      : name_(std::move(name)), channel_(std::move(channel)), bytes_(bytes) {}

  bool is_completed() const final { return has_ended_; }
  void wait(std::optional<Seconds> limit = {}) final;
  int source() const override;
  /// Says whether the task has ended. It never touches the host, which may be gone.
  bool sleep_until_ended(Seconds limit);

  // The rest runs on the engine's thread.

  /// Runs whenever no request is outstanding, until it returns true.
  virtual bool advance() = 0;
  /// How long the requests may take, if there is a limit just now.
  virtual std::optional<Seconds> timeout() const { return channel_->timeout; }
  /// Whether the task holds up a process that wants to end, and if not, whether it is simply dropped then.
  enum class AtExit : uint8_t { Finishes, Lingers, IsDropped };
  virtual AtExit at_exit() const { return AtExit::Lingers; }

  /// Drops the requests that have ended, and says whether there were any.
  bool poll(Library& library);
  const std::vector<Request>& requests() const { return requests_; }
  /// When the outstanding requests were posted, or else when someone began to wait for them, if that is later.
  Clock::time_point waiting_since() const { return waiting_since_; }
  /// With outstanding requests, MPI may still use the task's memory, and its owner must keep it for good.
  void end(const std::string& failure = {});

 protected:
  Channel& channel() const { return *channel_; }
  bool is_awaited() const { return is_awaited_; }
  /// Ranks count within the group. If `needs_peer`, nothing happens until the other rank makes its call.
  void send(Bytes bytes, int destination, int tag, bool needs_peer = true);
  void receive(Bytes bytes, std::optional<int> source, int tag, bool needs_peer = true);
  void broadcast(Bytes bytes, int root);
  /// The last step. `failure` is the error's text, or empty.
  virtual void conclude(const std::string& /*failure*/) {}

 private:
  void post(Bytes bytes, bool is_receive, std::span<const int> peers, FunctionRef<Handle(Library&, Bytes)> start);

  std::string name_;
  std::shared_ptr<Channel> channel_;
  int64_t bytes_;
  int64_t started_ = steady_nanoseconds();
  std::vector<Request> requests_;
  std::atomic<Clock::time_point> waiting_since_;
  std::atomic<bool> is_awaited_ = false;

  std::mutex mutex_;
  std::condition_variable ended_;
  std::atomic<bool> has_ended_ = false;
  std::string failure_;
};

}  // namespace rushlight::distributed::mpi
