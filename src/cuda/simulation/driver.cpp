// The driver's functions.
#include <algorithm>
#include <chrono>
#include <cstring>

#include "core/error.h"
#include "cuda/emulator/emulator.h"
#include "cuda/jit/kernel.h"
#include "cuda/runtime/device.h"
#include "cuda/simulation/exports.h"
#include "cuda/simulation/machine.h"

namespace rushlight::cuda::simulation {
namespace {

using Clock = std::chrono::steady_clock;

struct Marker {
  Mark mark;
  std::weak_ptr<Recording> recording;
  bool was_captured = false;
  std::shared_ptr<Clock::time_point> time;
  int queries = 0;
};

using Recorded = std::shared_ptr<const std::vector<Work>>;

/// Each block of pinned memory, and its size.
std::map<const std::byte*, size_t>& pinned_blocks() {
  static auto* const blocks = new std::map<const std::byte*, size_t>;
  return *blocks;
}

bool is_pinned(const void* address) {
  const auto* byte = static_cast<const std::byte*>(address);
  const auto after = pinned_blocks().upper_bound(byte);
  return after != pinned_blocks().begin() && byte < std::prev(after)->first + std::prev(after)->second;
}

std::byte* pointer(CUdeviceptr address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

int index_of(CUcontext context) { return reinterpret_cast<SimulatedDevice*>(context)->streams.front().device; }

Marker& marker_of(CUevent event) { return *reinterpret_cast<Marker*>(event); }

CUresult spoil(Recording& recording) {
  recording.is_spoiled = true;
  return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

/// Time passes for a host that keeps asking, so that polling ends.
CUresult answer_query(Mark mark, int& queries) {
  constexpr int kPatience = 64;
  if (++queries % kPatience == 0) run_until(mark);
  return mark.is_passed() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

template <class T>
CUresult answer(T* place, std::type_identity_t<T> value) {
  *place = value;
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) { return flags == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE; }
CUresult cuDriverGetVersion(int* version) { return answer(version, CUDA_VERSION); }
CUresult cuGetErrorName(CUresult /*status*/, const char** name) { return answer(name, "simulated"); }
CUresult cuGetErrorString(CUresult status, const char** meaning) {
  return answer(meaning, status == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "the driver refused the call");
}

CUresult cuDeviceGetCount(int* count) { return answer(count, simulated_device_count()); }
CUresult cuDeviceGet(CUdevice* device, int index) { return answer(device, index); }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice /*device*/) { return answer(bytes, Arena::kBytes); }
CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) { return answer(can, device != peer ? 1 : 0); }

CUresult cuDeviceGetName(char* name, int length, CUdevice /*device*/) {
  std::strncpy(name, "Simulation for tests (not a GPU)", length);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return answer(value, device == 0 ? 8 : 9);
    // So few that small tensors already make kernels loop over their grids.
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return answer(value, 2);
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return answer(value, 2048);
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return answer(value, 32);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return answer(value, 99 * 1024);
    default: return answer(value, 0);
  }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return answer(context, reinterpret_cast<CUcontext>(&device_at(device)));
}

CUresult cuCtxSetCurrent(CUcontext context) { return answer(&bound_device, index_of(context)); }

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  return index_of(peer) != bound_device && flags == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult finish_device() {
  for (Queue& queue : device_at(bound_device).streams) {
    if (queue.recording) return spoil(*queue.recording);
    run_until(queue.end());
  }
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
  const auto lock = lock_machine();
  const CUresult status = finish_device();
  // The allocator waits here where it cannot raise, so the failure stays for a stream to report too.
  report_failure(false);
  return status;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  const auto lock = lock_machine();
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  *address = reinterpret_cast<CUdeviceptr>(device_at(bound_device).memory.allocate(static_cast<int64_t>(bytes)));
  return *address != 0 ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFree(CUdeviceptr address) {
  const auto lock = lock_machine();
  const CUresult status = finish_device();
  try {
    device_at(bound_device).memory.free(pointer(address));
  } catch (const Error& error) {
    note_failure(error.what());
  }
  return status;
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  const auto lock = lock_machine();
  *free = Arena::kBytes - device_at(bound_device).memory.used();
  return answer(total, Arena::kBytes);
}

CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
  const auto lock = lock_machine();
  if (bytes > Arena::kBytes) return CUDA_ERROR_OUT_OF_MEMORY;
  auto* block = static_cast<std::byte*>(::operator new(bytes, std::align_val_t{256}));
  pinned_blocks()[block] = bytes;
  return answer(address, block);
}

CUresult cuMemFreeHost(void* address) {
  const auto lock = lock_machine();
  if (pinned_blocks().erase(static_cast<std::byte*>(address)) == 0) return CUDA_ERROR_INVALID_VALUE;
  ::operator delete(address, std::align_val_t{256});
  return CUDA_SUCCESS;
}

CUresult queue_copy(void* to, const void* from, size_t bytes, CUstream stream) {
  enqueue(stream, [=] { std::memcpy(to, from, bytes); });
  return CUDA_SUCCESS;
}

// Even from pageable memory, as the driver does not promise to have read that when it returns.
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  check_on_device("a copy's target", pointer(to), static_cast<int64_t>(bytes));
  return queue_copy(pointer(to), from, bytes, stream);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  const auto lock = lock_machine();
  check_on_device("a copy's source", pointer(from), static_cast<int64_t>(bytes));
  if (const Queue& queue = queue_of(stream); queue.recording && !is_pinned(to)) return spoil(*queue.recording);
  return queue_copy(to, pointer(from), bytes, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  check_on_device("a copy's target", pointer(to), static_cast<int64_t>(bytes));
  check_on_device("a copy's source", pointer(from), static_cast<int64_t>(bytes));
  return queue_copy(pointer(to), pointer(from), bytes, stream);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t bytes,
                           CUstream stream) {
  const auto lock = lock_machine();
  Arena* target = &device_at(index_of(to_context)).memory;
  Arena* source = &device_at(index_of(from_context)).memory;
  const auto size = static_cast<int64_t>(bytes);
  if (!target->holds(pointer(to), size) || !source->holds(pointer(from), size)) return CUDA_ERROR_INVALID_VALUE;
  enqueue(stream, [=] {
    const Arena::Open open_target(*target);
    const Arena::Open open_source(*source);
    std::memcpy(pointer(to), pointer(from), bytes);
  });
  return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t bytes, CUstream stream) {
  check_on_device("the memory to set", pointer(address), static_cast<int64_t>(bytes));
  enqueue(stream, [=] { std::memset(pointer(address), value, bytes); });
  return CUDA_SUCCESS;
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int priority) {
  const auto lock = lock_machine();
  if (flags != CU_STREAM_NON_BLOCKING) return CUDA_ERROR_NOT_SUPPORTED;
  std::deque<Queue>& streams = device_at(bound_device).streams;
  streams.push_back({.device = bound_device, .priority = priority});
  return answer(stream, reinterpret_cast<CUstream>(&streams.back()));
}

CUresult cuStreamGetPriority(CUstream stream, int* priority) { return answer(priority, queue_of(stream).priority); }

CUresult cuStreamQuery(CUstream stream) {
  const auto lock = lock_machine();
  Queue& queue = queue_of(stream);
  return queue.recording ? spoil(*queue.recording) : answer_query(queue.end(), queue.queries);
}

CUresult cuStreamSynchronize(CUstream stream) {
  const auto lock = lock_machine();
  Queue& queue = queue_of(stream);
  if (queue.recording) return spoil(*queue.recording);
  run_until(queue.end());
  report_failure(true);
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  const auto lock = lock_machine();
  Queue& queue = queue_of(stream);
  const Marker& marker = marker_of(event);
  const std::shared_ptr<Recording> recording = marker.recording.lock();
  if (marker.was_captured && !recording) return CUDA_ERROR_INVALID_VALUE;
  if (queue.recording) return queue.recording == recording ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_ISOLATION;
  if (!recording) {
    queue.add({}, marker.mark);
    return CUDA_SUCCESS;
  }
  if (stream == nullptr) return spoil(*recording);
  queue.recording = recording;
  recording->streams.push_back(&queue);
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  return answer(event, reinterpret_cast<CUevent>(new Marker));
}

CUresult cuEventDestroy(CUevent event) {
  delete &marker_of(event);
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  const auto lock = lock_machine();
  Queue& queue = queue_of(stream);
  const auto time = std::make_shared<Clock::time_point>();
  queue.add([time] { *time = Clock::now(); });
  marker_of(event) = {queue.end(), queue.recording, queue.recording != nullptr, time};
  return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
  const auto lock = lock_machine();
  Marker& marker = marker_of(event);
  return marker.was_captured ? CUDA_ERROR_CAPTURED_EVENT : answer_query(marker.mark, marker.queries);
}

CUresult cuEventSynchronize(CUevent event) {
  const auto lock = lock_machine();
  if (marker_of(event).was_captured) return CUDA_ERROR_CAPTURED_EVENT;
  run_until(marker_of(event).mark);
  return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  const std::chrono::duration<float, std::milli> elapsed = *marker_of(end).time - *marker_of(start).time;
  return answer(milliseconds, elapsed.count());
}

// Kernels come from the emulator instead.
CUresult cuModuleLoadData(CUmodule* /*module*/, const void* /*image*/) { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuModuleGetFunction(CUfunction* /*function*/, CUmodule /*module*/, const char* /*name*/) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuFuncSetAttribute(CUfunction /*function*/, CUfunction_attribute attribute, int value) {
  const bool fits = value <= properties(bound_device).shared_bytes_per_block;
  return attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && fits ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void** parameters,
                        void** extra) {
  if (parameters == nullptr || extra != nullptr) return CUDA_ERROR_INVALID_VALUE;
  std::vector<std::max_align_t> copy(kMostParameterBytes / sizeof(std::max_align_t));
  std::memcpy(copy.data(), parameters[0], kMostParameterBytes);
  enqueue(stream, [=, copy = std::move(copy)] {
    emulator::run(function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, copy.data());
  });
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  const auto lock = lock_machine();
  Queue& queue = queue_of(stream);
  if (stream == nullptr || queue.recording) return CUDA_ERROR_ILLEGAL_STATE;
  queue.recording = std::make_shared<Recording>(Recording{{}, {&queue}});
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  const auto lock = lock_machine();
  const std::shared_ptr<Recording> recording = reinterpret_cast<Queue*>(stream)->recording;
  if (!recording) return CUDA_ERROR_ILLEGAL_STATE;
  for (Queue* member : recording->streams) member->recording = nullptr;
  if (recording->is_spoiled) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  return answer(
      graph, reinterpret_cast<CUgraph>(new Recorded(std::make_shared<std::vector<Work>>(std::move(recording->work)))));
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  const auto lock = lock_machine();
  return answer(status, queue_of(stream).recording ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long /*flags*/) {
  return answer(executable, reinterpret_cast<CUgraphExec>(new Recorded(*reinterpret_cast<Recorded*>(graph))));
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  enqueue(stream, [recorded = *reinterpret_cast<Recorded*>(executable)] {
    for (const Work& work : *recorded) work();
  });
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  delete reinterpret_cast<Recorded*>(graph);
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  delete reinterpret_cast<Recorded*>(executable);
  return CUDA_SUCCESS;
}

const Exports exports{
    RUSHLIGHT_SIMULATE(cuInit),
    RUSHLIGHT_SIMULATE(cuDriverGetVersion),
    RUSHLIGHT_SIMULATE(cuGetErrorName),
    RUSHLIGHT_SIMULATE(cuGetErrorString),
    RUSHLIGHT_SIMULATE(cuDeviceGetCount),
    RUSHLIGHT_SIMULATE(cuDeviceGet),
    RUSHLIGHT_SIMULATE(cuDeviceGetName),
    RUSHLIGHT_SIMULATE(cuDeviceGetAttribute),
    RUSHLIGHT_SIMULATE(cuDeviceTotalMem),
    RUSHLIGHT_SIMULATE(cuDeviceCanAccessPeer),
    RUSHLIGHT_SIMULATE(cuDevicePrimaryCtxRetain),
    RUSHLIGHT_SIMULATE(cuCtxSetCurrent),
    RUSHLIGHT_SIMULATE(cuCtxSynchronize),
    RUSHLIGHT_SIMULATE(cuCtxEnablePeerAccess),
    RUSHLIGHT_SIMULATE(cuMemAlloc),
    RUSHLIGHT_SIMULATE(cuMemFree),
    RUSHLIGHT_SIMULATE(cuMemGetInfo),
    RUSHLIGHT_SIMULATE(cuMemHostAlloc),
    RUSHLIGHT_SIMULATE(cuMemFreeHost),
    RUSHLIGHT_SIMULATE(cuMemcpyHtoDAsync),
    RUSHLIGHT_SIMULATE(cuMemcpyDtoHAsync),
    RUSHLIGHT_SIMULATE(cuMemcpyDtoDAsync),
    RUSHLIGHT_SIMULATE(cuMemcpyPeerAsync),
    RUSHLIGHT_SIMULATE(cuMemsetD8Async),
    RUSHLIGHT_SIMULATE(cuStreamCreateWithPriority),
    RUSHLIGHT_SIMULATE(cuStreamGetPriority),
    RUSHLIGHT_SIMULATE(cuStreamQuery),
    RUSHLIGHT_SIMULATE(cuStreamSynchronize),
    RUSHLIGHT_SIMULATE(cuStreamWaitEvent),
    RUSHLIGHT_SIMULATE(cuEventCreate),
    RUSHLIGHT_SIMULATE(cuEventDestroy),
    RUSHLIGHT_SIMULATE(cuEventRecord),
    RUSHLIGHT_SIMULATE(cuEventQuery),
    RUSHLIGHT_SIMULATE(cuEventSynchronize),
    RUSHLIGHT_SIMULATE(cuEventElapsedTime),
    RUSHLIGHT_SIMULATE(cuModuleLoadData),
    RUSHLIGHT_SIMULATE(cuModuleGetFunction),
    RUSHLIGHT_SIMULATE(cuFuncSetAttribute),
    RUSHLIGHT_SIMULATE(cuLaunchKernel),
    RUSHLIGHT_SIMULATE(cuStreamBeginCapture),
    RUSHLIGHT_SIMULATE(cuStreamEndCapture),
    RUSHLIGHT_SIMULATE(cuStreamIsCapturing),
    RUSHLIGHT_SIMULATE(cuGraphInstantiateWithFlags),
    RUSHLIGHT_SIMULATE(cuGraphLaunch),
    RUSHLIGHT_SIMULATE(cuGraphDestroy),
    RUSHLIGHT_SIMULATE(cuGraphExecDestroy),
};

}  // namespace
}  // namespace rushlight::cuda::simulation
