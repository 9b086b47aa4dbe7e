#include "graph/notation/ranges.h"

#include <algorithm>
#include <bit>

#include "ops/arithmetic.h"

namespace rushlight::graph::notation {
namespace {

using Kind = Expression::Kind;

// Integers up to this size can be added, for all indices, without overflow.
constexpr int64_t kLargest = int64_t{1} << 56;

bool is_constant(const Affine& affine) {
  return std::ranges::all_of(affine.factors, [](int64_t factor) { return factor == 0; });
}

int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); }

/// a * b + c
int64_t multiply_add(const Definition& definition, const Expression& place, int64_t a, int64_t b, int64_t c = 0) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result) || __builtin_add_overflow(result, c, &result) || result > kLargest ||
      result < -kLargest)
    definition.fail_at(place.word.position, "the integers here are too large");
  return result;
}

}  // namespace

Ranges::Ranges(const Definition& definition, const Statement& statement, const std::vector<Quantity>& variables)
    : definition_(definition), statement_(statement), variables_(variables), ranges_(std::ssize(statement.indices)) {
  for (const RangeClause& clause : statement.ranges) {
    const Range range{as_integer(clause.begin), as_integer(clause.end)};
    if (range.end < range.begin || (range.begin < 0 && clause.id < statement.rank()))
      definition.fail_at(clause.index.position, "the index '", clause.index.text, "' cannot have the range ",
                         range.begin, ":", range.end);
    ranges_[clause.id] = range;
    settled_ |= only(clause.id);
  }
  const IndexSet inferred = ~settled_;
  if (!variables[statement.target.id].is_number()) collect(statement.target);
  collect(statement.value);
  for (const Expression& witness : statement.witnesses) collect(witness);
  check_sizes_agree(inferred);
  while (settle_more()) {
  }
  if (const int64_t index = std::countr_one(settled_); index < ranges_.size()) {
    const Word& name = statement.indices[index];
    definition.fail_at(name.position, "cannot infer the range of '", name.text, "'. Give it, as in 'where ", name.text,
                       " in 0:3'.");
  }
  check_bounds();
}

std::optional<Affine> Ranges::as_affine(const Expression& subscript) const {
  Affine affine{.factors = Dims(ranges_.size())};
  if (subscript.kind == Kind::Index) {
    affine.factors[subscript.id] = 1;
    return affine;
  }
  if (subscript.kind == Kind::Number || subscript.kind == Kind::Element) {
    const Quantity value =
        subscript.kind == Kind::Number ? Quantity{.number = subscript.number} : variables_[subscript.id];
    if (!value.is_number() || value.number.category() != Category::Integer || value.number.is_beyond_int64())
      return std::nullopt;
    affine.constant = multiply_add(definition_, subscript, value.number.to<int64_t>(), 1);
    return affine;
  }
  if (subscript.op != &ops::neg && subscript.operands.size() != 2) return std::nullopt;
  const std::optional<Affine> left = subscript.op == &ops::neg ? affine : as_affine(subscript.operands[0]);
  const std::optional<Affine> right = left ? as_affine(subscript.operands.back()) : std::nullopt;
  return left && right ? combine(subscript, *left, *right) : std::nullopt;
}

std::optional<Affine> Ranges::combine(const Expression& call, const Affine& left, const Affine& right) const {
  const auto add_multiple = [&](Affine sum, const Affine& term, int64_t factor) {
    sum.constant = multiply_add(definition_, call, term.constant, factor, sum.constant);
    for (int64_t i = 0; i < ranges_.size(); ++i)
      sum.factors[i] = multiply_add(definition_, call, term.factors[i], factor, sum.factors[i]);
    return sum;
  };
  Affine zero{.factors = Dims(ranges_.size())};
  if (call.op == &ops::add) return add_multiple(left, right, 1);
  if (call.op == &ops::sub || call.op == &ops::neg) return add_multiple(left, right, -1);
  if (call.op == &ops::mul && is_constant(left)) return add_multiple(zero, right, left.constant);
  if (call.op == &ops::mul && is_constant(right)) return add_multiple(zero, left, right.constant);
  if (!is_constant(left) || !is_constant(right)) return std::nullopt;
  const int64_t a = left.constant;
  const int64_t b = right.constant;
  if (call.op == &ops::maximum || call.op == &ops::minimum) {
    zero.constant = call.op == &ops::maximum ? std::max(a, b) : std::min(a, b);
  } else if (call.op == &ops::floor_divide || call.op == &ops::remainder) {
    if (b == 0) definition_.fail_at(call.word.position, "division by zero");
    zero.constant = call.op == &ops::floor_divide ? floor_div(a, b) : a - floor_div(a, b) * b;
  } else {
    return std::nullopt;
  }
  return zero;
}

int64_t Ranges::as_integer(const Expression& bound) const {
  const std::optional<Affine> affine = as_affine(bound);
  if (!affine)
    definition_.fail_at<ErrorKind::Type>(bound.word.position,
                                         "the bounds of a range must be integers, and not tensors");
  return affine->constant;
}

void Ranges::collect(const Expression& expression) {
  for (int64_t i = 0; i < std::ssize(expression.operands); ++i) {
    std::optional<Affine> subscript =
        expression.kind == Kind::Element ? as_affine(expression.operands[i]) : std::nullopt;
    if (subscript) {
      constraints_.push_back({&expression, i, variables_[expression.id].tensor.size(i), std::move(*subscript)});
    } else {
      collect(expression.operands[i]);
    }
  }
}

/// The positions that the subscript takes, with the indices that are not settled at 0.
Range Ranges::reach(const Constraint& constraint) const {
  Range reached{constraint.subscript.constant, constraint.subscript.constant + 1};
  for (int64_t i = 0; i < ranges_.size(); ++i) {
    if ((settled_ & only(i)) == 0) continue;
    const int64_t factor = constraint.subscript.factors[i];
    const int64_t first = multiply_add(definition_, constraint.expression(), factor, ranges_[i].begin);
    const int64_t last =
        multiply_add(definition_, constraint.expression(), factor, std::max(ranges_[i].begin, ranges_[i].end - 1));
    reached.begin += std::min(first, last);
    reached.end += std::max(first, last);
  }
  return reached;
}

bool Ranges::settle_more() {
  IndexSet found = 0;
  for (const Constraint& constraint : constraints_) {
    IndexSet unknown = 0;
    for (int64_t i = 0; i < ranges_.size(); ++i)
      unknown |= constraint.subscript.factors[i] != 0 ? only(i) & ~settled_ : 0;
    if (!std::has_single_bit(unknown)) continue;
    const int64_t index = std::countr_zero(unknown);
    const int64_t factor = constraint.subscript.factors[index];
    const Range reached = reach(constraint);
    const int64_t room = factor > 0 ? constraint.size - reached.end : reached.begin;
    // A window may just fail to fit, as in the differences of one element. Anything worse is out of bounds.
    const int64_t end = room < -1 ? 1 : floor_div(room, std::abs(factor)) + 1;
    ranges_[index].end = (found & unknown) != 0 ? std::min(ranges_[index].end, end) : end;
    found |= unknown;
  }
  settled_ |= found;
  return found != 0;
}

/// Taking the smaller of two sizes would hide the commonest mistake.
void Ranges::check_sizes_agree(IndexSet inferred) const {
  SmallVector<const Constraint*, 8> firsts(ranges_.size());
  for (const Constraint& constraint : constraints_) {
    const Expression& index = constraint.expression();
    if (index.kind != Kind::Index || (inferred & index.indices) == 0) continue;
    const Constraint*& first = firsts[index.id];
    if (first == nullptr) first = &constraint;
    if (first->size == constraint.size) continue;
    definition_.fail_at(index.word.position, "the index '", index.word.text, "' has the size ", first->size,
                        " in dimension ", first->dim, " of '", first->element->word.text, "', but ", constraint.size,
                        " in dimension ", constraint.dim, " of '", constraint.element->word.text, "'");
  }
}

void Ranges::check_bounds() const {
  IndexSet empty = 0;
  for (int64_t i = 0; i < ranges_.size(); ++i) empty |= ranges_[i].size() == 0 ? only(i) : 0;
  for (const Constraint& constraint : constraints_) {
    const Range reached = reach(constraint);
    if ((constraint.element->indices & empty) != 0 || (reached.begin >= 0 && reached.end <= constraint.size)) continue;
    definition_.fail_at<ErrorKind::Index>(constraint.element->word.position, "subscript ", constraint.dim, " of '",
                                          constraint.element->word.text, "' runs from ", reached.begin, " to ",
                                          reached.end - 1, ", which is out of bounds for the size ", constraint.size);
  }
}

}  // namespace rushlight::graph::notation
