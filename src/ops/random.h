#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

/// In place, these are `uniform_` and its like. Otherwise they return a new tensor like their first argument.
extern const Op fill_uniform, fill_normal, fill_exponential, fill_integers, fill_bernoulli;
extern const Op fill_cauchy, fill_geometric;
extern const Op rand, randn, randperm, multinomial, poisson;

inline void check_probability(double p) { check(p >= 0 && p <= 1, "expected a probability from 0 to 1, but got ", p); }

}  // namespace rushlight::ops
