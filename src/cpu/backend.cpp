#include "cpu/backend.h"

#include <hwy/targets.h>

#include <cstdlib>

namespace rushlight::cpu {
namespace {

std::vector<void (*)()>& families() {
  static std::vector<void (*)()> functions;
  return functions;
}

/// `RUSHLIGHT_MAX_ISA` caps the instruction set, so that one machine can test the kernels that others would run.
void apply_instruction_set_cap() {
  const char* setting = std::getenv("RUSHLIGHT_MAX_ISA");
  const std::string_view cap = setting != nullptr && *setting != '\0' ? setting : "AVX512";
  check<ErrorKind::Value>(cap == "AVX512" || cap == "AVX2" || cap == "DEFAULT",
                          "RUSHLIGHT_MAX_ISA must be AVX512, AVX2 or DEFAULT, but is '", cap, "'");
  if (cap == "AVX2") hwy::DisableTargets(HWY_AVX3);
  if (cap == "DEFAULT") hwy::DisableTargets(HWY_TARGETS & ~HWY_STATIC_TARGET);
  hwy::GetChosenTarget().Update(hwy::SupportedTargets());
}

}  // namespace

KernelFamily::KernelFamily(void (*implement_all)()) { families().push_back(implement_all); }

void initialize() {
  apply_instruction_set_cap();
  for (const auto implement_all : families()) implement_all();
}

std::string instruction_set() {
  static const int64_t usable = hwy::SupportedTargets() & HWY_TARGETS;
  if ((usable & HWY_AVX3) != 0) return "AVX512";
  if ((usable & HWY_AVX2) != 0) return "AVX2";
  return (usable & HWY_ALL_NEON) != 0 ? "NEON" : "DEFAULT";
}

}  // namespace rushlight::cpu
