// NCCL between the processes of one machine. A message is a file in a folder that the unique id names.
//
// What a rank sends leaves at once, because a peer may wait for it while this host waits for that peer. What it
// receives arrives as late as all other work.
#include <nccl.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <thread>

#include "core/scalar.h"
#include "cuda/simulation/exports.h"
#include "cuda/simulation/machine.h"

namespace rushlight::cuda::simulation {
namespace {

using Bytes = std::vector<std::byte>;

struct Member {
  std::filesystem::path message(int from, int to, int64_t number) const {
    return folder / text(from, "-", to, "-", number);
  }

  std::filesystem::path folder;
  int rank;
  int size;
  std::vector<int64_t> sent;
  std::vector<int64_t> expected;
};

struct Batch {
  int depth = 0;
  CUstream stream = nullptr;
  std::vector<Work> sends;
  std::vector<Work> receives;
};
thread_local Batch batch;

Member& member_of(ncclComm_t communicator) { return *reinterpret_cast<Member*>(communicator); }

DType dtype_for(ncclDataType_t type) {
  constexpr std::array kTypes{DType::Int8,   DType::UInt8,   DType::Int32,   DType::UInt32,  DType::Int64,
                              DType::UInt64, DType::Float16, DType::Float32, DType::Float64, DType::BFloat16};
  return kTypes.at(type);
}

void post(Member& member, int peer, const void* from, size_t bytes) {
  check_on_device("what NCCL sends", from, static_cast<int64_t>(bytes));
  batch.sends.emplace_back([=, path = member.message(member.rank, peer, member.sent.at(peer)++)] {
    const std::string unfinished = path.string() + "~";
    std::ofstream(unfinished, std::ios::binary)
        .write(static_cast<const char*>(from), static_cast<std::streamsize>(bytes));
    std::filesystem::rename(unfinished, path);
  });
}

std::function<Bytes()> expect(Member& member, int peer, size_t bytes) {
  return [=, path = member.message(peer, member.rank, member.expected.at(peer)++)] {
    constexpr int kPatienceInMilliseconds = 120'000;
    for (int waited = 0; !std::filesystem::exists(path); ++waited) {
      check(waited < kPatienceInMilliseconds, "NCCL would wait for ever for rank ", peer);
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    check(std::filesystem::file_size(path) == bytes, "the ranks gave NCCL different counts");
    Bytes message(bytes);
    std::ifstream(path, std::ios::binary)
        .read(reinterpret_cast<char*>(message.data()), static_cast<std::streamsize>(bytes));
    std::filesystem::remove(path);
    return message;
  };
}

void expect_into(Member& member, int peer, void* to, size_t bytes) {
  check_on_device("what NCCL receives", to, static_cast<int64_t>(bytes));
  batch.receives.emplace_back(
      [=, take = expect(member, peer, bytes)] { std::ranges::copy(take(), static_cast<std::byte*>(to)); });
}

template <class T>
Scalar combined(const std::vector<Bytes>& terms, size_t offset, DType dtype, ncclRedOp_t operation) {
  T result = Scalar::load(&terms[0][offset], dtype).to<T>();
  for (size_t rank = 1; rank < terms.size(); ++rank) {
    const T term = Scalar::load(&terms[rank][offset], dtype).to<T>();
    result = operation == ncclProd  ? result * term
             : operation == ncclMin ? std::min(result, term)
             : operation == ncclMax ? std::max(result, term)
                                    : result + term;
  }
  return operation == ncclAvg ? result / static_cast<T>(terms.size()) : result;
}

void expect_reduction(Member& member, void* to, size_t count, DType dtype, ncclRedOp_t operation) {
  const size_t bytes = count * itemsize(dtype);
  check_on_device("what NCCL receives", to, static_cast<int64_t>(bytes), itemsize(dtype));
  std::vector<std::function<Bytes()>> sources;
  for (int peer = 0; peer < member.size; ++peer) sources.push_back(expect(member, peer, bytes));
  batch.receives.emplace_back([=] {
    std::vector<Bytes> terms;
    for (const auto& take : sources) terms.push_back(take());
    for (size_t offset = 0; offset < bytes; offset += itemsize(dtype)) {
      const Scalar value = is_floating(dtype) ? combined<double>(terms, offset, dtype, operation)
                                              : combined<int64_t>(terms, offset, dtype, operation);
      value.store(static_cast<std::byte*>(to) + offset, dtype);
    }
  });
}

ncclResult_t submit(CUstream stream) {
  batch.stream = stream;
  if (batch.depth > 0 || (batch.sends.empty() && batch.receives.empty())) return ncclSuccess;
  const auto lock = lock_machine();
  Queue& queue = queue_of(stream);
  for (Work& send : std::exchange(batch.sends, {})) queue.add(std::move(send));
  run_until(queue.end());
  for (Work& receive : std::exchange(batch.receives, {})) queue.add(std::move(receive));
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  std::string folder = std::filesystem::temp_directory_path() / "simulated-nccl-XXXXXX";
  if (folder.size() >= sizeof(id->internal) || mkdtemp(folder.data()) == nullptr) return ncclSystemError;
  std::memcpy(std::data(id->internal), folder.c_str(), folder.size() + 1);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int size, ncclUniqueId id, int rank) {
  *communicator = reinterpret_cast<ncclComm_t>(
      new Member{std::data(id.internal), rank, size, std::vector<int64_t>(size), std::vector<int64_t>(size)});
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  delete &member_of(communicator);
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) { return simulation::ncclCommDestroy(communicator); }

ncclResult_t ncclCommGetAsyncError(ncclComm_t /*communicator*/, ncclResult_t* status) { return *status = ncclSuccess; }

ncclResult_t ncclGroupStart() {
  ++batch.depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() { return --batch.depth < 0 ? ncclInvalidUsage : submit(batch.stream); }

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t operation,
                           ncclComm_t communicator, cudaStream_t stream) {
  Member& member = member_of(communicator);
  for (int peer = 0; peer < member.size; ++peer) post(member, peer, from, count * itemsize(dtype_for(type)));
  expect_reduction(member, to, count, dtype_for(type), operation);
  return submit(stream);
}

ncclResult_t ncclReduce(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t operation, int root,
                        ncclComm_t communicator, cudaStream_t stream) {
  Member& member = member_of(communicator);
  post(member, root, from, count * itemsize(dtype_for(type)));
  if (member.rank == root) expect_reduction(member, to, count, dtype_for(type), operation);
  return submit(stream);
}

ncclResult_t ncclBroadcast(const void* from, void* to, size_t count, ncclDataType_t type, int root,
                           ncclComm_t communicator, cudaStream_t stream) {
  Member& member = member_of(communicator);
  const size_t bytes = count * itemsize(dtype_for(type));
  for (int peer = 0; peer < member.size && member.rank == root; ++peer) post(member, peer, from, bytes);
  expect_into(member, root, to, bytes);
  return submit(stream);
}

ncclResult_t ncclSend(const void* from, size_t count, ncclDataType_t type, int peer, ncclComm_t communicator,
                      cudaStream_t stream) {
  post(member_of(communicator), peer, from, count * itemsize(dtype_for(type)));
  return submit(stream);
}

ncclResult_t ncclRecv(void* to, size_t count, ncclDataType_t type, int peer, ncclComm_t communicator,
                      cudaStream_t stream) {
  expect_into(member_of(communicator), peer, to, count * itemsize(dtype_for(type)));
  return submit(stream);
}

const Exports exports{
    RUSHLIGHT_SIMULATE(ncclGetUniqueId), RUSHLIGHT_SIMULATE(ncclCommInitRank),
    RUSHLIGHT_SIMULATE(ncclCommDestroy), RUSHLIGHT_SIMULATE(ncclCommGetAsyncError),
    RUSHLIGHT_SIMULATE(ncclGroupStart),  RUSHLIGHT_SIMULATE(ncclGroupEnd),
    RUSHLIGHT_SIMULATE(ncclAllReduce),   RUSHLIGHT_SIMULATE(ncclReduce),
    RUSHLIGHT_SIMULATE(ncclBroadcast),   RUSHLIGHT_SIMULATE(ncclSend),
    RUSHLIGHT_SIMULATE(ncclRecv),        RUSHLIGHT_SIMULATE(ncclCommAbort),
};

}  // namespace
}  // namespace rushlight::cuda::simulation
