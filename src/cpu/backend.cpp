#include "cpu/backend.h"

#include <hwy/targets.h>

#include <cstdlib>

namespace rushlight::cpu {
namespace {

std::vector<void (*)()>& families() {
  static std::vector<void (*)()> functions;
  return functions;
}

/// `RUSHLIGHT_MAX_ISA` caps the instruction set, so that one machine can test the kernels that others would run. The
/// set that the compiler's flags demand is always left.
int64_t capped_targets() {
  const char* setting = std::getenv("RUSHLIGHT_MAX_ISA");
  const std::string_view cap = setting != nullptr && *setting != '\0' ? setting : "AVX512";
  check<ErrorKind::Value>(cap == "AVX512" || cap == "AVX2" || cap == "DEFAULT",
                          "RUSHLIGHT_MAX_ISA must be AVX512, AVX2 or DEFAULT, but is '", cap, "'");
#ifndef HWY_HEADER_ONLY
  if (cap == "AVX2") hwy::DisableTargets(HWY_AVX3);
  if (cap == "DEFAULT") hwy::DisableTargets(HWY_TARGETS & ~HWY_STATIC_TARGET);
  return hwy::SupportedTargets() & HWY_TARGETS;
#else
  return HWY_TARGETS;
#endif
}

/// Highway is asked only once, because each query also points its dispatch back at the best target, whatever the cap.
int64_t usable_targets() {
  static const int64_t targets = capped_targets();
  return targets;
}

}  // namespace

KernelFamily::KernelFamily(void (*implement_all)()) { families().push_back(implement_all); }

void initialize() {
  [[maybe_unused]] const int64_t targets = usable_targets();
#ifndef HWY_HEADER_ONLY
  hwy::GetChosenTarget().Update(targets);
#endif
  for (const auto implement_all : families()) implement_all();
}

std::string instruction_set() {
  const int64_t usable = usable_targets();
  if ((usable & HWY_AVX3) != 0) return "AVX512";
  if ((usable & HWY_AVX2) != 0) return "AVX2";
  return (usable & HWY_ALL_NEON) != 0 ? "NEON" : "DEFAULT";
}

}  // namespace rushlight::cpu
