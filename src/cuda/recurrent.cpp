// Recurrent layers by cuDNN.
//
// What its backward pass reads has a size that only the library knows, and is spoilt by being read. So the record's
// kept results stay unused, and the backward kernel runs the forward pass again.
#include <algorithm>

#include "cuda/backend.h"
#include "cuda/convert.h"
#include "cuda/cudnn/library.h"
#include "cuda/dense.h"
#include "cuda/runtime/settings.h"
#include "ops/recurrent/layer.h"

namespace rushlight::cuda {
namespace {

using ops::CellKind;
using ops::RecurrentLayer;

constexpr DeviceFunction kTakeRow{"take_row", R"(
template <class T>
void take_row(T& y, const T* rows, int64_t row, int64_t width, auto column) {
  y = rows[row * width + column];
})"};

/// Both passes must give the same answer, as the CPU's backward kernel reads what its forward one kept.
bool suits_library(const RecurrentLayer& layer) {
  const int64_t widest = std::max({layer.features(), layer.gate_size(), layer.output_size()});
  // To the library, a projection onto as many features means none.
  const bool projects_well = !layer.weight_hr.defined() || layer.output_size() < layer.hidden_size();
  return layer.batch_sizes.back() > 0 && std::min({layer.features(), layer.hidden_size(), layer.output_size()}) > 0 &&
         projects_well && std::max(layer.rows(), widest) <= INT32_MAX / widest;
}

std::vector<int> sequence_lengths(Ints batch_sizes) {
  std::vector<int> lengths(batch_sizes[0]);
  for (const int64_t size : batch_sizes) {
    for (int64_t sequence = 0; sequence < size; ++sequence) ++lengths[sequence];
  }
  return lengths;
}

/// For each packed row, the one that is as far from the end of its sequence as it is from the start.
Scratch mirror_rows(Ints batch_sizes, const std::vector<int>& lengths) {
  std::vector<int64_t> starts{0};
  for (const int64_t size : batch_sizes) starts.push_back(starts.back() + size);
  std::vector<int64_t> rows;
  for (int64_t time = 0; time < batch_sizes.size(); ++time) {
    for (int64_t sequence = 0; sequence < batch_sizes[time]; ++sequence)
      rows.push_back(starts[lengths[sequence] - 1 - time] + sequence);
  }
  const int64_t bytes = std::ssize(rows) * itemsize(DType::Int64);
  Scratch copy(bytes);
  copy_to_device(copy.data(), rows.data(), bytes);
  return copy;
}

cudnnRNNMode_t cell_mode(CellKind kind) {
  switch (kind) {
    case CellKind::Tanh: return CUDNN_RNN_TANH;
    case CellKind::Relu: return CUDNN_RNN_RELU;
    case CellKind::Gru: return CUDNN_GRU;
    case CellKind::Lstm: break;
  }
  return CUDNN_LSTM;
}

cudnnMathType_t math_type(DType dtype) {
  if (dtype == DType::Float16) return CUDNN_TENSOR_OP_MATH;
  return dtype == DType::Float32 && !settings.cudnn_allows_tf32 ? CUDNN_FMA_MATH : CUDNN_DEFAULT_MATH;
}

/// One layer as the library sees it, which is always forwards. Every array is our own copy, and so aligned.
class Network {
 public:
  explicit Network(const RecurrentLayer& layer)
      : layer_(layer),
        dtype_(layer.input.dtype() == DType::BFloat16 ? DType::Float32 : layer.input.dtype()),
        lengths_(sequence_lengths(layer.batch_sizes)),
        mirror_(layer.reverse ? mirror_rows(layer.batch_sizes, lengths_) : Scratch()),
        inputs_(describe_sequences(layer.features())),
        outputs_(describe_sequences(layer.output_size())),
        hidden_(describe_state(layer.output_size())),
        cell_(describe_state(layer.hidden_size())),
        x_(read_sequences(layer.input)),
        hx_(read(layer.hidden)),
        cx_(read(layer.cell)),
        y_(array(layer.rows() * layer.output_size())) {
    cudnn().cudnnSetDropoutDescriptor(dropout_.get(), session_.handle(), 0, nullptr, 0, 0);
    cudnn().cudnnSetRNNDescriptor_v8(
        network_.get(), CUDNN_RNN_ALGO_STANDARD, cell_mode(layer.kind), CUDNN_RNN_DOUBLE_BIAS, CUDNN_UNIDIRECTIONAL,
        CUDNN_LINEAR_INPUT, cudnn_type(dtype_), cudnn_type(compute_dtype(dtype_)), math_type(dtype_),
        static_cast<int32_t>(layer.features()), static_cast<int32_t>(layer.hidden_size()),
        static_cast<int32_t>(layer.output_size()), 1, dropout_.get(), CUDNN_RNN_PADDED_IO_DISABLED);
    cudnn().cudnnGetRNNWeightSpaceSize(session_.handle(), network_.get(), &weight_bytes_);
    weights_ = zeroed(static_cast<int64_t>(weight_bytes_));
    const Tensors parameters{layer.weight_ih, layer.weight_hh, layer.bias_ih, layer.bias_hh, layer.weight_hr};
    for_each_block(weights_, parameters, [](const Tensor& block, const Strided& place) {
      copy_strided(block.sizes(), place, Opened::read(block));
    });
  }

  void infer(TensorList results) {
    const Scratch hy = array_for(results[1]);
    const Scratch cy = array_for(results[2]);
    forward(CUDNN_FWD_MODE_INFERENCE, hy.data(), cy.data());
    write_sequences(results[0], y_);
    write(results[1], hy);
    write(results[2], cy);
  }

  void differentiate(const ops::RecurrentGradients& grads, TensorList results) {
    forward(CUDNN_FWD_MODE_TRAINING, nullptr, nullptr);
    const Scratch dy = grads.output.defined() ? read_sequences(grads.output)
                                              : zeroed(layer_.rows() * layer_.output_size() * itemsize(dtype_));
    const Scratch dhy = read(grads.hidden);
    const Scratch dcy = read(grads.cell);
    const Scratch dx = array_for(layer_.input);
    const Scratch dhx = array_for(layer_.hidden);
    const Scratch dcx = array_for(layer_.cell);
    cudnn().cudnnRNNBackwardData_v8(session_.handle(), network_.get(), nullptr, outputs_.get(), y_.data(), dy.data(),
                                    inputs_.get(), dx.data(), hidden_.get(), hx_.data(), dhy.data(), dhx.data(),
                                    cell_.get(), cx_.data(), dcy.data(), dcx.data(), weight_bytes_, weights_.data(),
                                    workspace_bytes_, workspace_.data(), reserve_bytes_, reserve_.data());
    write_sequences(results[RecurrentLayer::Input], dx);
    write(results[RecurrentLayer::Hidden], dhx);
    write(results[RecurrentLayer::Cell], dcx);

    const TensorList of_parameters = results.from(RecurrentLayer::WeightIh);
    if (std::ranges::none_of(of_parameters, &Tensor::defined)) return;
    // Adding is the only mode that the library implements.
    const Scratch dw = zeroed(static_cast<int64_t>(weight_bytes_));
    cudnn().cudnnRNNBackwardWeights_v8(session_.handle(), network_.get(), CUDNN_WGRAD_MODE_ADD, nullptr, inputs_.get(),
                                       x_.data(), hidden_.get(), hx_.data(), outputs_.get(), y_.data(), weight_bytes_,
                                       dw.data(), workspace_bytes_, workspace_.data(), reserve_bytes_, reserve_.data());
    for_each_block(dw, of_parameters, [](const Tensor& block, const Strided& place) {
      copy_strided(block.sizes(), Opened::write(block), place);
    });
  }

 private:
  void forward(cudnnForwardMode_t mode, void* hy, void* cy) {
    cudnn().cudnnGetRNNTempSpaceSizes(session_.handle(), network_.get(), mode, inputs_.get(), &workspace_bytes_,
                                      &reserve_bytes_);
    workspace_ = Scratch(static_cast<int64_t>(workspace_bytes_));
    if (reserve_bytes_ > 0) reserve_ = Scratch(static_cast<int64_t>(reserve_bytes_));
    // Since version 8.9.1 the library takes the lengths from the descriptors, and wants no copy on the device.
    cudnn().cudnnRNNForward(session_.handle(), network_.get(), mode, nullptr, inputs_.get(), x_.data(), outputs_.get(),
                            y_.data(), hidden_.get(), hx_.data(), hy, cell_.get(), cx_.data(), cy, weight_bytes_,
                            weights_.data(), workspace_bytes_, workspace_.data(), reserve_bytes_, reserve_.data());
  }

  /// Visits each gate's rows of the parameters, given in the order of their slots, with their place in `space`. The
  /// library numbers the gates as we do: first those for the input, then the recurrent ones, then the projection.
  void for_each_block(const Scratch& space, TensorList parameters,
                      FunctionRef<void(const Tensor&, const Strided&)> visit) const {
    const auto matrix = create(cudnn().cudnnCreateTensorDescriptor);
    const auto vector = create(cudnn().cudnnCreateTensorDescriptor);
    const auto visit_rows = [&](const Tensor& whole, int64_t gate, int64_t rows, const void* address) {
      if (!whole.defined()) return;
      Dims sizes(whole.sizes());
      sizes[0] = rows;
      const Tensor block = whole.alias(sizes, whole.strides(), whole.offset() + gate * rows * whole.stride(0));
      visit(block, {address, sizes, contiguous_strides(sizes), dtype_});
    };
    const int64_t gates = gate_count(layer_.kind);
    for (int64_t id = 0; id < 2 * gates + (layer_.weight_hr.defined() ? 1 : 0); ++id) {
      void* weight = nullptr;
      void* bias = nullptr;
      cudnn().cudnnGetRNNWeightParams(session_.handle(), network_.get(), 0, weight_bytes_, space.data(),
                                      static_cast<int32_t>(id), matrix.get(), &weight, vector.get(), &bias);
      if (id == 2 * gates) {
        visit_rows(parameters[4], 0, layer_.output_size(), weight);
      } else {
        visit_rows(parameters[id / gates], id % gates, layer_.hidden_size(), weight);
        visit_rows(parameters[2 + id / gates], id % gates, layer_.hidden_size(), bias);
      }
    }
  }

  Descriptor<cudnnRNNDataDescriptor_t> describe_sequences(int64_t features) const {
    auto data = create(cudnn().cudnnCreateRNNDataDescriptor);
    cudnn().cudnnSetRNNDataDescriptor(data.get(), cudnn_type(dtype_), CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED,
                                      lengths_[0], static_cast<int>(lengths_.size()), static_cast<int>(features),
                                      lengths_.data(), nullptr);
    return data;
  }

  Descriptor<cudnnTensorDescriptor_t> describe_state(int64_t features) const {
    const Dims sizes{1, layer_.batch(), features};
    return describe_tensor(dtype_, sizes, contiguous_strides(sizes));
  }

  static Scratch zeroed(int64_t bytes) {
    Scratch memory(bytes);
    zero_async(memory.data(), bytes);
    return memory;
  }
  Scratch array(int64_t count) const { return Scratch(count * itemsize(dtype_)); }
  Scratch array_for(const Tensor& tensor) const { return tensor.defined() ? array(tensor.numel()) : Scratch(); }

  Scratch read(const Tensor& tensor) const {
    Scratch copy = array_for(tensor);
    if (tensor.defined())
      copy_strided(tensor.sizes(), {copy.data(), tensor.sizes(), contiguous_strides(tensor.sizes()), dtype_},
                   Opened::read(tensor));
    return copy;
  }
  void write(const Tensor& tensor, const Scratch& values) const {
    if (tensor.defined())
      copy_strided(tensor.sizes(), Opened::write(tensor),
                   {values.data(), tensor.sizes(), contiguous_strides(tensor.sizes()), dtype_});
  }

  Scratch mirrored(const Scratch& rows, int64_t width) const {
    const Dims shape{layer_.rows(), width};
    Scratch result = array(product(shape));
    for_each_element(kTakeRow, shape, {Strided(result.data(), shape, {width, 1}, dtype_)},
                     {Input::pointer(rows.data(), dtype_), Strided(mirror_.data(), {shape[0], 1}, {1, 1}, DType::Int64),
                      Input::number(width, DType::Int64), Input::positions({width}, {1})});
    return result;
  }
  Scratch read_sequences(const Tensor& tensor) const {
    return layer_.reverse ? mirrored(read(tensor), tensor.size(-1)) : read(tensor);
  }
  void write_sequences(const Tensor& tensor, const Scratch& values) const {
    if (tensor.defined() && layer_.reverse) write(tensor, mirrored(values, tensor.size(-1)));
    if (!layer_.reverse) write(tensor, values);
  }

  const RecurrentLayer& layer_;
  DType dtype_;
  std::vector<int> lengths_;
  Scratch mirror_;  // before the session, as a long upload gives up the host's lock
  Session session_;
  Descriptor<cudnnDropoutDescriptor_t> dropout_ = create(cudnn().cudnnCreateDropoutDescriptor);
  Descriptor<cudnnRNNDescriptor_t> network_ = create(cudnn().cudnnCreateRNNDescriptor);
  Descriptor<cudnnRNNDataDescriptor_t> inputs_;
  Descriptor<cudnnRNNDataDescriptor_t> outputs_;
  Descriptor<cudnnTensorDescriptor_t> hidden_;
  Descriptor<cudnnTensorDescriptor_t> cell_;
  Scratch x_;
  Scratch hx_;
  Scratch cx_;
  Scratch y_;
  size_t weight_bytes_ = 0;
  size_t workspace_bytes_ = 0;
  size_t reserve_bytes_ = 0;
  Scratch weights_;
  Scratch workspace_;
  Scratch reserve_;
};

const KernelFamily family([] {
  implement(ops::recurrent_layer, [](const Launch& launch, Args args) {
    const RecurrentLayer layer(args);
    if (suits_library(layer)) {
      Network(layer).infer(launch.results);
    } else {
      through_cpu(launch, args);
    }
  });
  implement(ops::recurrent_layer_backward, [](const Launch& launch, Args args) {
    const RecurrentLayer layer(args);
    if (suits_library(layer)) {
      Network(layer).differentiate(ops::RecurrentGradients(args), launch.results);
    } else {
      through_cpu(launch, args);
    }
  });
});

}  // namespace
}  // namespace rushlight::cuda
