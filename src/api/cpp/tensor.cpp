// The members of Tensor that are no operators, and the functions that make one from the user's values.
#include <algorithm>
#include <ostream>

#include "api/cpp/bridge.h"
#include "core/device_backend.h"
#include "dispatch/sparse.h"
#include "io/printing.h"
#include "ops/subscript.h"

namespace rushlight::api {
namespace {

/// `read(tensor)`, as the public member `name`.
template <class Read>
auto member(const char* name, const v1::Tensor& tensor, const Read& read) {
  return guarded(name, [&] { return read(required(tensor)); });
}

/// `input` must outlive the result.
ops::Subscript subscript(const Tensor& input, std::initializer_list<v1::indexing::Index> key) {
  check_is_strided(input, "indexing");
  ops::Subscript built(input);
  for (const v1::indexing::Index& index : key) {
    if (const auto* position = std::get_if<int64_t>(&index.value())) {
      built.add_integer(*position);
    } else if (const auto* slice = std::get_if<v1::indexing::Slice>(&index.value())) {
      check<ErrorKind::Value>(slice->step > 0, "a slice's step must be greater than zero, but got ", slice->step);
      built.add_slice(slice->start.value_or(0), slice->stop.value_or(INT64_MAX), slice->step);
    } else if (const auto* tensor = std::get_if<const v1::Tensor*>(&index.value())) {
      built.add_tensor(required(**tensor));
    } else if (std::holds_alternative<v1::indexing::EllipsisType>(index.value())) {
      built.add_ellipsis();
    } else {
      built.add_new_axis();
    }
  }
  return built;
}

/// Whether anything but the caller's handle, and this reference, can see the elements.
bool is_shared(const Tensor& tensor) {
  const TensorImpl& impl = *tensor.impl();
  if (tensor.is_sparse() || impl.use_count() > 2 || (impl.base && impl.base->use_count() > 1)) return true;
  return tensor.storage().is_exposed() || tensor.storage().holders() > (impl.base ? 2 : 1);
}

std::byte* first_element(const Tensor& tensor, bool may_be_written) {
  check_is_strided(tensor, "a pointer");
  check(tensor.device().type != DeviceType::Meta, "a meta tensor has no data");
  return (may_be_written ? tensor.storage().expose() : tensor.storage().address()) +
         tensor.offset() * tensor.itemsize();
}

Tensor over_blob(void* data, Ints sizes, DType dtype, v1::BlobOptions& options) {
  using Release = std::function<void()>;
  checked_numel(sizes);
  const bool is_strided = options.strides.kind() != v1::Ints::Kind::None;
  const Dims strides = is_strided ? Dims(inward(options.strides.values())) : contiguous_strides(sizes);
  check<ErrorKind::Value>(
      strides.size() == sizes.size() && std::ranges::all_of(strides, [](int64_t s) { return s >= 0; }), "the shape ",
      sizes, " needs as many strides, none negative, but got ", Ints(strides));
  int64_t bytes = 0;
  check(!__builtin_mul_overflow(extent(sizes, strides), itemsize(dtype), &bytes), "the shape ", sizes, " is too large");
  check<ErrorKind::Value>(data != nullptr || bytes == 0, "the pointer is null");
  check<ErrorKind::Value>(reinterpret_cast<uintptr_t>(data) % itemsize(real_dtype(dtype)) == 0,
                          "the pointer is not aligned for ", dtype);
  const Device device = resolve(inward(options.device));
  check<ErrorKind::Value>(device.type != DeviceType::Meta, "memory cannot be on the meta device");

  // An empty tensor needs an address too.
  alignas(Bits128) static std::byte nothing;
  Ref<Storage> storage = Storage::borrow(
      data != nullptr ? data : &nothing, bytes, new Release(std::move(options.release)),
      [](void* owner) {
        const std::unique_ptr<Release> release(static_cast<Release*>(owner));
        if (*release) (*release)();
      },
      device);
  if (options.read_only) storage->forbid_writes();
  return Tensor::over(std::move(storage), sizes, strides, 0, dtype, device);
}

Tensor from_numbers(Ints sizes, const std::vector<v1::Scalar>& numbers, std::optional<v1::DType> wanted) {
  DType dtype = numbers.empty() ? default_dtype() : inward(numbers[0]).natural_dtype();
  if (wanted) {
    dtype = inward(*wanted);
  } else {
    for (const v1::Scalar& number : numbers) dtype = promote_types(dtype, inward(number).natural_dtype());
  }
  Tensor result = Tensor::empty(sizes, dtype);
  for (int64_t i = 0; i < result.numel(); ++i) {
    const Scalar number = inward(numbers[i]);
    // As in Python, a number that is too large for a float becomes infinite.
    if (!is_inexact(dtype) || number.is_complex()) number.check_fits(dtype);
    number.store(result.data() + i * result.itemsize(), dtype);
  }
  return result;
}

}  // namespace
}  // namespace rushlight::api

namespace rushlight::v1 {

using api::guarded;
using api::inward;
using api::member;
using api::outward;
using Inner = rushlight::Tensor;

Tensor::Tensor(const Tensor& other) noexcept : handle_(api::to_handle(inward(other))) {}

Tensor::~Tensor() { api::release_handle(handle_); }

DType Tensor::dtype() const { return outward(member("dtype", *this, std::mem_fn(&Inner::dtype))); }
Device Tensor::device() const { return outward(member("device", *this, std::mem_fn(&Inner::device))); }
int64_t Tensor::dim() const { return member("dim", *this, std::mem_fn(&Inner::dim)); }
int64_t Tensor::numel() const { return member("numel", *this, std::mem_fn(&Inner::numel)); }
int64_t Tensor::element_size() const { return member("element_size", *this, std::mem_fn(&Inner::itemsize)); }
bool Tensor::is_floating_point() const { return is_floating(inward(dtype())); }
std::vector<int64_t> Tensor::sizes() const { return outward(member("sizes", *this, std::mem_fn(&Inner::sizes))); }

std::vector<int64_t> Tensor::strides() const {
  return member("strides", *this, [](const Inner& self) {
    check_is_strided(self, "strides");
    return outward(self.strides());
  });
}

int64_t Tensor::size(int64_t dim) const {
  return member("size", *this, [&](const Inner& self) {
    check<rushlight::ErrorKind::Index>(self.dim() > 0, "the tensor has no dimensions, but got ", dim);
    return self.size(dim);
  });
}

int64_t Tensor::stride(int64_t dim) const {
  size(dim);
  return strides()[dim < 0 ? dim + this->dim() : dim];
}

bool Tensor::is_contiguous(MemoryFormat format) const {
  return member("is_contiguous", *this,
                [&](const Inner& self) { return !self.is_sparse() && self.is_contiguous(inward(format)); });
}

Scalar Tensor::item() const {
  const Tensor dense = member("item", *this, std::mem_fn(&Inner::is_sparse)) ? to_dense() : *this;
  return outward(member("item", dense, std::mem_fn(&Inner::item)));
}

void* Tensor::data_ptr() const {
  return member("data_ptr", *this, [](const Inner& self) { return api::first_element(self, true); });
}

const void* Tensor::const_data_ptr() const {
  return member("const_data_ptr", *this, [](const Inner& self) { return api::first_element(self, false); });
}

void Tensor::expect(DType dtype) const {
  member("data_ptr", *this, [&](const Inner& self) {
    check<rushlight::ErrorKind::Type>(self.dtype() == inward(dtype), "the tensor is ", self.dtype(),
                                      ", but the pointer is to ", inward(dtype));
  });
}

void Tensor::expect_shared() const {
  member("operator=", *this, [](const Inner& self) {
    check(api::is_shared(self),
          "the left side is a temporary copy, so the write would be lost. For a key with a tensor, use index_put_.");
  });
}

Tensor Tensor::index(std::initializer_list<indexing::Index> key) const {
  return outward(member("index", *this, [&](const Inner& self) { return api::subscript(self, key).read(); }));
}

Tensor Tensor::index_put_(std::initializer_list<indexing::Index> key, const Tensor& value) const {
  member("index_put_", *this, [&](const Inner& self) { api::subscript(self, key).write(api::required(value)); });
  return *this;
}

Tensor Tensor::index_put_(std::initializer_list<indexing::Index> key, Scalar value) const {
  member("index_put_", *this, [&](const Inner& self) { api::subscript(self, key).write(inward(value)); });
  return *this;
}

std::string to_string(const Tensor& tensor) {
  if (!tensor.defined()) return "None";
  return member("to_string", tensor, [](const Inner& self) { return io::format_tensor(self); });
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) { return stream << to_string(tensor); }

Literal::Literal(std::initializer_list<Literal> rows) : sizes_{std::ssize(rows)} {
  if (rows.size() == 0) return;
  const std::vector<int64_t>& shape = rows.begin()->sizes_;
  sizes_.insert(sizes_.end(), shape.begin(), shape.end());
  for (const Literal& row : rows) {
    if (row.sizes_ != shape) {
      throw Error(text("tensor: the rows have the different shapes ", inward(shape), " and ", inward(row.sizes_)),
                  ErrorKind::Value);
    }
    numbers_.insert(numbers_.end(), row.numbers_.begin(), row.numbers_.end());
  }
}

Tensor tensor(const Literal& values, TensorOptions options) {
  const Inner made =
      guarded("tensor", [&] { return api::from_numbers(inward(values.sizes_), values.numbers_, options.dtype()); });
  return outward(made).to(options.device()).requires_grad_(options.requires_grad());
}

Tensor from_blob(void* data, const Ints& sizes, DType dtype, BlobOptions options) {
  return guarded("from_blob",
                 [&] { return outward(api::over_blob(data, inward(sizes.values()), inward(dtype), options)); });
}

}  // namespace rushlight::v1
