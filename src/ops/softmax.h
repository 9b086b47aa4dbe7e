#pragma once

#include "dispatch/op.h"

namespace rushlight::ops {

/// The first two are the public forms, which take a dtype and then call the others.
extern const Op softmax, log_softmax;
extern const Op plain_softmax, plain_log_softmax, softmax_backward, log_softmax_backward, logsumexp;

}  // namespace rushlight::ops
