// Recurrent layers by cuDNN.
//
// The record's kept results hold what the library's backward pass reads: its output in `Previous`, and its reserve in
// `Gates`. Reading spoils a reserve, so that pass takes a copy. If there was no room, it runs the forward pass again.
#include <algorithm>
#include <utility>

#include "cuda/backend.h"
#include "cuda/convert.h"
#include "cuda/cudnn/library.h"
#include "cuda/dense.h"
#include "cuda/runtime/settings.h"
#include "ops/recurrent/reserve.h"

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
  constexpr int64_t kLongestSequence = 65535;
  if (layer.batch_sizes.size() > kLongestSequence) return false;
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

/// For each packed row, the one that is as far from the end of its sequence as it is from the start. Only a
/// reversed layer needs them.
Scratch mirror_rows(const RecurrentLayer& layer) {
  if (!layer.reverse) return {};
  const Ints batch_sizes = layer.batch_sizes;
  const std::vector<int> lengths = sequence_lengths(batch_sizes);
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

DType library_dtype(const RecurrentLayer& layer) {
  return layer.input.dtype() == DType::BFloat16 ? DType::Float32 : layer.input.dtype();
}

/// One layer as the library sees it, which is always forwards. It holds the session.
struct Description {
  struct Spaces {
    size_t workspace = 0;
    size_t reserve = 0;
  };

  explicit Description(const RecurrentLayer& layer) {
    const DType dtype = library_dtype(layer);
    cudnn().cudnnSetDropoutDescriptor(dropout.get(), session.handle(), 0, nullptr, 0, 0);
    cudnn().cudnnSetRNNDescriptor_v8(
        network.get(), CUDNN_RNN_ALGO_STANDARD, cell_mode(layer.kind), CUDNN_RNN_DOUBLE_BIAS, CUDNN_UNIDIRECTIONAL,
        CUDNN_LINEAR_INPUT, cudnn_type(dtype), cudnn_type(compute_dtype(dtype)), math_type(dtype),
        static_cast<int32_t>(layer.features()), static_cast<int32_t>(layer.hidden_size()),
        static_cast<int32_t>(layer.output_size()), 1, dropout.get(), CUDNN_RNN_PADDED_IO_DISABLED);
    const std::vector<int> lengths = sequence_lengths(layer.batch_sizes);
    for (const auto& [data, width] :
         {std::pair{inputs.get(), layer.features()}, {outputs.get(), layer.output_size()}}) {
      cudnn().cudnnSetRNNDataDescriptor(data, cudnn_type(dtype), CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED, lengths[0],
                                        static_cast<int>(lengths.size()), static_cast<int>(width), lengths.data(),
                                        nullptr);
    }
  }

  Spaces spaces(cudnnForwardMode_t mode) const {
    Spaces bytes;
    cudnn().cudnnGetRNNTempSpaceSizes(session.handle(), network.get(), mode, inputs.get(), &bytes.workspace,
                                      &bytes.reserve);
    return bytes;
  }

  Session session;
  Descriptor<cudnnDropoutDescriptor_t> dropout = create(cudnn().cudnnCreateDropoutDescriptor);
  Descriptor<cudnnRNNDescriptor_t> network = create(cudnn().cudnnCreateRNNDescriptor);
  Descriptor<cudnnRNNDataDescriptor_t> inputs = create(cudnn().cudnnCreateRNNDataDescriptor);
  Descriptor<cudnnRNNDataDescriptor_t> outputs = create(cudnn().cudnnCreateRNNDataDescriptor);
};

int64_t reserve_bytes(const RecurrentLayer& layer) {
  if (!is_floating(layer.input.dtype()) || !suits_library(layer)) return 0;
  const DeviceScope scope(layer.input.device().index);
  return static_cast<int64_t>(Description(layer).spaces(CUDNN_FWD_MODE_TRAINING).reserve);
}

/// A layer with its data. Every array is our own copy, and so aligned.
class Network : Description {
 public:
  /// `mirror` is made before the session, as a long upload gives up the host's lock.
  Network(const RecurrentLayer& layer, Scratch mirror)
      : Description(layer),
        layer_(layer),
        dtype_(library_dtype(layer)),
        mirror_(std::move(mirror)),
        hidden_(describe_state(layer.output_size())),
        cell_(describe_state(layer.hidden_size())),
        x_(read_sequences(layer.input)),
        hx_(read(layer.hidden)),
        cx_(read(layer.cell)),
        y_(array(layer.rows() * layer.output_size())) {
    cudnn().cudnnGetRNNWeightSpaceSize(session.handle(), network.get(), &weight_bytes_);
    weights_ = zeroed(static_cast<int64_t>(weight_bytes_));
    const Tensors parameters{layer.weight_ih, layer.weight_hh, layer.bias_ih, layer.bias_hh, layer.weight_hr};
    for_each_block(weights_, parameters, [](const Tensor& block, const Strided& place) {
      copy_strided(block.sizes(), place, Opened::read(block));
    });
  }

  void evaluate(TensorList results) {
    const Scratch hy = array_for(results[1]);
    const Scratch cy = array_for(results[2]);
    const TensorList kept = results.last(RecurrentLayer::kKept);
    if (has_room(kept)) {
      prepare(CUDNN_FWD_MODE_TRAINING);
      forward(CUDNN_FWD_MODE_TRAINING, hy.data(), cy.data(), Opened::write(kept[RecurrentLayer::Gates]).data());
      copy_on_device(Opened::write(kept[RecurrentLayer::Previous]).data(), y_.data(), output_bytes());
    } else {
      prepare(CUDNN_FWD_MODE_INFERENCE);
      forward(CUDNN_FWD_MODE_INFERENCE, hy.data(), cy.data(), nullptr);
    }
    write_sequences(results[0], y_);
    write(results[1], hy);
    write(results[2], cy);
  }

  void differentiate(const ops::RecurrentGradients& grads, TensorList results) {
    prepare(CUDNN_FWD_MODE_TRAINING);
    const Scratch reserve(static_cast<int64_t>(bytes_.reserve));
    if (has_room(grads.kept)) {
      const auto restore = [&](const Scratch& to, RecurrentLayer::Kept which, int64_t bytes) {
        copy_on_device(to.data(), DenseInput(grads.kept[which], grads.kept[which].dtype()).data(), bytes);
      };
      restore(reserve, RecurrentLayer::Gates, static_cast<int64_t>(bytes_.reserve));
      restore(y_, RecurrentLayer::Previous, output_bytes());
    } else {
      forward(CUDNN_FWD_MODE_TRAINING, nullptr, nullptr, reserve.data());
    }
    const Scratch dy = grads.output.defined() ? read_sequences(grads.output) : zeroed(output_bytes());
    const Scratch dhy = read(grads.hidden);
    const Scratch dcy = read(grads.cell);
    const Scratch dx = array_for(layer_.input);
    const Scratch dhx = array_for(layer_.hidden);
    const Scratch dcx = array_for(layer_.cell);
    cudnn().cudnnRNNBackwardData_v8(session.handle(), network.get(), nullptr, outputs.get(), y_.data(), dy.data(),
                                    inputs.get(), dx.data(), hidden_.get(), hx_.data(), dhy.data(), dhx.data(),
                                    cell_.get(), cx_.data(), dcy.data(), dcx.data(), weight_bytes_, weights_.data(),
                                    bytes_.workspace, workspace_.data(), bytes_.reserve, reserve.data());
    write_sequences(results[RecurrentLayer::Input], dx);
    write(results[RecurrentLayer::Hidden], dhx);
    write(results[RecurrentLayer::Cell], dcx);

    const TensorList of_parameters = results.from(RecurrentLayer::WeightIh);
    if (std::ranges::none_of(of_parameters, &Tensor::defined)) return;
    // Adding is the only mode that the library implements.
    const Scratch dw = zeroed(static_cast<int64_t>(weight_bytes_));
    cudnn().cudnnRNNBackwardWeights_v8(session.handle(), network.get(), CUDNN_WGRAD_MODE_ADD, nullptr, inputs.get(),
                                       x_.data(), hidden_.get(), hx_.data(), outputs.get(), y_.data(), weight_bytes_,
                                       dw.data(), bytes_.workspace, workspace_.data(), bytes_.reserve, reserve.data());
    for_each_block(dw, of_parameters, [](const Tensor& block, const Strided& place) {
      copy_strided(block.sizes(), Opened::write(block), place);
    });
  }

 private:
  int64_t output_bytes() const { return layer_.rows() * layer_.output_size() * itemsize(dtype_); }

  bool has_room(TensorList kept) const {
    const Tensor& gates = kept[RecurrentLayer::Gates];
    return std::cmp_less_equal(spaces(CUDNN_FWD_MODE_TRAINING).reserve, gates.numel() * gates.itemsize());
  }

  void prepare(cudnnForwardMode_t mode) {
    bytes_ = spaces(mode);
    workspace_ = Scratch(static_cast<int64_t>(bytes_.workspace));
  }

  void forward(cudnnForwardMode_t mode, void* hy, void* cy, void* reserve) {
    // Since version 8.9.1 the library takes the lengths from the descriptors, and wants no copy on the device.
    cudnn().cudnnRNNForward(session.handle(), network.get(), mode, nullptr, inputs.get(), x_.data(), outputs.get(),
                            y_.data(), hidden_.get(), hx_.data(), hy, cell_.get(), cx_.data(), cy, weight_bytes_,
                            weights_.data(), bytes_.workspace, workspace_.data(), bytes_.reserve, reserve);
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
      cudnn().cudnnGetRNNWeightParams(session.handle(), network.get(), 0, weight_bytes_, space.data(),
                                      static_cast<int32_t>(id), matrix.get(), &weight, vector.get(), &bias);
      if (id == 2 * gates) {
        visit_rows(parameters[4], 0, layer_.output_size(), weight);
      } else {
        visit_rows(parameters[id / gates], id % gates, layer_.hidden_size(), weight);
        visit_rows(parameters[2 + id / gates], id % gates, layer_.hidden_size(), bias);
      }
    }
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
  Scratch mirror_;
  Descriptor<cudnnTensorDescriptor_t> hidden_;
  Descriptor<cudnnTensorDescriptor_t> cell_;
  Scratch x_;
  Scratch hx_;
  Scratch cx_;
  Scratch y_;
  size_t weight_bytes_ = 0;
  Spaces bytes_;
  Scratch weights_;
  Scratch workspace_;
};

const KernelFamily family([] {
  ops::gpu_reserve_bytes = reserve_bytes;
  implement(ops::recurrent_layer, [](const Launch& launch, Args args) {
    const RecurrentLayer layer(args);
    if (suits_library(layer)) {
      Network(layer, mirror_rows(layer)).evaluate(launch.results);
    } else {
      through_cpu(launch, args);
    }
  });
  implement(ops::recurrent_layer_backward, [](const Launch& launch, Args args) {
    const RecurrentLayer layer(args);
    if (suits_library(layer)) {
      Network(layer, mirror_rows(layer)).differentiate(ops::RecurrentGradients(args), launch.results);
    } else {
      through_cpu(launch, args);
    }
  });
});

}  // namespace
}  // namespace rushlight::cuda
