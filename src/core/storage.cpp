#include "core/storage.h"

#include "core/device_backend.h"
#include "core/error.h"
#include "core/host_layout.h"
#include "core/observer.h"
#include "core/sanitizers.h"
#include "core/shape.h"
#include "core/spare_blocks.h"

namespace rushlight {
namespace {

// Data up to this size shares one allocation with its storage, and the two still fit malloc's per-thread cache.
constexpr int64_t kLargestInline = kIsSanitized ? 0 : 768;
constexpr size_t kHeaderBytes = round_up(sizeof(Storage), alignof(std::max_align_t));
// Every storage has room for this much data, so the block of any can serve as a spare.
constexpr size_t kSmallestRoom = 128;
using SpareStorages = SpareBlocks<kHeaderBytes + kSmallestRoom>;

std::atomic<int64_t> conversions{0};
std::atomic<uint64_t> last_stamp{0};

void release_storage(void* storage) { Ref<Storage>::adopt(static_cast<Storage*>(storage)); }

std::byte* inline_data(Storage* storage) { return reinterpret_cast<std::byte*>(storage) + kHeaderBytes; }

/// No allocator sees data that shares the storage's block.
void observe_end_of_inline_data(Storage* storage) {
  if (is_observed(Blocks) && storage->plain_data() == inline_data(storage)) [[unlikely]] {
    observe_block(BlockChange::Freed, {}, inline_data(storage));
  }
}

void undo_layout(Storage& to, Storage& from, const Layout& layout) {
  const ObservedWork work(to.device(), {.bytes = 2 * static_cast<double>(to.bytes())});
  if (to.device().type == DeviceType::CPU) {
    undo_layout_on_host(to, from, layout);
  } else {
    backend_of(to.device()).undo_layout(to, from, layout);
  }
}

}  // namespace

Ref<Storage> Storage::make(int64_t bytes, size_t trailing_bytes) {
  void* block = trailing_bytes <= kSmallestRoom ? SpareStorages::take() : ::operator new(kHeaderBytes + trailing_bytes);
  return Ref<Storage>::adopt(new (block) Storage(bytes));
}

void Storage::destroy(Storage* storage) {
  observe_end_of_inline_data(storage);
  if (storage->release_ != nullptr) storage->release_(storage->owner_);
  storage->~Storage();
  SpareStorages::give(storage);
}

Ref<Storage> Storage::allocate(int64_t bytes) {
  const bool is_inline = bytes <= kLargestInline;
  Ref<Storage> storage = make(bytes, is_inline ? bytes : 0);
  if (!is_inline) storage->memory_ = Allocation(bytes);
  std::byte* data = is_inline ? inline_data(storage.get()) : storage->memory_.data();
  if (is_inline) observe_block(BlockChange::Allocated, {}, data, bytes);
  storage->plain_.store(data, std::memory_order_relaxed);
  return storage;
}

Ref<Storage> Storage::allocate(int64_t bytes, std::optional<Layout> layout, Device device) {
  return hiding(device.type == DeviceType::CPU ? allocate(bytes) : backend_of(device).allocate(bytes, device), layout);
}

Ref<Storage> Storage::hiding(Ref<Storage> buffer, std::optional<Layout> layout) {
  if (!layout || layout->channels <= 1 || layout->positions <= 1 || buffer->bytes_ == 0) return buffer;
  Ref<Storage> storage = make(buffer->bytes_, 0);
  storage->device_ = buffer->device_;
  storage->is_exposed_ = buffer->is_exposed();
  storage->hidden_ = std::make_unique<Hidden>(*layout, std::move(buffer));
  return storage;
}

Ref<Storage> Storage::own(void* data, int64_t bytes, void* owner, void (*release)(void*), Device device) {
  // An empty array may come with a null address, which here would mean that there is no data.
  Ref<Storage> storage = data != nullptr ? make(bytes, 0) : allocate(0);
  if (data != nullptr) storage->plain_ = static_cast<std::byte*>(data);
  storage->owner_ = owner;
  storage->release_ = release;
  storage->device_ = device;
  return storage;
}

Ref<Storage> Storage::borrow(void* data, int64_t bytes, void* owner, void (*release)(void*), Device device) {
  Ref<Storage> storage = own(data, bytes, owner, release, device);
  storage->is_exposed_ = true;
  return storage;
}

Ref<Storage> Storage::part_of(Ref<Storage> whole, int64_t offset, int64_t bytes, std::optional<Layout> layout) {
  check<ErrorKind::Index>(offset >= 0 && bytes >= 0 && bytes <= whole->bytes_ - offset, bytes,
                          " bytes from the offset ", offset, " do not fit a storage of ", whole->bytes_);
  std::byte* first = whole->expose() + offset;
  const Device device = whole->device_;
  return hiding(borrow(first, bytes, whole.leak(), release_storage, device), layout);
}

Ref<Storage> Storage::without_data(int64_t bytes) { return make(bytes, 0); }

std::optional<Storage::Lease> Storage::lease(bool for_writing) {
  settle();
  if (!layout()) return std::nullopt;
  std::unique_lock lock(hidden_->mutex);
  if (!hidden_->buffer) return std::nullopt;
  Lease lease{.buffer = hidden_->buffer, .layout = hidden_->layout, .lock = {}};
  if (for_writing) lease.lock = std::move(lock);
  return lease;
}

std::byte* Storage::make_plain() {
  constexpr const char* kNoData =
      "the tensor has no data: it is on the meta device, an operator did not save it, or the compiled call that was to "
      "compute it failed";
  check(hidden_ != nullptr, kNoData);
  const std::scoped_lock lock(hidden_->mutex);
  if (hidden_->buffer) {
    const Span span(SpanKind::Conversion, "layout conversion");
    Ref<Storage> plain = allocate(bytes_, std::nullopt, device_);
    undo_layout(*plain, *hidden_->buffer, hidden_->layout);
    hold_plain(std::move(plain));
    hidden_->buffer = {};
    ++conversions;
  }
  check(plain_data() != nullptr, kNoData);
  return plain_data();
}

void Storage::hold_plain(Ref<Storage> memory) {
  std::byte* data = memory->plain_data();
  owner_ = memory.leak();
  release_ = release_storage;
  plain_.store(data, std::memory_order_release);
}

void Storage::fail_on_device() const {
  fail<ErrorKind::Type>("the host cannot read the memory of a tensor on ", device_, ". Copy it with .cpu() first.");
}

uint64_t Storage::stamp() {
  uint64_t none = 0;
  if (stamp_ == none) stamp_.compare_exchange_strong(none, ++last_stamp);
  return stamp_;
}

void Storage::give_up_memory() {
  observe_end_of_inline_data(this);
  if (plain_data() != nullptr) hidden_ = nullptr;
  if (hidden_ != nullptr) hidden_->buffer = {};
  plain_ = nullptr;
  memory_ = {};
  if (release_ != nullptr) std::exchange(release_, nullptr)(std::exchange(owner_, nullptr));
}

void Storage::take_memory_of(Ref<Storage> donor) {
  check(donor->bytes_ >= bytes_ && (!donor->layout() || donor->layout() == layout()),
        "a compiled graph gave a result another size or layout than it had planned");
  if (donor->layout()) {
    hidden_->buffer = donor->hidden_->buffer;
  } else {
    // Straight from whoever has the memory, so that handing it on in a loop builds no chain.
    const bool is_lent = donor->release_ == release_storage && !donor->is_exposed_;
    hold_plain(is_lent ? Ref<Storage>::share(static_cast<Storage*>(donor->owner_)) : std::move(donor));
  }
}

std::pair<void*, void (*)(void*)> Storage::owner() {
  if (const std::optional<Lease> hidden = lease(false)) return hidden->buffer->owner();
  return release_ == release_storage ? static_cast<Storage*>(owner_)->owner() : std::pair(owner_, release_);
}

int64_t Storage::conversion_count() { return conversions; }

}  // namespace rushlight
