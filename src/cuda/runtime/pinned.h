// Page-locked host memory, which a GPU can copy while the host goes on. Locking pages is slow, so blocks are cached.
#pragma once

#include <memory>
#include <vector>

#include "core/storage.h"
#include "cuda/runtime/stream.h"

namespace rushlight::cuda {

Ref<Storage> allocate_pinned(int64_t bytes);
/// Whether the address lies in a block that `allocate_pinned` gave. This needs no driver.
bool is_pinned(const void* address);
/// Keeps the block around `address` from being reused until the stream has done the work that it has now. If the stream
/// is capturing, that is until the graph ends.
void record_pinned_use(const void* address, Stream stream);
void release_cached_pinned_memory();

}  // namespace rushlight::cuda
