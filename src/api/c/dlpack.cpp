#include "api/c/boundary.h"
#include "io/foreign_memory.h"

using namespace rushlight;
using namespace rushlight::api;
using namespace rushlight::api::c;

/// DLPack 1's binary interface. Later major versions keep the members up to the deleter.
struct DLManagedTensorVersioned {
  uint32_t major_version;
  uint32_t minor_version;
  void* context;
  void (*deleter)(DLManagedTensorVersioned*);
  uint64_t flags;
  void* data;
  io::dlpack::Place place;
  int32_t dim;
  io::dlpack::DataType type;
  int64_t* sizes;
  int64_t* strides;  ///< null stands for row-major order
  uint64_t byte_offset;
};

namespace {

constexpr uint32_t kMajorVersion = 1;
constexpr uint64_t kReadOnlyFlag = 1;

/// It has its own geometry, which a later change to the tensor's must not reach.
struct Export {
  Ref<Storage> storage;
  Dims sizes;
  Dims strides;
  DLManagedTensorVersioned managed{};
};

void give_back(void* owner) {
  auto* managed = static_cast<DLManagedTensorVersioned*>(owner);
  if (managed->deleter != nullptr) managed->deleter(managed);
}

io::ForeignMemory memory_of(const DLManagedTensorVersioned& managed) {
  check<ErrorKind::Buffer>(managed.major_version == kMajorVersion, "expected DLPack ", kMajorVersion,
                           ", but got version ", managed.major_version);
  const Ints sizes = required_list(managed.sizes, managed.dim, "the shape");
  check<ErrorKind::Value>(checked_numel(sizes) == 0 || managed.data != nullptr, "the data is NULL");
  return {.data = managed.data != nullptr ? static_cast<std::byte*>(managed.data) + managed.byte_offset : nullptr,
          .sizes = sizes,
          .strides = managed.strides != nullptr ? Dims(Ints(managed.strides, managed.dim)) : contiguous_strides(sizes),
          .dtype = io::dlpack::decode(managed.type),
          .is_read_only = (managed.flags & kReadOnlyFlag) != 0,
          .device = io::dlpack::decode(managed.place)};
}

}  // namespace

rl_status rl_tensor_to_dlpack(rl_tensor* tensor, DLManagedTensorVersioned** managed) {
  return guarded(__func__, [&] {
    DLManagedTensorVersioned*& out = required(managed, "managed");
    const Tensor self = required_tensor(tensor);
    io::dlpack::check_is_exportable(self);
    auto held = std::make_unique<Export>(Export{self.impl()->storage, self.sizes(), self.strides()});
    held->managed = {.major_version = kMajorVersion,
                     .context = held.get(),
                     .deleter = [](DLManagedTensorVersioned* done) { delete static_cast<Export*>(done->context); },
                     .flags = self.storage().is_read_only() ? kReadOnlyFlag : 0,
                     .data = io::expose(self),
                     .place = io::dlpack::encode(self.device()),
                     .dim = static_cast<int32_t>(self.dim()),
                     .type = io::dlpack::encode(self.dtype()),
                     .sizes = held->sizes.data(),
                     .strides = held->strides.data()};
    out = &held.release()->managed;
  });
}

rl_status rl_tensor_from_dlpack(DLManagedTensorVersioned* managed, rl_tensor** tensor) {
  return guarded(__func__, [&] {
    io::ForeignMemory::Owner owner(&required(managed, "managed"), give_back);
    rl_tensor*& out = required(tensor, "tensor");
    const io::ForeignMemory memory = memory_of(*managed);
    // C has no warning with which to say that it got a copy.
    check<ErrorKind::Buffer>(memory.is_aligned(), "the memory is not aligned to the size of a ", memory.dtype);
    out = to_handle(memory.to_tensor(std::move(owner)));
  });
}
