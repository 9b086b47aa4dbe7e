// Small blocks of memory that a thread has freed, kept for its next request.
#pragma once

#include <array>
#include <cstddef>
#include <new>

#include "core/sanitizers.h"

namespace rushlight {

/// Every result needs a `TensorImpl` and most need a `Storage`. Through malloc, they took a tenth of a small operation.
template <size_t Bytes>
class SpareBlocks {
 public:
  /// A block of `Bytes` or more.
  static void* take() {
    Shelf& shelf = own_shelf();
    return shelf.count > 0 ? shelf.blocks[--shelf.count] : ::operator new(Bytes);
  }

  /// `block` has `Bytes` or more, and came from `take` or `operator new` on any thread.
  static void give(void* block) {
    Shelf& shelf = own_shelf();
    if (shelf.count < shelf.room) [[likely]] {
      shelf.blocks[shelf.count++] = block;
    } else {
      overflow(shelf, block);
    }
  }

 private:
  static constexpr size_t kMostSpares = 16;

  /// It has no destructor, because tensors may still end while their thread does.
  struct Shelf {
    size_t count;
    size_t room;
    bool was_opened;
    std::array<void*, kMostSpares> blocks;
  };

  struct Closer {
    ~Closer() {
      Shelf& shelf = own_shelf();
      shelf.room = 0;
      while (shelf.count > 0) ::operator delete(shelf.blocks[--shelf.count]);
    }
  };

  static Shelf& own_shelf() {
    static constinit thread_local Shelf shelf{};
    return shelf;
  }

  [[gnu::noinline]] static void overflow(Shelf& shelf, void* block) {
    ::operator delete(block);
    if (kIsSanitized || shelf.was_opened) return;
    static thread_local const Closer closer;
    shelf.was_opened = true;
    shelf.room = kMostSpares;
  }
};

}  // namespace rushlight
