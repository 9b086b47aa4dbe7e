#pragma once

#include <functional>
#include <map>

#include "rushlight/call.h"
#include "rushlight/indexing.h"

struct rl_tensor;

namespace rushlight::v1 {

/// A handle to a tensor. Copies are the same tensor, and `const` protects the handle, not the elements.
class Tensor {
 public:
  /// An undefined tensor, which stands for Python's None.
  Tensor() noexcept : handle_(nullptr) {}
  Tensor(const Tensor& other) noexcept;
  Tensor(Tensor&& other) noexcept : handle_(other.release()) {}
  ~Tensor();

  /// Makes this variable name another tensor.
  Tensor& operator=(Tensor other) & noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  /// Writes the elements of a temporary, so that `x[0] = y` changes `x`. It throws if the temporary is a copy that
  /// nothing else can see, as `x.index({mask})` is.
  Tensor& operator=(Operand source) && {
    expect_shared();
    copy_(source);
    return *this;
  }

  // The C API's `rl_tensor*` is the same handle.

  /// Takes over the caller's reference.
  static Tensor adopt(rl_tensor* handle) {
    Tensor tensor;
    tensor.handle_ = handle;
    return tensor;
  }
  /// Gives the reference to the caller.
  rl_tensor* release() { return std::exchange(handle_, nullptr); }
  rl_tensor* handle() const { return handle_; }

  bool defined() const { return handle_ != nullptr; }
  bool is_same(const Tensor& other) const { return handle_ == other.handle_; }

  DType dtype() const;
  Device device() const;
  /// The dtype and the device.
  TensorOptions options() const { return TensorOptions(dtype()).device(device()); }
  int64_t dim() const;
  int64_t numel() const;
  std::vector<int64_t> sizes() const;
  /// In elements.
  std::vector<int64_t> strides() const;
  /// `dim` may count from the end.
  int64_t size(int64_t dim) const;
  int64_t stride(int64_t dim) const;
  int64_t element_size() const;
  bool is_contiguous(MemoryFormat format = MemoryFormat::Contiguous) const;
  bool is_floating_point() const;

  /// The value of a tensor with one element.
  Scalar item() const;
  template <detail::Number T>
  T item() const {
    return item().to<T>();
  }
  /// The elements in row-major order, converted to `T`, from any device.
  template <detail::Number T>
  std::vector<T> to_vector() const {
    const Tensor plain = detach().to(Device(), dtype_of<T>).contiguous();
    const T* first = plain.const_data_ptr<T>();
    return std::vector<T>(first, first + numel());
  }
  /// The first element, on the tensor's device, with the others where `strides()` says. Autograd does not see writes
  /// through it. The typed forms throw unless `T` is the dtype's.
  void* data_ptr() const;
  template <detail::Number T>
  T* data_ptr() const {
    expect(dtype_of<T>);
    return static_cast<T*>(data_ptr());
  }
  /// As `data_ptr`, but the library need not expect writes.
  const void* const_data_ptr() const;
  template <detail::Number T>
  const T* const_data_ptr() const {
    expect(dtype_of<T>);
    return static_cast<const T*>(const_data_ptr());
  }

  Tensor operator[](detail::Integer auto position) const { return index({position}); }
  /// Python's `x[key]`. It is a view unless the key has a tensor.
  Tensor index(std::initializer_list<indexing::Index> key) const;
  /// Python's `x[key] = value`.
  Tensor index_put_(std::initializer_list<indexing::Index> key, const Tensor& value) const;
  Tensor index_put_(std::initializer_list<indexing::Index> key, Scalar value) const;

  bool requires_grad() const;
  Tensor requires_grad_(bool requires_grad = true) const;
  bool is_leaf() const;
  /// Undefined until a backward pass has reached this tensor.
  Tensor grad() const;
  void set_grad(const Tensor& grad) const;
  /// Has backward passes fill this tensor's `grad`, although it is not a leaf.
  void retain_grad() const;
  /// Adds to the `grad` of every leaf that this was computed from. `gradient` may be left out for one element.
  void backward(const Tensor& gradient = {}, std::optional<bool> retain_graph = {}, bool create_graph = false) const;

#include "rushlight/generated/methods.h"

  Tensor nonzero() const { return argwhere(); }

 private:
  void expect(DType dtype) const;
  void expect_shared() const;

  rl_tensor* handle_;
};

/// As Python prints it.
std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

/// Tensors by name: a model's weights, an optimizer's state, or the contents of a file.
using StateDict = std::map<std::string, Tensor>;

/// A number, or braced lists of numbers to any depth.
class Literal {
 public:
  Literal(detail::Number auto number) : numbers_{number} {}
  Literal(std::initializer_list<Literal> rows);

 private:
  friend Tensor tensor(const Literal& values, TensorOptions options);

  std::vector<int64_t> sizes_;
  std::vector<Scalar> numbers_;
};

/// `tensor({{1, 2}, {3, 4}})`. As in Python, integers give int64 and any float gives float32, unless `options` says.
Tensor tensor(const Literal& values, TensorOptions options = {});

struct BlobOptions {
  /// In elements. Without them, the order is row-major.
  Ints strides = std::nullopt;
  Device device = {};
  /// Operators then refuse to write to it.
  bool read_only = false;
  /// Runs, on any thread, when the last tensor on this memory ends. Without it, the memory must outlive them all.
  std::function<void()> release = {};
};

/// A tensor on memory that belongs to the caller. Nothing is copied.
Tensor from_blob(void* data, const Ints& sizes, DType dtype, BlobOptions options = {});
template <class T>
  requires detail::Number<std::remove_const_t<T>>
Tensor from_blob(T* data, const Ints& sizes, BlobOptions options = {}) {
  using Element = std::remove_const_t<T>;
  options.read_only = options.read_only || std::is_const_v<T>;
  return from_blob(const_cast<Element*>(data), sizes, dtype_of<Element>, std::move(options));
}

/// A copy of the values, with the dtype of `T` unless `options` says.
template <detail::Number T>
Tensor tensor(const std::vector<T>& values, TensorOptions options = {}) {
  return from_blob(values.data(), values.size())
      .to(options.device(), options.dtype(), /*non_blocking=*/false, /*copy=*/true)
      .requires_grad_(options.requires_grad());
}

}  // namespace rushlight::v1
