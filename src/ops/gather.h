#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

extern const Op gather, scatter, scatter_value, scatter_add, take, put, embedding;

/// Raises unless `index` and `src` suit a scatter into `input`.
void check_scatter(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& src);

}  // namespace rushlight::ops
