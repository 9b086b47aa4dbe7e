#include "distributed/nccl/group.h"

#include <cstring>
#include <deque>
#include <thread>

#include "core/host.h"
#include "core/observer.h"
#include "cuda/dense.h"
#include "cuda/transfer.h"
#include "dispatch/writes.h"
#include "distributed/reduction.h"

namespace rushlight::distributed::nccl {
namespace {

using cuda::Combination;
using cuda::Communicator;

bool is_on_gpu(const Tensor& tensor) { return tensor.device().type == DeviceType::CUDA; }
TensorList only(const Tensor& tensor) { return {&tensor, 1}; }
int64_t bytes_of(const Tensor& tensor) { return tensor.numel() * tensor.itemsize(); }

/// A reduction in NCCL's terms. Complex numbers add up as their parts, and bools are bytes.
struct Reduction {
  Reduction(DType given, ReduceOp op) : dtype(real_dtype(given)), parts(is_complex(given) ? 2 : 1) {
    check_reducible(given, op);
    const bool is_known =
        given == DType::Bool ? op != ReduceOp::Xor : op < (is_complex(given) ? ReduceOp::Product : ReduceOp::And);
    check<ErrorKind::NotImplemented>(is_known && Communicator::can_combine(dtype), "NCCL has no ReduceOp.", op, " for ",
                                     given);
    if (given == DType::Bool) {
      how = op == ReduceOp::Sum || op == ReduceOp::Max || op == ReduceOp::Or ? Combination::Max : Combination::Min;
    } else {
      how = std::array{Combination::Sum, Combination::Average, Combination::Product, Combination::Min,
                       Combination::Max}[static_cast<size_t>(op)];
    }
  }

  DType dtype;
  int64_t parts;
  Combination how;
};

class QueuedWork final : public Work {
 public:
  explicit QueuedWork(const std::shared_ptr<Communicator>& communicator)
      : communicator_(communicator), end_(communicator->stream()) {}

  bool is_completed() const override { return end_.is_done(); }

  void wait(std::optional<Seconds> limit) override {
    constexpr std::chrono::milliseconds kPause{1};
    const Span span(SpanKind::Communication, "nccl:wait");
    const std::shared_ptr<Communicator> communicator = communicator_.lock();
    if (!communicator) return;  // Its end has waited.
    const auto start = std::chrono::steady_clock::now();
    for (communicator->check_health(); limit && !end_.is_done(); communicator->check_health()) {
      communicator->set_stuck(true);
      check(std::chrono::steady_clock::now() - start < *limit, "the collective on the GPU did not end within ",
            limit->count(), " s");
      if (host.poll_interrupt != nullptr) host.poll_interrupt();
      const HostUnlocked unlocked;
      std::this_thread::sleep_for(kPause);
    }
    if (limit) communicator->set_stuck(false);
    end_.block(cuda::current_stream(end_.device()));
  }

  int source() const override { fail("only a receive has a source"); }

 private:
  // All ranks must end a communicator together, so work that one of them keeps may not keep it alive.
  std::weak_ptr<Communicator> communicator_;
  cuda::Event end_;
};

/// A message that reaches the GPU when someone waits for it.
class StagedReceive final : public Work {
 public:
  StagedReceive(std::shared_ptr<Work> arrival, Tensor stage, Tensor target)
      : arrival_(std::move(arrival)), stage_(std::move(stage)), target_(std::move(target)) {}

  bool is_completed() const override { return arrival_->is_completed(); }
  int source() const override { return arrival_->source(); }

  void wait(std::optional<Seconds> limit) override {
    arrival_->wait(limit);
    if (!stage_.defined()) return;
    announce_write(target_);
    cuda::transfer(target_, std::exchange(stage_, {}));
  }

 private:
  std::shared_ptr<Work> arrival_;
  Tensor stage_;
  Tensor target_;
};

}  // namespace

const std::shared_ptr<ProcessGroup>& Group::settled_host() const {
  // By polling, as a stream never ends an exchange that has broken down.
  if (communicator_) QueuedWork(communicator_).wait(Seconds::max());
  return host_;
}

const std::shared_ptr<Communicator>& Group::communicator_for(Device device) {
  if (!communicator_) {
    const cuda::DeviceScope scope(device.index);
    Communicator::Address address = rank() == 0 ? Communicator::make_address() : Communicator::Address();
    const Tensor message = Tensor::empty({std::ssize(address)}, DType::UInt8);
    std::memcpy(message.data(), address.data(), address.size());
    host_->broadcast(message, 0)->wait();
    std::memcpy(address.data(), message.data(), address.size());
    communicator_ = std::make_shared<Communicator>(address, rank(), size());
  }
  check(communicator_->stream().device == device.index, "this rank joined the group with ",
        cuda::gpu(communicator_->stream().device), ", but now has a tensor on ", device);
  return communicator_;
}

Group::Pending Group::run(const char* name, TensorList outputs, TensorList inputs, bool keeps_values,
                          FunctionRef<void(const Communicator&, Targets, Sources)> queue) {
  Tensors all(outputs);
  all.extend(inputs);
  const Device device = all[0].device();
  for (const Tensor& tensor : all) {
    check(tensor.device() == device, "expected all tensors to be on the same device, but found ", device, " and ",
          tensor.device());
    tensor.storage().settle();
  }
  for (const Tensor& output : outputs) {
    check_elements_are_distinct(output);
    announce_write(output);
  }
  const std::shared_ptr<Communicator>& communicator = communicator_for(device);
  const cuda::Stream stream = communicator->stream();
  stream.wait_for(cuda::current_stream(device.index));
  const cuda::StreamScope scope(stream);
  const Span span(SpanKind::Communication, name);
  ObservedWork observed_work(device);
  for (const Tensor& tensor : all) observed_work.cost.bytes += static_cast<double>(bytes_of(tensor));
  std::deque<cuda::DenseInput> read;
  std::deque<cuda::DenseOutput> written;
  SmallVector<const void*, 8> sources;
  SmallVector<void*, 8> targets;
  for (const Tensor& input : inputs) sources.push_back(read.emplace_back(input, input.dtype()).data());
  for (const Tensor& output : outputs)
    targets.push_back(written.emplace_back(output, output.dtype(), cuda::Order::RowMajor, keeps_values).data());
  communicator->together([&] { queue(*communicator, targets, sources); });
  for (const cuda::DenseOutput& output : written) output.finish();
  for (const Tensor& tensor : all) cuda::record_use(tensor.storage(), stream);
  return std::make_shared<QueuedWork>(communicator);
}

Group::Pending Group::broadcast(const Tensor& tensor, int root) {
  if (!is_on_gpu(tensor)) return host_->broadcast(tensor, root);
  check_rank(root);
  const bool is_root = rank() == root;
  return run("nccl:broadcast", is_root ? TensorList() : only(tensor), is_root ? only(tensor) : TensorList(), false,
             [&](const Communicator& nccl, Targets to, Sources from) {
               // In place, the library leaves the root's array alone.
               void* array = is_root ? const_cast<void*>(from[0]) : to[0];
               nccl.broadcast(array, array, bytes_of(tensor), root);
             });
}

Group::Pending Group::all_reduce(const Tensor& tensor, ReduceOp op) {
  if (!is_on_gpu(tensor)) return host_->all_reduce(tensor, op);
  const Reduction reduction(tensor.dtype(), op);
  return run("nccl:all_reduce", only(tensor), {}, true, [&](const Communicator& nccl, Targets to, Sources /*from*/) {
    nccl.all_reduce(to[0], to[0], tensor.numel() * reduction.parts, reduction.dtype, reduction.how);
  });
}

Group::Pending Group::reduce(const Tensor& tensor, ReduceOp op, int root) {
  if (!is_on_gpu(tensor)) return host_->reduce(tensor, op, root);
  check_rank(root);
  const Reduction reduction(tensor.dtype(), op);
  const bool is_root = rank() == root;
  return run("nccl:reduce", is_root ? only(tensor) : TensorList(), is_root ? TensorList() : only(tensor), true,
             [&](const Communicator& nccl, Targets to, Sources from) {
               void* array = is_root ? to[0] : const_cast<void*>(from[0]);
               nccl.reduce(array, array, tensor.numel() * reduction.parts, reduction.dtype, reduction.how, root);
             });
}

// The tensors of a list lie anywhere and may differ in size, so this and the next are one operation for each rank.
Group::Pending Group::reduce_scatter(const Tensor& output, TensorList inputs, ReduceOp op) {
  if (!is_on_gpu(output)) return host_->reduce_scatter(output, inputs, op);
  check_list(inputs, output);
  const Reduction reduction(output.dtype(), op);
  return run(
      "nccl:reduce_scatter", only(output), inputs, false, [&](const Communicator& nccl, Targets to, Sources from) {
        for (int root = 0; root < size(); ++root)
          nccl.reduce(to[0], from[root], inputs[root].numel() * reduction.parts, reduction.dtype, reduction.how, root);
      });
}

Group::Pending Group::all_gather(TensorList outputs, const Tensor& input) {
  if (!is_on_gpu(input)) return host_->all_gather(outputs, input);
  check_list(outputs, input);
  return run("nccl:all_gather", outputs, only(input), false, [&](const Communicator& nccl, Targets to, Sources from) {
    for (int root = 0; root < size(); ++root) nccl.broadcast(to[root], from[0], bytes_of(outputs[root]), root);
  });
}

Group::Pending Group::gather(TensorList outputs, const Tensor& input, int root) {
  if (!is_on_gpu(input)) return host_->gather(outputs, input, root);
  check_rank(root);
  if (rank() == root) check_list(outputs, input);
  return run("nccl:gather", rank() == root ? outputs : TensorList(), only(input), false,
             [&](const Communicator& nccl, Targets to, Sources from) {
               nccl.send(from[0], bytes_of(input), root);
               for (int peer = 0; peer < to.size(); ++peer) nccl.receive(to[peer], bytes_of(outputs[peer]), peer);
             });
}

Group::Pending Group::scatter(const Tensor& output, TensorList inputs, int root) {
  if (!is_on_gpu(output)) return host_->scatter(output, inputs, root);
  check_rank(root);
  if (rank() == root) check_list(inputs, output);
  return run("nccl:scatter", only(output), rank() == root ? inputs : TensorList(), false,
             [&](const Communicator& nccl, Targets to, Sources from) {
               for (int peer = 0; peer < from.size(); ++peer) nccl.send(from[peer], bytes_of(inputs[peer]), peer);
               nccl.receive(to[0], bytes_of(output), root);
             });
}

Group::Pending Group::all_to_all(TensorList outputs, TensorList inputs) {
  if (inputs.size() != size() || !is_on_gpu(inputs[rank()])) return host_->all_to_all(outputs, inputs);
  check_list(inputs, inputs[rank()]);
  check_list(outputs, inputs[rank()]);
  return run("nccl:all_to_all", outputs, inputs, false, [&](const Communicator& nccl, Targets to, Sources from) {
    for (int peer = 0; peer < size(); ++peer) {
      nccl.send(from[peer], bytes_of(inputs[peer]), peer);
      nccl.receive(to[peer], bytes_of(outputs[peer]), peer);
    }
  });
}

Group::Pending Group::send(const Tensor& tensor, int destination, int tag) {
  if (!is_on_gpu(tensor)) return host_->send(tensor, destination, tag);
  const Tensor stage = Tensor::empty(tensor.sizes(), tensor.dtype());
  cuda::transfer(stage, tensor);
  return host_->send(stage, destination, tag);
}

Group::Pending Group::receive(const Tensor& tensor, std::optional<int> source, int tag) {
  if (!is_on_gpu(tensor)) return host_->receive(tensor, source, tag);
  check_elements_are_distinct(tensor);
  const Tensor stage = Tensor::empty(tensor.sizes(), tensor.dtype());
  return std::make_shared<StagedReceive>(host_->receive(stage, source, tag), stage, tensor.alias());
}

}  // namespace rushlight::distributed::nccl
