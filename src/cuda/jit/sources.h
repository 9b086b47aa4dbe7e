// The files of cuda/device, whose text is part of the module.
#pragma once

#include <string>
#include <string_view>

namespace rushlight::cuda {

/// Replaces each `#include "..."` with the file's text, or with nothing if it came before. Lines that include
/// `<...>` are for the host's sake, and are dropped: kernels use no library.
std::string with_includes_expanded(std::string_view source);

}  // namespace rushlight::cuda
