// Compiled kernels, kept between runs.
#pragma once

#include <string>
#include <string_view>

#include "core/function_ref.h"

namespace rushlight::cuda {

/// What `make` gave for this key, in any process. The key holds everything that the bytes depend on.
///
/// Entries lie in the folder `cuda` of `RUSHLIGHT_CACHE_DIR`, or else of `rushlight` in the user's cache. One that is
/// damaged is made again, and if the folder can't be written, nothing is kept.
std::string cached_on_disk(std::string_view key, FunctionRef<std::string()> make);

}  // namespace rushlight::cuda
