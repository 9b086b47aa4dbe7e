#pragma once

#include <string>

namespace rushlight::api {

/// Loads a shared library for good and, the first time, has it define its operators. A file that does not name the
/// function for that is refused unopened, so that another framework's extension never runs.
void load_operator_library(const std::string& path);

}  // namespace rushlight::api
