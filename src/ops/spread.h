#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op var, var_mean, moments, norm, euclidean_norm;

}  // namespace rushlight::ops
