// cuDNN's recurrent networks: one layer in one direction over packed sequences, by the equations in its reference.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "cuda/simulation/cudnn.h"

namespace rushlight::cuda::simulation {
namespace {

constexpr size_t kWorkspaceBytes = 4096;
constexpr int kLargestBatch = 4096;

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

struct Layer {
  explicit Layer(cudnnRNNDescriptor_t descriptor) {
    cudnnRNNAlgo_t algorithm{};
    cudnnRNNBiasMode_t biases{};
    cudnnDirectionMode_t direction{};
    cudnnRNNInputMode_t input_mode{};
    std::array<cudnnDataType_t, 2> types{};
    cudnnMathType_t math{};
    std::array<int32_t, 4> sizes{};
    cudnnDropoutDescriptor_t dropout = nullptr;
    uint32_t flags = 0;
    RUSHLIGHT_REAL_CUDNN(cudnnGetRNNDescriptor_v8)(descriptor, &algorithm, &mode, &biases, &direction, &input_mode,
                                                   types.data(), &types[1], &math, sizes.data(), &sizes[1], &sizes[2],
                                                   &sizes[3], &dropout, &flags);
    dtype = dtype_for(types[0]);
    check(biases == CUDNN_RNN_DOUBLE_BIAS && direction == CUDNN_UNIDIRECTIONAL && input_mode == CUDNN_LINEAR_INPUT &&
              sizes[3] == 1 && dtype != DType::BFloat16,
          "the simulated cuDNN has no such recurrent network");
    features = sizes[0];
    hidden = sizes[1];
    outputs = sizes[2];
    gates = mode == CUDNN_LSTM ? 4 : mode == CUDNN_GRU ? 3 : 1;
  }

  bool projects() const { return outputs < hidden; }
  int64_t matrices() const { return 2 * gates + (projects() ? 1 : 0); }
  int64_t rows(int64_t id) const { return id == 2 * gates ? outputs : hidden; }
  int64_t columns(int64_t id) const { return id < gates ? features : id < 2 * gates ? outputs : hidden; }
  /// The layout is the library's secret. Here each matrix is followed by its bias, in the reverse order of their ids.
  int64_t matrix_at(int64_t id) const { return id + 1 == matrices() ? 0 : end_of(id + 1); }
  int64_t bias_at(int64_t id) const { return matrix_at(id) + rows(id) * columns(id); }
  int64_t end_of(int64_t id) const { return bias_at(id) + (id == 2 * gates ? 0 : hidden); }
  Array weights_at(const void* data) const { return dense_array(data, dtype, {end_of(0)}); }
  size_t weight_bytes() const { return end_of(0) * itemsize(dtype); }

  cudnnRNNMode_t mode{};
  DType dtype;
  int64_t features, hidden, outputs, gates;
};

struct Sequences {
  Sequences(cudnnRNNDataDescriptor_t descriptor, const Layer& layer, int64_t width) {
    cudnnDataType_t type{};
    cudnnRNNDataLayout_t layout{};
    int longest = 0;
    int batch = 0;
    int size = 0;
    double padding = 0;
    // The library will not tell how many lengths there are without room for them all.
    lengths.resize(kLargestBatch);
    RUSHLIGHT_REAL_CUDNN(cudnnGetRNNDataDescriptor)(descriptor, &type, &layout, &longest, &batch, &size, kLargestBatch,
                                                    lengths.data(), &padding);
    lengths.resize(batch);
    check(dtype_for(type) == layer.dtype && layout == CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED && size == width &&
              std::ranges::is_sorted(lengths, std::greater()) && longest == lengths.at(0),
          "the sequences do not suit the recurrent network");
    dtype = layer.dtype;
    sizes = {std::reduce(lengths.begin(), lengths.end()), width};
  }

  Array at(const void* data) const {
    Array array = dense_array(data, dtype, sizes);
    array.check_placement("a recurrent network's sequences", 16);
    return array;
  }
  int64_t row(int64_t sequence, int64_t time) const {
    int64_t before = sequence;
    for (const int length : lengths) before += std::min<int64_t>(length, time);
    return before;
  }

  std::vector<int> lengths;
  DType dtype;
  Dims sizes;
};

/// Both passes, one sequence at a time.
class Recurrence {
 public:
  Recurrence(const Layer& layer, const Sequences& sequences, Numbers weights, Numbers x)
      : of_weights(weights.size()),
        layer_(layer),
        sequences_(sequences),
        weights_(std::move(weights)),
        x_(std::move(x)),
        steps_(sequences.sizes[0]) {}

  /// The states go in as the first and come out as the last. Returns the outputs.
  Numbers forward(Numbers& hidden, Numbers& cell) {
    Numbers y(steps_.size() * layer_.outputs);
    for (int64_t sequence = 0; sequence < std::ssize(sequences_.lengths); ++sequence) {
      for (int64_t time = 0; time < sequences_.lengths[sequence]; ++time) {
        const int64_t row = sequences_.row(sequence, time);
        advance(steps_[row], &x_[row * layer_.features], &hidden[sequence * layer_.outputs],
                &cell[sequence * layer_.hidden]);
        std::copy_n(&hidden[sequence * layer_.outputs], layer_.outputs, &y[row * layer_.outputs]);
      }
    }
    return y;
  }

  /// The states' gradients go in as the last and come out as the first. Returns the inputs' gradient.
  Numbers backward(const Numbers& dy, Numbers& hidden, Numbers& cell) {
    Numbers dx(x_.size());
    for (int64_t sequence = 0; sequence < std::ssize(sequences_.lengths); ++sequence) {
      for (int64_t time = sequences_.lengths[sequence] - 1; time >= 0; --time) {
        const int64_t row = sequences_.row(sequence, time);
        for (int64_t i = 0; i < layer_.outputs; ++i)
          hidden[sequence * layer_.outputs + i] += dy[row * layer_.outputs + i];
        retreat(steps_[row], &x_[row * layer_.features], &dx[row * layer_.features], &hidden[sequence * layer_.outputs],
                &cell[sequence * layer_.hidden]);
      }
    }
    return dx;
  }

  Numbers of_weights;

 private:
  struct Step {
    Numbers previous, previous_cell, cell, result;
    std::vector<Numbers> terms;  // by the matrices' ids
    std::vector<Numbers> gates;
  };

  Numbers apply(int64_t id, const double* x) const {
    Numbers y(layer_.rows(id));
    for (int64_t i = 0; i < layer_.rows(id); ++i) {
      const double* row = &weights_[layer_.matrix_at(id) + i * layer_.columns(id)];
      y[i] = std::inner_product(row, row + layer_.columns(id), x,
                                id < 2 * layer_.gates ? weights_[layer_.bias_at(id) + i] : 0);
    }
    return y;
  }

  void apply_backward(int64_t id, const double* x, const Numbers& dy, double* dx) {
    const int64_t columns = layer_.columns(id);
    const int64_t first = layer_.matrix_at(id);
    for (int64_t i = 0; i < layer_.rows(id); ++i) {
      if (id < 2 * layer_.gates) of_weights[layer_.bias_at(id) + i] += dy[i];
      for (int64_t j = 0; j < columns; ++j) {
        of_weights[first + i * columns + j] += dy[i] * x[j];
        dx[j] += dy[i] * weights_[first + i * columns + j];
      }
    }
  }

  void advance(Step& step, const double* x, double* hidden, double* cell) const {
    const int64_t gates = layer_.gates;
    step = {{hidden, hidden + layer_.outputs},         {cell, cell + layer_.hidden}, {}, Numbers(layer_.hidden), {},
            std::vector(gates, Numbers(layer_.hidden))};
    for (int64_t id = 0; id < 2 * gates; ++id) step.terms.push_back(apply(id, id < gates ? x : hidden));
    for (int64_t i = 0; i < layer_.hidden; ++i) {
      const auto sum = [&](int64_t gate) { return step.terms[gate][i] + step.terms[gates + gate][i]; };
      const auto gate = [&](int64_t which) -> double& { return step.gates[which][i]; };
      if (layer_.mode == CUDNN_LSTM) {
        for (int64_t g = 0; g < gates; ++g) gate(g) = g == 2 ? std::tanh(sum(g)) : logistic(sum(g));
        cell[i] = gate(1) * cell[i] + gate(0) * gate(2);
        step.result[i] = gate(3) * std::tanh(cell[i]);
      } else if (layer_.mode == CUDNN_GRU) {
        gate(0) = logistic(sum(0));
        gate(1) = logistic(sum(1));
        gate(2) = std::tanh(step.terms[2][i] + gate(0) * step.terms[5][i]);
        step.result[i] = (1 - gate(1)) * gate(2) + gate(1) * hidden[i];
      } else {
        step.result[i] = layer_.mode == CUDNN_RNN_TANH ? std::tanh(sum(0)) : std::max(sum(0), 0.0);
      }
    }
    step.cell.assign(cell, cell + layer_.hidden);
    std::ranges::copy(layer_.projects() ? apply(2 * gates, step.result.data()) : step.result, hidden);
  }

  void retreat(const Step& step, const double* x, double* dx, double* hidden, double* cell) {
    const int64_t gates = layer_.gates;
    Numbers grad(hidden, hidden + layer_.outputs);
    if (layer_.projects()) {
      const Numbers projected = std::exchange(grad, Numbers(layer_.hidden));
      apply_backward(2 * gates, step.result.data(), projected, grad.data());
    }
    std::fill_n(hidden, layer_.outputs, 0);
    std::vector of_terms(2 * gates, Numbers(layer_.hidden));
    for (int64_t i = 0; i < layer_.hidden; ++i) {
      const auto gate = [&](int64_t which) { return step.gates[which][i]; };
      const auto set = [&](int64_t which, double of_gate) {
        const double slope = which == 2 ? 1 - gate(2) * gate(2) : gate(which) * (1 - gate(which));
        return of_terms[which][i] = of_terms[gates + which][i] = of_gate * slope;
      };
      if (layer_.mode == CUDNN_LSTM) {
        const double squashed = std::tanh(step.cell[i]);
        const double of_cell = cell[i] + grad[i] * gate(3) * (1 - squashed * squashed);
        set(0, of_cell * gate(2));
        set(1, of_cell * step.previous_cell[i]);
        set(2, of_cell * gate(0));
        set(3, grad[i] * squashed);
        cell[i] = of_cell * gate(1);
      } else if (layer_.mode == CUDNN_GRU) {
        set(0, set(2, grad[i] * (1 - gate(1))) * step.terms[5][i]);
        set(1, grad[i] * (step.previous[i] - gate(2)));
        of_terms[5][i] *= gate(0);
        hidden[i] = grad[i] * gate(1);
      } else {
        const double y = step.result[i];
        of_terms[0][i] = of_terms[1][i] = layer_.mode == CUDNN_RNN_TANH ? grad[i] * (1 - y * y) : y > 0 ? grad[i] : 0;
      }
    }
    for (int64_t id = 0; id < gates; ++id) {
      apply_backward(id, x, of_terms[id], dx);
      apply_backward(gates + id, step.previous.data(), of_terms[gates + id], hidden);
    }
  }

  const Layer& layer_;
  const Sequences& sequences_;
  Numbers weights_;
  Numbers x_;
  std::vector<Step> steps_;
};

/// The forward pass leaves its input in the reserve, and the data's backward pass adds the weights' gradient.
struct Reserve {
  Reserve(const Layer& layer, const Sequences& inputs, const void* data)
      : x(dense_array(data, DType::Float64, inputs.sizes)),
        of_weights(
            dense_array(static_cast<const double*>(data) + product(inputs.sizes), DType::Float64, {layer.end_of(0)})) {}

  static size_t bytes(const Layer& layer, const Sequences& inputs) {
    return (product(inputs.sizes) + layer.end_of(0)) * sizeof(double);
  }

  Array x;
  Array of_weights;
};

/// What every pass is given.
struct Call {
  Call(cudnnHandle_t handle, cudnnRNNDescriptor_t network, const int32_t* lengths, cudnnRNNDataDescriptor_t x_form,
       cudnnRNNDataDescriptor_t y_form, size_t weight_bytes, const void* weight_data, size_t workspace_bytes,
       void* workspace)
      : stream(stream_of(handle)),
        layer(network),
        inputs(x_form, layer, layer.features),
        outputs(y_form, layer, layer.outputs),
        weights(layer.weights_at(weight_data)) {
    check(lengths == nullptr && inputs.lengths == outputs.lengths && weight_bytes >= layer.weight_bytes() &&
              workspace_bytes >= kWorkspaceBytes,
          "a recurrent network was given wrong lengths or sizes");
    weights.check_placement("a recurrent network's weights", 16);
    check_on_device("a recurrent network's workspace", workspace, kWorkspaceBytes, 16);
    scribble(stream, workspace, kWorkspaceBytes);
  }

  Array state(cudnnTensorDescriptor_t form, const void* data, int64_t width) const {
    Array array = array_at(data, form);
    check(array.dtype == layer.dtype && array.sizes == Dims{1, std::ssize(inputs.lengths), width} &&
              array.strides == contiguous_strides(array.sizes),
          "a recurrent network was given a state of the shape ", array.sizes);
    if (data != nullptr) array.check_placement("a recurrent network's state", 16);
    return array;
  }
  Reserve reserve(const void* data, size_t bytes) const {
    check(bytes >= Reserve::bytes(layer, inputs), "a recurrent network's reserve is too small");
    check_on_device("a recurrent network's reserve", data, static_cast<int64_t>(bytes), 16);
    return {layer, inputs, data};
  }

  CUstream stream;
  Layer layer;
  Sequences inputs;
  Sequences outputs;
  Array weights;
};

cudnnStatus_t cudnnSetDropoutDescriptor(cudnnDropoutDescriptor_t /*descriptor*/, cudnnHandle_t /*handle*/,
                                        float dropout, void* /*states*/, size_t /*bytes*/,
                                        unsigned long long /*seed*/) {
  return dropout == 0 ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
}

cudnnStatus_t cudnnGetRNNWeightSpaceSize(cudnnHandle_t /*handle*/, cudnnRNNDescriptor_t network, size_t* bytes) {
  *bytes = Layer(network).weight_bytes();
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetRNNTempSpaceSizes(cudnnHandle_t /*handle*/, cudnnRNNDescriptor_t network, cudnnForwardMode_t mode,
                                        cudnnRNNDataDescriptor_t x_form, size_t* workspace_bytes,
                                        size_t* reserve_bytes) {
  const Layer layer(network);
  *workspace_bytes = kWorkspaceBytes;
  *reserve_bytes = mode == CUDNN_FWD_MODE_TRAINING ? Reserve::bytes(layer, {x_form, layer, layer.features}) : 0;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetRNNWeightParams(cudnnHandle_t /*handle*/, cudnnRNNDescriptor_t network, int32_t index,
                                      size_t bytes, const void* space, int32_t id,
                                      cudnnTensorDescriptor_t /*matrix_form*/, void** matrix,
                                      cudnnTensorDescriptor_t /*bias_form*/, void** bias) {
  const Layer layer(network);
  if (index != 0 || id < 0 || id >= layer.matrices() || bytes < layer.weight_bytes()) return CUDNN_STATUS_BAD_PARAM;
  auto* start = static_cast<std::byte*>(const_cast<void*>(space));
  *matrix = start + layer.matrix_at(id) * itemsize(layer.dtype);
  *bias = id < 2 * layer.gates ? start + layer.bias_at(id) * itemsize(layer.dtype) : nullptr;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnRNNForward(cudnnHandle_t handle, cudnnRNNDescriptor_t network, cudnnForwardMode_t mode,
                              const int32_t* lengths, cudnnRNNDataDescriptor_t x_form, const void* x_data,
                              cudnnRNNDataDescriptor_t y_form, void* y_data, cudnnTensorDescriptor_t h_form,
                              const void* hx, void* hy, cudnnTensorDescriptor_t c_form, const void* cx, void* cy,
                              size_t weight_bytes, const void* weights, size_t workspace_bytes, void* workspace,
                              size_t reserve_bytes, void* reserve) {
  const Call call(handle, network, lengths, x_form, y_form, weight_bytes, weights, workspace_bytes, workspace);
  const Array x = call.inputs.at(x_data);
  const Array y = call.outputs.at(y_data);
  const std::array states{call.state(h_form, hx, call.layer.outputs), call.state(c_form, cx, call.layer.hidden),
                          call.state(h_form, hy, call.layer.outputs), call.state(c_form, cy, call.layer.hidden)};
  if (mode == CUDNN_FWD_MODE_TRAINING)
    enqueue(call.stream, [x, kept = call.reserve(reserve, reserve_bytes)] { kept.x.store(x.load()); });
  enqueue(call.stream, [=] {
    Numbers hidden = states[0].load();
    Numbers cell = states[1].load();
    y.store(Recurrence(call.layer, call.inputs, call.weights.load(), x.load()).forward(hidden, cell));
    states[2].store(hidden);
    states[3].store(cell);
  });
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnRNNBackwardData_v8(cudnnHandle_t handle, cudnnRNNDescriptor_t network, const int32_t* lengths,
                                      cudnnRNNDataDescriptor_t y_form, const void* y_data, const void* dy_data,
                                      cudnnRNNDataDescriptor_t x_form, void* dx_data, cudnnTensorDescriptor_t h_form,
                                      const void* hx, const void* dhy, void* dhx, cudnnTensorDescriptor_t c_form,
                                      const void* cx, const void* dcy, void* dcx, size_t weight_bytes,
                                      const void* weights, size_t workspace_bytes, void* workspace,
                                      size_t reserve_bytes, void* reserve) {
  const Call call(handle, network, lengths, x_form, y_form, weight_bytes, weights, workspace_bytes, workspace);
  call.outputs.at(y_data);
  const Array dy = call.outputs.at(dy_data);
  const Array dx = call.inputs.at(dx_data);
  const std::array states{call.state(h_form, hx, call.layer.outputs),  call.state(c_form, cx, call.layer.hidden),
                          call.state(h_form, dhy, call.layer.outputs), call.state(c_form, dcy, call.layer.hidden),
                          call.state(h_form, dhx, call.layer.outputs), call.state(c_form, dcx, call.layer.hidden)};
  enqueue(call.stream, [=, kept = call.reserve(reserve, reserve_bytes)] {
    Recurrence recurrence(call.layer, call.inputs, call.weights.load(), kept.x.load());
    Numbers hidden = states[0].load();
    Numbers cell = states[1].load();
    recurrence.forward(hidden, cell);
    hidden = states[2].load();
    cell = states[3].load();
    dx.store(recurrence.backward(dy.load(), hidden, cell));
    states[4].store(hidden);
    states[5].store(cell);
    kept.of_weights.store(recurrence.of_weights);
  });
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnRNNBackwardWeights_v8(cudnnHandle_t handle, cudnnRNNDescriptor_t network, cudnnWgradMode_t mode,
                                         const int32_t* lengths, cudnnRNNDataDescriptor_t x_form, const void* x_data,
                                         cudnnTensorDescriptor_t h_form, const void* hx,
                                         cudnnRNNDataDescriptor_t y_form, const void* y_data, size_t weight_bytes,
                                         void* gradients, size_t workspace_bytes, void* workspace, size_t reserve_bytes,
                                         void* reserve) {
  if (mode != CUDNN_WGRAD_MODE_ADD) return CUDNN_STATUS_NOT_SUPPORTED;
  const Call call(handle, network, lengths, x_form, y_form, weight_bytes, gradients, workspace_bytes, workspace);
  call.inputs.at(x_data);
  call.outputs.at(y_data);
  call.state(h_form, hx, call.layer.outputs);
  enqueue(call.stream,
          [=, kept = call.reserve(reserve, reserve_bytes)] { call.weights.store(kept.of_weights.load(), 1, 1); });
  return CUDNN_STATUS_SUCCESS;
}

const Exports exports{
    RUSHLIGHT_SIMULATE(cudnnSetDropoutDescriptor),
    RUSHLIGHT_SIMULATE(cudnnGetRNNWeightSpaceSize),
    RUSHLIGHT_SIMULATE(cudnnGetRNNTempSpaceSizes),
    RUSHLIGHT_SIMULATE(cudnnGetRNNWeightParams),
    RUSHLIGHT_SIMULATE(cudnnRNNForward),
    RUSHLIGHT_SIMULATE(cudnnRNNBackwardData_v8),
    RUSHLIGHT_SIMULATE(cudnnRNNBackwardWeights_v8),
};

}  // namespace
}  // namespace rushlight::cuda::simulation
