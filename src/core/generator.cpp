#include "core/generator.h"

#include <random>

namespace rushlight {

Generator& Generator::standard() {
  static auto* const generator = new Generator(unpredictable_seed());
  return *generator;
}

uint64_t Generator::unpredictable_seed() {
  std::random_device entropy;
  return (uint64_t{entropy()} << 32U) | entropy();
}

}  // namespace rushlight
