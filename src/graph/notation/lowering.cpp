// Every tensor that stands for an expression has a dimension for each index of the statement, of size 1 where the
// expression does not depend on it. Only scalars have none.
#include "graph/notation/lowering.h"

#include <algorithm>
#include <bit>

#include "dispatch/call.h"
#include "dispatch/pointwise.h"
#include "dispatch/sparse.h"
#include "ops/arithmetic.h"
#include "ops/creation.h"
#include "ops/exponential.h"
#include "ops/extremes.h"
#include "ops/indexing.h"
#include "ops/logic.h"
#include "ops/precision.h"
#include "ops/ranges.h"
#include "ops/rearranging.h"
#include "ops/reshape.h"
#include "ops/strided.h"
#include "ops/sum.h"
#include "ops/views.h"

namespace rushlight::graph::notation {
namespace {

using Kind = Expression::Kind;
using Quantities = SmallVector<Quantity, 3>;

Dims members(IndexSet set) {
  Dims indices;
  for (; set != 0; set &= set - 1) indices.push_back(std::countr_zero(set));
  return indices;
}

Tensor viewed_as(const Tensor& tensor, Ints shape) {
  return tensor.sizes() == shape ? tensor : ops::view(tensor, shape);
}
Tensor expanded_to(const Tensor& tensor, Ints shape) {
  return tensor.sizes() == shape ? tensor : ops::expand(tensor, shape);
}

Tensor call_with_defaults(const Op& op, Values args) {
  for (size_t i = args.size(); i < op.schema().parameters.size(); ++i)
    args.push_back(op.schema().parameters[i].default_value);
  return call(op, args)[0];
}

/// A number stays a number, so that it takes the dtype of the tensor that it meets.
Scalar apply_to_numbers(const Op& op, List<Quantity> operands) {
  const auto has = [&](Category wanted) {
    return std::ranges::any_of(operands, [&](const Quantity& operand) { return operand.number.category() == wanted; });
  };
  // The common cases read no tensor, which would make `compile` run what it has noted so far.
  if (!has(Category::Complex) && (has(Category::Floating) || &op == &ops::div)) {
    const auto a = operands[0].number.to<double>();
    const auto b = operands.back().number.to<double>();
    if (&op == &ops::neg) return -a;
    if (&op == &ops::add || &op == &ops::sub) return &op == &ops::add ? a + b : a - b;
    if (&op == &ops::mul || &op == &ops::div) return &op == &ops::mul ? a * b : a / b;
  }
  const bool is_fraction = &op == &ops::pow && operands[1].number.real().to<double>() < 0;
  const bool is_real = has(Category::Floating) || is_fraction || op.has(FloatResult | FloatOnly);
  const DType dtype = has(Category::Complex) ? DType::Complex128 : is_real ? DType::Float64 : DType::Int64;
  Tensors tensors;
  for (const Quantity& operand : operands) tensors.push_back(Tensor::from_scalar(operand.number, dtype));
  Values args;
  for (const Tensor& tensor : tensors) args.push_back(tensor);
  return call_with_defaults(op, args).item();
}

Quantity apply(const Op& op, Quantities operands) {
  if (std::ranges::all_of(operands, &Quantity::is_number)) return {.number = apply_to_numbers(op, operands)};
  Values args;
  for (const Quantity& operand : operands) args.push_back(operand.value());
  const DType dtype = result_type(args);
  for (int64_t i = 0; i < operands.size(); ++i) {
    if (!operands[i].is_number() || op.schema().parameters[i].type != ParameterType::Tensor) continue;
    operands[i].tensor = ops::full(Ints(), operands[i].number, dtype);
    args[i] = operands[i].tensor;
  }
  return {call_with_defaults(op, args)};
}

/// One factor of a product, or one term of a sum.
struct Part {
  const Expression* expression;
  bool is_inverted;
};
using Parts = SmallVector<Part, 4>;

void split_sum(const Expression& expression, bool is_negated, Parts& terms) {
  if (expression.op == &ops::add || expression.op == &ops::sub) {
    split_sum(expression.operands[0], is_negated, terms);
    split_sum(expression.operands[1], is_negated != (expression.op == &ops::sub), terms);
  } else if (expression.op == &ops::neg) {
    split_sum(expression.operands[0], !is_negated, terms);
  } else {
    terms.push_back({&expression, is_negated});
  }
}

void split_product(const Expression& expression, Parts& factors) {
  static const Expression minus_one{.number = -1};
  if (expression.op != &ops::mul && expression.op != &ops::div && expression.op != &ops::neg) {
    factors.push_back({&expression, false});
    return;
  }
  split_product(expression.operands[0], factors);
  if (expression.op == &ops::mul) {
    split_product(expression.operands[1], factors);
  } else {
    factors.push_back(expression.op == &ops::div ? Part{&expression.operands[1], true} : Part{&minus_one, false});
  }
}

class Lowering {
 public:
  Lowering(const Definition& definition, const Statement& statement, const std::vector<Quantity>& variables,
           Device device)
      : definition_(definition),
        statement_(statement),
        variables_(variables),
        device_(device),
        ranges_(definition, statement, variables),
        count_(std::ssize(statement.indices)),
        kept_(only(statement.rank()) - 1),
        reduced_((only(count_) - 1) & ~kept_) {}

  /// The target's new value.
  Tensor run() const {
    const Quantity& old = variables_[statement_.target.id];
    Quantity value = reduced_ != 0 ? Quantity{reduce()} : evaluate(statement_.value);
    if (statement_.reduction != Reduction::None && !statement_.starts_afresh)
      value = apply(combiner(), {old.is_number() ? old : Quantity{written_part(old.tensor)}, value});
    Tensor part = expanded_to(as_tensor(value), shape_of(kept_, statement_.rank()));
    Dims shape;
    for (int64_t i = 0; i < statement_.rank(); ++i)
      shape.push_back(old.is_number() ? ranges_[i].end : old.tensor.size(i));
    if (part.sizes() == shape) return part;
    Tensor whole = old.is_number() ? ops::zeros(shape, part.dtype(), device_)
                                   : ops::to_copy(old.tensor, promote_types(old.tensor.dtype(), part.dtype()));
    if (part.numel() > 0) ops::copy.in_place(written_part(whole), part);
    return whole;
  }

 private:
  Dims shape_of(IndexSet indices, int64_t rank) const {
    Dims shape(rank, 1);
    for (const int64_t index : members(indices)) shape[index] = ranges_[index].size();
    return shape;
  }

  Tensor as_tensor(const Quantity& value) const {
    return value.is_number() ? ops::full(Ints(), value.number, value.number.natural_dtype(), device_) : value.tensor;
  }

  Tensor written_part(Tensor whole) const {
    for (int64_t i = 0; i < statement_.rank(); ++i) {
      if (ranges_[i].size() != whole.size(i)) whole = ops::narrow(whole, i, ranges_[i].begin, ranges_[i].size());
    }
    return whole;
  }

  const Op& combiner() const {
    switch (statement_.reduction) {
      case Reduction::Sum: return ops::add;
      case Reduction::Product: return ops::mul;
      case Reduction::Max: return ops::maximum;
      default: return ops::minimum;
    }
  }

  Quantity evaluate(const Expression& expression) const {
    if (expression.kind == Kind::Number) return {.number = expression.number};
    if (expression.kind == Kind::Index) return {count_through(expression.id, ranges_[expression.id])};
    if (expression.kind == Kind::Element)
      return expression.operands.empty() ? variables_[expression.id] : Quantity{read(expression)};
    if (expression.indices == 0) {
      if (const std::optional<Affine> integer = ranges_.as_affine(expression)) return {.number = integer->constant};
    }
    Quantities operands;
    for (const Expression& operand : expression.operands) operands.push_back(evaluate(operand));
    try {
      if (expression.kind == Kind::Cast) return {cast(operands[0], expression.dtype)};
      if (expression.op != &ops::where) return apply(*expression.op, std::move(operands));
      return {ops::where(cast(operands[0], DType::Bool), operands[1].value(), operands[2].value())};
    } catch (const Error& error) {
      raise(error.kind(), {error.what(), definition_.excerpt(expression.word.position)});
    }
  }

  Tensor cast(const Quantity& value, DType dtype) const {
    return value.is_number() ? ops::full(Ints(), value.number, dtype, device_) : ops::in_dtype(value.tensor, dtype);
  }

  Tensor count_through(int64_t index, Range range) const {
    return viewed_as(ops::arange(range.begin, range.end, 1, DType::Int64, device_), shape_of(only(index), count_));
  }

  /// For subscripts that are distinct indices over whole dimensions, whose gradient needs no scattering.
  std::optional<Tensor> read_whole(const Expression& element) const {
    const Tensor& tensor = variables_[element.id].tensor;
    if (std::popcount(element.indices) != tensor.dim()) return std::nullopt;
    Dims order;
    for (const int64_t index : members(element.indices)) {
      const auto is_it = [&](const Expression& subscript) {
        return subscript.kind == Kind::Index && subscript.id == index;
      };
      const int64_t dim = std::ranges::find_if(element.operands, is_it) - element.operands.begin();
      if (dim == tensor.dim() || ranges_[index].size() != tensor.size(dim)) return std::nullopt;
      order.push_back(dim);
    }
    return viewed_as(std::ranges::is_sorted(order) ? tensor : ops::permute(tensor, order),
                     shape_of(element.indices, count_));
  }

  /// A view whose first dimensions are those with gathered subscripts, whole, and whose others are `indices`.
  Tensor affine_view(const Expression& element, Ints gathered, Ints indices) const {
    Tensor tensor = variables_[element.id].tensor;
    // The gradient of `as_strided` could not tell elements apart that are one in memory.
    if (may_overlap_itself(tensor.sizes(), tensor.strides())) tensor = ops::clone(tensor, MemoryFormat::Contiguous);
    Dims sizes;
    Dims strides;
    for (const int64_t dim : gathered) {
      sizes.push_back(tensor.size(dim));
      strides.push_back(tensor.stride(dim));
    }
    for (const int64_t index : indices) sizes.push_back(ranges_[index].size());
    strides.resize(sizes.size());
    int64_t offset = tensor.offset();
    const bool is_empty = checked_numel(shape_of(element.indices, count_)) == 0 || tensor.numel() == 0;
    for (int64_t dim = 0; dim < tensor.dim() && !is_empty; ++dim) {
      const std::optional<Affine> subscript = ranges_.as_affine(element.operands[dim]);
      if (!subscript) continue;
      int64_t first = subscript->constant;
      for (int64_t i = 0; i < indices.size(); ++i) {
        const int64_t factor = subscript->factors[indices[i]];
        first += factor * ranges_[indices[i]].begin;
        if (ranges_[indices[i]].size() > 1) strides[gathered.size() + i] += factor * tensor.stride(dim);
      }
      offset += first * tensor.stride(dim);
    }
    // Strides cannot be negative, so such an index runs backwards from its far end.
    Dims backwards;
    for (int64_t dim = 0; dim < sizes.size(); ++dim) {
      if (strides[dim] >= 0) continue;
      offset += strides[dim] * (sizes[dim] - 1);
      strides[dim] = -strides[dim];
      backwards.push_back(dim);
    }
    if (tensor.numel() == 0) return ops::expand(ops::sum(tensor, Ints(), false, tensor.dtype()), sizes);
    const Tensor view = ops::as_strided(tensor, sizes, strides, offset);
    return backwards.empty() ? view : ops::flip(view, backwards);
  }

  Tensor read(const Expression& element) const {
    if (std::optional<Tensor> whole = read_whole(element)) return std::move(*whole);
    Dims gathered;
    Tensors positions;
    IndexSet in_gathered = 0;
    IndexSet in_affine = 0;
    for (int64_t dim = 0; dim < std::ssize(element.operands); ++dim) {
      const Expression& subscript = element.operands[dim];
      const bool is_affine = ranges_.as_affine(subscript).has_value();
      (is_affine ? in_affine : in_gathered) |= subscript.indices;
      if (is_affine) continue;
      const Tensor position = as_tensor(evaluate(subscript));
      if (!is_integer(position.dtype()))
        definition_.fail_at<ErrorKind::Type>(subscript.word.position, "a subscript must be an integer, but this is ",
                                             position.dtype());
      gathered.push_back(dim);
      positions.push_back(viewed_as(ops::in_dtype(position, DType::Int64), shape_of(subscript.indices, count_)));
    }
    // An index on both sides is gathered too. The others stay whole dimensions, which are copied as runs.
    Dims indices = members(in_affine & in_gathered);
    for (const int64_t index : indices) positions.push_back(count_through(index, {0, ranges_[index].size()}));
    const Dims others = members(in_affine & ~in_gathered);
    indices.extend(others);
    Tensor tensor = affine_view(element, gathered, indices);
    if (!positions.empty()) {
      tensor = ops::pick(tensor, positions);
      for (int64_t i = 0; i < others.size(); ++i) tensor = ops::transpose(tensor, others[i], count_ + i);
    }
    return viewed_as(tensor, shape_of(element.indices, count_));
  }

  /// Whether the factors that take part in the reduction only span its indices together. If one spans them alone, a
  /// fused sum does no more work than a matrix product would, and copies nothing.
  bool is_contraction(const Expression& term) const {
    Parts factors;
    split_product(term, factors);
    IndexSet all = 0;
    for (const Part& factor : factors)
      all |= (factor.expression->indices & reduced_) != 0 ? factor.expression->indices : 0;
    return all != 0 &&
           std::ranges::none_of(factors, [&](const Part& factor) { return factor.expression->indices == all; });
  }

  Tensor contract(const Expression& term) const {
    static const Op& einsum = find_op("einsum");
    const auto letters = [](IndexSet indices) {
      std::string word;
      for (const int64_t index : members(indices)) word += static_cast<char>('a' + index);
      return word;
    };
    Parts factors;
    split_product(term, factors);
    Quantities values;
    Promotion promotion;
    for (const Part& factor : factors) {
      values.push_back(evaluate(*factor.expression));
      promotion.add(values.back().value());
      if (factor.is_inverted) promotion.add(1.0);
    }
    const DType dtype = is_inexact(promotion.result()) ? promotion.result() : DType::Int64;
    Tensors operands;
    std::string equation;
    IndexSet used = 0;
    for (int64_t i = 0; i < factors.size(); ++i) {
      const IndexSet indices = factors[i].expression->indices;
      if ((indices & reduced_) == 0) continue;
      Dims sizes;
      for (const int64_t index : members(indices)) sizes.push_back(ranges_[index].size());
      const Tensor operand = ops::in_dtype(values[i].tensor, dtype);
      operands.push_back(viewed_as(factors[i].is_inverted ? ops::reciprocal(operand) : operand, sizes));
      equation += (used != 0 ? "," : "") + letters(indices);
      used |= indices;
    }
    Tensor total = viewed_as(einsum(std::string_view(equation + "->" + letters(used & kept_)), operands),
                             shape_of(used & kept_, statement_.rank()));
    for (int64_t i = 0; i < factors.size(); ++i) {
      const IndexSet indices = factors[i].expression->indices;
      if ((indices & reduced_) != 0) continue;
      if (indices != 0) values[i].tensor = viewed_as(values[i].tensor, shape_of(indices, statement_.rank()));
      if (indices == 0 && !values[i].is_number()) values[i].tensor = viewed_as(values[i].tensor, {});
      total = (factors[i].is_inverted ? ops::div : ops::mul)(total, values[i].value());
    }
    const int64_t repeats = checked_numel(shape_of(reduced_ & ~used, count_));
    return repeats == 1 ? total : total * repeats;
  }

  /// The value over all of the reduced indices, whether or not it depends on them.
  Tensor spelled_out(const Expression& expression) const {
    return expanded_to(as_tensor(evaluate(expression)), shape_of(expression.indices | reduced_, count_));
  }

  Tensor add_up() const {
    Parts terms;
    split_sum(statement_.value, false, terms);
    const auto contracts = [&](const Part& term) { return is_contraction(*term.expression); };
    // Summing terms apart can cancel where summing them together does not, so it is only done to reach a product.
    if (std::ranges::none_of(terms, contracts)) terms = {{&statement_.value, false}};
    Tensor total;
    for (const Part& term : terms) {
      const Tensor part =
          contracts(term) ? contract(*term.expression) : ops::sum(spelled_out(*term.expression), members(reduced_));
      if (total.defined()) {
        total = term.is_inverted ? total - part : total + part;
      } else {
        total = term.is_inverted ? -part : part;
      }
    }
    return total;
  }

  Tensor reduce() const {
    if (statement_.reduction == Reduction::Sum) return add_up();
    Tensor value = spelled_out(statement_.value);
    if (statement_.reduction == Reduction::Product) {
      while (value.dim() > statement_.rank()) value = ops::prod(value, -1);
      return value;
    }
    for (const int64_t index : members(reduced_)) {
      const Word& name = statement_.indices[index];
      if (ranges_[index].size() == 0)
        definition_.fail_at<ErrorKind::Index>(name.position, "the index '", name.text,
                                              "' has no elements to choose from");
    }
    return (statement_.reduction == Reduction::Max ? ops::amax : ops::amin)(value, members(reduced_));
  }

  const Definition& definition_;
  const Statement& statement_;
  const std::vector<Quantity>& variables_;
  Device device_;
  Ranges ranges_;
  int64_t count_;  // of indices
  IndexSet kept_;
  IndexSet reduced_;
};

/// A number for a parameter with a type becomes a number of that kind.
Quantity checked_argument(const Definition& definition, const Variable& parameter, const Quantity& argument) {
  const auto refuse = [&](const auto&... pieces) {
    definition.fail_at<ErrorKind::Type>(parameter.name.position, "expected '", parameter.name.text, "' to ", pieces...);
  };
  if (argument.is_number()) {
    if (parameter.rank > 0) refuse("be a tensor, but got the number ", argument.number);
    if (!parameter.dtype) return argument;
    if (argument.number.category() > category(*parameter.dtype))
      refuse("be ", *parameter.dtype, ", but got ", argument.number);
    return is_floating(*parameter.dtype) ? Quantity{.number = argument.number.to<double>()} : argument;
  }
  check_is_strided(argument.tensor, "index notation");
  if (parameter.dtype && parameter.dtype != argument.tensor.dtype())
    refuse("be ", *parameter.dtype, ", but got ", argument.tensor.dtype());
  if (parameter.rank >= 0 && parameter.rank != argument.tensor.dim())
    definition.fail_at(parameter.name.position, "expected '", parameter.name.text, "' to have ", parameter.rank,
                       " dimensions, but got the shape ", argument.tensor.sizes());
  return argument;
}

std::vector<Quantity> bind(const Definition& definition, const std::vector<Quantity>& arguments) {
  check<ErrorKind::Type>(std::ssize(arguments) == definition.parameters.size(), "expected ",
                         definition.parameters.size(), " arguments, but got ", arguments.size());
  std::vector<Quantity> variables(definition.variables.size());
  std::vector<bool> is_bound(variables.size());
  for (int64_t i = 0; i < definition.parameters.size(); ++i) {
    const int64_t id = definition.parameters[i];
    const Variable& parameter = definition.variables[id];
    variables[id] = checked_argument(definition, parameter, arguments[i]);
    is_bound[id] = true;
    for (int64_t dim = 0; dim < std::ssize(parameter.sizes); ++dim) {
      const Expression& size = parameter.sizes[dim];
      const int64_t actual = variables[id].tensor.size(dim);
      if (size.id >= 0 && !is_bound[size.id]) {
        variables[size.id].number = actual;
        is_bound[size.id] = true;
      }
      const Quantity expected = size.id >= 0 ? variables[size.id] : Quantity{.number = size.number};
      if (expected.is_number() && expected.number.to<double>() == static_cast<double>(actual)) continue;
      definition.fail_at(size.word.position, "expected dimension ", dim, " of '", parameter.name.text,
                         "' to have the size ", expected.number, ", but got the shape ", variables[id].tensor.sizes());
    }
  }
  return variables;
}

}  // namespace

Tensors evaluate(const Definition& definition, const std::vector<Quantity>& arguments) {
  std::vector<Quantity> variables = bind(definition, arguments);
  Device device;
  for (const Quantity& argument : arguments) {
    if (!argument.is_number() && argument.tensor.device().type != DeviceType::CPU) device = argument.tensor.device();
  }
  for (const Statement& statement : definition.statements)
    variables[statement.target.id] = {Lowering(definition, statement, variables, device).run()};

  Tensors outputs;
  for (const int64_t id : definition.outputs) {
    const Tensor& value = variables[id].tensor;
    const auto is_shared = [&](const Tensor& other) { return other.defined() && &other.storage() == &value.storage(); };
    const bool needs_copy = !value.is_contiguous() || std::ranges::any_of(outputs, is_shared) ||
                            std::ranges::any_of(arguments, is_shared, &Quantity::tensor);
    outputs.push_back(needs_copy ? ops::clone(value, MemoryFormat::Contiguous) : value);
  }
  return outputs;
}

}  // namespace rushlight::graph::notation
