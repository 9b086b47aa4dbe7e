#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>

#include "core/allocator.h"
#include "core/device.h"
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

class Storage;

/// Work that was put off, and without which a storage's elements may not be touched.
class Debt {
 public:
  /// Runs before each use of the memory, on any thread, for as long as the storage names this debt.
  virtual void pay() = 0;

 protected:
  Debt() = default;
  ~Debt() = default;
};

/// The memory behind a tensor and its views.
///
/// A storage may be born with a hidden layout. It loses that, for good, the first time that someone needs the plain
/// order; a plain storage never gains one. So a plain storage's address is stable, and needs no lock.
class Storage : public RefCounted {
 public:
  /// Keeps the memory of a hidden layout valid while a kernel uses it, even if another thread converts the storage.
  /// A writer also holds the lock, so that no conversion can miss its writes.
  struct Lease {
    Ref<Storage> buffer;  ///< a plain storage, whose bytes are in the hidden order
    Layout layout;
    std::unique_lock<std::recursive_mutex> lock;
  };

  static Ref<Storage> allocate(int64_t bytes);
  /// `device` is the CPU, or has an index.
  static Ref<Storage> allocate(int64_t bytes, std::optional<Layout> layout, Device device = {});
  /// Wraps memory that belongs to someone else. `release(owner)` runs, on any thread, when the storage ends.
  static Ref<Storage> borrow(void* data, int64_t bytes, void* owner, void (*release)(void*), Device device = {});
  /// As `borrow`, for memory that nothing else touches, such as a block from a device's allocator.
  static Ref<Storage> own(void* data, int64_t bytes, void* owner, void (*release)(void*), Device device);
  /// Some bytes of a plain storage, which this keeps alive. Both then count as exposed. With a layout, the bytes lie
  /// there in that order until the part is converted, which moves it to memory of its own.
  static Ref<Storage> part_of(Ref<Storage> whole, int64_t offset, int64_t bytes, std::optional<Layout> layout);
  /// A storage that has a size and no memory, for meta tensors.
  static Ref<Storage> without_data(int64_t bytes);
  static void destroy(Storage* storage);

  int64_t bytes() const { return bytes_; }
  /// Where the memory is. A storage without any says the CPU.
  Device device() const { return device_; }

  /// The memory in plain order, converting a hidden layout if there is one. Raises unless the host can read it.
  std::byte* data() {
    if (device_.type != DeviceType::CPU) [[unlikely]] {
      fail_on_device();
    }
    return address();
  }
  /// As `data`, in the address space of the storage's own device.
  std::byte* address() {
    settle();
    std::byte* plain = plain_data();
    return plain != nullptr ? plain : make_plain();
  }
  /// Null while the layout is hidden, or if there is no memory. It pays no debt.
  std::byte* plain_data() const { return plain_.load(std::memory_order_acquire); }
  std::optional<Layout> layout() const {
    if (hidden_ == nullptr || plain_data() != nullptr) return std::nullopt;
    return hidden_->layout;
  }
  /// Nothing if the storage is plain.
  std::optional<Lease> lease(bool for_writing);

  /// The address of the plain order, for code outside the library, which may then write there at any time.
  std::byte* expose() {
    prepare_for_write();
    is_exposed_ = true;
    return address();
  }
  bool is_exposed() const { return is_exposed_; }

  /// For borrowed memory that may be mapped read-only.
  void forbid_writes() { is_read_only_ = true; }
  bool is_read_only() const { return is_read_only_; }

  /// Counts in-place writes, so that autograd can tell that a saved tensor has changed.
  std::atomic<uint32_t> version{0};

  /// A number that no other storage has, nor this one after any write, even through `.data`. So what was derived from
  /// the elements is current while the stamp is the same. It means nothing for an exposed storage.
  uint64_t stamp();
  /// Ends the stamp, and first has all work done that was put off and needs the old values, apart from `writer`'s.
  void prepare_for_write(const Debt* writer = nullptr) {
    if (claims_.load(std::memory_order_acquire) != 0) [[unlikely]] {
      pay_claimants(*this, writer);
    }
    stamp_.store(0, std::memory_order_relaxed);
  }

  // For whoever puts work off.

  void settle() const {
    if (Debt* owed = debt(); owed != nullptr) [[unlikely]] {
      owed->pay();
    }
  }
  Debt* debt() const { return debt_.load(std::memory_order_acquire); }
  void set_debt(Debt* debt) { debt_.store(debt, std::memory_order_release); }
  /// Declares that one reference belongs to work that was put off. `pay_claimants` then runs before any write.
  void claim() { ++claims_; }
  void unclaim() { --claims_; }
  static inline void (*pay_claimants)(Storage& storage, const Debt* except) = nullptr;
  /// The references that are not claims.
  int32_t holders() const { return use_count() - claims_.load(std::memory_order_acquire); }
  /// Frees the memory of a storage whose address nobody has, and keeps its size and layout.
  void give_up_memory();
  /// Undoes that with the memory of `donor`, which nothing else uses, and which is plain or has the same layout.
  void take_memory_of(Ref<Storage> donor);

  /// What was given to `own` or `borrow` for the memory that holds the elements now, and the function that releases it.
  std::pair<void*, void (*)(void*)> owner();

  /// How many storages have lost a hidden layout in this process.
  static int64_t conversion_count();

 private:
  struct Hidden {
    Hidden(Layout order, Ref<Storage> memory) : layout(order), buffer(std::move(memory)) {}
    Layout layout;
    Ref<Storage> buffer;
    std::recursive_mutex mutex;
  };

  explicit Storage(int64_t bytes) : bytes_(bytes) {}
  ~Storage() = default;
  static Ref<Storage> make(int64_t bytes, size_t trailing_bytes);
  static Ref<Storage> hiding(Ref<Storage> buffer, std::optional<Layout> layout);
  std::byte* make_plain();
  void hold_plain(Ref<Storage> memory);
  [[noreturn]] void fail_on_device() const;

  std::atomic<std::byte*> plain_{nullptr};
  std::atomic<Debt*> debt_{nullptr};
  std::atomic<int32_t> claims_{0};
  Device device_;
  std::atomic<bool> is_exposed_ = false;
  bool is_read_only_ = false;
  int64_t bytes_;
  std::atomic<uint64_t> stamp_{0};
  Allocation memory_;
  std::unique_ptr<Hidden> hidden_;
  void* owner_ = nullptr;
  void (*release_)(void*) = nullptr;
};

}  // namespace rushlight
