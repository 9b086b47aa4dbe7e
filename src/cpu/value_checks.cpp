// The kernels that raise for some values, beyond those that are given indices. A test of `compile` checks this list.
#include "cpu/backend.h"
#include "dispatch/backlog.h"
#include "ops/arithmetic.h"
#include "ops/indexed_pooling.h"
#include "ops/linalg/eigen.h"
#include "ops/linalg/least_squares.h"
#include "ops/linalg/svd.h"
#include "ops/linalg/symmetric.h"
#include "ops/random.h"
#include "ops/rejection_sampling.h"
#include "ops/vision/regions.h"
#include "ops/vision/selection.h"

namespace rushlight::cpu {
namespace {

const KernelFamily family([] {
  using namespace ops;
  for (const Op* op :
       {&trunc_divide, &floor_divide,   &ops::fmod,      &ops::remainder,   &linalg_eigh,   &linalg_eigvalsh,
        &linalg_eig,   &linalg_eigvals, &linalg_svd,     &linalg_svdvals,   &least_squares, &cholesky_inverse,
        &poisson,      &multinomial,    &fill_bernoulli, &sample_log_gamma, &binomial,      &fractional_max_indices,
        &roi_average,  &roi_maximum,    &multi_proposal}) {
    declare_value_checks(*op);
  }
});

}  // namespace
}  // namespace rushlight::cpu
