#include "cuda/nccl/communicator.h"

#include <nccl.h>

#include <bit>
#include <optional>

#include "core/host.h"
#include "cuda/library.h"

namespace rushlight::cuda {

template <>
[[noreturn]] void fail_call(ncclResult_t status, const char* function);

namespace {

// Above the work that makes the next arrays to be exchanged.
constexpr int kPriority = -1;

struct Nccl {
  Library library{"NCCL", {text("libnccl.so.", NCCL_MAJOR)}};

  RUSHLIGHT_CUDA_ENTRY(ncclGetErrorString);
  RUSHLIGHT_CUDA_ENTRY(ncclGetLastError);
  RUSHLIGHT_CUDA_ENTRY(ncclGetUniqueId);
  RUSHLIGHT_CUDA_ENTRY(ncclCommInitRank);
  RUSHLIGHT_CUDA_ENTRY(ncclCommDestroy);
  RUSHLIGHT_CUDA_ENTRY(ncclCommAbort);
  RUSHLIGHT_CUDA_ENTRY(ncclCommGetAsyncError);
  RUSHLIGHT_CUDA_ENTRY(ncclGroupStart);
  RUSHLIGHT_CUDA_ENTRY(ncclGroupEnd);
  RUSHLIGHT_CUDA_ENTRY(ncclAllReduce);
  RUSHLIGHT_CUDA_ENTRY(ncclReduce);
  RUSHLIGHT_CUDA_ENTRY(ncclBroadcast);
  RUSHLIGHT_CUDA_ENTRY(ncclSend);
  RUSHLIGHT_CUDA_ENTRY(ncclRecv);
};

const Nccl& nccl() {
  static const auto* const instance = new Nccl;
  return *instance;
}

std::optional<ncclDataType_t> library_type(DType dtype) {
  switch (dtype) {
    case DType::Bool:
    case DType::UInt8: return ncclUint8;
    case DType::Int8: return ncclInt8;
    case DType::Int32: return ncclInt32;
    case DType::UInt32: return ncclUint32;
    case DType::Int64: return ncclInt64;
    case DType::UInt64: return ncclUint64;
    case DType::Float16: return ncclFloat16;
    case DType::BFloat16: return ncclBfloat16;
    case DType::Float32: return ncclFloat32;
    case DType::Float64: return ncclFloat64;
    default: return std::nullopt;
  }
}

ncclRedOp_t library_operation(Combination how) {
  constexpr std::array kOperations{ncclSum, ncclAvg, ncclProd, ncclMin, ncclMax};
  return kOperations[static_cast<size_t>(how)];
}

}  // namespace

template <>
void fail_call(ncclResult_t status, const char* function) {
  fail("NCCL error: ", nccl().ncclGetErrorString.attempt(status), " (from ", function, ") ",
       nccl().ncclGetLastError.attempt(nullptr));
}

Communicator::Address Communicator::make_address() {
  ncclUniqueId id;
  nccl().ncclGetUniqueId(&id);
  return std::bit_cast<Address>(id);
}

bool Communicator::is_available() {
  try {
    nccl();
    return true;
  } catch (const Error&) {
    return false;
  }
}

bool Communicator::can_combine(DType dtype) { return library_type(dtype).has_value(); }

Communicator::Communicator(const Address& address, int rank, int size)
    : stream_(Stream::make(current_device(), kPriority)) {
  bind_current_device();
  const HostUnlocked unlocked;
  nccl().ncclCommInitRank(&handle_, size, std::bit_cast<ncclUniqueId>(address), rank);
}

// Destroying first finishes what has been queued, which after a failure would never happen.
Communicator::~Communicator() {
  if (is_forked_child()) return;
  ncclResult_t status = ncclSuccess;
  nccl().ncclCommGetAsyncError.attempt(handle_, &status);
  if (is_stuck_ || status != ncclSuccess) {
    nccl().ncclCommAbort.attempt(handle_);
  } else {
    nccl().ncclCommDestroy.attempt(handle_);
  }
}

void Communicator::check_health() const {
  ncclResult_t status = ncclSuccess;
  nccl().ncclCommGetAsyncError(handle_, &status);
  nccl().ncclCommGetAsyncError.require(status);
}

void Communicator::together(FunctionRef<void()> queue) const {
  const DeviceScope scope(stream_.device);
  nccl().ncclGroupStart();
  try {
    queue();
  } catch (...) {
    nccl().ncclGroupEnd.attempt();
    throw;
  }
  nccl().ncclGroupEnd();
}

void Communicator::all_reduce(void* to, const void* from, int64_t count, DType dtype, Combination how) const {
  nccl().ncclAllReduce(from, to, count, library_type(dtype).value(), library_operation(how), handle_, stream_.handle);
}

void Communicator::reduce(void* to, const void* from, int64_t count, DType dtype, Combination how, int root) const {
  nccl().ncclReduce(from, to, count, library_type(dtype).value(), library_operation(how), root, handle_,
                    stream_.handle);
}

void Communicator::broadcast(void* to, const void* from, int64_t bytes, int root) const {
  nccl().ncclBroadcast(from, to, bytes, ncclUint8, root, handle_, stream_.handle);
}

void Communicator::send(const void* from, int64_t bytes, int peer) const {
  nccl().ncclSend(from, bytes, ncclUint8, peer, handle_, stream_.handle);
}

void Communicator::receive(void* to, int64_t bytes, int peer) const {
  nccl().ncclRecv(to, bytes, ncclUint8, peer, handle_, stream_.handle);
}

}  // namespace rushlight::cuda
