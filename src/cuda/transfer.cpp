#include "cuda/transfer.h"

#include "core/access.h"
#include "cuda/backend.h"
#include "cuda/convert.h"
#include "cuda/runtime/graph.h"
#include "cuda/runtime/pinned.h"
#include "ops/copy.h"

namespace rushlight::cuda {
namespace {

bool is_on_host(const Tensor& tensor) { return tensor.device().type == DeviceType::CPU; }

Dims strides_in_memory(const Tensor& tensor) { return Access::on_device(tensor, false).strides(); }

bool fills_a_block(const Tensor& tensor) { return is_dense(tensor.sizes(), strides_in_memory(tensor)); }

/// A plain tensor on `device` whose bytes lie as the model's do, which must fill a block.
Tensor twin_on(Device device, const Tensor& model) {
  return Tensor::empty_strided(model.sizes(), strides_in_memory(model), model.dtype(), device);
}

void copy_within_device(const Tensor& to, const Tensor& from) {
  if (is_on_host(to)) {
    kernel_of(ops::copy, DeviceType::CPU)({ops::copy, {&to, 1}}, {to, from, false});
  } else {
    const DeviceScope scope(to.device().index);
    copy_elements(to, from);
  }
}

/// For tensors whose bytes lie alike.
void copy_bytes(const Tensor& to, const Tensor& from, Transfer kind) {
  const Access source = Access::on_device(from, false);
  const Access target = Access::on_device(to, true);
  const int64_t bytes = to.numel() * to.itemsize();
  const DeviceScope scope((is_on_host(to) ? from : to).device().index);
  if (is_on_host(to)) {
    copy_to_host(target.data(), source.data(), bytes, kind);
  } else if (is_on_host(from)) {
    copy_to_device(target.data(), source.data(), bytes, kind);
  } else {
    copy_between_devices(target.data(), to.device().index, source.data(), from.device().index, bytes);
  }
}

void assign(const Tensor& out, const Value& source, bool non_blocking) {
  if (!source.is_tensor()) {
    fill_elements(out, source.scalar());
    return;
  }
  const Tensor& from = source.tensor();
  check<ErrorKind::NotImplemented>(from.device().type != DeviceType::Meta, "a tensor on meta has no data to copy");
  if (out.device() == from.device()) {
    copy_elements(out, from);
    return;
  }
  if (is_on_host(from) && from.dim() > 0 && Graph::being_captured()) {
    check(non_blocking && is_pinned(from.storage().plain_data()) && from.is_dense(),
          "a CUDA graph can only capture a copy from the CPU if that is non_blocking, from dense pinned memory");
  }
  transfer(out, from, non_blocking ? Transfer::Overlapped : Transfer::Blocking);
}

const KernelFamily family([] {
  implement(ops::copy, [](const Tensor& out, const Tensor& /*input*/, const Value& source, bool non_blocking) {
    assign(out, source, non_blocking);
  });
  implement(ops::to_copy, [](const Tensor& out, Args args) { assign(out, args[0], args[4].as<bool>()); });
});

}  // namespace

void transfer(const Tensor& to, const Tensor& from, Transfer kind) {
  if (to.numel() == 0) return;
  // Waiting gives up the host's lock, which must not happen while a hidden layout is locked for writing.
  const bool takes_bytes = fills_a_block(to) && !(is_on_host(to) && to.storage().layout());
  if (takes_bytes && to.dtype() == from.dtype() && to.sizes() == from.sizes() &&
      same_strides(to.sizes(), strides_in_memory(to), strides_in_memory(from))) {
    copy_bytes(to, from, kind);
  } else if (takes_bytes && is_on_host(to)) {
    const Tensor arranged = twin_on(from.device(), to);
    copy_within_device(arranged, from);
    copy_bytes(to, arranged, kind);
  } else {
    Tensor packed = from;
    if (!fills_a_block(from)) {
      packed = Tensor::empty(from.sizes(), from.dtype(), from.device());
      copy_within_device(packed, from);
    }
    const Tensor arrived = twin_on(to.device(), packed);
    copy_bytes(arrived, packed, kind);
    copy_within_device(to, arrived);
  }
}

Tensor snapshot_on_device(const Tensor& tensor) {
  Tensor copy = Tensor::empty(tensor.sizes(), tensor.dtype(), gpu(current_device()));
  transfer(copy, tensor);
  return copy;
}

}  // namespace rushlight::cuda
