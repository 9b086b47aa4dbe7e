#pragma once

#include <memory>

#include "core/device.h"
#include "core/dtype.h"
#include "core/scalar.h"
#include "core/shape.h"
#include "core/storage.h"

namespace rushlight {

/// Something that a later layer attaches to a tensor, and that ends with it.
class Attachment {
 public:
  Attachment() = default;
  Attachment(const Attachment&) = delete;
  Attachment& operator=(const Attachment&) = delete;
  virtual ~Attachment() = default;
};

/// The version of a tensor that does not share its storage's: `.data` and its views.
struct VersionCounter : RefCounted {
  std::atomic<uint32_t> value{0};
};

/// A sparse tensor has sizes and a storage without data. Its elements are in `TensorImpl::sparse`.
enum class Sparsity : uint8_t { Dense, Coo, Csr };

struct TensorImpl : RefCounted {
  static void destroy(TensorImpl* impl);

  DType dtype = DType::Float32;
  Device device;
  bool is_contiguous = true;
  Sparsity sparsity = Sparsity::Dense;
  Ref<Storage> storage;
  Dims sizes;
  Dims strides;  ///< in elements, never negative, and blind to the storage's hidden layout
  int64_t offset = 0;
  int64_t numel = 0;
  Ref<VersionCounter> own_version;
  std::shared_ptr<Attachment> sparse;

  // Maintained by dispatch/history.cpp.
  Ref<TensorImpl> base;       ///< of a view: the tensor at the root of its chain of views
  bool follows_base = false;  ///< false for a view that was made without gradients
  bool requires_grad = false;
  bool is_weight = false;  ///< a parameter or buffer, from which a compiler may derive constants
  uint32_t epoch = 0;      ///< counts changes of history; a view holds the count at which it last saw its base
  std::unique_ptr<Attachment> autograd;

  // Maintained by the bindings.
  void* host_object = nullptr;
  std::unique_ptr<Attachment> host_state;
};

/// A handle to a tensor. Copies are the same tensor, and `const` protects the handle, not the elements.
class Tensor {
 public:
  Tensor() = default;
  explicit Tensor(Ref<TensorImpl> impl) : impl_(std::move(impl)) {}

  static Tensor empty(Ints sizes, DType dtype, Device device = {});
  static Tensor empty_strided(Ints sizes, Ints strides, DType dtype, Device device = {});
  /// Contiguous to its users, and channels-last in memory. `sizes` starts with the batch and the channels.
  static Tensor empty_channels_last(Ints sizes, DType dtype, Device device = {});
  /// Keeps the order of `model`'s strides, and its hidden layout.
  static Tensor empty_like(const Tensor& model, DType dtype);
  static Tensor empty_like(const Tensor& model) { return empty_like(model, model.dtype()); }
  /// A 0-d CPU tensor.
  static Tensor from_scalar(Scalar value, DType dtype);
  /// Raises unless every element lies within the storage.
  static Tensor over(Ref<Storage> storage, Ints sizes, Ints strides, int64_t offset, DType dtype, Device device = {});

  bool defined() const { return static_cast<bool>(impl_); }
  bool is(const Tensor& other) const { return impl_ == other.impl_; }
  TensorImpl* impl() const { return impl_.get(); }

  DType dtype() const { return impl_->dtype; }
  Device device() const { return impl_->device; }
  int64_t itemsize() const { return rushlight::itemsize(dtype()); }
  int64_t dim() const { return impl_->sizes.size(); }
  int64_t numel() const { return impl_->numel; }
  Ints sizes() const { return impl_->sizes; }
  Ints strides() const { return impl_->strides; }
  /// `dim` may count from the end. A 0-d tensor answers as if it had one element along dimension 0.
  int64_t size(int64_t dim) const { return at_dim(sizes(), dim); }
  int64_t stride(int64_t dim) const { return at_dim(strides(), dim); }
  int64_t offset() const { return impl_->offset; }
  Storage& storage() const { return *impl_->storage; }

  Sparsity sparsity() const { return impl_->sparsity; }
  bool is_sparse() const { return sparsity() != Sparsity::Dense; }

  bool is_contiguous() const { return impl_->is_contiguous; }
  bool is_contiguous(MemoryFormat format) const;
  bool is_dense() const { return is_contiguous() || rushlight::is_dense(sizes(), strides()); }
  /// Whether the strides that the user sees put the channels innermost, so that results should too.
  bool looks_channels_last() const;

  bool requires_grad() const { return impl_->requires_grad || (impl_->follows_base && impl_->base->requires_grad); }
  uint32_t version() const { return version_counter().load(std::memory_order_relaxed); }
  void bump_version() const { version_counter().store(version() + 1, std::memory_order_relaxed); }

  /// The first element, with the others where `strides()` says. This converts a hidden layout; kernels that can
  /// work in any order use `Access` instead.
  template <class T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(storage().data() + offset() * itemsize());
  }
  /// The value of a tensor with one element.
  Scalar item() const;

  // These share the storage and the version, and have no history.
  Tensor alias() const;
  /// The caller guarantees that the geometry stays within the storage.
  Tensor alias(Ints sizes, Ints strides, int64_t offset) const;

  /// The same memory as elements of `dtype`, in which the geometry counts. Raises if it leaves the storage.
  Tensor alias_as(DType dtype, Ints sizes, Ints strides, int64_t offset) const;

  /// The same shape, strides, dtype, device and sparsity, with no data.
  Tensor stand_in() const;

  /// Makes this very tensor describe `other`'s memory. History is the caller's concern.
  void take_data_of(const Tensor& other) const;

 private:
  static int64_t at_dim(Ints values, int64_t dim) {
    const int64_t wrapped = wrap_dim(dim, values.size());
    return values.empty() ? 1 : values[wrapped];
  }
  std::atomic<uint32_t>& version_counter() const {
    return impl_->own_version ? impl_->own_version->value : storage().version;
  }

  Ref<TensorImpl> impl_;
};

using Tensors = SmallVector<Tensor, 3>;
using TensorList = List<Tensor>;

}  // namespace rushlight
