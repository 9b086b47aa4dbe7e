// Finds how a number follows from sizes, given the values that both had in several runs of a program.
#pragma once

#include <optional>
#include <vector>

#include "dispatch/op.h"

namespace rushlight::graph {

/// One value for each run.
using Series = std::vector<double>;

/// An operator on its operands, or else one of the known series, or else a constant.
struct Formula {
  const Op* op = nullptr;
  std::vector<Formula> operands{};
  int64_t known = -1;
  Scalar constant = 0;
};

/// The simplest formula in the `known` series, which are whole numbers, that gives `wanted` in every run.
std::optional<Formula> integer_formula(const Series& wanted, const std::vector<Series>& known);

/// As `integer_formula`, for a formula that is computed in floating point and need only be right to rounding.
std::optional<Formula> floating_formula(const Series& wanted, const std::vector<Series>& known);

}  // namespace rushlight::graph
