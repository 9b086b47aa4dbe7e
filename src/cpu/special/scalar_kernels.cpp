// The operators that take one number at a time, because the count of their steps depends so much on it.
#include <numeric>

#include "cpu/backend.h"
#include "cpu/scalar_function.h"
#include "cpu/special/functions.h"
#include "ops/arithmetic.h"
#include "ops/special.h"

namespace rushlight::cpu::special {
namespace {

uint64_t size_of(int64_t x) { return x < 0 ? 0 - static_cast<uint64_t>(x) : x; }

// On unsigned numbers, as std::gcd and std::lcm are undefined where the result does not fit.
int64_t gcd(int64_t a, int64_t b) { return static_cast<int64_t>(std::gcd(size_of(a), size_of(b))); }

int64_t lcm(int64_t a, int64_t b) {
  if (a == 0) return 0;
  const uint64_t product = size_of(a) / std::gcd(size_of(a), size_of(b)) * size_of(b);
  return static_cast<int64_t>(size_of(static_cast<int64_t>(product)));
}

const KernelFamily family([] {
  implement_function<gcd>(ops::gcd);
  implement_function<lcm>(ops::lcm);
  implement_function<zeta>(ops::zeta);
  implement_function<lower_gamma>(ops::igamma);
  implement_function<upper_gamma>(ops::igammac);
});

}  // namespace
}  // namespace rushlight::cpu::special
