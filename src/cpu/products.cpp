#include "ops/products.h"

#include <algorithm>

#include "core/threads.h"
#include "cpu/backend.h"
#include "cpu/dense.h"
#include "cpu/engine.h"
#include "cpu/gemm/gemm.h"
#include "cpu/onednn/onednn.h"

namespace rushlight::cpu {
namespace {

/// A factor as a batch of matrices, read where it lies if it has the compute type.
template <class T>
class Factor {
 public:
  explicit Factor(const Tensor& tensor) : sizes_(tensor.sizes()) {
    if (tensor.dtype() != dtype_of<T>) {
      data_ = converted_.emplace(tensor, dtype_of<T>).template data<T>();
      strides_ = contiguous_strides(sizes_);
    } else {
      data_ = access_.emplace(Access::read(tensor)).template data<T>();
      strides_ = access_->strides();
    }
  }

  /// Gives a vector the dimension that it lacks, at `position`.
  void make_matrix(int64_t position) {
    if (sizes_.size() > 1) return;
    sizes_.insert(position, 1);
    strides_.insert(position, 1);
  }
  void transpose() {
    std::swap(sizes_[sizes_.size() - 2], sizes_.back());
    std::swap(strides_[strides_.size() - 2], strides_.back());
  }
  /// Takes batch dimensions into the rows, for as long as the rows stay evenly spaced.
  void merge_batch_into_rows() {
    for (int64_t row = sizes_.size() - 2; row > 0; --row) {
      if (sizes_[row] == 1) strides_[row] = strides_[row - 1];
      if (sizes_[row - 1] != 1 && strides_[row - 1] != sizes_[row] * strides_[row]) return;
      sizes_[row] *= sizes_[row - 1];
      sizes_.erase(row - 1);
      strides_.erase(row - 1);
    }
  }

  Ints batch() const { return Ints(sizes_).first(sizes_.size() - 2); }
  int64_t rows() const { return sizes_[sizes_.size() - 2]; }
  int64_t columns() const { return sizes_.back(); }

  /// The matrix at a row-major `index` into `shape`, to which the batch broadcasts.
  Matrix<T> at(Ints shape, int64_t index) const {
    const T* first = data_;
    for (int64_t dim = sizes_.size() - 3, own = shape.size() - 1; dim >= 0; index /= shape[own], --dim, --own) {
      if (sizes_[dim] != 1) first += index % shape[own] * strides_[dim];
    }
    return {first, strides_[strides_.size() - 2], strides_.back()};
  }

 private:
  Dims sizes_;
  Dims strides_;
  const T* data_;
  std::optional<Access> access_;
  std::optional<DenseInput> converted_;
};

template <class T>
void multiply_with_best_engine(const Product<T>& product) {
  if constexpr (std::is_same_v<T, float> && onednn::kIsBuilt) {
    // Below this size, entering the library costs more than the product.
    constexpr int64_t kSmallestSide = 16;
    const Engine engine = forced_engine;
    const bool is_large = std::min({product.m, product.n, product.k}) >= kSmallestSide;
    const bool prefers_library =
        engine == Engine::OneDnn || (engine == Engine::Automatic && is_large && onednn::is_preferred());
    if (prefers_library && onednn::try_multiply(product)) return;
  }
  multiply(product);
}

template <class T>
void multiply_batches(const Tensor& out, Factor<T>& a, const Factor<T>& b, const Tensor& bias) {
  if (b.batch().empty()) a.merge_batch_into_rows();
  Dims batch(a.batch());
  broadcast_with(batch, b.batch());
  const DenseInput offsets(bias, dtype_of<T>);
  const DenseOutput result(out, dtype_of<T>);
  const int64_t count = product(batch);
  const int64_t size = a.rows() * b.columns();
  // With few products, each is split among the threads instead.
  const bool splits_batch =
      count > 1 && (count % available_threads() == 0 || count >= 4 * int64_t{available_threads()});
  parallel_for(count, splits_batch ? grain_for(size * std::min(a.columns(), kGrain) / 4) : count,
               [&](int64_t begin, int64_t end) {
                 for (int64_t i = begin; i < end; ++i) {
                   multiply_with_best_engine<T>({a.rows(), b.columns(), a.columns(), a.at(batch, i), b.at(batch, i),
                                                 result.data<T>() + i * size, b.columns(), offsets.data<T>()});
                 }
               });
  result.finish();
}

void multiply_tensors(const Tensor& out, const Tensor& left, const Tensor& right, const Tensor& bias,
                      bool transposes_right) {
  visit_compute(out.dtype(), [&]<class T>() {
    Factor<T> a(left);
    Factor<T> b(right);
    a.make_matrix(0);
    b.make_matrix(1);
    if (transposes_right) b.transpose();
    multiply_batches(out, a, b, bias);
  });
}

const KernelFamily family([] {
  implement(ops::matmul, [](const Tensor& out, const Tensor& input, const Tensor& other) {
    multiply_tensors(out, input, other, {}, false);
  });
  implement(ops::affine, [](const Tensor& out, const Tensor& input, const Tensor& weight, const Tensor& bias) {
    multiply_tensors(out, input, weight, bias, true);
  });
});

}  // namespace
}  // namespace rushlight::cpu
