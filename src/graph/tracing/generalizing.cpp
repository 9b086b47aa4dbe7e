#include "graph/tracing/generalizing.h"

#include <algorithm>
#include <cmath>

#include "dispatch/modes.h"
#include "graph/tracing/formulas.h"
#include "ops/closeness.h"
#include "ops/copy.h"
#include "ops/joining.h"
#include "ops/reshape.h"
#include "ops/tracing.h"

namespace rushlight::graph {
namespace {

// A constant as small as `tensor([height, width])` may follow the sizes.
constexpr int64_t kMostFollowingElements = 8;

bool may_follow_sizes(const Variable& variable) {
  const Tensor& x = variable.constant;
  return x.defined() && x.numel() <= kMostFollowingElements && x.device().type != DeviceType::Meta &&
         !x.requires_grad() && (is_integer(x.dtype()) || is_floating(x.dtype()));
}

bool holds_numbers(const Argument& argument) {
  if (!argument.is_literal()) return false;
  const Value::Kind kind = argument.literal().kind();
  return kind == Value::Kind::Int || kind == Value::Kind::Float || kind == Value::Kind::IntList;
}

int64_t count_numbers(const Value& value) { return value.is_number() ? 1 : value.ints().size(); }

bool same_values(const Tensor& a, const Tensor& b) {
  if (a.sizes() != b.sizes() || a.device() != b.device()) return false;
  const bool is_same_memory = &a.storage() == &b.storage() && a.offset() == b.offset() && a.strides() == b.strides();
  return is_same_memory || a.device().type == DeviceType::Meta || ops::allclose(a, b, 0.0, 0.0, true).item().to<bool>();
}

bool same_argument(const Argument& a, const Argument& b, bool ignores_sizes) {
  if (ignores_sizes && holds_numbers(a) && holds_numbers(b))
    return a.literal().kind() == b.literal().kind() && count_numbers(a.literal()) == count_numbers(b.literal());
  Key first;
  Key second;
  a.encode_form(first);
  b.encode_form(second);
  return first == second && std::ranges::equal(a.variables(), b.variables());
}

/// Empty if they are the same.
std::string variable_difference(const Variable& a, const Variable& b, bool ignores_sizes) {
  if (a.name != b.name || a.constant.defined() != b.constant.defined()) return "another tensor";
  const bool same_shape = ignores_sizes ? a.model.dim() == b.model.dim() : a.model.sizes() == b.model.sizes();
  if (a.model.dtype() != b.model.dtype() || !same_shape)
    return text("a tensor of ", b.model.dtype(), b.model.sizes(), " in place of ", a.model.dtype(), a.model.sizes());
  if (!a.constant.defined() || (ignores_sizes && may_follow_sizes(a) && a.model.sizes() == b.model.sizes())) return {};
  return same_values(a.constant, b.constant)
             ? ""
             : "other values in a tensor that is neither computed by operators nor a parameter or a buffer";
}

std::string step_difference(const Graph& first, const Step& a, const Graph& second, const Step& b, bool ignores_sizes) {
  if (a.op != b.op || a.is_in_place != b.is_in_place) return text("a call of ", b.name(), " in place of ", a.name());
  std::string found;
  const auto compare = [&](Id id) {
    if (!found.empty() || id == kAbsent) return;
    found = variable_difference(first.variables[id], second.variables[id], ignores_sizes);
    if (!found.empty()) found += text(", in a call of ", a.name());
  };
  for (size_t i = 0; i < a.arguments.size(); ++i) {
    if (!same_argument(a.arguments[i], b.arguments[i], ignores_sizes))
      return text("another ", a.op->schema().parameters[i].name, " in a call of ", a.name());
  }
  if (!std::ranges::equal(a.results, b.results)) return text("another number of results from ", a.name());
  a.for_each_read(compare);
  std::ranges::for_each(a.results, compare);
  return found;
}

bool varies(const Series& series) {
  return std::ranges::any_of(series, [&](double value) { return value != series[0] && !std::isnan(series[0]); });
}

class Generalizer {
 public:
  Generalizer(Graph& graph, const std::vector<Measurements>& runs)
      : graph_(graph), runs_(runs), additions_(graph.steps.size() + 1) {
    size_t sizes = 0;
    size_t numbers = 0;
    for (const Variable& variable : graph.variables) {
      starts_.push_back({sizes, numbers});
      sizes += variable.model.dim();
      numbers += may_follow_sizes(variable) ? variable.constant.numel() : 0;
    }
    next_number_ = numbers;
  }

  void run(const std::vector<DynamicAxis>& axes) {
    for (const DynamicAxis& axis : axes) learn(graph_.inputs[axis.input], axis.dim, axis.name);
    for (const Id input : graph_.inputs) learn_sizes(input);
    for (Step& step : graph_.steps) {
      step_ = &step;
      step.for_each_read([&](Id id) { explain_constant(id); });
      for (size_t i = 0; i < step.arguments.size(); ++i) {
        if (holds_numbers(step.arguments[i])) explain_argument(step.arguments[i], step.op->schema().parameters[i].name);
      }
      ++position_;
      for (const Id result : step.results) {
        if (result != kAbsent) learn_sizes(result);
      }
    }
    std::vector<Step> steps;
    for (size_t i = 0; i < graph_.steps.size(); ++i) {
      std::ranges::move(additions_[i], std::back_inserter(steps));
      steps.push_back(std::move(graph_.steps[i]));
    }
    graph_.steps = std::move(steps);
  }

 private:
  /// A whole number that varies, and that the graph can have from `position` on.
  struct Source {
    size_t position;
    Id tensor;
    int64_t dim;
    Id number = kAbsent;
    std::string name{};
  };

  Series column(std::vector<double> Measurements::* table, size_t index) const {
    Series series;
    for (const Measurements& run : runs_) series.push_back((run.*table)[index]);
    return series;
  }

  /// Null if the size is fixed.
  const Source* learn(Id id, int64_t dim, const std::string& name = {}) {
    const Series series = column(&Measurements::sizes, starts_[id].first + dim);
    if (!varies(series)) return nullptr;
    const size_t index = std::ranges::find(known_, series) - known_.begin();
    if (index == known_.size()) {
      known_.push_back(series);
      sources_.push_back({position_, id, dim, kAbsent, name});
    }
    return &sources_[index];
  }

  void learn_sizes(Id id) {
    const int64_t rank = graph_.variables[id].model.dim();
    for (int64_t dim = 0; dim < rank; ++dim) {
      const Source* source = learn(id, dim);
      if (source == nullptr) continue;
      graph_.variables[id].axes.resize(rank);
      graph_.variables[id].axes[dim] = {.varies = true, .name = source->name};
    }
  }

  Id emit(const Op& op, std::vector<Argument> arguments, DType dtype, size_t position, Ints sizes = {}) {
    const Id id = graph_.add({.model = Tensor::empty(sizes, dtype).stand_in()});
    Step step = Step::call(op, std::move(arguments), {id});
    step.scope = step_->scope;
    step.place = step_->place;
    additions_[position].push_back(std::move(step));
    return id;
  }

  Id converted(Id id, DType dtype) {
    if (graph_.variables[id].model.dtype() == dtype) return id;
    return emit(ops::to_copy, {Argument::of(id), Value(dtype)}, dtype, position_);
  }

  Id constant(Scalar value, DType dtype) {
    const Tensor tensor = Tensor::from_scalar(value, dtype);
    return graph_.add({.model = tensor.stand_in(), .constant = tensor});
  }

  Id compute(const Formula& formula, DType dtype) {
    if (formula.op == nullptr) {
      Source& source = sources_[formula.known];
      // As early as can be, so that the tensor need not be kept for its size.
      if (source.number == kAbsent)
        source.number =
            emit(ops::size_of, {Argument::of(source.tensor), Value(source.dim)}, DType::Int64, source.position);
      return converted(source.number, dtype);
    }
    std::vector<Argument> arguments;
    for (const Formula& operand : formula.operands) {
      const bool is_constant = operand.op == nullptr && operand.known < 0;
      arguments.push_back(is_constant ? Argument(Value(operand.constant)) : Argument::of(compute(operand, dtype)));
    }
    return emit(*formula.op, std::move(arguments), dtype, position_);
  }

  Id explain(const Series& series, bool is_floating, std::string_view what) {
    const bool is_whole = std::ranges::all_of(series, [](double value) { return value == std::floor(value); });
    if (const std::optional<Formula> formula = is_whole ? integer_formula(series, known_) : std::nullopt) {
      const Id id = compute(*formula, DType::Int64);
      if (formula->op != nullptr) {
        known_.push_back(series);
        sources_.push_back({position_, kAbsent, 0, id});
      }
      return is_floating ? converted(id, DType::Float64) : id;
    }
    if (const std::optional<Formula> formula = is_floating ? floating_formula(series, known_) : std::nullopt)
      return compute(*formula, DType::Float64);
    const double other = *std::ranges::find_if(series, [&](double value) { return value != series[0]; });
    const auto spelled = [&](double value) { return is_whole ? text(static_cast<int64_t>(value)) : text(value); };
    throw TraceError({step_->scope, step_->place},
                     text("gives ", step_->name(), " a number for its ", what, " that changes with the dynamic axes (",
                          spelled(series[0]), ", ", spelled(other),
                          ", ...) in a way that could not be worked out. "
                          "Compute it with tensors, or fix the axis."));
  }

  /// Empty if none of the `count` numbers from `first` on varies.
  Ids explain_all(size_t first, int64_t count, bool is_floating, std::string_view what,
                  FunctionRef<Scalar(int64_t)> fixed) {
    std::vector<Series> columns;
    for (int64_t i = 0; i < count; ++i) columns.push_back(column(&Measurements::numbers, first + i));
    Ids ids;
    if (std::ranges::none_of(columns, varies)) return ids;
    for (int64_t i = 0; i < count; ++i) {
      ids.push_back(varies(columns[i]) ? explain(columns[i], is_floating, what)
                                       : constant(fixed(i), is_floating ? DType::Float64 : DType::Int64));
    }
    return ids;
  }

  void explain_argument(Argument& argument, std::string_view name) {
    const Value value = argument.literal();
    const int64_t count = count_numbers(value);
    Ids ids = explain_all(next_number_, count, value.kind() == Value::Kind::Float, name,
                          [&](int64_t i) { return value.ints()[i]; });
    next_number_ += count;
    if (!ids.empty())
      argument = Argument(value.is_number() ? Argument::Form::Number : Argument::Form::Integers, std::move(ids));
  }

  void explain_constant(Id id) {
    if (!may_follow_sizes(graph_.variables[id])) return;
    const Tensor tensor = graph_.variables[id].constant;
    const size_t first = starts_[id].second;
    const bool is_float = is_floating(tensor.dtype());
    const Ids ids =
        explain_all(first, tensor.numel(), is_float, "tensor", [&](int64_t i) { return runs_[0].numbers[first + i]; });
    if (ids.empty()) return;
    const DType dtype = is_float ? DType::Float64 : DType::Int64;
    const Id vector = emit(ops::stack, {Argument(Argument::Form::TensorList, ids)}, dtype, position_, {ids.size()});
    const Id shaped =
        emit(ops::reshaped_copy, {Argument::of(vector), Value(tensor.sizes())}, dtype, position_, tensor.sizes());
    graph_.variables[id].constant = {};
    additions_[position_].push_back(
        Step::call(ops::to_copy, {Argument::of(shaped), Value(tensor.dtype()), Value(tensor.device())}, {id}));
  }

  Graph& graph_;
  const std::vector<Measurements>& runs_;
  std::vector<std::pair<size_t, size_t>> starts_;  // of each variable, among the sizes and the numbers
  std::vector<std::vector<Step>> additions_;       // before each step
  std::vector<Series> known_;
  std::vector<Source> sources_;
  const Step* step_ = nullptr;
  size_t position_ = 0;
  size_t next_number_ = 0;
};

}  // namespace

std::optional<Difference> first_difference(const Recording& a, const Recording& b, bool ignores_sizes) {
  const GradMode no_grad(false);
  const std::vector<Step>& first = a.graph.steps;
  const std::vector<Step>& second = b.graph.steps;
  for (size_t i = 0; i < std::max(first.size(), second.size()); ++i) {
    const Step& step = i < first.size() ? first[i] : second[i];
    const std::string found = i < std::min(first.size(), second.size())
                                  ? step_difference(a.graph, first[i], b.graph, second[i], ignores_sizes)
                                  : text(i < first.size() ? "no" : "a further", " call of ", step.name());
    if (!found.empty()) return Difference{{step.scope, step.place}, found};
  }
  const auto same_layout = [](const Variable& x, const Variable& y) {
    return x.model.dim() == y.model.dim() && may_follow_sizes(x) == may_follow_sizes(y) &&
           (!may_follow_sizes(x) || x.model.numel() == y.model.numel());
  };
  if (a.outcome.rest != b.outcome.rest)
    return Difference{{}, text("the result ", b.outcome.rest, " in place of ", a.outcome.rest)};
  if (a.graph.outputs != b.graph.outputs || !std::ranges::equal(a.graph.variables, b.graph.variables, same_layout))
    return Difference{{}, "other results"};
  return std::nullopt;
}

Measurements::Measurements(const Graph& graph) {
  const GradMode no_grad(false);
  for (const Variable& variable : graph.variables) {
    for (const int64_t size : variable.model.sizes()) sizes.push_back(static_cast<double>(size));
    if (!may_follow_sizes(variable)) continue;
    const Tensor values = ops::to_copy(variable.constant, DType::Float64, Device(), MemoryFormat::Contiguous);
    numbers.insert(numbers.end(), values.data<double>(), values.data<double>() + values.numel());
  }
  for (const Step& step : graph.steps) {
    for (const Argument& argument : step.arguments) {
      if (!holds_numbers(argument)) continue;
      const Value value = argument.literal();
      if (value.is_number()) {
        numbers.push_back(value.as<double>());
        continue;
      }
      for (const int64_t entry : value.ints()) numbers.push_back(static_cast<double>(entry));
    }
  }
}

void generalize(Graph& graph, const std::vector<Measurements>& runs, const std::vector<DynamicAxis>& axes) {
  Generalizer(graph, runs).run(axes);
}

}  // namespace rushlight::graph
