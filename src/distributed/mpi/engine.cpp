#include "distributed/mpi/engine.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <set>
#include <thread>

#include "core/error.h"
#include "core/file.h"
#include "core/host.h"
#include "distributed/mpi/launcher.h"

namespace rushlight::distributed::mpi {
namespace {

using namespace std::chrono_literals;

// MPI only moves data while it is polled, and cannot wake a sleeper. So the thread polls for as long as an answer from
// a running rank takes, and then naps for a share of the time that it has been idle, which bounds both the delay and
// the work that it takes from the kernels.
constexpr Seconds kSpin = 100us;
constexpr double kNapShare = 1.0 / 8;
constexpr Seconds kLongestNap = 2ms;
// A poll that takes longer than this for each request has been copying, though no request may have ended.
constexpr Seconds kBusyPoll = 15us;

// What a rank sent before it left has long arrived by then.
constexpr Seconds kFarewellGrace = 2s;
// MPI_Finalize may never return after an operation was abandoned.
constexpr Seconds kFinalizeLimit = 10s;

class Call final : public Task {
 public:
  explicit Call(std::function<bool()> step) : Task("MPI", nullptr), step_(std::move(step)) {}
  bool advance() override { return step_(); }

 private:
  std::function<bool()> step_;
};

class Farewell final : public Task {
 public:
  explicit Farewell(const std::shared_ptr<Channel>& world) : Task("leaving", world), rank_(world->rank) {}

  bool advance() override {
    if (std::exchange(is_sent_, true)) return true;
    for (int peer = 0; peer < channel().size(); ++peer) {
      if (peer != rank_) send(std::as_writable_bytes(std::span(&rank_, 1)), peer, kFarewellTag, false);
    }
    return false;
  }
  std::optional<Seconds> timeout() const override { return std::nullopt; }

 private:
  int rank_;
  bool is_sent_ = false;
};

void sleep_through(const std::shared_ptr<Task>& task) {
  while (!task->sleep_until_ended(1h)) {
  }
}

}  // namespace

Engine& Engine::get() {
  static auto* const engine = new Engine;
  return *engine;
}

std::shared_ptr<Channel> Engine::join(void* loaded, Seconds limit) {
  if (library_ == nullptr) {
    library_ = Library::over(loaded);
    process_ = system::process_id();
    started_mpi_ = !library_->is_started();
    // For an exit while MPI is still starting, and again afterwards, to come before the handlers that MPI adds.
    on_exit(at_exit, this);
    std::thread([this] { serve(); }).detach();
    joining_ = run([this] {
      const Handle communicator = library_->start();
      on_exit(at_exit, this);
      std::vector<int> ranks(library_->size(communicator));
      std::iota(ranks.begin(), ranks.end(), 0);
      world_ = std::make_shared<Channel>(std::move(ranks), library_->rank(communicator), Seconds::max());
      world_->communicator = communicator;
      return true;
    });
  }
  check_process();
  if (const HostUnlocked unlocked; !joining_->sleep_until_ended(limit)) return nullptr;
  joining_->wait();
  return world_;
}

void Engine::at_exit(int status, void* engine) {
  auto& self = *static_cast<Engine*>(engine);
  if (self.process_ != system::process_id() || self.has_left_) return;
  std::fflush(nullptr);
  if (status == 0 && self.joining_->is_completed()) return self.leave();
  if (self.joining_->is_completed() && self.world_ != nullptr) {
    report_failure(self.world_->rank, status);
  } else if (status != 0) {
    abort_job(status);
  }
  // Without MPI_Finalize, the launcher ends the other ranks. MPI's own handlers would race with the engine's thread.
  std::_Exit(status);
}

void Engine::leave() {
  if (process_ != system::process_id() || !joining_->is_completed() || world_ == nullptr) return;
  // Whoever started MPI ends it, and may have done so already.
  if (has_left_ || !started_mpi_) return;
  sleep_through(run([this] {
    if (std::ranges::any_of(tasks_, [](const auto& task) { return task->at_exit() == Task::AtExit::Finishes; })) {
      return false;
    }
    for (const auto& task : tasks_) {
      if (!task->is_completed() && task->at_exit() == Task::AtExit::IsDropped) abandon(task, "the process is ending");
    }
    return true;
  }));
  submit(std::make_shared<Farewell>(world_));
  // MPI_Finalize would wait for the others too, but on a spinning core.
  sleep_through(run([this] { return tasks_.size() == 1 && std::ssize(departures_) == world_->size() - 1; }));
  const std::shared_ptr<Task> finishing = run([this] {
    has_left_ = true;
    library_->finish();
    return true;
  });
  if (!finishing->sleep_until_ended(kFinalizeLimit)) std::_Exit(0);
}

void Engine::check_process() const {
  check(process_ == system::process_id(),
        "this process is a fork of a rank, as a data loader's worker is, and cannot communicate in its place");
}

void Engine::submit(std::shared_ptr<Task> task) {
  check_process();
  check(!has_left_, "this rank has left the job");
  {
    const std::scoped_lock lock(mutex_);
    arrivals_.push_back(std::move(task));
  }
  arrival_.notify_one();
}

void Engine::retire(Handle communicator) {
  if (process_ != system::process_id() || has_left_ || !started_mpi_) return;
  run([this, communicator] {
    if (!has_left_) library_->free(communicator);
    return true;
  });
}

std::shared_ptr<Task> Engine::run(std::function<bool()> step) {
  auto task = std::make_shared<Call>(std::move(step));
  submit(task);
  return task;
}

void Engine::serve() {
  Clock::time_point last_event;
  while (true) {
    const Seconds idle = Clock::now() - last_event;
    if (idle < kSpin) std::this_thread::yield();
    {
      std::unique_lock lock(mutex_);
      const auto has_arrivals = [&] { return !arrivals_.empty(); };
      if (tasks_.empty()) {
        arrival_.wait(lock, has_arrivals);
      } else if (idle >= kSpin) {
        arrival_.wait_for(lock, std::min(idle * kNapShare, kLongestNap), has_arrivals);
      }
      if (has_arrivals()) last_event = Clock::now();
      tasks_.splice(tasks_.end(), arrivals_);
    }
    for (auto task = tasks_.begin(); task != tasks_.end();) {
      if (!(*task)->is_completed() && drive(*task)) last_event = Clock::now();
      task = (*task)->is_completed() ? tasks_.erase(task) : std::next(task);
    }
    if (!tasks_.empty() && idle >= kSpin) hear_farewells();
  }
}

bool Engine::drive(const std::shared_ptr<Task>& task) {
  try {
    const Clock::time_point start = Clock::now();
    const Seconds usual = kBusyPoll * std::max<size_t>(task->requests().size(), 1);
    const bool was_busy = task->poll(*library_) || Clock::now() - start > usual;
    if (!task->requests().empty()) {
      check_hope(*task);
      return was_busy;
    }
    if (task->advance()) task->end();
    return was_busy || task->is_completed() || !task->requests().empty();
  } catch (const std::exception& error) {
    abandon(task, error.what());
    return true;
  }
}

void Engine::check_hope(const Task& task) const {
  const Clock::time_point now = Clock::now();
  const Seconds waited = now - task.waiting_since();
  const auto is_gone = [&](int rank) {
    const auto departure = departures_.find(rank);
    return rank == world_->rank || (departure != departures_.end() && now - departure->second > kFarewellGrace);
  };
  const std::optional<Seconds> timeout = task.timeout();
  const bool is_late = timeout && waited > *timeout;
  if (!is_late && (departures_.empty() || waited < kFarewellGrace)) return;
  std::set<int> gone;
  std::set<int> late;
  for (const Task::Request& request : task.requests()) {
    (std::ranges::all_of(request.peers, is_gone) ? gone : late).insert(request.peers.begin(), request.peers.end());
  }
  const auto name = [&](std::set<int>& ranks) {
    ranks.erase(world_->rank);
    return ranks.empty() ? "the others" : name_ranks(std::vector(ranks.begin(), ranks.end()));
  };
  if (!gone.empty()) fail(name(gone), " exited without making this call");
  if (is_late) fail("timed out after ", timeout->count(), " s of waiting for ", name(late));
}

void Engine::abandon(const std::shared_ptr<Task>& task, const std::string& failure) {
  if (!task->requests().empty()) abandoned_.push_back(task);
  std::string text = failure;
  try {
    for (const Task::Request& request : task->requests()) {
      if (request.is_receive) library_->cancel(request.handle);
    }
  } catch (const Error& error) {
    text.append(", and then ").append(error.what());
  }
  task->end(text);
}

void Engine::hear_farewells() {
  if (world_ == nullptr || has_left_) return;
  try {
    while (std::ssize(departures_) < world_->size() - 1) {
      const Bytes bytes = std::as_writable_bytes(std::span(&departing_rank_, 1));
      if (!farewell_) farewell_ = library_->receive(*world_->communicator, bytes, std::nullopt, kFarewellTag);
      if (!library_->test(*farewell_)) return;
      farewell_.reset();
      departures_.emplace(departing_rank_, Clock::now());
    }
  } catch (const Error& error) {
    // The job has lost a rank, and its launcher is about to end the rest.
    farewell_.reset();
    for (const auto& task : tasks_) abandon(task, error.what());
    tasks_.clear();
  }
}

}  // namespace rushlight::distributed::mpi
