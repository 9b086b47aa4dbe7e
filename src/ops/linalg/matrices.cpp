#include "ops/linalg/matrices.h"

#include <algorithm>

#include "ops/copy.h"

namespace rushlight::ops {

void check_matrices(const Tensor& tensor, const char* name) {
  check(tensor.dim() >= 2, name, " must have at least 2 dimensions, but has the shape ", tensor.sizes());
}

void check_square(const Tensor& tensor, const char* name) {
  check_matrices(tensor, name);
  check(tensor.size(-2) == tensor.size(-1), name, " must be batches of square matrices, but they are ", tensor.size(-2),
        " by ", tensor.size(-1), " matrices");
}

void check_lapack_dtype(const Tensor& tensor, const char* name) {
  const DType dtype = tensor.dtype();
  check(category(dtype) >= Category::Floating, "expected a floating-point or complex tensor as ", name, ", but got ",
        dtype);
  const int64_t parts = is_floating(dtype) ? 1 : 2;
  check<ErrorKind::NotImplemented>(itemsize(dtype) >= 4 * parts, "low precision dtypes are not supported, and ", name,
                                   " is ", dtype, ". Convert it to single or double precision.");
}

void check_same_dtype(const Tensor& a, const char* a_name, const Tensor& b, const char* b_name) {
  check(a.dtype() == b.dtype(), "expected ", a_name, " and ", b_name, " to have the same dtype, but got ", a.dtype(),
        " and ", b.dtype());
}

Dims common_batch(const Tensor& a, const Tensor& b) {
  Dims batch(batch_of(a));
  broadcast_with(batch, batch_of(b));
  return batch;
}

Dims with_batch(Ints batch, Ints last) {
  Dims sizes(batch);
  sizes.extend(last);
  return sizes;
}

Dims column_major_strides(Ints sizes) {
  const int64_t rank = sizes.size();
  Dims strides = contiguous_strides(with_batch(sizes.first(rank - 2), {sizes[rank - 1], sizes[rank - 2]}));
  std::swap(strides[rank - 1], strides[rank - 2]);
  return strides;
}

Tensor empty_matrices(Ints batch, int64_t rows, int64_t columns, DType dtype, Device device) {
  const Dims sizes = with_batch(batch, {rows, columns});
  return Tensor::empty_strided(sizes, column_major_strides(sizes), dtype, device);
}

Tensor empty_matrices_like(const Tensor& model) {
  return empty_matrices(batch_of(model), model.size(-2), model.size(-1), model.dtype(), model.device());
}

std::optional<Failure> first_failure(const Tensor& info) {
  if (info.device().type == DeviceType::Meta || info.numel() == 0) return std::nullopt;
  const Tensor codes = contiguous(to(info, Device()));
  const auto* begin = codes.data<int32_t>();
  const auto* end = begin + codes.numel();
  const auto* found = std::find_if(begin, end, [](int32_t code) { return code != 0; });
  if (found == end) return std::nullopt;
  return Failure{info.dim() > 0 ? text("(Batch element ", found - begin, "): ") : "", *found};
}

}  // namespace rushlight::ops
