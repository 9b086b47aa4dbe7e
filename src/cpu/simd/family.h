// Registers the kernels of a file that Highway compiles once for each instruction set.
//
// Include this after <hwy/foreach_target.h>. It has no guard, because the macro differs on the last pass.
#include <hwy/highway.h>

#include "cpu/backend.h"

#undef RUSHLIGHT_KERNEL_FAMILY

/// Ends such a file. `implement_all` is its function in `cpu::HWY_NAMESPACE` that calls `implement`; the version for
/// the best instruction set that the processor has is the one that runs.
#if HWY_ONCE
#define RUSHLIGHT_KERNEL_FAMILY(implement_all)                                     \
  namespace rushlight::cpu {                                                       \
  HWY_EXPORT(implement_all);                                                       \
  static const KernelFamily family([] { HWY_DYNAMIC_DISPATCH(implement_all)(); }); \
  }
#else
#define RUSHLIGHT_KERNEL_FAMILY(implement_all)
#endif
