// The few calls of MPI that are needed, in whichever of its two binary interfaces a loaded library has.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

namespace rushlight::distributed::mpi {

/// A communicator or a request: an integer in MPICH and its relatives, and a pointer in Open MPI.
using Handle = uintptr_t;
using Bytes = std::span<std::byte>;

/// MPI counts in an `int`, so longer runs go in pieces.
inline constexpr size_t kLongestMessage = size_t{1} << 30U;

/// The library's own tags. Users' follow them.
enum Tag : int { kCreationTag, kJoiningTag, kAgreementTag, kDataTag, kFarewellTag, kFirstUserTag };

/// Each function raises if MPI reports an error.
class Library {
 public:
  /// `loaded` is what `dlopen` gave.
  static std::unique_ptr<Library> over(void* loaded);

  Library() = default;
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  virtual ~Library() = default;

  /// Whether MPI has been initialised, by anyone.
  virtual bool is_started() = 0;
  /// Waits for every rank, and returns a private communicator of them all.
  virtual Handle start() = 0;
  virtual void finish() = 0;

  virtual int rank(Handle communicator) = 0;
  virtual int size(Handle communicator) = 0;
  /// Waits for the members, who alone call it.
  virtual Handle subset(Handle communicator, std::span<const int> members) = 0;
  virtual void free(Handle communicator) = 0;

  // These return a request.
  virtual Handle send(Handle communicator, Bytes bytes, int destination, int tag) = 0;
  virtual Handle receive(Handle communicator, Bytes bytes, std::optional<int> source, int tag) = 0;
  virtual Handle broadcast(Handle communicator, Bytes bytes, int root) = 0;

  /// Lets MPI work, and says whether the request has ended, after which it is gone.
  virtual bool test(Handle request) = 0;
  /// For receives only. The request is gone, though its memory may yet be written.
  virtual void cancel(Handle request) = 0;
};

}  // namespace rushlight::distributed::mpi
