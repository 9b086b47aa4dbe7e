#include "ops/products.h"

#include <algorithm>

#include "core/threads.h"
#include "cpu/backend.h"
#include "cpu/dense.h"
#include "cpu/engine.h"
#include "cpu/fused_operands.h"
#include "cpu/gemm/packed.h"
#include "cpu/gemm/thin.h"
#include "cpu/onednn/onednn.h"

namespace rushlight::cpu {
namespace {

/// A factor as a batch of matrices, read where it lies if it has the type `T` and need not be dense.
template <class T>
class Factor {
 public:
  Factor(const Tensor& tensor, bool is_dense) : sizes_(tensor.sizes()) {
    if (is_dense || tensor.dtype() != dtype_of<T>) {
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

/// The arguments of `matmul` or `affine`.
struct Operands {
  const Tensor& left;
  const Tensor& right;
  const Tensor& bias;
  bool transposes_right;

  int64_t depth() const { return left.size(-1); }
  int64_t columns() const { return right.dim() == 1 ? 1 : right.size(transposes_right ? -2 : -1); }
  bool shares_right() const { return right.dim() <= 2; }
  /// Of each product, once a batch that shares the right factor is taken as one.
  int64_t rows() const {
    return shares_right() ? product(left.sizes().first(left.dim() - 1)) : left.dim() == 1 ? 1 : left.size(-2);
  }
};

template <class T>
bool suits_library(int64_t m, int64_t n, int64_t k) {
  if constexpr (onednn::kIsBuilt && onednn::kTakes<T>) {
    // Below these sizes, entering the library costs more than the product. A bfloat16 product with few rows goes there
    // too, to spare converting the whole of its other factor.
    constexpr int64_t kSmallestSide = 16;
    constexpr double kLeastWork = 1 << 18;
    const bool is_large = std::is_same_v<T, float> ? std::min({m, n, k}) >= kSmallestSide
                                                   : std::min({m, n, k}) > kThinSide && work_of(m, n, k) >= kLeastWork;
    const Engine engine = forced_engine;
    return engine == Engine::OneDnn || (engine == Engine::Automatic && is_large && onednn::is_preferred<T>());
  } else {
    return false;
  }
}

/// Fails only for 16-bit floats, which have no general kernel.
template <class T>
bool try_best_engine(const Product<T>& product) {
  if constexpr (onednn::kIsBuilt && onednn::kTakes<T>) {
    if (suits_library<T>(product.m, product.n, product.k) && onednn::try_multiply(product)) {
      if constexpr (std::is_same_v<T, float>) {
        if (product.epilogue != nullptr)
          apply_epilogue(*product.epilogue, product.c, product.c_stride, product.m, product.n);
      }
      return true;
    }
  }
  if constexpr (is_16_bit_float<T>) {
    return try_multiply_thin(product);
  } else {
    multiply(product);
    return true;
  }
}

template <class T>
bool try_multiply_batches(const Tensor& out, const Factor<T>& a, const Factor<T>& b, const Tensor& bias,
                          const Epilogue<T>* epilogue, const T* packed) {
  Dims batch(a.batch());
  broadcast_with(batch, b.batch());
  const DenseInput offsets(bias, dtype_of<T>);
  const DenseOutput result(out, dtype_of<T>);
  const int64_t count = product(batch);
  const int64_t size = a.rows() * b.columns();
  // With few products, each is split among the threads instead.
  const bool splits_batch =
      count > 1 && (count % available_threads() == 0 || count >= 4 * int64_t{available_threads()});
  std::atomic<bool> has_failed = false;
  parallel_for(count, splits_batch ? grain_for(size * std::min(a.columns(), kGrain) / 4) : count,
               [&](int64_t begin, int64_t end) {
                 for (int64_t i = begin; i < end && !has_failed; ++i) {
                   const Epilogue<T> own = epilogue != nullptr ? epilogue->from(i * size, 0) : Epilogue<T>();
                   if (!try_best_engine<T>({a.rows(), b.columns(), a.columns(), a.at(batch, i), b.at(batch, i),
                                            result.data<T>() + i * size, b.columns(), offsets.data<T>(), false,
                                            epilogue != nullptr ? &own : nullptr, packed}))
                     has_failed = true;
                 }
               });
  if (has_failed) return false;
  result.finish();
  return true;
}

/// Whether each matrix lies as separate rows, or as separate columns, whose elements are adjacent.
bool lies_in_runs(const Tensor& x) {
  if (x.dim() == 1) return x.stride(0) == 1;
  return (x.stride(-1) == 1 && x.stride(-2) >= x.size(-1)) || (x.stride(-2) == 1 && x.stride(-1) >= x.size(-2));
}

template <class T>
bool try_multiply_as(const Tensor& out, const Operands& given, const Epilogue<T>* epilogue = nullptr,
                     const T* packed = nullptr) {
  // Copying short matrices into one is cheaper than reading a wide right factor for each of them.
  constexpr int64_t kShort = 64;
  const bool joins_rows =
      given.shares_right() && given.left.dim() > 2 && given.left.size(-2) < kShort && given.columns() > kShort;
  Factor<T> a(given.left, joins_rows || (is_16_bit_float<T> && !lies_in_runs(given.left)));
  Factor<T> b(given.right, is_16_bit_float<T> && !lies_in_runs(given.right));
  a.make_matrix(0);
  b.make_matrix(1);
  if (given.transposes_right) b.transpose();
  if (given.shares_right()) a.merge_batch_into_rows();
  return try_multiply_batches(out, a, b, given.bias, epilogue, packed);
}

/// Multiplies 16-bit floats as they are, where that is better than converting them.
template <class T>
bool try_multiply_narrow(const Tensor& out, const Operands& given) {
  if (out.dtype() != dtype_of<T>) return false;
  const bool is_thin = std::min(given.rows(), given.columns()) <= kThinSide;
  return (is_thin || suits_library<T>(given.rows(), given.columns(), given.depth())) && try_multiply_as<T>(out, given);
}

void multiply_tensors(const Tensor& out, const Operands& given) {
  if (try_multiply_narrow<BFloat16>(out, given) || try_multiply_narrow<Half>(out, given)) return;
  visit_compute(out.dtype(), [&]<class T>() { try_multiply_as<T>(out, given); });
}

/// Thin products and the library's read the right factor where it lies.
Packing packing_for(const Tensor& right, int64_t rows, bool transposes) {
  const int64_t depth = right.size(transposes ? 1 : 0);
  const int64_t columns = right.size(transposes ? 0 : 1);
  if (std::min(rows, columns) <= kThinSide || depth == 0 || suits_library<float>(rows, columns, depth)) return {};
  return {Engine::Direct, packed_factor_size(depth, columns), static_cast<uint64_t>(depth)};
}

void pack(const Tensor& packed, const Tensor& right, int64_t rows, bool transposes) {
  Factor<float> b(right, false);
  if (transposes) b.transpose();
  if (float* to = packing_for(right, rows, transposes).open_to_write(packed))
    pack_right_factor(to, b.at({}, 0), b.rows(), b.columns(), false);
}

void multiply_and_finish(const Tensor& out, const Tensor& input, const Tensor& other, const Tensor& packed,
                         bool transposes, Args args) {
  const Tensor no_bias;
  const Operands given{input, other, no_bias, transposes};
  visit_floating(out.dtype(), [&]<class T>() {
    const EpilogueInput<T> epilogue(ops::EpilogueArguments::from(args), Order::RowMajor);
    const T* ready = nullptr;
    if constexpr (std::is_same_v<T, float>) {
      if (given.shares_right()) ready = packing_for(other, given.rows(), transposes).open_to_read(packed);
    }
    try_multiply_as<T>(out, given, &epilogue.get(), ready);
  });
}

const KernelFamily family([] {
  implement(ops::matmul, [](const Tensor& out, const Tensor& input, const Tensor& other) {
    multiply_tensors(out, {input, other, Tensor(), false});
  });
  implement(ops::affine, [](const Tensor& out, const Tensor& input, const Tensor& weight, const Tensor& bias) {
    multiply_tensors(out, {input, weight, bias, true});
  });
  implement(ops::fused_product, multiply_and_finish);
  implement(ops::pack_factor, pack);
  ops::register_packed_form(ops::pack_factor, DeviceType::CPU, [](Args args) {
    return packing_for(args[0].tensor(), args[1].as<int64_t>(), args[2].as<bool>()).form();
  });
});

}  // namespace
}  // namespace rushlight::cpu
