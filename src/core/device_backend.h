#pragma once

#include "core/function_ref.h"
#include "core/storage.h"

namespace rushlight {

/// A device's work, which can be launched again on the very same addresses.
class Recording {
 public:
  virtual ~Recording() = default;
  /// On the current stream.
  virtual void replay() = 0;
};

/// What the core needs of a kind of device with memory of its own.
class DeviceBackend {
 public:
  /// Gives a device without an index that of this thread's current one. Raises, saying why, if it cannot be used.
  virtual Device resolve(Device device) = 0;
  /// A plain storage, made with `Storage::own`. Its address is not null, even for no bytes.
  virtual Ref<Storage> allocate(int64_t bytes, Device device) = 0;
  /// Copies between two plain storages of one size and device, from the hidden order to the plain one.
  virtual void undo_layout(Storage& to, Storage& from, const Layout& layout) = 0;
  /// Copies to the host once the current stream has done its work.
  virtual void read(void* to, const void* from, int64_t bytes, Device device) = 0;

  /// Makes a device this thread's current one, and returns the one that was.
  virtual Device select(Device device) = 0;
  /// A stream is an opaque handle, and null is the device's default one.
  virtual void* current_stream(Device device) = 0;
  virtual void set_current_stream(Device device, void* stream) = 0;
  /// Later work on `waiting` waits for all that `awaited` has been given so far.
  virtual void order_streams(Device device, void* waiting, void* awaited) = 0;
  /// Keeps the memory from being reused until the stream has done the work that it has when the storage ends.
  virtual void record_use(Storage& storage, void* stream) = 0;

  /// False while something else is being recorded.
  virtual bool can_record() = 0;
  /// Records what `work` queues, without running it. Null if that raises. The temporaries share memory with
  /// `sibling`'s.
  virtual std::unique_ptr<Recording> record(Device device, const Recording* sibling, FunctionRef<void()> work) = 0;
  /// Changes whenever a setting does that affects which kernels run.
  virtual int64_t settings_version() = 0;

  /// Host memory that the device can copy while the host goes on.
  virtual Ref<Storage> allocate_pinned(int64_t bytes) = 0;
  virtual bool is_pinned(const void* address) = 0;

 protected:
  DeviceBackend() = default;
  ~DeviceBackend() = default;
};

void register_backend(DeviceType type, DeviceBackend& backend);
/// Raises if this build has none.
DeviceBackend& backend_of(Device device);

/// The device as a tensor that is made there names it: a GPU has an index, and the others have none.
Device resolve(Device device);

/// Raises if there is no GPU.
Ref<Storage> allocate_pinned(int64_t bytes);
bool is_pinned(const Storage& storage);

}  // namespace rushlight
