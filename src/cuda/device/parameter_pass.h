// The parameters of a pass over many tensors in one launch.
#pragma once

#include <cstdint>

namespace rushlight::cuda {

constexpr int kPassThreads = 256;
constexpr int kPassElements = 2048;  ///< for each block
constexpr int kMostArrays = 5;
constexpr int kMostMembers = 50;  ///< as many as a kernel's parameters hold

/// Corresponding elements of one parameter, its gradient and its state.
struct PassMember {
  void* arrays[kMostArrays];
  int64_t count;
  uint32_t first_block;
  double terms[2];     ///< for the rule
  const float* steps;  ///< how many the optimizer has taken, if that is counted on the device
};

struct SgdOptions {
  double lr, momentum, dampening, weight_decay;
  bool nesterov, maximize;
};

struct AdamOptions {
  double lr, beta1, beta2, eps, weight_decay;
  bool decoupled, maximize;
};

struct ScalingOptions {
  const double* factor;
  bool* are_finite;
};

struct SquaresOptions {
  double* sums;  ///< one for each block of all launches
};

struct PassParameters {
  union Options {
    SgdOptions sgd;
    AdamOptions adam;
    ScalingOptions scaling;
    SquaresOptions squares;
  };

  Options options;
  int64_t earlier_blocks;
  int32_t count;
  PassMember members[kMostMembers];
};

}  // namespace rushlight::cuda
