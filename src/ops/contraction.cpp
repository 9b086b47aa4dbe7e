// Sums of products over labelled dimensions, taken two tensors at a time by matmul.
#include <algorithm>
#include <limits>

#include "dispatch/modes.h"
#include "ops/arithmetic.h"
#include "ops/copy.h"
#include "ops/dim_range.h"
#include "ops/equation.h"
#include "ops/precision.h"
#include "ops/products.h"
#include "ops/reshape.h"
#include "ops/sum.h"
#include "ops/views.h"

namespace rushlight::ops {
namespace {

/// A tensor with a distinct label for each dimension.
struct Term {
  Tensor tensor;
  Dims labels;

  int64_t place_of(int64_t label) const { return std::ranges::find(labels, label) - labels.begin(); }
  bool has(int64_t label) const { return place_of(label) < labels.size(); }

  /// `order` lists each of the labels.
  Tensor permuted(Ints order) const {
    if (order == labels) return tensor;
    Dims places;
    for (const int64_t label : order) places.push_back(place_of(label));
    return permute(tensor, places);
  }

  /// A view with a dimension for each label of `order`, of size 1 for those that the term lacks.
  Tensor aligned(Ints order) const {
    Dims own;
    Dims shape;
    for (const int64_t label : order) {
      if (has(label)) own.push_back(label);
      shape.push_back(has(label) ? tensor.size(place_of(label)) : 1);
    }
    return own.size() == order.size() ? permuted(own) : view(permuted(own), shape);
  }
};

Tensor in_shape(const Tensor& tensor, Ints shape) { return tensor.sizes() == shape ? tensor : reshape(tensor, shape); }

Dims chained(std::initializer_list<Ints> lists) {
  Dims all;
  for (const Ints list : lists) all.extend(list);
  return all;
}

/// Takes the diagonal wherever a label is repeated.
Term with_distinct_labels(Term term) {
  for (int64_t second = 1; second < term.labels.size(); ++second) {
    const int64_t label = term.labels[second];
    const int64_t first = term.place_of(label);
    if (first == second) continue;
    check(term.tensor.size(first) == term.tensor.size(second), "a subscript is repeated for dimensions of the sizes ",
          term.tensor.size(first), " and ", term.tensor.size(second), ", which must be equal");
    term.tensor = diagonal(term.tensor, 0, first, second);
    term.labels.erase(second);
    term.labels.erase(first);
    term.labels.push_back(label);
    second = 0;
  }
  return term;
}

class Contraction {
 public:
  Contraction(const Equation& equation, TensorList operands) : rank_(equation.rank), sizes_(equation.label_count, 1) {
    for (int64_t i = 0; i < operands.size(); ++i) {
      terms_.push_back(with_distinct_labels({operands[i], equation.operands[i]}));
      measure(terms_.back(), operands[i], i);
    }
    uses_.resize(sizes_.size());
    for (Term& term : terms_) {
      if (terms_.size() > 1) drop_idle_dimensions(term);
      count_uses(term, 1);
    }
    for (Term& term : terms_) sum_unshared(term);
  }

  Tensor result() {
    while (terms_.size() > 1) {
      const auto [first, second] = best_pair();
      Term merged = contract(terms_[first], terms_[second]);
      count_uses(terms_[first], -1);
      count_uses(terms_[second], -1);
      count_uses(merged, 1);
      terms_[first] = std::move(merged);
      terms_.erase(second);
    }
    Dims order;
    for (int64_t label = 0; label < rank_; ++label) order.push_back(label);
    return terms_[0].permuted(order);
  }

 private:
  void measure(const Term& term, const Tensor& operand, int64_t position) {
    for (int64_t dim = 0; dim < term.labels.size(); ++dim) {
      const int64_t size = term.tensor.size(dim);
      int64_t& known = sizes_[term.labels[dim]];
      check(size == known || size == 1 || known == 1, "operand ", position, " has the shape ", operand.sizes(),
            ", whose size ", size, " does not broadcast with the size ", known, " of the same subscript before it");
      if (size != 1) known = size;
    }
  }

  /// Removes the dimensions of size 1 that are broadcast or summed, so that a label has one size in all terms.
  void drop_idle_dimensions(Term& term) const {
    for (int64_t dim = term.labels.size() - 1; dim >= 0; --dim) {
      const int64_t label = term.labels[dim];
      if (term.tensor.size(dim) != 1 || (label < rank_ && sizes_[label] == 1)) continue;
      term.tensor = squeeze(term.tensor, dim);
      term.labels.erase(dim);
    }
  }

  void count_uses(const Term& term, int64_t change) {
    for (const int64_t label : term.labels) uses_[label] += change;
  }

  void sum_unshared(Term& term) const {
    Dims kept;
    Dims summed;
    for (const int64_t label : term.labels) (label < rank_ || uses_[label] > 1 ? kept : summed).push_back(label);
    if (summed.empty()) return;
    std::ranges::sort(kept);
    const Dims dims = dims_between(kept.size(), kept.size() + summed.size());
    term = {sum(term.permuted(chained({kept, summed})), dims), kept};
  }

  /// Whether the product of the two terms is summed over this label, which nothing else needs.
  bool ends_with(int64_t label, const Term& a, const Term& b) const {
    return label >= rank_ && uses_[label] == 2 && a.has(label) && b.has(label);
  }

  /// Greedily, the pair whose product frees the most elements. Outer products wait for all others.
  std::pair<int64_t, int64_t> best_pair() const {
    std::pair<int64_t, int64_t> best{0, 1};
    std::pair<bool, double> lowest{true, std::numeric_limits<double>::infinity()};
    for (int64_t i = 0; i < terms_.size() && terms_.size() > 2; ++i) {
      for (int64_t j = i + 1; j < terms_.size(); ++j) {
        const Term& a = terms_[i];
        const Term& b = terms_[j];
        bool is_outer = true;
        double elements = 1;
        for (int64_t label = 0; label < sizes_.size(); ++label) {
          if (a.has(label) && b.has(label)) is_outer = false;
          if ((a.has(label) || b.has(label)) && !ends_with(label, a, b)) elements *= static_cast<double>(sizes_[label]);
        }
        const std::pair cost{is_outer,
                             elements - static_cast<double>(a.tensor.numel()) - static_cast<double>(b.tensor.numel())};
        if (cost >= lowest) continue;
        lowest = cost;
        best = {i, j};
      }
    }
    return best;
  }

  Dims sizes_of(Ints labels) const {
    Dims sizes;
    for (const int64_t label : labels) sizes.push_back(sizes_[label]);
    return sizes;
  }

  Term contract(const Term& a, const Term& b) const {
    Dims batch;
    Dims rows;
    Dims columns;
    Dims inner;
    for (int64_t label = 0; label < sizes_.size(); ++label) {
      if (a.has(label) && b.has(label)) {
        (ends_with(label, a, b) ? inner : batch).push_back(label);
      } else if (a.has(label) || b.has(label)) {
        (a.has(label) ? rows : columns).push_back(label);
      }
    }
    // In this order the result is contiguous.
    if (!rows.empty() && !columns.empty() && columns.back() < rows[0]) return contract(b, a);
    Dims labels = chained({batch, rows, columns});
    if (inner.empty()) {
      std::ranges::sort(labels);
      return {a.aligned(labels) * b.aligned(labels), labels};
    }
    // A sum over an unshared label may have widened one of two integer terms.
    const bool widens = is_integer(a.tensor.dtype()) && is_integer(b.tensor.dtype());
    const std::optional dtype =
        widens ? std::optional(promote_types(a.tensor.dtype(), b.tensor.dtype())) : std::nullopt;
    // The batch keeps its dimensions, since matmul follows their strides, and merging them could need a copy.
    const auto as_matrices = [&](const Term& term, Ints down, Ints across) {
      Dims shape = sizes_of(batch);
      shape.extend({product(sizes_of(down)), product(sizes_of(across))});
      return in_shape(in_dtype(term.permuted(chained({batch, down, across})), dtype), shape);
    };
    const Tensor left = as_matrices(a, rows, inner);
    const Tensor right = as_matrices(b, inner, columns);
    // As in PyTorch, autocast sees the matrix products alone: outer and dot products keep their precision.
    const InsideOperator hidden_from_autocast(product(sizes_of(labels)) == 1);
    const Tensor matrices = matmul(left, right);
    return {in_shape(matrices, sizes_of(labels)), labels};
  }

  int64_t rank_;
  Dims sizes_;  // by label
  Dims uses_;   // how many terms have each label
  SmallVector<Term, 2> terms_;
};

}  // namespace

const Op einsum{{
    .signature = "einsum(str equation, Tensor[] operands)",
    .traits = Internal,
    .composite =
        [](std::string_view equation, TensorList operands) {
          return Contraction(Equation::parse(equation, operands), operands).result();
        },
}};

const Op tensordot{{
    .signature = "tensordot(Tensor input, Tensor other, int[] input_dims, int[] other_dims)",
    .traits = Internal,
    .composite =
        [](const Tensor& input, const Tensor& other, Ints input_dims, Ints other_dims) {
          check(input.dtype() == other.dtype(), "expected both factors to have the same dtype, but got ", input.dtype(),
                " and ", other.dtype());
          const Equation equation = Equation::pairing(input, input_dims, other, other_dims);
          return contiguous(in_dtype(Contraction(equation, {input, other}).result(), input.dtype()));
        },
}};

const Op inner{{
    .signature = "inner(Tensor input, Tensor other)",
    .doc = "The inner product of each vector along input's last dimension with each along other's.",
    .composite =
        [](const Tensor& input, const Tensor& other) {
          if (input.dim() == 0 || other.dim() == 0) return input * other;
          check(input.size(-1) == other.size(-1), "the last dimensions must match, but the shapes are ", input.sizes(),
                " and ", other.sizes());
          return tensordot(input, other, -1, -1);
        },
}};

}  // namespace rushlight::ops
