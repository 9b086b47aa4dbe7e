#pragma once

#include <mutex>

namespace rushlight {

/// What the language that embeds the library does for it. Python installs these; each may be null.
///
/// Bookkeeping (history, `.grad`, hooks) runs under the host's lock, Python's GIL. Only long kernels give it up.
struct Host {
  /// Gives up the lock, and returns what `relock` needs: null if this thread did not hold it.
  void* (*unlock)() = nullptr;
  void (*relock)(void* token) = nullptr;
  /// Throws if the user has asked to stop.
  void (*poll_interrupt)() = nullptr;
  /// Issues a warning, which may throw. The lock must be held.
  void (*warn)(const char* message) = nullptr;
};

inline Host host;

inline void warn(const char* message) {
  if (host.warn != nullptr) host.warn(message);
}

/// Lets the host's other threads run until the end of the scope.
class HostUnlocked {
 public:
  HostUnlocked() : token_(host.unlock != nullptr ? host.unlock() : nullptr) {}
  HostUnlocked(const HostUnlocked&) = delete;
  HostUnlocked& operator=(const HostUnlocked&) = delete;
  ~HostUnlocked() {
    if (token_ != nullptr) host.relock(token_);
  }

 private:
  void* token_;
};

/// Locks a mutex whose holder may itself be waiting for the host's lock.
template <class Mutex>
std::unique_lock<Mutex> lock_politely(Mutex& mutex) {
  std::unique_lock lock(mutex, std::try_to_lock);
  if (!lock.owns_lock()) {
    const HostUnlocked unlocked;
    lock.lock();
  }
  return lock;
}

}  // namespace rushlight
