#include "core/access.h"

namespace rushlight {

Access::Access(const Tensor& tensor, bool for_writing, bool by_host) : strides_(tensor.strides()) {
  Storage& storage = tensor.storage();
  if (storage.plain_data() == nullptr && (!by_host || storage.device().type == DeviceType::CPU)) {
    lease_ = storage.lease(for_writing);
    if (lease_ && map_onto(tensor, *lease_)) return;
    lease_.reset();
    strides_ = tensor.strides();
  }
  data_ = (by_host ? storage.data() : storage.address()) + tensor.offset() * tensor.itemsize();
}

// A plain index has three digits: the image, the channel and the position. The hidden layout swaps the last two, which
// strides can express as long as each dimension counts within one digit and no digit carries into the next.
bool Access::map_onto(const Tensor& tensor, const Storage::Lease& lease) {
  const auto [channels, positions, itemsize] = lease.layout;
  data_ = lease.buffer->plain_data();
  if (tensor.numel() == 0) return true;
  if (tensor.itemsize() != itemsize) return false;
  const int64_t image = channels * positions;
  const int64_t first_channel = tensor.offset() % image / positions;
  const int64_t first_position = tensor.offset() % positions;
  int64_t last_channel = first_channel;
  int64_t last_position = first_position;
  for (int64_t dim = 0; dim < tensor.dim(); ++dim) {
    const int64_t steps = tensor.sizes()[dim] - 1;
    const int64_t stride = tensor.strides()[dim];
    const int64_t channel_step = stride % image / positions;
    const int64_t position_step = stride % positions;
    last_channel += steps * channel_step;
    last_position += steps * position_step;
    strides_[dim] = stride / image * image + position_step * channels + channel_step;
  }
  data_ += (tensor.offset() / image * image + first_position * channels + first_channel) * itemsize;
  return last_channel < channels && last_position < positions;
}

}  // namespace rushlight
