#include "distributed/mpi/collective.h"

#include <array>

#include "core/error.h"
#include "distributed/reduction.h"

namespace rushlight::distributed::mpi {
namespace {

std::string describe(const Terms& terms) {
  std::string words = name_of(terms.kind);
  if (terms.numel) words += text(" on ", *terms.numel, " elements");
  if (terms.dtype) words += text(" of ", *terms.dtype);
  if (terms.op) words += text(" with ReduceOp.", *terms.op);
  if (terms.root) words += text(" with the root ", *terms.root);
  return words;
}

}  // namespace

const char* name_of(Kind kind) {
  constexpr std::array kNames{"new_group",      "barrier",    "broadcast", "all_reduce", "reduce",
                              "reduce_scatter", "all_gather", "gather",    "scatter",    "all_to_all"};
  return kNames.at(static_cast<size_t>(kind));
}

uint64_t digest(std::span<const int64_t> numbers) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15U;
  uint64_t state = 0;
  for (const int64_t number : numbers) {
    state += static_cast<uint64_t>(number) + 1;
    for (int pass = 0; pass < 2; ++pass) state = (state ^ (state >> 32U)) * kGoldenRatio;
  }
  return state;
}

bool Collective::advance() {
  if (stage_ == Stage::New) {
    if (is_ordered()) ticket_ = channel().collectives_queued++;
    stage_ = Stage::Queued;
  }
  if (stage_ == Stage::Queued) {
    if (is_ordered() && ticket_ != channel().collectives_ended) return false;
    check(channel().fault.empty(), "the group is unusable since an earlier call failed: ", channel().fault);
    stage_ = Stage::Proposing;
    propose();
    return false;
  }
  if (stage_ == Stage::Proposing) {
    check_agreement();
    stage_ = Stage::Transferring;
  }
  while (requests().empty()) {
    if (next_round_ > 0 && rounds[next_round_ - 1].then) rounds[next_round_ - 1].then();
    if (next_round_ == rounds.size()) {
      buffers.finish();
      return true;
    }
    const Round& round = rounds[next_round_++];
    for (const Transfer& transfer : round.receives) receive(transfer.bytes, transfer.peer, kDataTag, false);
    for (const Transfer& transfer : round.sends) send(transfer.bytes, transfer.peer, kDataTag, false);
    if (round.broadcast && !peers_.empty()) broadcast(round.broadcast->bytes, round.broadcast->peer);
  }
  return false;
}

void Collective::propose() {
  const int rank = channel().rank;
  ours_.resize(channel().size(), {terms_, 0, 0});
  theirs_.resize(channel().size());
  bytes_expected_.resize(channel().size());
  for (const Round& round : rounds) {
    for (const Transfer& transfer : round.sends) ours_[transfer.peer].bytes_offered += std::ssize(transfer.bytes);
    for (const Transfer& transfer : round.receives) bytes_expected_[transfer.peer] += std::ssize(transfer.bytes);
  }
  for (const int peer : peers_) {
    balance_ += digest(std::array<int64_t, 3>{rank, peer, ours_[peer].bytes_offered});
    balance_ -= digest(std::array<int64_t, 3>{peer, rank, bytes_expected_[peer]});
  }
  const int tag = is_ordered() ? kAgreementTag : kJoiningTag;
  for (const int peer : peers_) {
    ours_[peer].balance = balance_;
    receive(std::as_writable_bytes(std::span(&theirs_[peer], 1)), peer, tag);
    send(std::as_writable_bytes(std::span(&ours_[peer], 1)), peer, tag);
  }
}

void Collective::check_agreement() const {
  const std::vector<int>& members = channel().members;
  const int own = members[channel().rank];
  uint64_t balance = balance_;
  for (const int peer : peers_) {
    const Terms& other = theirs_[peer].terms;
    check(other.members == terms_.members, "rank ", own, " and rank ", members[peer], " list different ranks");
    if (other != terms_) {
      fail("the ranks' calls differ. Rank ", own, " called ", describe(terms_), ", but rank ", members[peer],
           " called ", describe(other), ".");
    }
    balance += theirs_[peer].balance;
  }
  if (balance == 0) return;
  const int64_t unit = itemsize(terms_.dtype.value_or(DType::UInt8));
  for (const int peer : peers_) {
    check(theirs_[peer].bytes_offered == bytes_expected_[peer], "the ranks' sizes differ. Rank ", own, " expects ",
          bytes_expected_[peer] / unit, " elements from rank ", members[peer], ", which sends ",
          theirs_[peer].bytes_offered / unit, ".");
  }
  fail("the ranks' sizes differ. Another rank's error says how.");
}

void Collective::conclude(const std::string& failure) {
  if (is_ordered()) ++channel().collectives_ended;
  // A disagreement leaves the ranks in step, as all of them find it before anything else is sent.
  const bool is_out_of_step = !requests().empty() || (stage_ == Stage::Transferring && !failure.empty());
  if (is_out_of_step && channel().fault.empty()) channel().fault = text(name_of(terms_.kind), ": ", failure);
  if (!requests().empty()) return;
  rounds.clear();
  buffers = {};
}

}  // namespace rushlight::distributed::mpi
