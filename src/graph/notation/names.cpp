// Decides which names are indices, tensors, scalars and functions, and checks all that needs no sizes.
#include <algorithm>

#include "graph/notation/syntax.h"
#include "ops/arithmetic.h"

namespace rushlight::graph::notation {
namespace {

using Kind = Expression::Kind;

// The functions that take one, two and three arguments. `a=b` is the operator b under the name a.
constexpr std::array<std::string_view, 3> kFunctions{
    "abs fabs=abs sign exp exp2 expm1 log log2 log10 log1p sqrt rsqrt sin cos tan asin acos atan sinh cosh tanh asinh "
    "acosh atanh erf erfc lgamma floor ceil round trunc sigmoid relu gelu silu softplus isnan isinf isfinite",
    "max=maximum min=minimum fmax fmin pow atan2 hypot fmod copysign",
    "clamp=_clamp lerp",
};

struct Function {
  const Op* op = nullptr;
  size_t arity = 0;
};

Function function_named(std::string_view name) {
  for (size_t i = 0; i < kFunctions.size(); ++i) {
    for (const std::string_view entry : split_trimmed(kFunctions[i], ' ')) {
      const size_t equals = entry.find('=');
      if (entry.substr(0, equals) == name) return {&find_op(entry.substr(equals + 1)), i + 1};
    }
  }
  return {};
}

class Resolver {
 public:
  Resolver(Definition& definition, bool is_declared) : definition_(definition), is_declared_(is_declared) {}

  void declare(Variable parameter) {
    for (Expression& size : parameter.sizes) {
      if (size.kind == Kind::Number && size.number.category() == Category::Integer) continue;
      if (size.kind != Kind::Name) refuse(size.word, "a size is a name or an integer");
      size.kind = Kind::Element;
      size.id = find_variable(size.word.text);
      if (size.id < 0) size.id = add_variable({.name = size.word, .rank = 0});
      check_rank(size);
    }
    if (find_variable(parameter.name.text) >= 0)
      refuse(parameter.name, "'", parameter.name.text, "' is declared twice");
    definition_.parameters.push_back(add_variable(std::move(parameter)));
  }

  void resolve(Statement& statement) {
    statement_ = &statement;
    for (RangeClause& range : statement.ranges) {
      resolve_value(range.begin, true);
      resolve_value(range.end, true);
    }
    collect_indices(statement);
    const bool reads_target = statement.reduction != Reduction::None && !statement.starts_afresh;
    if (reads_target && is_declared_ && find_variable(statement.target.word.text) < 0)
      refuse(statement.target.word, "'", statement.target.word.text,
             "' has no value to start from. Add a ! to the operator.");
    if (reads_target) resolve_variable(statement.target);
    resolve_value(statement.value);
    for (Expression& witness : statement.witnesses) {
      resolve_value(witness);
      if (witness.kind != Kind::Element) refuse(witness.word, "expected an element of a tensor after 'exists'");
    }
    for (const RangeClause& range : statement.ranges) {
      check_has_no_indices(range.begin);
      check_has_no_indices(range.end);
    }
    if (statement.reduction == Reduction::None && std::ssize(statement.indices) > statement.rank()) {
      const Word& index = statement.indices[statement.rank()];
      refuse(index, "the index '", index.text, "' is not on the left. Reduce over it with +=!, *=!, max=! or min=!.");
    }
    Expression& target = statement.target;
    target.id = find_variable(target.word.text);
    if (target.id < 0) target.id = add_variable({.name = target.word});
    check_rank(target);
    if (std::ranges::find(unread_, target.id) == unread_.end()) unread_.push_back(target.id);
  }

  void choose_outputs(const std::vector<Word>& names) {
    for (const Word& name : names) {
      const int64_t id = find_variable(name.text);
      const auto assigns = [&](const Statement& statement) { return statement.target.id == id; };
      if (std::ranges::none_of(definition_.statements, assigns))
        refuse(name, "the output '", name.text, "' is never assigned");
      definition_.outputs.push_back(id);
    }
  }

  /// The outputs are what no later statement reads, and the parameters come in order of appearance.
  void infer_signature() {
    definition_.outputs.extend({unread_.data(), std::ssize(unread_)});
    const auto position = [&](int64_t id) { return definition_.variables[id].name.position; };
    std::ranges::sort(definition_.outputs, {}, position);
    std::ranges::sort(definition_.parameters, {}, position);
  }

 private:
  template <class... Pieces>
  [[noreturn]] void refuse(const Word& word, const Pieces&... pieces) const {
    definition_.fail_at<ErrorKind::Value>(word.position, pieces...);
  }

  int64_t find_variable(std::string_view name) const {
    const auto found =
        std::ranges::find_if(definition_.variables, [&](const Variable& v) { return v.name.text == name; });
    return found != definition_.variables.end() ? found - definition_.variables.begin() : -1;
  }
  int64_t add_variable(Variable variable) {
    definition_.variables.push_back(std::move(variable));
    return std::ssize(definition_.variables) - 1;
  }
  bool is_scalar(std::string_view name) const {
    const int64_t id = find_variable(name);
    return id >= 0 && definition_.variables[id].rank <= 0;
  }
  bool names_function(std::string_view name) const {
    return find_variable(name) < 0 && (function_named(name).op != nullptr || dtype_named(name));
  }

  int64_t find_index(std::string_view name) const {
    const auto found = std::ranges::find(statement_->indices, name, &Word::text);
    return found != statement_->indices.end() ? found - statement_->indices.begin() : -1;
  }
  int64_t add_index(const Word& name) {
    if (const int64_t id = find_index(name.text); id >= 0) return id;
    if (is_scalar(name.text)) refuse(name, "'", name.text, "' is a scalar, and cannot be an index too");
    if (std::ssize(statement_->indices) == kMostIndices)
      refuse(name, "a statement has at most ", kMostIndices, " indices");
    statement_->indices.push_back(name);
    return std::ssize(statement_->indices) - 1;
  }

  void collect_indices(Statement& statement) {
    for (Expression& subscript : statement.target.operands) {
      if (subscript.kind != Kind::Name || find_index(subscript.word.text) >= 0)
        refuse(subscript.word, "the subscripts on the left must be distinct indices");
      add_index(subscript.word);
      resolve_value(subscript);
    }
    collect_subscripts(statement.value, false);
    for (const Expression& witness : statement.witnesses) collect_subscripts(witness, false);
    IndexSet ranged = 0;
    for (RangeClause& range : statement.ranges) {
      range.id = add_index(range.index);
      if ((ranged & only(range.id)) != 0) refuse(range.index, "the index '", range.index.text, "' has two ranges");
      ranged |= only(range.id);
    }
  }

  void collect_subscripts(const Expression& expression, bool is_subscript) {
    if (expression.kind == Kind::Name && is_subscript && !is_scalar(expression.word.text)) add_index(expression.word);
    const bool is_element = expression.kind == Kind::Application && !names_function(expression.word.text);
    for (const Expression& operand : expression.operands) collect_subscripts(operand, is_subscript || is_element);
  }

  void check_has_no_indices(const Expression& bound) const {
    if (bound.kind == Kind::Element && !bound.operands.empty())
      refuse(bound.word, "a range is made of integers and scalars, and cannot read a tensor");
    for (const Expression& operand : bound.operands) check_has_no_indices(operand);
  }

  void check_rank(const Expression& element) {
    Variable& variable = definition_.variables[element.id];
    if (variable.rank < 0) variable.rank = std::ssize(element.operands);
    if (variable.rank == std::ssize(element.operands)) return;
    refuse(element.word, "'", element.word.text, "' has ", variable.rank, " dimensions, but ", element.operands.size(),
           " subscripts here");
  }

  void resolve_variable(Expression& element) {
    element.kind = Kind::Element;
    element.id = find_variable(element.word.text);
    if (element.id < 0) {
      if (is_declared_)
        refuse(element.word, "'", element.word.text, "' is not a parameter, a function or an earlier result");
      element.id = add_variable({.name = element.word});
      definition_.parameters.push_back(element.id);
    }
    check_rank(element);
    size_t& first_position = definition_.variables[element.id].name.position;
    first_position = std::min(first_position, element.word.position);
    std::erase(unread_, element.id);
  }

  void resolve_function(Expression& call) const {
    const Function function = function_named(call.word.text);
    const size_t arity = function.op != nullptr ? function.arity : 1;
    if (call.operands.size() != arity)
      refuse(call.word, "the function '", call.word.text, "' takes ", arity, arity == 1 ? " argument" : " arguments",
             ", but got ", call.operands.size());
    call.kind = function.op != nullptr ? Kind::Call : Kind::Cast;
    call.op = function.op;
    call.dtype = dtype_named(call.word.text).value_or(call.dtype);
  }

  /// All elements of a statement are computed at once, so one that read its neighbours would look like a recurrence
  /// without being one.
  void check_reads_own_element(const Expression& element) const {
    if (element.word.text != statement_->target.word.text) return;
    for (int64_t i = 0; i < std::ssize(element.operands); ++i) {
      if (element.operands[i].kind != Kind::Index || element.operands[i].id != i)
        refuse(element.word, "a statement can read '", element.word.text, "' only at the element that it writes");
    }
  }

  void resolve_value(Expression& expression, bool is_subscript = false) {
    const bool is_element = expression.kind == Kind::Application && !names_function(expression.word.text);
    if (expression.kind == Kind::Name && find_index(expression.word.text) >= 0) {
      expression.kind = Kind::Index;
      expression.id = find_index(expression.word.text);
      expression.indices = only(expression.id);
    } else if (expression.kind == Kind::Name || is_element) {
      resolve_variable(expression);
    } else if (expression.kind == Kind::Application) {
      resolve_function(expression);
    } else if (is_subscript && expression.op == &ops::div) {
      expression.op = &ops::floor_divide;
    }
    for (Expression& operand : expression.operands) {
      resolve_value(operand, is_element || (is_subscript && expression.kind != Kind::Cast));
      expression.indices |= operand.indices;
    }
    if (is_element) check_reads_own_element(expression);
  }

  Definition& definition_;
  bool is_declared_;
  Statement* statement_ = nullptr;
  std::vector<int64_t> unread_;  // the variables that nothing has read since they were last assigned
};

}  // namespace

std::optional<DType> dtype_named(std::string_view name) {
  constexpr auto kOtherNames = std::to_array<std::pair<std::string_view, DType>>({
      {"float", DType::Float32},
      {"double", DType::Float64},
      {"half", DType::Float16},
      {"int", DType::Int32},
      {"long", DType::Int64},
      {"byte", DType::UInt8},
  });
  for (const auto& [other, dtype] : kOtherNames) {
    if (other == name) return dtype;
  }
  const auto* found = std::ranges::find(kDTypes, name, &DTypeInfo::name);
  return found != kDTypes.end() ? std::optional(static_cast<DType>(found - kDTypes.begin())) : std::nullopt;
}

void resolve_names(Definition& definition, const std::optional<Header>& header) {
  Resolver resolver(definition, header.has_value());
  if (header) {
    for (const Variable& parameter : header->parameters) resolver.declare(parameter);
  }
  for (Statement& statement : definition.statements) resolver.resolve(statement);
  if (header) {
    resolver.choose_outputs(header->outputs);
  } else {
    resolver.infer_signature();
  }
}

}  // namespace rushlight::graph::notation
