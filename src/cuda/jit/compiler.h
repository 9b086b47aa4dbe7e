#pragma once

#include <string>

namespace rushlight::cuda {

/// Raises if NVRTC is not installed.
void load_compiler();

/// Machine code for an architecture such as 90, from NVRTC or the cache. For one that NVRTC does not know yet, it is
/// PTX, which the driver translates. The source includes nothing, and its plain functions are for the device.
std::string compile_for(int architecture, const std::string& source, const std::string& name);

}  // namespace rushlight::cuda
