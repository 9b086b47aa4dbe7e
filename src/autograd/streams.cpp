#include "autograd/streams.h"

#include <algorithm>

#include "core/device_backend.h"

namespace rushlight::autograd {

void InLane::enter(const Lane& lane) {
  DeviceBackend& backend = backend_of(lane.device);
  void* const stream = backend.current_stream(lane.device);
  if (stream != lane.stream) {
    // Kernels that are put off would run on whichever stream is current by then.
    pay_backlog();
    backlog_ = std::exchange(modes.backlog, nullptr);
  }
  outer_device_ = backend.select(lane.device);
  outer_ = {lane.device, stream};
  backend.set_current_stream(lane.device, lane.stream);
}

void InLane::leave(const Lane& outer) const {
  DeviceBackend& backend = backend_of(outer.device);
  backend.set_current_stream(outer.device, outer.stream);
  backend.select(outer_device_);
  if (backlog_ != nullptr) modes.backlog = backlog_;
}

void Relay::pass_on_gpu(const Tensor& grad, std::optional<Lane>& lane) {
  DeviceBackend& backend = backend_of(grad.device());
  const Lane source{grad.device(), backend.current_stream(grad.device())};
  if (!lane) lane = source;
  if (std::ranges::find(used_, *lane) == used_.end()) used_.push_back(*lane);
  if (lane->device != source.device || lane->stream == source.stream) return;
  pay_backlog();
  backend.order_streams(source.device, lane->stream, source.stream);
  backend.record_use(grad.storage(), lane->stream);
}

void Relay::finish() const {
  for (const auto& [device, stream] : used_) {
    DeviceBackend& backend = backend_of(device);
    backend.order_streams(device, backend.current_stream(device), stream);
  }
}

}  // namespace rushlight::autograd
