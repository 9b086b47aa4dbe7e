// Graphs of products, pointwise steps and reductions, run one step at a time. Which of them cuDNN can compile is not
// our guess: its own heuristics answer that, for descriptions of real GPUs.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>

#include "cuda/simulation/cudnn_graph.h"

namespace rushlight::cuda::simulation {
namespace {

/// What the library's documentation calls deviceless compilation starts from such a description.
std::string describe_gpu(int capability, int shared_bytes) {
  return text(R"({"deviceVer": )", capability, R"(, "maxSharedMemoryPerBlockOptin": )", shared_bytes, R"(,
      "deviceName": "simulated", "cudaDeviceId": 0, "pciDeviceId": 0, "driverVer": 13000, "isTccDriver": 0,
      "maxGridSize": [2147483647, 65535, 65535], "maxBlockSize": [1024, 1024, 64], "warpSize": 32,
      "multiProcessorCount": 108, "maxCtasPerSM": 32, "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048,
      "regsPerBlock": 65536, "maxRegistersPerSM": 65536, "supportCoopLaunch": 1, "maxSharedMemoryPerBlock": 49152,
      "reservedSharedMemoryPerBlock": 1024, "l2CacheSize": 41943040, "totalGlobalMem": 42949672960,
      "smClockRateKHz": 1410000, "memClockRateKHz": 1215000})");
}

class RealPart {
 public:
  explicit RealPart(cudnnBackendDescriptorType_t kind) {
    RUSHLIGHT_REAL_CUDNN(cudnnBackendCreateDescriptor)(kind, &handle);
  }
  RealPart(const RealPart&) = delete;
  RealPart& operator=(const RealPart&) = delete;
  ~RealPart() { RUSHLIGHT_REAL_CUDNN(cudnnBackendDestroyDescriptor)(handle); }

  void set(Name name, cudnnBackendAttributeType_t type, int64_t count, const void* values) const {
    RUSHLIGHT_REAL_CUDNN(cudnnBackendSetAttribute)(handle, name, type, count, values);
  }
  void set(Name name, cudnnBackendDescriptor_t other) const {
    set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, static_cast<const void*>(&other));
  }
  bool try_finish() const { return RUSHLIGHT_REAL_CUDNN(cudnnBackendFinalize)(handle) == CUDNN_STATUS_SUCCESS; }

  cudnnBackendDescriptor_t handle = nullptr;
};

bool has_real_engine(const Part& graph, cudnnBackendHeurMode_t mode, const std::string& gpu) {
  const RealPart device(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
  device.set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, std::ssize(gpu) + 1, gpu.c_str());
  check(device.try_finish(), "this version of cuDNN does not understand the simulation's description of a GPU");
  const RealPart heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph.real);
  heuristics.set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, device.handle);
  heuristics.set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode);
  if (!heuristics.try_finish()) return false;
  RealPart first(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  int64_t count = 0;
  RUSHLIGHT_REAL_CUDNN(cudnnBackendGetAttribute)(heuristics.handle, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                                 CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count,
                                                 static_cast<void*>(&first.handle));
  return count > 0;
}

bool is_set(const Part& tensor, Name flag) {
  return tensor.attributes.contains(flag) && tensor.one<uint8_t>(flag) != 0;
}
int64_t id_of(const Part& tensor) { return tensor.one<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID); }
Dims sizes_of(const Part& tensor) { return tensor.ints(CUDNN_ATTR_TENSOR_DIMENSIONS); }

int64_t coordinate(int64_t element, Ints sizes, int64_t dim) {
  return element / product(sizes.from(dim + 1)) % sizes[dim];
}

/// The element of a smaller array that serves this one. Each serves a run, so broadcasting and groups of heads are
/// alike.
int64_t counterpart(int64_t element, Ints sizes, Ints smaller) {
  int64_t found = 0;
  for (int64_t dim = 0; dim < sizes.size(); ++dim)
    found = found * smaller[dim] + coordinate(element, sizes, dim) / (sizes[dim] / smaller[dim]);
  return found;
}

double apply(cudnnPointwiseMode_t mode, double x, double b, double t) {
  switch (mode) {
    case CUDNN_POINTWISE_IDENTITY: return x;
    case CUDNN_POINTWISE_ADD: return x + b;
    case CUDNN_POINTWISE_SUB: return x - b;
    case CUDNN_POINTWISE_MUL: return x * b;
    case CUDNN_POINTWISE_DIV: return x / b;
    case CUDNN_POINTWISE_EXP: return std::exp(x);
    case CUDNN_POINTWISE_LOG: return std::log(x);
    case CUDNN_POINTWISE_CMP_GE: return x >= b ? 1 : 0;
    case CUDNN_POINTWISE_BINARY_SELECT: return t != 0 ? x : b;
    default: fail("the simulated cuDNN has no pointwise mode ", static_cast<int>(mode));
  }
}

class Execution {
 public:
  Execution(const Part& graph, const Part& pack) : steps_(graph.parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS)) {
    for (const auto& step : steps_) {
      for (const auto& [role, parts] : step->parts) {
        if (parts[0]->kind == CUDNN_BACKEND_TENSOR_DESCRIPTOR) bind(*parts[0], pack);
      }
    }
    check(std::ssize(arrays_) + std::ssize(values_) == pack.ints(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS).size(),
          "cuDNN was given an address that the graph has no use for");
  }

  void operator()() const {
    // A replay starts from the numbers alone.
    Execution run = *this;
    for (const auto& step : steps_) {
      switch (step->kind) {
        case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR: run.pointwise(*step); break;
        case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR: run.multiply(*step); break;
        case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR: run.reduce(*step); break;
        case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR: run.view(*step); break;
        default: fail("the simulated cuDNN cannot fuse the operation ", static_cast<int>(step->kind));
      }
    }
  }

 private:
  /// Numbers on the host are read at once. Rows of 16-bit floats must be contiguous, and all start aligned.
  void bind(const Part& tensor, const Part& pack) {
    if (is_set(tensor, CUDNN_ATTR_TENSOR_IS_VIRTUAL)) return;
    const Array array = array_in(pack, tensor);
    if (is_set(tensor, CUDNN_ATTR_TENSOR_IS_BY_VALUE)) {
      values_[id_of(tensor)] = array.load();
      return;
    }
    array.check_placement("an operand of a fused graph", 16);
    const auto keeps_alignment = [](int64_t stride) { return stride == 1 || (stride > 0 && stride % 8 == 0); };
    check(itemsize(array.dtype) != 2 ||
              (std::ranges::count(array.strides, 1) == 1 && std::ranges::all_of(array.strides, keeps_alignment)),
          "a fused graph cannot use the strides ", array.strides);
    arrays_.emplace(id_of(tensor), array);
  }

  const Numbers& read(const Part& tensor) {
    const int64_t id = id_of(tensor);
    if (!values_.contains(id)) values_[id] = arrays_.at(id).load();
    return values_[id];
  }

  void write(const Part& tensor, Numbers values) {
    visit(dtype_of_tensor(tensor), [&]<class T>() {
      for (double& value : values) value = element_cast<double>(element_cast<T>(value));
    });
    if (arrays_.contains(id_of(tensor))) arrays_.at(id_of(tensor)).store(values);
    values_[id_of(tensor)] = std::move(values);
  }

  void pointwise(const Part& step) {
    const Part& function = step.part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
    const auto mode = function.one<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE);
    const Part& result = step.part(CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
    const Dims sizes = sizes_of(result);
    const auto spread = [&](Name role) {
      Numbers all(product(sizes));
      if (!step.parts.contains(role)) return all;
      const Numbers& own = read(step.part(role));
      const Dims own_sizes = sizes_of(step.part(role));
      for (int64_t i = 0; i < std::ssize(all); ++i) all[i] = own[counterpart(i, sizes, own_sizes)];
      return all;
    };
    Numbers x = spread(CUDNN_ATTR_OPERATION_POINTWISE_XDESC);
    const Numbers b = spread(CUDNN_ATTR_OPERATION_POINTWISE_BDESC);
    const Numbers t = spread(CUDNN_ATTR_OPERATION_POINTWISE_TDESC);
    for (int64_t i = 0; i < std::ssize(x); ++i) {
      x[i] = mode == CUDNN_POINTWISE_GEN_INDEX
                 ? static_cast<double>(coordinate(i, sizes, function.one<int64_t>(CUDNN_ATTR_POINTWISE_AXIS)))
                 : apply(mode, x[i], b[i], t[i]);
    }
    write(result, std::move(x));
  }

  void multiply(const Part& step) {
    const Part& left = step.part(CUDNN_ATTR_OPERATION_MATMUL_ADESC);
    const Part& right = step.part(CUDNN_ATTR_OPERATION_MATMUL_BDESC);
    const Part& result = step.part(CUDNN_ATTR_OPERATION_MATMUL_CDESC);
    const auto [left_sizes, right_sizes, sizes] = std::array{sizes_of(left), sizes_of(right), sizes_of(result)};
    const int64_t batch_dims = sizes.size() - 2;
    const auto [rows, columns, depth] = std::array{sizes[batch_dims], sizes.back(), left_sizes.back()};
    const Ints batch = Ints(sizes).first(batch_dims);
    Numbers values(product(sizes));
    for (int64_t matrix = 0; matrix < product(batch); ++matrix) {
      const double* a = &read(left)[counterpart(matrix, batch, left_sizes) * rows * depth];
      const double* b = &read(right)[counterpart(matrix, batch, right_sizes) * depth * columns];
      for (int64_t i = 0; i < rows * columns; ++i) {
        for (int64_t k = 0; k < depth; ++k)
          values[matrix * rows * columns + i] += a[i / columns * depth + k] * b[k * columns + i % columns];
      }
    }
    write(result, std::move(values));
  }

  void reduce(const Part& step) {
    const auto fold =
        step.part(CUDNN_ATTR_OPERATION_REDUCTION_DESC).one<cudnnReduceTensorOp_t>(CUDNN_ATTR_REDUCTION_OPERATOR);
    const bool sums = fold == CUDNN_REDUCE_TENSOR_ADD;
    check(sums || fold == CUDNN_REDUCE_TENSOR_MAX, "the simulated cuDNN has no reduction ", static_cast<int>(fold));
    const Part& input = step.part(CUDNN_ATTR_OPERATION_REDUCTION_XDESC);
    const Part& result = step.part(CUDNN_ATTR_OPERATION_REDUCTION_YDESC);
    const auto [input_sizes, sizes] = std::array{sizes_of(input), sizes_of(result)};
    const Numbers& x = read(input);
    Numbers values(product(sizes), sums ? 0 : -std::numeric_limits<double>::infinity());
    for (int64_t i = 0; i < std::ssize(x); ++i) {
      double& total = values[counterpart(i, input_sizes, sizes)];
      total = sums ? total + x[i] : std::max(total, x[i]);
    }
    write(result, std::move(values));
  }

  /// Each element of the result is the one of the input that has the same offset.
  void view(const Part& step) {
    const auto offsets_in = [](const Part& tensor) {
      const auto [sizes, strides] = std::array{sizes_of(tensor), tensor.ints(CUDNN_ATTR_TENSOR_STRIDES)};
      std::vector<int64_t> offsets(product(sizes));
      for (int64_t i = 0; i < std::ssize(offsets); ++i) {
        for (int64_t dim = 0; dim < sizes.size(); ++dim) offsets[i] += coordinate(i, sizes, dim) * strides[dim];
      }
      return offsets;
    };
    const Part& input = step.part(CUDNN_ATTR_OPERATION_RESHAPE_XDESC);
    const Part& result = step.part(CUDNN_ATTR_OPERATION_RESHAPE_YDESC);
    std::map<int64_t, double> memory;
    auto next = read(input).begin();
    for (const int64_t offset : offsets_in(input)) memory[offset] = *next++;
    Numbers values;
    for (const int64_t offset : offsets_in(result)) values.push_back(memory.at(offset));
    write(result, std::move(values));
  }

  std::vector<std::shared_ptr<const Part>> steps_;
  std::map<int64_t, Array> arrays_;
  std::map<int64_t, Numbers> values_;
};

}  // namespace

bool can_fuse(const Part& graph, cudnnBackendHeurMode_t mode) {
  if (std::getenv("RUSHLIGHT_CUDA_REFUSE_FUSION") != nullptr) return false;
  // The heuristics insist on finding a driver, for which the toolkit's stub does.
  static const Library driver("The CUDA driver's stub", {"stubs/libcuda.so", kDriverFile});
  return has_real_engine(graph, mode, describe_gpu(800, 166912)) &&
         has_real_engine(graph, mode, describe_gpu(900, 232448));
}

Work fused_work(const Part& graph, const Part& pack) { return Execution(graph, pack); }

}  // namespace rushlight::cuda::simulation
