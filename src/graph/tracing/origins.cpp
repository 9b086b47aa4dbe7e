#include "graph/tracing/origins.h"

#include <mutex>

namespace rushlight::graph {
namespace {

constinit thread_local Origins* current = nullptr;

}  // namespace

/// Another thread may be inside `pay` at any time, so a watch is reused and never freed.
class Origins::Watch final : public Debt {
 public:
  static Watch* take(const Storage* storage) {
    const std::scoped_lock lock(mutex);
    Watch* watch = spare != nullptr ? std::exchange(spare, spare->next_) : new Watch;
    watch->storage_ = storage;
    return watch;
  }
  void give_back() {
    const std::scoped_lock lock(mutex);
    next_ = std::exchange(spare, this);
  }

  void pay() override {
    if (current == nullptr) return;
    const auto found = current->entries_.find(storage_);
    if (found != current->entries_.end()) current->listener_.on_use(found->second.memory);
  }

 private:
  static inline std::mutex mutex;
  static inline Watch* spare = nullptr;

  std::atomic<const Storage*> storage_{nullptr};
  Watch* next_ = nullptr;
};

Origins::Origins(Listener& listener) : listener_(listener), outer_(std::exchange(current, this)) {}

Origins::~Origins() {
  current = outer_;
  for (auto& [storage, entry] : entries_) stop_watching(entry);
}

void Origins::stop_watching(Entry& entry) {
  if (entry.watch == nullptr) return;
  if (entry.memory.storage->debt() == entry.watch) entry.memory.storage->set_debt(nullptr);
  std::exchange(entry.watch, nullptr)->give_back();
}

Memory* Origins::find(const Tensor& tensor) {
  const auto found = entries_.find(&tensor.storage());
  return found != entries_.end() ? &found->second.memory : nullptr;
}

Memory& Origins::of(const Tensor& tensor) {
  const auto [place, is_new] = entries_.try_emplace(&tensor.storage(), Entry{{tensor.impl()->storage}});
  if (is_new) temporaries_.push_back(place->first);
  return place->second.memory;
}

uint8_t Origins::in(Args args) {
  uint8_t origins = 0;
  for (const Value& value : args) {
    for (const Tensor& tensor : value.tensors()) {
      if (const Memory* memory = tensor.defined() ? find(tensor) : nullptr) origins |= memory->origins;
    }
  }
  return origins;
}

void Origins::add(const Tensor& tensor, uint8_t origins) {
  of(tensor).origins |= origins;
  Entry& entry = entries_.at(&tensor.storage());
  if (origins == 0 || entry.watch != nullptr) return;
  tensor.storage().settle();
  entry.watch = Watch::take(&tensor.storage());
  tensor.storage().set_debt(entry.watch);
}

void Origins::sweep() {
  std::erase_if(temporaries_, [&](const Storage* storage) {
    const auto found = entries_.find(storage);
    if (found->second.memory.is_weight) return true;
    if (storage->use_count() > 1) return false;
    stop_watching(found->second);
    entries_.erase(found);
    return true;
  });
}

void Origins::for_each(FunctionRef<void(Memory&)> visit) {
  for (auto& [storage, entry] : entries_) visit(entry.memory);
}

}  // namespace rushlight::graph
