// The one thread that calls MPI. Others hand it tasks and sleep, so they can time out or be interrupted, and no
// operation depends on anyone's waiting for it.
#pragma once

#include <functional>
#include <list>

#include "distributed/mpi/task.h"

namespace rushlight::distributed::mpi {

class Engine {
 public:
  /// It is never destroyed, as its thread may be inside MPI when the process ends.
  static Engine& get();

  /// Begins to join the job, unless that has been done. `loaded` is from `dlopen`. Returns the channel of all ranks, or
  /// null if some have not come within `limit`.
  std::shared_ptr<Channel> join(void* loaded, Seconds limit);
  /// Finishes this rank's collectives, tells the others that no more will come, and waits until they say the same.
  /// This happens by itself if the process exits with status 0. It never touches the host.
  void leave();

  /// Raises in a forked child, which has neither the thread nor a place in the job.
  void check_process() const;
  void submit(std::shared_ptr<Task> task);
  /// Frees the communicator, some time later.
  void retire(Handle communicator);

  /// For the engine's thread alone.
  Library& library() const { return *library_; }

 private:
  Engine() = default;
  static void at_exit(int status, void* engine);

  /// A task that repeats `step` on the engine's thread until it returns true.
  std::shared_ptr<Task> run(std::function<bool()> step);
  void serve();
  /// Says whether anything happened.
  bool drive(const std::shared_ptr<Task>& task);
  void check_hope(const Task& task) const;
  void abandon(const std::shared_ptr<Task>& task, const std::string& failure);
  void hear_farewells();

  std::unique_ptr<Library> library_;
  std::shared_ptr<Task> joining_;
  std::shared_ptr<Channel> world_;
  int process_ = 0;
  bool started_mpi_ = false;
  std::atomic<bool> has_left_ = false;

  std::mutex mutex_;
  std::condition_variable arrival_;
  std::list<std::shared_ptr<Task>> arrivals_;

  // These belong to the engine's thread.
  std::list<std::shared_ptr<Task>> tasks_;
  std::vector<std::shared_ptr<Task>> abandoned_;
  std::map<int, Clock::time_point> departures_;
  std::optional<Handle> farewell_;
  int departing_rank_ = 0;
};

}  // namespace rushlight::distributed::mpi
