#include "codegen/opencl/image_reads.h"

#include <algorithm>
#include <vector>

namespace modelc::codegen::opencl {

artifact::ImageReads count_image_reads(std::string_view statements) {
  constexpr std::string_view kRead = "read_texel";
  artifact::ImageReads reads;
  std::vector<bool> is_gated{false};  // for each open block
  while (!statements.empty()) {
    std::string_view line = statements.substr(0, statements.find('\n'));
    statements.remove_prefix(std::min(line.size() + 1, statements.size()));
    line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));

    if (line.starts_with('}')) is_gated.pop_back();
    for (size_t at = line.find(kRead); at != std::string_view::npos; at = line.find(kRead, at + 1)) {
      ++reads.all;
      if (is_gated.back()) ++reads.gated;
    }
    if (line.ends_with("continue;")) is_gated.back() = true;
    if (line.ends_with('{'))
      is_gated.push_back(is_gated.back() || line.starts_with("if") || line.starts_with("} else"));
  }
  return reads;
}

}  // namespace modelc::codegen::opencl
