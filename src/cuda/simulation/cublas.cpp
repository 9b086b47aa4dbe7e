// cuBLASLt's search and its product. The descriptors are the real library's, and are read back from it.
#include <cublasLt.h>

#include <array>

#include "cuda/simulation/arrays.h"
#include "cuda/simulation/exports.h"
#include "cuda/simulation/machine.h"

namespace rushlight::cuda::simulation {
namespace {

constexpr size_t kWorkspaceBytes = 1024;
constexpr uint64_t kBiasAlignment = 16;

struct Readers {
  Library library{"cuBLASLt", {text("libcublasLt.so.", CUBLAS_VER_MAJOR)}};

  RUSHLIGHT_CUDA_ENTRY(cublasLtMatmulDescGetAttribute);
  RUSHLIGHT_CUDA_ENTRY(cublasLtMatmulPreferenceGetAttribute);
  RUSHLIGHT_CUDA_ENTRY(cublasLtMatrixLayoutGetAttribute);
};

const Readers& readers() {
  static const Readers instance;
  return instance;
}

template <class T, class Reader, class Descriptor, class Name>
T read(const Reader& reader, Descriptor descriptor, Name name) {
  T value{};
  size_t written = 0;
  check(reader.attempt(descriptor, name, static_cast<void*>(&value), sizeof(T), &written) == CUBLAS_STATUS_SUCCESS,
        "cuBLASLt has no attribute ", static_cast<int>(name), " of ", sizeof(T), " bytes");
  return value;
}

template <class T>
T attribute(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t name) {
  return read<T>(readers().cublasLtMatmulDescGetAttribute, operation, name);
}
template <class T>
T attribute(cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t name) {
  return read<T>(readers().cublasLtMatrixLayoutGetAttribute, layout, name);
}
template <class T>
T attribute(cublasLtMatmulPreference_t wishes, cublasLtMatmulPreferenceAttributes_t name) {
  return read<T>(readers().cublasLtMatmulPreferenceGetAttribute, wishes, name);
}

DType dtype_for(uint32_t type) {
  switch (type) {
    case CUDA_R_16F: return DType::Float16;
    case CUDA_R_16BF: return DType::BFloat16;
    case CUDA_R_32F: return DType::Float32;
    case CUDA_R_64F: return DType::Float64;
    default: fail("the simulated cuBLASLt has no data type ", type);
  }
}

/// As [batch, rows, columns], after the transposition if there is one.
Array matrices_at(const void* data, cublasLtMatrixLayout_t layout, int32_t operation) {
  const auto rows = static_cast<int64_t>(attribute<uint64_t>(layout, CUBLASLT_MATRIX_LAYOUT_ROWS));
  const auto columns = static_cast<int64_t>(attribute<uint64_t>(layout, CUBLASLT_MATRIX_LAYOUT_COLS));
  const auto leading = attribute<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_LD);
  check(attribute<int32_t>(layout, CUBLASLT_MATRIX_LAYOUT_ORDER) == CUBLASLT_ORDER_COL && rows > 0 && columns > 0 &&
            leading >= rows,
        "cuBLASLt takes no matrix of ", rows, " by ", columns, " with the leading dimension ", leading);
  Array array{data,
              dtype_for(attribute<uint32_t>(layout, CUBLASLT_MATRIX_LAYOUT_TYPE)),
              {attribute<int32_t>(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT), rows, columns},
              {attribute<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET), 1, leading}};
  if (operation == CUBLAS_OP_T) {
    std::swap(array.sizes[1], array.sizes[2]);
    std::swap(array.strides[1], array.strides[2]);
  }
  return array;
}

bool adds_bias(cublasLtMatmulDesc_t operation) {
  return attribute<uint32_t>(operation, CUBLASLT_MATMUL_DESC_EPILOGUE) == CUBLASLT_EPILOGUE_BIAS;
}

const void* bias_of(cublasLtMatmulDesc_t operation) {
  return adds_bias(operation) ? attribute<const void*>(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER) : nullptr;
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  *handle = reinterpret_cast<cublasLtHandle_t>(&device_at(bound_device));
  return CUBLAS_STATUS_SUCCESS;
}

/// The kernel that it proposes needs all the alignment that it was promised. It has none that adds a float64 bias.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t /*a*/, cublasLtMatrixLayout_t /*b*/,
                                              cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t wishes, int room,
                                              cublasLtMatmulHeuristicResult_t* results, int* count) {
  *count = 0;
  if (room < 1) return CUBLAS_STATUS_INVALID_VALUE;
  if (adds_bias(operation) && attribute<uint32_t>(d, CUBLASLT_MATRIX_LAYOUT_TYPE) == CUDA_R_64F)
    return CUBLAS_STATUS_NOT_SUPPORTED;
  results[0] = {};
  results[0].workspaceSize =
      std::min(kWorkspaceBytes, attribute<uint64_t>(wishes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES));
  results[0].algo = {{attribute<uint32_t>(wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES),
                      attribute<uint32_t>(wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES),
                      attribute<uint32_t>(wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES),
                      attribute<uint32_t>(wishes, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES), kBiasAlignment,
                      results[0].workspaceSize}};
  *count = 1;
  return CUBLAS_STATUS_SUCCESS;
}

struct Multiplication {
  void operator()() const {
    Numbers left = a.load();
    Numbers right = b.load();
    if (rounds) {
      round_to_tf32(left);
      round_to_tf32(right);
    }
    const Numbers offsets = bias.load();
    Numbers result = beta != 0 ? c.load() : Numbers(product(d.sizes));
    const int64_t rows = d.sizes[1];
    const int64_t columns = d.sizes[2];
    const int64_t depth = a.sizes[2];
    for (int64_t line = 0; line < d.sizes[0] * rows; ++line) {
      for (int64_t column = 0; column < columns; ++column) {
        double sum = 0;
        for (int64_t i = 0; i < depth; ++i)
          sum += left[line * depth + i] * right[(line / rows * depth + i) * columns + column];
        double& value = result[line * columns + column];
        value = alpha * sum + beta * value + offsets[line % rows];
      }
    }
    d.store(result);
  }

  Array a, b, c, d, bias;
  double alpha, beta;
  bool rounds;
};

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void* alpha,
                              const void* a_data, cublasLtMatrixLayout_t a_layout, const void* b_data,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c_data,
                              cublasLtMatrixLayout_t c_layout, void* d_data, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace, size_t workspace_bytes,
                              cudaStream_t stream) {
  check(reinterpret_cast<SimulatedDevice*>(handle) == &device_at(bound_device),
        "the cuBLASLt handle is another device's");
  const Array a = matrices_at(a_data, a_layout, attribute<int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSA));
  const Array b = matrices_at(b_data, b_layout, attribute<int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSB));
  const Array c = matrices_at(c_data, c_layout, CUBLAS_OP_N);
  const Array d = matrices_at(d_data, d_layout, CUBLAS_OP_N);
  const Array bias = dense_array(bias_of(operation), d.dtype, {d.sizes[1]});
  const auto compute = attribute<int32_t>(operation, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE);
  const bool rounds = compute == CUBLAS_COMPUTE_32F_FAST_TF32 && d.dtype == DType::Float32;
  const bool types_fit =
      a.dtype == d.dtype && b.dtype == d.dtype && c.dtype == d.dtype &&
      dtype_for(attribute<uint32_t>(operation, CUBLASLT_MATMUL_DESC_SCALE_TYPE)) == compute_dtype(d.dtype) &&
      (rounds || compute == (d.dtype == DType::Float64 ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F));
  const bool shapes_fit = d.sizes == Dims{a.sizes[0], a.sizes[1], b.sizes[2]} && c.sizes == d.sizes &&
                          b.sizes[0] == a.sizes[0] && b.sizes[1] == a.sizes[2] &&
                          !may_overlap_itself(d.sizes, d.strides);
  if (!types_fit || !shapes_fit || workspace_bytes < algorithm->data[5]) return CUBLAS_STATUS_INVALID_VALUE;
  const std::array<const Array*, 5> arrays{&a, &b, &c, &d, &bias};
  for (size_t i = 0; i < (adds_bias(operation) ? 5U : 4U); ++i)
    arrays[i]->check_placement("an operand of a product", static_cast<int64_t>(algorithm->data[i]));
  for (size_t i = 0; i < 4 && d.sizes[0] > 1; ++i) {
    check(arrays[i]->strides[0] * itemsize(d.dtype) % static_cast<int64_t>(algorithm->data[i]) == 0,
          "the second matrix of a batch is misaligned");
  }
  check_on_device("a product's workspace", workspace, static_cast<int64_t>(workspace_bytes), 256);
  enqueue(stream, Multiplication{a, b, c, d, bias, read_factor(alpha, d.dtype), read_factor(beta, d.dtype), rounds});
  scribble(stream, workspace, workspace_bytes);
  return CUBLAS_STATUS_SUCCESS;
}

const Exports exports{
    RUSHLIGHT_SIMULATE(cublasLtCreate),
    RUSHLIGHT_SIMULATE(cublasLtMatmulAlgoGetHeuristic),
    RUSHLIGHT_SIMULATE(cublasLtMatmul),
};

}  // namespace
}  // namespace rushlight::cuda::simulation
