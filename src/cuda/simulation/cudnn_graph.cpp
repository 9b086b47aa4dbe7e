// cuDNN's graph API, and its convolutions. Every descriptor that needs no GPU is also made in the real library, which
// checks it.
#include "cuda/simulation/cudnn_graph.h"

#include <algorithm>
#include <array>

namespace rushlight::cuda::simulation {
namespace {

constexpr int64_t kWorkspaceBytes = 2048;

/// In the order in which they are proposed. `Unfit` makes no plan, and `Failing` makes one that does not run.
enum Engine : uint8_t { DownConverting, Unfit, Failing, TensorCore, Racing, Plain, kEngines };

Part& part_of(cudnnBackendDescriptor_t descriptor) { return *static_cast<Part*>(descriptor); }

bool needs_gpu(cudnnBackendDescriptorType_t kind) {
  return kind == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR || kind == CUDNN_BACKEND_ENGINECFG_DESCRIPTOR ||
         kind == CUDNN_BACKEND_ENGINE_DESCRIPTOR || kind == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR;
}

size_t element_bytes(cudnnBackendAttributeType_t type) {
  if (type == CUDNN_TYPE_BOOLEAN) return 1;
  return type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_DOUBLE || type == CUDNN_TYPE_VOID_PTR ||
                 type == CUDNN_TYPE_HANDLE
             ? 8
             : 4;
}

/// The attributes of one kind of operation. `written` is one of `x`, `w` and `y`.
struct Roles {
  Name x, w, y, written, window, alpha, beta;
};

Roles roles_of(const Part& operation) {
  if (operation.kind == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR) {
    return {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,         CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,         CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA};
  }
  if (operation.kind == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR) {
    return {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA};
  }
  return {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,         CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA};
}

bool is_fused(const Part& graph) { return graph.parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS).size() > 1; }

/// It has no engine for channels-last float64 volumes, and only a fallback for other float64 data.
int64_t count_engines(const Part& heuristics) {
  const Part& graph = heuristics.part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
  const auto mode = heuristics.one<cudnnBackendHeurMode_t>(CUDNN_ATTR_ENGINEHEUR_MODE);
  if (is_fused(graph)) return can_fuse(graph, mode) ? kEngines : 0;
  const Part& operation = graph.part(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  const Part& x = operation.part(roles_of(operation).x);
  if (dtype_of_tensor(x) != DType::Float64) return kEngines;
  const Dims strides = x.ints(CUDNN_ATTR_TENSOR_STRIDES);
  return mode == CUDNN_HEUR_MODE_FALLBACK && (strides.size() == 4 || strides.back() == 1) ? kEngines : 0;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t kind, cudnnBackendDescriptor_t* descriptor) {
  auto* part = new Part{kind};
  *descriptor = part;
  return needs_gpu(kind) ? CUDNN_STATUS_SUCCESS : RUSHLIGHT_REAL_CUDNN(cudnnBackendCreateDescriptor)(kind, &part->real);
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  const std::unique_ptr<Part> part(&part_of(descriptor));
  return part->real == nullptr ? CUDNN_STATUS_SUCCESS : RUSHLIGHT_REAL_CUDNN(cudnnBackendDestroyDescriptor)(part->real);
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, Name name, cudnnBackendAttributeType_t type,
                                       int64_t count, const void* values) {
  Part& part = part_of(descriptor);
  if (part.is_final) return CUDNN_STATUS_BAD_PARAM;
  std::vector<cudnnBackendDescriptor_t> real_parts;
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    part.parts[name].clear();
    for (int64_t i = 0; i < count; ++i) {
      const Part& other = part_of(static_cast<const cudnnBackendDescriptor_t*>(values)[i]);
      if (!other.is_final) return CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
      part.parts[name].push_back(std::make_shared<Part>(other));
      real_parts.push_back(other.real);
    }
    values = static_cast<const void*>(real_parts.data());
  } else {
    const auto* bytes = static_cast<const std::byte*>(values);
    part.attributes[name].assign(bytes, bytes + count * element_bytes(type));
  }
  if (part.real == nullptr || type == CUDNN_TYPE_HANDLE) return CUDNN_STATUS_SUCCESS;
  return RUSHLIGHT_REAL_CUDNN(cudnnBackendSetAttribute)(part.real, name, type, count, values);
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  Part& part = part_of(descriptor);
  cudnnStatus_t status =
      part.real != nullptr ? RUSHLIGHT_REAL_CUDNN(cudnnBackendFinalize)(part.real) : CUDNN_STATUS_SUCCESS;
  if (part.kind == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR &&
      part.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).engine == Unfit)
    status = CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH;
  part.is_final = status == CUDNN_STATUS_SUCCESS;
  return status;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor, Name name, cudnnBackendAttributeType_t type,
                                       int64_t room, int64_t* count, void* values) {
  const Part& part = part_of(descriptor);
  if (!part.is_final) return CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
  const auto fill = [&](int64_t index, cudnnBackendDescriptorType_t kind, int64_t engine) {
    Part& target = part_of(static_cast<cudnnBackendDescriptor_t*>(values)[index]);
    check(type == CUDNN_TYPE_BACKEND_DESCRIPTOR && target.kind == kind, "cuDNN was given the wrong descriptor to fill");
    target = {kind, nullptr, true, engine, {}, part.parts};
  };
  *count = 1;
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    *count = count_engines(part);
    for (int64_t i = 0; i < std::min(room, *count); ++i) fill(i, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, i);
  } else if (name == CUDNN_ATTR_ENGINECFG_ENGINE && room > 0) {
    fill(0, CUDNN_BACKEND_ENGINE_DESCRIPTOR, part.engine);
  } else if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE && type == CUDNN_TYPE_NUMERICAL_NOTE && room > 0) {
    *static_cast<cudnnBackendNumericalNote_t*>(values) = part.engine == DownConverting
                                                             ? CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS
                                                         : part.engine == TensorCore ? CUDNN_NUMERICAL_NOTE_TENSOR_CORE
                                                         : part.engine == Racing ? CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC
                                                                                 : CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP;
  } else if (name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE && type == CUDNN_TYPE_INT64 && room > 0) {
    *static_cast<int64_t*>(values) = kWorkspaceBytes;
  } else {
    return CUDNN_STATUS_BAD_PARAM;
  }
  return CUDNN_STATUS_SUCCESS;
}

struct Convolution {
  /// Each of the three passes sums the same products of x, w and y, for the one of them that it leaves out.
  void operator()() const {
    std::array<Numbers, 3> values;
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = i == written ? Numbers(product(arrays[i].sizes)) : arrays[i].load();
      if (rounds) round_to_tf32(values[i]);
    }
    const std::vector<int64_t> under = window_sources(Ints(arrays[0].sizes).from(2), Ints(arrays[2].sizes).from(2),
                                                      Ints(arrays[1].sizes).from(2), stride, padding, dilation);
    const auto [batch, inputs, outputs, group] =
        std::array{arrays[0].sizes[0], arrays[0].sizes[1], arrays[2].sizes[1], arrays[1].sizes[1]};
    const auto area = [&](size_t i) { return product(Ints(arrays[i].sizes).from(2)); };
    const auto [input_area, taps, output_area] = std::array{area(0), area(1), area(2)};
    for (int64_t plane = 0; plane < batch * outputs; ++plane) {
      const int64_t filter = plane % outputs;
      for (int64_t channel = 0; channel < group; ++channel) {
        const int64_t input_channel = filter / (outputs / (inputs / group)) * group + channel;
        double* x = &values[0][(plane / outputs * inputs + input_channel) * input_area];
        double* w = &values[1][(filter * group + channel) * taps];
        double* y = &values[2][plane * output_area];
        for (int64_t position = 0; position < output_area; ++position) {
          for (int64_t tap = 0; tap < taps; ++tap) {
            const int64_t source = under[position * taps + tap];
            if (source < 0) continue;
            if (written == 0) x[source] += w[tap] * y[position];
            if (written == 1) w[tap] += x[source] * y[position];
            if (written == 2) y[position] += x[source] * w[tap];
          }
        }
      }
    }
    arrays[written].store(values[written], alpha, beta);
  }

  std::array<Array, 3> arrays;  // x, w and y
  size_t written;
  Dims stride, padding, dilation;
  double alpha, beta;
  bool rounds;
};

Work convolution_work(const Part& operation, const Part& pack, bool uses_tensor_cores) {
  const Roles roles = roles_of(operation);
  const auto array = [&](Name role) {
    const Part& tensor = operation.part(role);
    Array found = array_in(pack, tensor);
    found.check_placement("an operand of a convolution", tensor.one<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT));
    return found;
  };
  const Part& window = operation.part(roles.window);
  const DType dtype = dtype_of_tensor(operation.part(roles.x));
  check(window.one<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION &&
            dtype_for(window.one<cudnnDataType_t>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE)) == compute_dtype(dtype),
        "the simulated cuDNN has no such convolution");
  return Convolution{{array(roles.x), array(roles.w), array(roles.y)},
                     roles.written == roles.x   ? 0U
                     : roles.written == roles.w ? 1U
                                                : 2U,
                     window.ints(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
                     window.ints(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
                     window.ints(CUDNN_ATTR_CONVOLUTION_DILATIONS),
                     read_factor(operation.attributes.at(roles.alpha).data(), dtype),
                     read_factor(operation.attributes.at(roles.beta).data(), dtype),
                     uses_tensor_cores && dtype == DType::Float32};
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t addresses) {
  const Part& pack = part_of(addresses);
  if (!part_of(plan).is_final || !pack.is_final) return CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
  const Part& configuration = part_of(plan).part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  if (configuration.engine == Failing) return CUDNN_STATUS_NOT_SUPPORTED_BAD_LAUNCH_PARAM;
  check(configuration.engine != DownConverting, "the engine that was chosen would round its inputs to float16");
  void* workspace = pack.one<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  check_on_device("a graph's workspace", workspace, kWorkspaceBytes, 16);
  const Part& graph = configuration.part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
  enqueue(stream_of(handle), is_fused(graph) ? fused_work(graph, pack)
                                             : convolution_work(graph.part(CUDNN_ATTR_OPERATIONGRAPH_OPS), pack,
                                                                configuration.engine == TensorCore));
  scribble(stream_of(handle), workspace, kWorkspaceBytes);
  return CUDNN_STATUS_SUCCESS;
}

const Exports exports{
    RUSHLIGHT_SIMULATE(cudnnBackendCreateDescriptor), RUSHLIGHT_SIMULATE(cudnnBackendDestroyDescriptor),
    RUSHLIGHT_SIMULATE(cudnnBackendSetAttribute),     RUSHLIGHT_SIMULATE(cudnnBackendGetAttribute),
    RUSHLIGHT_SIMULATE(cudnnBackendFinalize),         RUSHLIGHT_SIMULATE(cudnnBackendExecute),
};

}  // namespace

Array array_in(const Part& pack, const Part& tensor) {
  const Dims ids = pack.ints(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const int64_t index = std::ranges::find(ids, tensor.one<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID)) - ids.begin();
  return {pack.all<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(index), dtype_of_tensor(tensor),
          tensor.ints(CUDNN_ATTR_TENSOR_DIMENSIONS), tensor.ints(CUDNN_ATTR_TENSOR_STRIDES)};
}

}  // namespace rushlight::cuda::simulation
