// GPUs of several processes that exchange arrays, by NCCL.
#pragma once

#include <array>
#include <atomic>

#include "core/dtype.h"
#include "core/function_ref.h"
#include "cuda/runtime/stream.h"

struct ncclComm;

namespace rushlight::cuda {

enum class Combination : uint8_t { Sum, Average, Product, Min, Max };

/// Every rank queues the same operations in the same order, and they run on the communicator's own stream.
class Communicator {
 public:
  /// One rank makes it, and tells the others.
  using Address = std::array<char, 128>;
  static Address make_address();
  /// Whether NCCL is installed.
  static bool is_available();
  static bool can_combine(DType dtype);

  /// For the current device. Waits for all ranks.
  Communicator(const Address& address, int rank, int size);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  Stream stream() const { return stream_; }
  /// Raises if the exchange has broken down.
  void check_health() const;
  /// Whether the last wait gave up. The end then does not wait for what is queued.
  void set_stuck(bool is_stuck) { is_stuck_ = is_stuck; }

  /// Queues all that `queue` asks for as one operation, whose parts wait for each other in no order.
  void together(FunctionRef<void()> queue) const;
  // `to` may be `from`. Where only the root reads or writes, the others' pointer is not used.
  void all_reduce(void* to, const void* from, int64_t count, DType dtype, Combination how) const;
  void reduce(void* to, const void* from, int64_t count, DType dtype, Combination how, int root) const;
  void broadcast(void* to, const void* from, int64_t bytes, int root) const;
  void send(const void* from, int64_t bytes, int peer) const;
  void receive(void* to, int64_t bytes, int peer) const;

 private:
  Stream stream_;
  ncclComm* handle_ = nullptr;
  std::atomic<bool> is_stuck_ = false;
};

}  // namespace rushlight::cuda
