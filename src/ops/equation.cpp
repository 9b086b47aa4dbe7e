#include "ops/equation.h"

#include <algorithm>

namespace rushlight::ops {
namespace {

// A symbol is a letter's code, or for a dimension within an ellipsis its position from the end: -1, -2 and so on.

/// The subscripts of one tensor.
struct Subscripts {
  explicit Subscripts(std::string_view text) {
    for (size_t i = 0; i < text.size(); ++i) {
      const char next = text[i];
      if (next == '.') {
        check(text.substr(i, 3) == "..." && ellipsis < 0, "the subscripts '", text,
              "' have a '.' that is not part of their one ellipsis");
        ellipsis = letters.size();
        i += 2;
      } else if (next != ' ') {
        check((next >= 'a' && next <= 'z') || (next >= 'A' && next <= 'Z'),
              "subscripts must be letters from a to z or A to Z, but got '", text, "'");
        letters.push_back(next);
      }
    }
  }

  /// With an ellipsis, if there is one, standing for `covered` dimensions.
  Dims symbols(int64_t covered) const {
    Dims all = letters;
    for (int64_t i = 1; i <= covered && ellipsis >= 0; ++i) all.insert(ellipsis, -i);
    return all;
  }

  Dims letters;
  int64_t ellipsis = -1;  ///< how many letters precede it
};

Dims symbols_of(std::string_view text, const Tensor& tensor, int64_t position) {
  const Subscripts subscripts(text);
  const int64_t spare = tensor.dim() - subscripts.letters.size();
  check(subscripts.ellipsis >= 0 ? spare >= 0 : spare == 0, "the subscripts '", text,
        "' do not match the number of dimensions of operand ", position, ", whose shape is ", tensor.sizes());
  return subscripts.symbols(spare);
}

Dims stated_output(std::string_view text, Ints used, int64_t covered) {
  Dims output = Subscripts(text).symbols(covered);
  for (const int64_t symbol : output) {
    check(std::ranges::count(output, symbol) == 1, "a subscript appears more than once in the output '", text, "'");
    check(std::ranges::count(used, symbol) > 0, "the output '", text, "' has a subscript that no operand has");
  }
  return output;
}

/// The ellipsis, and then in order of their codes the letters that appear once.
Dims implied_output(Ints used, int64_t covered) {
  Dims output;
  for (int64_t symbol = -covered; symbol < 0; ++symbol) output.push_back(symbol);
  for (const int64_t symbol : used) {
    if (symbol > 0 && std::ranges::count(used, symbol) == 1) output.push_back(symbol);
  }
  std::ranges::sort(output);
  return output;
}

}  // namespace

Equation Equation::parse(std::string_view text, TensorList tensors) {
  const size_t arrow = text.find("->");
  std::string_view inputs = text.substr(0, arrow);
  const int64_t count = std::ranges::count(inputs, ',') + 1;
  check(count == tensors.size(), "the equation '", text, "' has subscripts for ", count, " operands, but got ",
        tensors.size());

  Equation equation;
  Dims used;
  for (int64_t i = 0; i < count; ++i) {
    const size_t comma = inputs.find(',');
    equation.operands.push_back(symbols_of(inputs.substr(0, comma), tensors[i], i));
    used.extend(equation.operands.back());
    if (comma != std::string_view::npos) inputs.remove_prefix(comma + 1);
  }
  int64_t covered = 0;
  for (const int64_t symbol : used) covered = std::max(covered, -symbol);

  Dims labelled = arrow == std::string_view::npos ? implied_output(used, covered)
                                                  : stated_output(text.substr(arrow + 2), used, covered);
  equation.rank = labelled.size();
  for (Dims& operand : equation.operands) {
    for (int64_t& symbol : operand) {
      const int64_t label = std::ranges::find(labelled, symbol) - labelled.begin();
      if (label == labelled.size()) labelled.push_back(symbol);
      symbol = label;
    }
  }
  equation.label_count = labelled.size();
  return equation;
}

Equation Equation::pairing(const Tensor& left, Ints left_dims, const Tensor& right, Ints right_dims) {
  check(left_dims.size() == right_dims.size(), "the lists of dimensions ", left_dims, " and ", right_dims,
        " must have the same length");
  Equation equation;
  equation.label_count = left.dim() + right.dim() - left_dims.size();
  equation.rank = equation.label_count - left_dims.size();
  int64_t next = 0;
  const auto add_operand = [&](const Tensor& tensor, Ints dims) {
    check<ErrorKind::Index>(tensor.dim() > 0 || dims.empty(), "a 0-dim tensor has none of the dimensions ", dims);
    const DimSet summed(dims, tensor.dim());
    Dims labels;
    for (int64_t dim = 0; dim < tensor.dim(); ++dim) labels.push_back(summed.contains(dim) ? 0 : next++);
    for (int64_t i = 0; i < dims.size(); ++i) labels[wrap_dim(dims[i], tensor.dim())] = equation.rank + i;
    equation.operands.push_back(labels);
  };
  add_operand(left, left_dims);
  add_operand(right, right_dims);
  return equation;
}

}  // namespace rushlight::ops
