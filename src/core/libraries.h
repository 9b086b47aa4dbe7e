// Other people's libraries and processes. Like all system calls, these are implemented in system.cpp.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace rushlight::system {

/// As `load_library`, for one that must share the process's symbols, such as its C++ runtime's.
void* open_library(const char* name, std::string& reasons);

/// The programs of this process's parent, of that one's, and so on, as far as they can be seen.
std::vector<std::string> ancestor_programs();

/// How many times as many processors the parent may use as this process, which a launcher may have bound to a few.
double parent_share_of_processors();

}  // namespace rushlight::system
