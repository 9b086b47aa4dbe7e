// A collective is a list of rounds of transfers, which only begin once the ranks have found that their calls agree.
#pragma once

#include <functional>

#include "distributed/mpi/buffers.h"
#include "distributed/mpi/task.h"

namespace rushlight::distributed::mpi {

enum class Kind : uint8_t {
  NewGroup,
  Barrier,
  Broadcast,
  AllReduce,
  Reduce,
  ReduceScatter,
  AllGather,
  Gather,
  Scatter,
  AllToAll,
};

const char* name_of(Kind kind);

/// What must be the same in every rank's call.
struct Terms {
  Kind kind;
  std::optional<DType> dtype;
  std::optional<int64_t> numel;
  std::optional<ReduceOp> op;
  std::optional<int> root;
  /// A digest of the ranks of a new group.
  uint64_t members = 0;

  bool operator==(const Terms&) const = default;
};

uint64_t digest(std::span<const int64_t> numbers);

struct Transfer {
  int peer;
  Bytes bytes;
};

/// Two ranks list the transfers between them in the same order.
struct Round {
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
  /// From its `peer` to everyone.
  std::optional<Transfer> broadcast;
  /// Runs on the engine's thread when the transfers have ended.
  std::function<void()> then;
};

class Collective final : public Task {
 public:
  /// `peers` are the other ranks that take part.
  Collective(std::shared_ptr<Channel> channel, const Terms& terms, std::vector<int> peers, Seconds timeout)
      : Task(name_of(terms.kind), std::move(channel),
             terms.numel && terms.dtype ? *terms.numel * itemsize(*terms.dtype) : 0),
        terms_(terms),
        peers_(std::move(peers)),
        timeout_(timeout) {}

  // To be filled before the task starts.
  Buffers buffers;
  std::vector<Round> rounds;

  bool advance() override;
  std::optional<Seconds> timeout() const override { return timeout_; }
  AtExit at_exit() const override { return AtExit::Finishes; }

 private:
  /// What a rank tells another.
  struct Proposal {
    Terms terms;
    /// Adds up to zero over the ranks if each expects what the others send, so that all reach the same verdict.
    uint64_t balance;
    int64_t bytes_offered;
  };
  enum class Stage : uint8_t { New, Queued, Proposing, Transferring };

  /// Only some ranks of a channel make a new group, so that stands outside the order of the channel's collectives.
  bool is_ordered() const { return terms_.kind != Kind::NewGroup; }
  void propose();
  void check_agreement() const;
  void conclude(const std::string& failure) override;

  Terms terms_;
  std::vector<int> peers_;
  Seconds timeout_;
  Stage stage_ = Stage::New;
  int64_t ticket_ = 0;
  uint64_t balance_ = 0;
  // By rank.
  std::vector<Proposal> ours_;
  std::vector<Proposal> theirs_;
  std::vector<int64_t> bytes_expected_;
  size_t next_round_ = 0;
};

}  // namespace rushlight::distributed::mpi
