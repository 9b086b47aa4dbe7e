#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>

#include "core/allocator.h"
#include "core/ref.h"

namespace rushlight {

/// A hidden layout. Seen as `[batch, channels, positions]`, which is what tensors' strides describe, the storage
/// really lies in memory as `[batch, positions, channels]`.
struct Layout {
  int64_t channels;
  int64_t positions;
  int64_t itemsize;

  bool operator==(const Layout&) const = default;
};

/// The memory behind a tensor and its views.
///
/// A storage may be born with a hidden layout. It loses that, for good, the first time that someone needs the plain
/// order; a plain storage never gains one. So a plain storage's address is stable, and needs no lock.
class Storage : public RefCounted {
 public:
  struct Buffer : RefCounted {
    explicit Buffer(int64_t bytes) : memory(bytes) {}
    Allocation memory;
  };

  /// Keeps the memory of a hidden layout valid while a kernel uses it, even if another thread converts the storage.
  /// A writer also holds the lock, so that no conversion can miss its writes.
  struct Lease {
    Ref<Buffer> buffer;
    Layout layout;
    std::unique_lock<std::recursive_mutex> lock;
  };

  static Ref<Storage> allocate(int64_t bytes);
  static Ref<Storage> allocate(int64_t bytes, Layout layout);
  /// Wraps memory that belongs to someone else. `release(owner)` runs, on any thread, when the storage ends.
  static Ref<Storage> borrow(void* data, int64_t bytes, void* owner, void (*release)(void*));
  /// A storage that has a size and no memory, for meta tensors.
  static Ref<Storage> without_data(int64_t bytes);
  static void destroy(Storage* storage);

  int64_t bytes() const { return bytes_; }

  /// The memory in plain order, converting a hidden layout if there is one.
  std::byte* data() {
    std::byte* plain = plain_data();
    return plain != nullptr ? plain : make_plain();
  }
  /// Null while the layout is hidden, or if there is no memory.
  std::byte* plain_data() const { return plain_.load(std::memory_order_acquire); }
  std::optional<Layout> layout() const {
    if (hidden_ == nullptr || plain_data() != nullptr) return std::nullopt;
    return hidden_->layout;
  }
  /// Nothing if the storage is plain.
  std::optional<Lease> lease(bool for_writing);

  /// The memory in plain order, for code outside the library, which may then write to it at any time.
  std::byte* expose() {
    is_exposed_ = true;
    return data();
  }
  bool is_exposed() const { return is_exposed_; }

  /// For borrowed memory that may be mapped read-only.
  void forbid_writes() { is_read_only_ = true; }
  bool is_read_only() const { return is_read_only_; }

  /// Counts in-place writes, so that autograd can tell that a saved tensor has changed.
  std::atomic<uint32_t> version{0};

  /// How many storages have lost a hidden layout in this process.
  static int64_t conversion_count();

 private:
  struct Hidden {
    Hidden(Layout order, Ref<Buffer> memory) : layout(order), buffer(std::move(memory)) {}
    Layout layout;
    Ref<Buffer> buffer;
    std::recursive_mutex mutex;
  };

  explicit Storage(int64_t bytes) : bytes_(bytes) {}
  ~Storage() = default;
  static Ref<Storage> make(int64_t bytes, size_t trailing_bytes);
  std::byte* make_plain();

  std::atomic<std::byte*> plain_{nullptr};
  int64_t bytes_;
  Allocation memory_;
  std::unique_ptr<Hidden> hidden_;
  void* owner_ = nullptr;
  void (*release_)(void*) = nullptr;
  bool is_exposed_ = false;
  bool is_read_only_ = false;
};

}  // namespace rushlight
