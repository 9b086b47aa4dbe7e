#pragma once

#include "core/storage.h"

namespace rushlight {

/// What the core needs of a kind of device with memory of its own.
class DeviceBackend {
 public:
  /// Gives a device without an index that of this thread's current one. Raises, saying why, if it cannot be used.
  virtual Device resolve(Device device) = 0;
  /// A plain storage, made with `Storage::own`. Its address is not null, even for no bytes.
  virtual Ref<Storage> allocate(int64_t bytes, Device device) = 0;
  /// Copies between two plain storages of one size and device, from the hidden order to the plain one.
  virtual void undo_layout(Storage& to, Storage& from, const Layout& layout) = 0;

 protected:
  DeviceBackend() = default;
  ~DeviceBackend() = default;
};

void register_backend(DeviceType type, DeviceBackend& backend);
/// Raises if this build has none.
DeviceBackend& backend_of(Device device);

}  // namespace rushlight
