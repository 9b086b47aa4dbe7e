#include "core/tensor.h"

#include "core/access.h"
#include "core/device_backend.h"
#include "core/spare_blocks.h"

namespace rushlight {
namespace {

using SpareImpls = SpareBlocks<sizeof(TensorImpl)>;

[[gnu::always_inline]] inline void set_geometry(TensorImpl& impl, Ints sizes, Ints strides, int64_t offset) {
  check(sizes.size() <= kMaxDims, "a tensor has at most ", kMaxDims, " dimensions, but got ", sizes.size());
  impl.sizes.extend(sizes);
  impl.strides.extend(strides);
  impl.offset = offset;
  int64_t count = 1;
  bool is_contiguous = true;
  for (int64_t dim = sizes.size() - 1; dim >= 0; --dim) {
    is_contiguous = is_contiguous && (sizes[dim] == 1 || strides[dim] == count);
    count *= sizes[dim];
  }
  impl.numel = count;
  impl.is_contiguous = is_contiguous || count == 0;
}

[[gnu::always_inline]] inline Tensor assemble(Ref<Storage> storage, Ints sizes, Ints strides, int64_t offset,
                                              DType dtype, Device device) {
  auto impl = Ref<TensorImpl>::adopt(new (SpareImpls::take()) TensorImpl);
  impl->storage = std::move(storage);
  impl->dtype = dtype;
  impl->device = device;
  set_geometry(*impl, sizes, strides, offset);
  return Tensor(std::move(impl));
}

int64_t checked_bytes(int64_t elements, DType dtype, Ints sizes) {
  int64_t bytes = 0;
  check(!__builtin_mul_overflow(elements, itemsize(dtype), &bytes), "the size in bytes of a ", dtype,
        " tensor of shape ", sizes, " overflows 64 bits");
  return bytes;
}

Tensor allocate(Ints sizes, Ints strides, int64_t elements, DType dtype, Device device,
                std::optional<Layout> layout = std::nullopt) {
  const int64_t bytes = checked_bytes(elements, dtype, sizes);
  device = device.type == DeviceType::CPU ? Device() : resolve(device);
  if (layout) layout->itemsize = itemsize(dtype);
  Ref<Storage> storage =
      device.type == DeviceType::Meta ? Storage::without_data(bytes) : Storage::allocate(bytes, layout, device);
  return assemble(std::move(storage), sizes, strides, 0, dtype, device);
}

void check_strides(Ints sizes, Ints strides) {
  checked_numel(sizes);
  check(sizes.size() == strides.size(), "the shape ", sizes, " and the strides ", strides, " differ in length");
  for (const int64_t stride : strides) check(stride >= 0, "strides cannot be negative, but got ", strides);
}

}  // namespace

void TensorImpl::destroy(TensorImpl* impl) {
  impl->~TensorImpl();
  SpareImpls::give(impl);
}

Tensor Tensor::empty(Ints sizes, DType dtype, Device device) {
  const int64_t count = checked_numel(sizes);
  return allocate(sizes, contiguous_strides(sizes), count, dtype, device);
}

Tensor Tensor::empty_strided(Ints sizes, Ints strides, DType dtype, Device device) {
  check_strides(sizes, strides);
  return allocate(sizes, strides, extent(sizes, strides), dtype, device);
}

Tensor Tensor::empty_channels_last(Ints sizes, DType dtype, Device device) {
  const int64_t count = checked_numel(sizes);
  return allocate(sizes, contiguous_strides(sizes), count, dtype, device, Layout{sizes[1], product(sizes.from(2)), 0});
}

Tensor Tensor::empty_like(const Tensor& model, DType dtype) {
  const Ints sizes = model.sizes();
  const std::optional<Layout> layout = model.storage().layout();
  if (model.is_contiguous() && !layout && model.device().type == DeviceType::CPU) {
    Ref<Storage> storage = Storage::allocate(checked_bytes(model.numel(), dtype, sizes));
    return assemble(std::move(storage), sizes, model.strides(), 0, dtype, {});
  }
  if (model.is_dense() && (!layout || model.numel() * model.itemsize() == model.storage().bytes())) {
    return allocate(sizes, model.strides(), model.numel(), dtype, model.device(), layout);
  }
  const Dims strides = dense_strides_like(sizes, model.strides());
  // A slice of channels-last data still has its channels innermost.
  if (layout && model.dim() >= 3 && model.stride(1) == layout->positions && strides == contiguous_strides(sizes)) {
    return empty_channels_last(sizes, dtype, model.device());
  }
  return allocate(sizes, strides, model.numel(), dtype, model.device());
}

Tensor Tensor::from_scalar(Scalar value, DType dtype) {
  Tensor result = allocate({}, {}, 1, dtype, {});
  value.store(result.data(), dtype);
  return result;
}

Tensor Tensor::over(Ref<Storage> storage, Ints sizes, Ints strides, int64_t offset, DType dtype, Device device) {
  check_strides(sizes, strides);
  check(offset >= 0, "the storage offset cannot be negative, but got ", offset);
  const int64_t reach = extent(sizes, strides);
  const int64_t capacity = storage->bytes() / rushlight::itemsize(dtype);
  check(reach == 0 || reach <= capacity - offset, "the shape ", sizes, " with strides ", strides, " and offset ",
        offset, " is out of bounds for a storage of ", capacity, " elements");
  return assemble(std::move(storage), sizes, strides, offset, dtype, device);
}

bool Tensor::is_contiguous(MemoryFormat format) const {
  if (format == MemoryFormat::Contiguous || format == MemoryFormat::Preserve) return is_contiguous();
  return dim() == (format == MemoryFormat::ChannelsLast ? 4 : 5) &&
         same_strides(sizes(), strides(), channels_last_strides(sizes()));
}

bool Tensor::looks_channels_last() const {
  if ((dim() != 4 && dim() != 5) || numel() == 0 || stride(1) == 0) return false;
  // Where sizes of 1 make both readings possible, the strides of those dimensions tell what the user asked for.
  if (strides() == contiguous_strides(sizes())) return false;
  int64_t inner = stride(1) * size(1);
  for (int64_t d = dim() - 1; d >= 2; --d) {
    if (stride(d) < inner) return false;
    inner = stride(d) * size(d);
  }
  return stride(0) >= inner;
}

Scalar Tensor::item() const {
  check(numel() == 1, "a tensor with ", numel(), " elements cannot be converted to a scalar");
  if (device().type != DeviceType::CUDA) return Scalar::load(Access::read(*this).data(), dtype());
  std::array<double, 2> element{};
  backend_of(device()).read(element.data(), Access::on_device(*this, false).data(), itemsize(), device());
  return Scalar::load(reinterpret_cast<const std::byte*>(element.data()), dtype());
}

Tensor Tensor::alias() const {
  Tensor result = alias(sizes(), strides(), offset());
  if (is_sparse()) {
    result.impl_->sparsity = sparsity();
    result.impl_->sparse = impl_->sparse;
  }
  return result;
}

Tensor Tensor::alias(Ints sizes, Ints strides, int64_t offset) const {
  Tensor result = assemble(impl_->storage, sizes, strides, offset, dtype(), device());
  if (impl_->own_version) result.impl_->own_version = impl_->own_version;
  return result;
}

Tensor Tensor::alias_as(DType dtype, Ints sizes, Ints strides, int64_t offset) const {
  Tensor result = over(impl_->storage, sizes, strides, offset, dtype, device());
  result.impl_->own_version = impl_->own_version;
  return result;
}

Tensor Tensor::stand_in() const {
  static Storage* const absent = Storage::without_data(0).leak();
  Tensor result = assemble(Ref<Storage>::share(absent), sizes(), strides(), offset(), dtype(), device());
  result.impl_->sparsity = sparsity();
  return result;
}

void Tensor::take_data_of(const Tensor& other) const {
  if (is(other)) return;
  impl_->storage = other.impl_->storage;
  impl_->own_version = other.impl_->own_version;
  impl_->sparsity = other.sparsity();
  impl_->sparse = other.impl_->sparse;
  impl_->dtype = other.dtype();
  impl_->device = other.device();
  impl_->sizes.clear();
  impl_->strides.clear();
  set_geometry(*impl_, other.sizes(), other.strides(), other.offset());
}

}  // namespace rushlight
