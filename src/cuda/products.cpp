#include "ops/products.h"

#include "cuda/backend.h"
#include "cuda/convert.h"
#include "cuda/cublas/gemm.h"
#include "cuda/dense.h"

namespace rushlight::cuda {
namespace {

/// The one stride that steps through these dimensions in order, if there is one.
std::optional<int64_t> common_stride(Ints sizes, Ints strides) {
  std::optional<int64_t> step;
  int64_t count = 1;
  for (int64_t dim = sizes.size() - 1; dim >= 0; count *= sizes[dim--]) {
    if (sizes[dim] == 1) continue;
    if (!step) step = strides[dim];
    if (strides[dim] != *step * count) return std::nullopt;
  }
  return step.value_or(0);
}

/// A factor as a batch of matrices, read where it lies if the library can, and otherwise from a dense copy.
class Operand {
 public:
  /// A vector gets the dimension that it lacks at `vector_gap`.
  Operand(const Tensor& tensor, int64_t vector_gap)
      : opened_(Opened::read(tensor)), dtype_(tensor.dtype()), sizes_(tensor.sizes()), strides_(opened_.strides()) {
    if (sizes_.size() > 1) return;
    sizes_.insert(vector_gap, 1);
    strides_.insert(vector_gap, 1);
  }

  Ints batch() const { return Ints(sizes_).first(sizes_.size() - 2); }
  int64_t rows() const { return sizes_[sizes_.size() - 2]; }
  int64_t columns() const { return sizes_.back(); }

  Matrices as_batch(Ints shape) {
    while (batch().size() < shape.size()) {
      sizes_.insert(0, 1);
      strides_.insert(0, 0);
    }
    for (int64_t dim = 0; dim < shape.size(); ++dim) {
      if (std::exchange(sizes_[dim], shape[dim]) == 1) strides_[dim] = 0;
    }
    const std::optional<int64_t> step = common_stride(shape, Ints(strides_).first(shape.size()));
    const Matrices found{opened_.data(), strides_[shape.size()], strides_.back(), step.value_or(0)};
    return step && is_usable(found, rows()) ? found : Matrices::dense(dense_copy(), rows(), columns());
  }

  /// With every dimension but the last as its rows.
  Matrices as_one_matrix() {
    const Ints leading = Ints(sizes_).first(sizes_.size() - 1);
    const std::optional<int64_t> step = common_stride(leading, Ints(strides_).first(leading.size()));
    const Matrices found{opened_.data(), step.value_or(0), strides_.back(), 0};
    return step && is_usable(found, product(leading)) ? found : Matrices{dense_copy(), columns(), 1, 0};
  }

 private:
  bool is_usable(const Matrices& matrices, int64_t rows) const {
    return matrices.lies_by_rows(rows, columns()) || matrices.transposed().lies_by_rows(columns(), rows);
  }

  const std::byte* dense_copy() {
    copy_ = Scratch(checked_numel({checked_numel(sizes_), itemsize(dtype_)}));
    copy_strided(sizes_, {copy_.data(), sizes_, contiguous_strides(sizes_), dtype_},
                 {opened_.data(), sizes_, strides_, dtype_});
    return copy_.data();
  }

  Opened opened_;
  DType dtype_;
  Dims sizes_;
  Dims strides_;
  Scratch copy_;
};

bool try_multiply_tensors(const Tensor& out, const Tensor& left, const Tensor& right, const Tensor& bias) {
  const DType dtype = out.dtype();
  if (left.size(-1) == 0) {
    if (bias.defined()) copy_elements(out, bias);
    if (!bias.defined()) fill_elements(out, 0);
    return true;
  }
  if (!is_floating(dtype)) return false;
  Operand a(left, 0);
  Operand b(right, 1);
  // A batch that shares the right factor is one tall product.
  const bool shares_right = product(b.batch()) == 1;
  Dims batch(b.batch());
  if (!shares_right) broadcast_with(batch, a.batch());
  const int64_t rows = shares_right ? product(a.batch()) * a.rows() : a.rows();
  const Matrices lefts = shares_right ? a.as_one_matrix() : a.as_batch(batch);
  const Matrices rights = b.as_batch(batch);
  const DenseInput offsets(bias, dtype);
  const DenseOutput result(out, dtype);
  if (!try_multiply({dtype, product(batch), rows, b.columns(), a.columns(), lefts, rights,
                     Matrices::dense(result.data(), rows, b.columns()), offsets.data()}))
    return false;
  result.finish();
  return true;
}

const KernelFamily family([] {
  implement(ops::matmul, [](const Launch& launch, const Tensor& input, const Tensor& other, Args args) {
    if (!try_multiply_tensors(launch, input, other, Tensor())) through_cpu(launch, args);
  });
  implement(ops::affine,
            [](const Launch& launch, const Tensor& input, const Tensor& weight, const Tensor& bias, Args args) {
              const Tensor flipped =
                  weight.alias({weight.size(1), weight.size(0)}, {weight.stride(1), weight.stride(0)}, weight.offset());
              if (!try_multiply_tensors(launch, input, flipped, bias)) through_cpu(launch, args);
            });
});

}  // namespace
}  // namespace rushlight::cuda
