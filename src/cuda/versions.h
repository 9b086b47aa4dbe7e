#pragma once

#include <cstdint>
#include <string>

namespace rushlight::cuda {

/// Of the headers that this was built with, such as "13.0".
std::string toolkit_version();
/// Of the library that is installed, such as 91900. Raises if there is none.
int64_t cudnn_version();

}  // namespace rushlight::cuda
