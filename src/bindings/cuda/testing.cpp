// For tests: the caching allocator on a device that is nothing but numbers, whose streams finish when they are told to.
#include "bindings/casters.h"
#include "cuda/runtime/caching_allocator.h"

namespace rushlight::python {
namespace {

// NOLINTBEGIN(performance-no-int-to-ptr): no address here is ever used

cuda::Stream stream_numbered(uintptr_t number) { return {0, reinterpret_cast<CUstream_st*>(number)}; }

class Ledger final : public cuda::MemorySource {
 public:
  explicit Ledger(int64_t capacity) : room(capacity) {}

  std::byte* acquire(int64_t bytes) override {
    if (bytes > room) return nullptr;
    room -= bytes;
    // Adjacent, so that merging across segments would show.
    segments[next_] = bytes;
    return reinterpret_cast<std::byte*>(std::exchange(next_, next_ + bytes));
  }
  void release(std::byte* segment) override { room += segments.extract(reinterpret_cast<uintptr_t>(segment)).mapped(); }
  std::unique_ptr<Fence> fence(cuda::Stream stream) override {
    return std::make_unique<Round>(rounds[reinterpret_cast<uintptr_t>(stream.handle)]);
  }
  bool is_capturing(cuda::Stream stream) override { return stream == stream_numbered(capturing); }
  std::string describe() override { return text("The ledger has ", room, " bytes free"); }

  int64_t room;
  std::map<uintptr_t, int64_t> segments;
  std::map<uintptr_t, int64_t> rounds;  ///< how often each stream has finished its work
  uintptr_t capturing = UINTPTR_MAX;

 private:
  class Round final : public Fence {
   public:
    explicit Round(int64_t& finished) : finished_(finished), needed_(finished + 1) {}
    bool is_passed() const override { return finished_ >= needed_; }
    void wait() const override { finished_ = std::max(finished_, needed_); }

   private:
    int64_t& finished_;
    int64_t needed_;
  };

  uintptr_t next_ = uintptr_t{1} << 32U;
};

struct Rig {
  explicit Rig(int64_t capacity) : ledger(capacity) {}

  Ledger ledger;
  cuda::CachingAllocator allocator{ledger};
};

const Part part([](nb::module_& extension) {
  nb::class_<Rig>(extension.def_submodule("_cuda"), "AllocatorRig")
      .def(nb::init<int64_t>())
      .def("allocate",
           [](Rig& self, int64_t bytes, uintptr_t stream) {
             return reinterpret_cast<uintptr_t>(self.allocator.allocate(bytes, stream_numbered(stream)));
           })
      .def("free", [](Rig& self, uintptr_t address) { self.allocator.free(reinterpret_cast<std::byte*>(address)); })
      .def("record_use",
           [](Rig& self, uintptr_t address, uintptr_t stream) {
             self.allocator.record_use(reinterpret_cast<std::byte*>(address), stream_numbered(stream));
           })
      .def("finish", [](Rig& self, uintptr_t stream) { ++self.ledger.rounds[stream]; })
      .def("empty_cache", [](Rig& self) { self.allocator.empty_cache(); })
      .def("begin_capture",
           [](Rig& self, uintptr_t stream, cuda::PoolId pool) {
             self.ledger.capturing = stream;
             self.allocator.begin_capture(pool);
           })
      .def("end_capture", [](Rig& self) { self.allocator.end_capture(); })
      .def("leave_pool", [](Rig& self, cuda::PoolId pool) { self.allocator.leave_pool(pool); })
      .def("segments",
           [](const Rig& self) {
             nb::dict segments;
             for (const auto& [address, bytes] : self.ledger.segments) segments[nb::int_(address)] = bytes;
             return segments;
           })
      .def("counts", [](Rig& self) {
        const cuda::MemoryStats stats = self.allocator.stats();
        return nb::make_tuple(stats.requested.current, stats.active.current, stats.reserved.current, stats.retries);
      });
});

// NOLINTEND(performance-no-int-to-ptr)

}  // namespace
}  // namespace rushlight::python
