// Only the recurrent weight's product and the gates are computed step by step. The input's term of the gates, and the
// gradients of the input and the weights, are each one product over all steps.
#include "ops/recurrent/layer.h"

#include <algorithm>
#include <functional>

#include "core/threads.h"
#include "cpu/backend.h"
#include "cpu/dense.h"
#include "cpu/folds.h"
#include "cpu/recurrent/schedule.h"
#include "cpu/recurrent/step.h"
#include "cpu/recurrent/step_weight.h"

namespace rushlight::cpu {
namespace {

using ops::CellKind;
using Layer = ops::RecurrentLayer;

// The gates in one step that repay handing them to another thread.
constexpr int64_t kGatesForAThread = 2048;

int64_t rows_for_a_thread(const Layer& layer) {
  return ceil_div(kGatesForAThread, std::max<int64_t>(layer.gate_size(), 1));
}

/// A dense matrix, or none if `data` is null.
template <class T>
struct Rows {
  T* data;
  int64_t columns;

  T* operator[](int64_t row) const { return data != nullptr ? data + row * columns : nullptr; }
  Matrix<std::remove_const_t<T>> matrix() const { return {data, columns}; }
};

/// A tensor as a matrix with a row for each index of all but its last dimension.
template <class T>
class InputRows : public Rows<const T> {
 public:
  explicit InputRows(const Tensor& tensor) : Rows<const T>{}, dense_(tensor, dtype_of<T>) {
    this->data = dense_.data<T>();
    this->columns = tensor.defined() ? tensor.size(-1) : 0;
  }

 private:
  DenseInput dense_;
};

template <class T>
class OutputRows : public Rows<T> {
 public:
  explicit OutputRows(const Tensor& tensor) : Rows<T>{}, dense_(tensor, dtype_of<T>) {
    this->data = dense_.data<T>();
    this->columns = tensor.defined() ? tensor.size(-1) : 0;
  }
  void finish() const { dense_.finish(); }

 private:
  DenseOutput dense_;
};

template <class T>
class ScratchRows : public Rows<T> {
 public:
  ScratchRows(int64_t rows, int64_t width) : Rows<T>{nullptr, width} {
    if (rows * width == 0) return;
    memory_ = Allocation::of<T>(rows * width);
    this->data = memory_.data<T>();
  }

 private:
  Allocation memory_;
};

template <class T>
void forward(TensorList results, const Layer& layer) {
  const InputRows<T> input(layer.input);
  const InputRows<T> first_hidden(layer.hidden);
  const InputRows<T> first_cell(layer.cell);
  const InputRows<T> weight_ih(layer.weight_ih);
  const InputRows<T> weight_hh(layer.weight_hh);
  const InputRows<T> weight_hr(layer.weight_hr);
  const InputRows<T> bias_ih(layer.bias_ih);
  const InputRows<T> bias_hh(layer.bias_hh);
  const OutputRows<T> output(results[0]);
  const OutputRows<T> last_hidden(results[1]);
  const OutputRows<T> cell(results[2]);
  const TensorList kept = results.last(Layer::kKept);
  const OutputRows<T> previous(kept[Layer::Previous]);
  const OutputRows<T> gates(kept[Layer::Gates]);
  const OutputRows<T> inner(kept[Layer::Inner]);
  const OutputRows<T> unprojected(kept[Layer::Unprojected]);

  // The recurrent term is added straight to the gates, except that a GRU keeps that of its last gate apart.
  const int64_t size = layer.hidden_size();
  const int64_t apart = layer.kind == CellKind::Gru ? size : 0;
  const int64_t summed = gates.columns - apart;
  const ScratchRows<T> bias(1, gates.columns);
  for (int64_t i = 0; i < gates.columns; ++i) {
    bias.data[i] =
        (bias_ih.data != nullptr ? bias_ih.data[i] : 0) + (bias_hh.data != nullptr && i < summed ? bias_hh.data[i] : 0);
  }
  multiply<T>({layer.rows(), gates.columns, input.columns, input.matrix(), weight_ih.matrix().transposed(), gates.data,
               gates.columns, bias.data});
  std::copy_n(first_cell.data, layer.batch() * cell.columns, cell.data);

  const Schedule schedule(layer);
  const bool projects = layer.weight_hr.defined();
  const Matrix<T> by_gate = weight_hh.matrix().transposed();
  const StepWeight<T> recurrence(by_gate, output.columns, summed, schedule.steps());
  const StepWeight<T> last_gate(by_gate.from(0, summed), output.columns, apart, schedule.steps());
  const StepWeight<T> projection(weight_hr.matrix().transposed(), weight_hr.columns, output.columns, schedule.steps());
  schedule.for_each_share([&](Sequences share, const Crew& crew) {
    for (int64_t step = 0; step < schedule.steps(); ++step) {
      const Sequences running = schedule.running(step, share);
      const int64_t row = schedule.row(step, share.begin);
      const Sequences old = schedule.running(step - 1, running);
      if (old.size() > 0)
        std::copy_n(output[schedule.row(step - 1, old.begin)], old.size() * output.columns, previous[row]);
      std::copy(first_hidden[old.end], first_hidden[running.end], previous[row + old.size()]);

      recurrence.multiply(crew, step, running.size(), previous[row], gates[row], gates.columns, nullptr, true);
      if (apart > 0) {
        last_gate.multiply(crew, step, running.size(), previous[row], inner[row], apart,
                           bias_hh.data != nullptr ? bias_hh.data + summed : nullptr);
      }
      crew.share(running.size(), rows_for_a_thread(layer), [&](int64_t begin, int64_t end) {
        const int64_t sequence = share.begin + begin;
        const int64_t at = row + begin;
        step_kernels<T>().advance(
            layer.kind, {previous[at], gates[at], inner[at], cell[sequence], projects ? unprojected[at] : output[at]},
            end - begin, size);
      });
      if (projects) projection.multiply(crew, step, running.size(), unprojected[row], output[row], output.columns);

      const Sequences continuing = schedule.running(step + 1, running);
      std::copy(output[row + continuing.size()], output[row + running.size()], last_hidden[continuing.end]);
    }
  });
  for (const OutputRows<T>* result : {&output, &last_hidden, &cell}) result->finish();
}

/// Fills `result`, unless it is undefined, with a product of this depth.
template <class T>
void write_product(const Tensor& result, int64_t rows, int64_t depth, Matrix<T> a, Matrix<T> b) {
  if (!result.defined()) return;
  const OutputRows<T> c(result);
  multiply<T>({rows, c.columns, depth, a, b, c.data, c.columns});
  c.finish();
}

/// Fills those of `results` that are defined with the sum of the rows of `terms`.
template <class T>
void write_sums(TensorList results, const Rows<T>& terms, int64_t rows) {
  if (std::ranges::none_of(results, &Tensor::defined)) return;
  constexpr int64_t kStrip = 64;
  const Fold& fold = fold_of(FoldKind::Sum, dtype_of<T>);
  const ScratchRows<double> sums(1, terms.columns);
  fold.start(sums.data, terms.columns);
  parallel_for(
      rows > 0 ? ceil_div(terms.columns, kStrip) : 0, grain_for(rows * kStrip), [&](int64_t begin, int64_t end) {
        const int64_t first = begin * kStrip;
        fold.down_columns(sums.data + first,
                          {terms.data + first, rows, std::min(end * kStrip, terms.columns) - first, terms.columns});
      });
  for (const Tensor& result : results) {
    const OutputRows<T> total(result);
    std::transform(sums.data, sums.data + total.columns, total.data, [](double sum) { return static_cast<T>(sum); });
    total.finish();
  }
}

/// A state's gradient, which starts as that of its last value and is carried back to its first.
template <class T>
class Carried : public ScratchRows<T> {
 public:
  Carried(const Tensor& state, const Tensor& grad)
      : ScratchRows<T>(state.defined() ? state.size(0) : 0, state.defined() ? state.size(1) : 0),
        count_(state.defined() ? state.numel() : 0) {
    if (grad.defined()) {
      std::copy_n(InputRows<T>(grad).data, count_, this->data);
    } else {
      std::fill_n(this->data, count_, T{0});
    }
  }

  void write_to(const Tensor& result) const {
    if (!result.defined()) return;
    const OutputRows<T> to(result);
    std::copy_n(this->data, count_, to.data);
    to.finish();
  }

 private:
  int64_t count_;
};

template <class T>
void backward(TensorList results, const Layer& layer, const ops::RecurrentGradients& grads) {
  const InputRows<T> weight_hh(layer.weight_hh);
  const InputRows<T> weight_hr(layer.weight_hr);
  const InputRows<T> previous(grads.kept[Layer::Previous]);
  const InputRows<T> gates(grads.kept[Layer::Gates]);
  const InputRows<T> inner(grads.kept[Layer::Inner]);
  const InputRows<T> grad_output(grads.output);
  const Carried<T> grad_hidden(layer.hidden, grads.hidden);
  const Carried<T> grad_cell(layer.cell, grads.cell);

  const int64_t rows = layer.rows();
  const int64_t size = layer.hidden_size();
  const int64_t outputs = layer.output_size();
  const bool is_gru = layer.kind == CellKind::Gru;
  const bool projects = layer.weight_hr.defined();
  const ScratchRows<T> grad_driven(rows, gates.columns);
  const ScratchRows<T> gru_recurrent(is_gru ? rows : 0, gates.columns);
  const Rows<T>& grad_recurrent = is_gru ? gru_recurrent : grad_driven;
  const ScratchRows<T> grad_projected(projects ? rows : 0, outputs);
  const ScratchRows<T> grad_unprojected(projects ? layer.batch() : 0, size);

  const Schedule schedule(layer);
  const StepWeight<T> recurrence(weight_hh.matrix(), gates.columns, outputs, schedule.steps());
  const StepWeight<T> projection(weight_hr.matrix(), outputs, weight_hr.columns, schedule.steps());
  schedule.for_each_share([&](Sequences share, const Crew& crew) {
    for (int64_t step = schedule.steps() - 1; step >= 0; --step) {
      const int64_t running = schedule.running(step, share).size();
      const int64_t row = schedule.row(step, share.begin);
      if (projects) {
        T* total = grad_projected[row];
        std::copy_n(grad_hidden[share.begin], running * outputs, total);
        if (grad_output.data != nullptr)
          std::transform(total, total + running * outputs, grad_output[row], total, std::plus());
        projection.multiply(crew, step, running, total, grad_unprojected[share.begin], size);
      }
      crew.share(running, rows_for_a_thread(layer), [&](int64_t begin, int64_t end) {
        const int64_t sequence = share.begin + begin;
        const int64_t at = row + begin;
        step_kernels<T>().differentiate(layer.kind,
                                        {previous[at], gates[at], inner[at], projects ? nullptr : grad_output[at],
                                         projects ? grad_unprojected[sequence] : grad_hidden[sequence],
                                         grad_cell[sequence], grad_driven[at], grad_recurrent[at]},
                                        end - begin, size);
      });
      if (step > 0 || results[Layer::Hidden].defined())
        recurrence.multiply(crew, step, running, grad_recurrent[row], grad_hidden[share.begin], outputs, nullptr,
                            is_gru);
    }
  });

  grad_hidden.write_to(results[Layer::Hidden]);
  grad_cell.write_to(results[Layer::Cell]);
  if (is_gru) {
    write_sums<T>({results[Layer::BiasIh]}, grad_driven, rows);
    write_sums<T>({results[Layer::BiasHh]}, grad_recurrent, rows);
  } else {
    write_sums<T>({results[Layer::BiasIh], results[Layer::BiasHh]}, grad_driven, rows);
  }
  write_product(results[Layer::Input], rows, gates.columns, grad_driven.matrix(),
                InputRows<T>(layer.weight_ih).matrix());
  write_product(results[Layer::WeightIh], gates.columns, rows, grad_driven.matrix().transposed(),
                InputRows<T>(layer.input).matrix());
  write_product(results[Layer::WeightHh], gates.columns, rows, grad_recurrent.matrix().transposed(), previous.matrix());
  write_product(results[Layer::WeightHr], outputs, rows, grad_projected.matrix().transposed(),
                InputRows<T>(grads.kept[Layer::Unprojected]).matrix());
}

const KernelFamily family([] {
  implement(ops::recurrent_layer, [](const Launch& launch, Args args) {
    const Layer layer(args);
    visit_floating(layer.input.dtype(), [&]<class T>() { forward<T>(launch.results, layer); });
  });
  implement(ops::recurrent_layer_backward, [](const Launch& launch, Args args) {
    const Layer layer(args);
    visit_floating(layer.input.dtype(),
                   [&]<class T>() { backward<T>(launch.results, layer, ops::RecurrentGradients(args)); });
  });
});

}  // namespace
}  // namespace rushlight::cpu
