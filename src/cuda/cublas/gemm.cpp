// The library's matrices lie by columns, so it is asked for the transposed product: its A is our right factor.
#include "cuda/cublas/gemm.h"

#include <cublasLt.h>

#include <memory>
#include <mutex>
#include <numeric>

#include "cuda/convert.h"
#include "cuda/library.h"
#include "cuda/plan_cache.h"
#include "cuda/runtime/memory.h"
#include "cuda/runtime/settings.h"

namespace rushlight::cuda {

template <>
[[noreturn]] void fail_call(cublasStatus_t status, const char* function);

namespace {

// What NVIDIA recommends for its recent GPUs. A product only gets as much as its kernel asks for.
constexpr uint64_t kMostWorkspace = uint64_t{32} << 20U;
// The library assumes no more of any address.
constexpr int64_t kFullAlignment = 256;
// The search cannot be told a bias's alignment, and its kernels may assume this much.
constexpr int64_t kBiasAlignment = 16;
// Some kernels give each product a block along the grid's third dimension.
constexpr int64_t kLongestBatch = 65535;

struct CublasLt {
  Library library{"cuBLASLt", {text("libcublasLt.so.", CUBLAS_VER_MAJOR)}};

  RUSHLIGHT_CUDA_ENTRY(cublasLtCreate);
  RUSHLIGHT_CUDA_ENTRY(cublasLtGetStatusString);
  RUSHLIGHT_CUDA_ENTRY(cublasLtMatmul);
  RUSHLIGHT_CUDA_ENTRY(cublasLtMatmulAlgoGetHeuristic);
  RUSHLIGHT_CUDA_ENTRY(cublasLtMatmulDescCreate);
  RUSHLIGHT_CUDA_ENTRY(cublasLtMatmulDescDestroy);
  RUSHLIGHT_CUDA_ENTRY(cublasLtMatmulDescSetAttribute);
  RUSHLIGHT_CUDA_ENTRY(cublasLtMatmulPreferenceCreate);
  RUSHLIGHT_CUDA_ENTRY(cublasLtMatmulPreferenceDestroy);
  RUSHLIGHT_CUDA_ENTRY(cublasLtMatmulPreferenceSetAttribute);
  RUSHLIGHT_CUDA_ENTRY(cublasLtMatrixLayoutCreate);
  RUSHLIGHT_CUDA_ENTRY(cublasLtMatrixLayoutDestroy);
  RUSHLIGHT_CUDA_ENTRY(cublasLtMatrixLayoutSetAttribute);
};

const CublasLt& cublas() {
  static const auto* const instance = new CublasLt;
  return *instance;
}

struct Destroy {
  void operator()(cublasLtMatmulDesc_t operation) const { cublas().cublasLtMatmulDescDestroy.attempt(operation); }
  void operator()(cublasLtMatrixLayout_t layout) const { cublas().cublasLtMatrixLayoutDestroy.attempt(layout); }
  void operator()(cublasLtMatmulPreference_t wishes) const { cublas().cublasLtMatmulPreferenceDestroy.attempt(wishes); }
};
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy>;

// The library checks the size of each attribute, so `T` is always spelled out.
template <class T>
void set(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t name, std::type_identity_t<T> value) {
  cublas().cublasLtMatmulDescSetAttribute(operation, name, static_cast<const void*>(&value), sizeof(T));
}
template <class T>
void set(cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t name, std::type_identity_t<T> value) {
  cublas().cublasLtMatrixLayoutSetAttribute(layout, name, &value, sizeof(T));
}
template <class T>
void set(cublasLtMatmulPreference_t wishes, cublasLtMatmulPreferenceAttributes_t name, std::type_identity_t<T> value) {
  cublas().cublasLtMatmulPreferenceSetAttribute(wishes, name, &value, sizeof(T));
}

cudaDataType_t library_type(DType dtype) {
  switch (dtype) {
    case DType::Float16: return CUDA_R_16F;
    case DType::BFloat16: return CUDA_R_16BF;
    case DType::Float32: return CUDA_R_32F;
    default: return CUDA_R_64F;
  }
}

/// Whether the settings let this dtype trade precision for speed.
bool may_round(DType dtype) {
  switch (dtype) {
    case DType::Float16: return settings.float16_sums_may_round;
    case DType::BFloat16: return settings.bfloat16_sums_may_round;
    case DType::Float32: return settings.products_allow_tf32;
    default: return false;
  }
}

/// Our matrices as the library sees them in memory.
struct Operand {
  Operand(const Product& product, const Matrices& matrices, int64_t our_rows, int64_t our_columns)
      : is_transposed(!matrices.lies_by_rows(our_rows, our_columns)),
        rows(is_transposed ? our_rows : our_columns),
        columns(is_transposed ? our_columns : our_rows),
        leading(columns == 1    ? rows
                : is_transposed ? matrices.column_stride
                                : matrices.row_stride),
        batch_stride(matrices.batch_stride),
        alignment(alignment_of(matrices.data, kFullAlignment)) {
    // What the search is promised must hold for every matrix of a batch.
    if (product.count > 1) alignment = std::gcd(alignment, batch_stride * itemsize(product.dtype));
  }

  Owned<cublasLtMatrixLayout_t> describe(DType dtype, int64_t count) const {
    cublasLtMatrixLayout_t layout = nullptr;
    cublas().cublasLtMatrixLayoutCreate(&layout, library_type(dtype), rows, columns, leading);
    Owned<cublasLtMatrixLayout_t> owned(layout);
    if (count > 1) {
      set<int32_t>(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(count));
      set<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, batch_stride);
    }
    return owned;
  }

  bool is_transposed;
  int64_t rows;
  int64_t columns;
  int64_t leading;
  int64_t batch_stride;
  int64_t alignment;
};

struct Plan {
  Owned<cublasLtMatmulDesc_t> operation;
  Owned<cublasLtMatrixLayout_t> a;
  Owned<cublasLtMatrixLayout_t> b;
  Owned<cublasLtMatrixLayout_t> d;
  cublasLtMatmulHeuristicResult_t choice{};
  int choices = 0;
};

Owned<cublasLtMatmulDesc_t> describe_operation(const Product& product, const Operand& a, const Operand& b,
                                               bool rounds) {
  const DType dtype = product.dtype;
  const cublasComputeType_t compute = dtype == DType::Float64             ? CUBLAS_COMPUTE_64F
                                      : dtype == DType::Float32 && rounds ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                                          : CUBLAS_COMPUTE_32F;
  cublasLtMatmulDesc_t operation = nullptr;
  cublas().cublasLtMatmulDescCreate(&operation, compute, library_type(compute_dtype(dtype)));
  Owned<cublasLtMatmulDesc_t> owned(operation);
  set<int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSA, a.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set<int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSB, b.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (product.bias != nullptr) {
    set<uint32_t>(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    set<const void*>(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, product.bias);
  }
  return owned;
}

Plan make_plan(cublasLtHandle_t handle, const Product& product, const Operand& a, const Operand& b, const Operand& d,
               bool rounds) {
  Plan plan{describe_operation(product, a, b, rounds), a.describe(product.dtype, product.count),
            b.describe(product.dtype, product.count), d.describe(product.dtype, product.count)};
  cublasLtMatmulPreference_t wishes = nullptr;
  cublas().cublasLtMatmulPreferenceCreate(&wishes);
  const Owned<cublasLtMatmulPreference_t> owned(wishes);
  set<uint64_t>(wishes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMostWorkspace);
  set<uint32_t>(wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, static_cast<uint32_t>(a.alignment));
  set<uint32_t>(wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, static_cast<uint32_t>(b.alignment));
  set<uint32_t>(wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, static_cast<uint32_t>(d.alignment));
  set<uint32_t>(wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, static_cast<uint32_t>(d.alignment));
  if (itemsize(product.dtype) == 2 && !rounds)
    set<uint32_t>(wishes, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  const cublasStatus_t status = cublas().cublasLtMatmulAlgoGetHeuristic.attempt(
      handle, plan.operation.get(), plan.a.get(), plan.b.get(), plan.d.get(), plan.d.get(), wishes, 1, &plan.choice,
      &plan.choices);
  if (status != CUBLAS_STATUS_NOT_SUPPORTED) cublas().cublasLtMatmulAlgoGetHeuristic.require(status);
  if (status != CUBLAS_STATUS_SUCCESS || plan.choice.state != CUBLAS_STATUS_SUCCESS) plan.choices = 0;
  return plan;
}

struct DeviceState {
  std::mutex mutex;
  cublasLtHandle_t handle = nullptr;
  PlanCache<Plan> plans;
};

bool try_launch(const Product& product) {
  if (alignment_of(product.bias, kBiasAlignment) < kBiasAlignment) return false;
  static auto* const states = new std::array<DeviceState, kMostDevices>;
  DeviceState& state = (*states)[current_device()];
  const std::scoped_lock lock(state.mutex);
  if (state.handle == nullptr) cublas().cublasLtCreate(&state.handle);

  const Operand a(product, product.right, product.depth, product.columns);
  const Operand b(product, product.left, product.rows, product.depth);
  const Operand d(product, product.result, product.rows, product.columns);
  const bool rounds = may_round(product.dtype);
  PlanCache<Plan>::Key key{static_cast<int64_t>(product.dtype), product.count, rounds,
                           product.bias != nullptr ? alignment_of(product.bias, kFullAlignment) : 0};
  for (const Operand& x : {a, b, d}) {
    if (std::max({x.rows, x.columns, x.leading}) > INT32_MAX) return false;
    key.extend({x.is_transposed, x.rows, x.columns, x.leading, x.batch_stride, x.alignment});
  }
  const Plan& plan = state.plans.find(key, [&] { return make_plan(state.handle, product, a, b, d, rounds); });
  if (plan.choices == 0) return false;

  if (product.bias != nullptr) set<const void*>(plan.operation.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER, product.bias);
  const size_t workspace_bytes = plan.choice.workspaceSize;
  const Scratch workspace = workspace_bytes > 0 ? Scratch(static_cast<int64_t>(workspace_bytes)) : Scratch();
  const Factor alpha(1, product.dtype);
  const Factor beta(product.accumulates ? 1 : 0, product.dtype);
  void* result = const_cast<void*>(product.result.data);
  const cublasStatus_t status = cublas().cublasLtMatmul.attempt(
      state.handle, plan.operation.get(), alpha.address(), product.right.data, plan.a.get(), product.left.data,
      plan.b.get(), beta.address(), result, plan.d.get(), result, plan.d.get(), &plan.choice.algo, workspace.data(),
      workspace_bytes, current_stream().handle);
  if (status != CUBLAS_STATUS_NOT_SUPPORTED) cublas().cublasLtMatmul.require(status);
  return status == CUBLAS_STATUS_SUCCESS;
}

/// Not every kernel can add a bias, but all can add to the result.
bool try_launch_onto_bias(Product product) {
  const Dims shape{product.count, product.rows, product.columns};
  const Dims strides{product.result.batch_stride, product.result.row_stride, 1};
  copy_strided(shape, {product.result.data, shape, strides, product.dtype},
               {product.bias, {product.columns}, {1}, product.dtype});
  product.bias = nullptr;
  product.accumulates = true;
  return try_launch(product);
}

}  // namespace

template <>
void fail_call(cublasStatus_t status, const char* function) {
  raise(status == CUBLAS_STATUS_ALLOC_FAILED ? ErrorKind::OutOfMemory : ErrorKind::Runtime,
        {"cuBLASLt error: ", cublas().cublasLtGetStatusString.attempt(status), " (from ", function, ")"});
}

void load_cublas() { cublas(); }

bool try_multiply(const Product& product) {
  for (int64_t first = 0; first < product.count; first += kLongestBatch) {
    Product part = product;
    part.count = std::min(kLongestBatch, product.count - first);
    for (Matrices* matrices : {&part.left, &part.right, &part.result})
      matrices->data =
          static_cast<const std::byte*>(matrices->data) + first * matrices->batch_stride * itemsize(part.dtype);
    if (!try_launch(part) && (part.bias == nullptr || !try_launch_onto_bias(part))) return false;
  }
  return true;
}

}  // namespace rushlight::cuda
