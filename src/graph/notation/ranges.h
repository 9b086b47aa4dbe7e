// Infers the range of each index of a statement from the sizes of its tensors.
#pragma once

#include "graph/notation/syntax.h"

namespace rushlight::graph::notation {

/// The value of a variable or of an expression: a number, unless the tensor is defined.
struct Quantity {
  Tensor tensor;
  Scalar number = 0;

  bool is_number() const { return !tensor.defined(); }
  Value value() const { return is_number() ? Value(number) : Value(tensor); }
};

/// A subscript that is a constant plus a multiple of each index.
struct Affine {
  int64_t constant = 0;
  Dims factors;
};

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

/// An index without a `where` runs from 0 as far as every affine subscript allows, and is settled as soon as it is the
/// only unknown in one. Raises unless all of them then stay in bounds.
class Ranges {
 public:
  /// A target that has a value limits its indices as well.
  Ranges(const Definition& definition, const Statement& statement, const std::vector<Quantity>& variables);

  const Range& operator[](int64_t index) const { return ranges_[index]; }
  /// Nothing if the subscript reads a tensor, or multiplies or divides indices.
  std::optional<Affine> as_affine(const Expression& subscript) const;

 private:
  /// One dimension of one element.
  struct Constraint {
    const Expression* element;
    int64_t dim;
    int64_t size;
    Affine subscript;

    const Expression& expression() const { return element->operands[dim]; }
  };

  std::optional<Affine> combine(const Expression& call, const Affine& left, const Affine& right) const;
  int64_t as_integer(const Expression& bound) const;
  void collect(const Expression& expression);
  Range reach(const Constraint& constraint) const;
  bool settle_more();
  void check_sizes_agree(IndexSet inferred) const;
  void check_bounds() const;

  const Definition& definition_;
  const Statement& statement_;
  const std::vector<Quantity>& variables_;
  std::vector<Constraint> constraints_;
  SmallVector<Range, 8> ranges_;
  IndexSet settled_ = 0;
};

}  // namespace rushlight::graph::notation
