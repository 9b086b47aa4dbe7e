#include "cuda/runtime/generator.h"

#include <vector>

#include "core/error.h"
#include "cuda/runtime/graph.h"

namespace rushlight::cuda {

Generator& default_generator(int device) {
  static const auto* const generators = [] {
    auto* all = new std::vector<Ref<Generator>>;
    // Consecutive keys give unrelated streams.
    const uint64_t seed = Generator::unpredictable_seed();
    for (int i = 0; i < kMostDevices; ++i) all->push_back(make_ref<Generator>(seed + i, gpu(i)));
    return all;
  }();
  check(device >= 0 && device < kMostDevices, "invalid device ordinal: there is no cuda:", device);
  return *(*generators)[device];
}

void seed_all(uint64_t seed) {
  for (int device = 0; device < kMostDevices; ++device) default_generator(device).reset(seed);
}

Generator& generator_for(Generator* given) {
  if (given == nullptr) return default_generator(current_device());
  check(given->device().type == DeviceType::CUDA, "expected a generator for cuda, but got one for ", given->device());
  return *given;
}

RandomClaim claim_random(Generator* given, uint64_t count) {
  Generator& generator = generator_for(given);
  if (Graph* graph = Graph::being_captured()) {
    check(&generator == &default_generator(current_device()),
          "only the default generator can be used while a graph is being captured");
    return graph->claim_random(count);
  }
  return {generator.seed(), generator.claim(count), nullptr};
}

}  // namespace rushlight::cuda
