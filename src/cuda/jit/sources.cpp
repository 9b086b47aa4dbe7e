#include "cuda/jit/sources.h"

#include <algorithm>
#include <vector>

#include "core/error.h"

namespace rushlight::cuda {
namespace {

struct SourceFile {
  std::string_view name;
  std::string_view text;
};

constexpr SourceFile kFiles[] = {
#include "kernel_sources.inc"
};

void expand(std::string_view source, std::vector<std::string_view>& seen, std::string& out) {
  constexpr std::string_view kInclude = "#include \"";
  while (!source.empty()) {
    const std::string_view line = source.substr(0, source.find('\n'));
    source.remove_prefix(std::min(line.size() + 1, source.size()));
    if (line.starts_with(kInclude)) {
      const std::string_view name = line.substr(kInclude.size(), line.rfind('"') - kInclude.size());
      if (std::ranges::find(seen, name) != seen.end()) continue;
      seen.push_back(name);
      const SourceFile* file = std::ranges::find(kFiles, name, &SourceFile::name);
      check(file != std::end(kFiles), "a kernel includes ", name, ", which is not a file of cuda/device");
      expand(file->text, seen, out);
    } else if (!line.starts_with("#include <") && line != "#pragma once") {
      out.append(line).push_back('\n');
    }
  }
}

}  // namespace

std::string with_includes_expanded(std::string_view source) {
  std::vector<std::string_view> seen;
  std::string out;
  expand(source, seen, out);
  return out;
}

}  // namespace rushlight::cuda
