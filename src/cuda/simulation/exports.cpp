#include "cuda/simulation/exports.h"

#include <map>

namespace rushlight::cuda::simulation {
namespace {

std::map<std::string, void*, std::less<>>& by_name() {
  static auto* const functions = new std::map<std::string, void*, std::less<>>;
  return *functions;
}

}  // namespace

Exports::Exports(std::initializer_list<Export> functions) {
  for (const auto& [name, function] : functions) by_name()[name] = function;
}

void* find_export(const char* name) {
  const auto found = by_name().find(name);
  return found != by_name().end() ? found->second : nullptr;
}

}  // namespace rushlight::cuda::simulation
