#include "base/file_kind.h"

#include <algorithm>
#include <string_view>

namespace modelc {
namespace {

// Protocols 2 and 3 open with PROTO and a container or a global; 4 and 5 with PROTO and a frame.
bool starts_like_pickle(std::string_view text) {
  if (text.size() < 3 || text[0] != '\x80' || text[1] < 2 || text[1] > 5) return false;
  return std::string_view("\x95}](c").find(text[2]) != std::string_view::npos;
}

// openpilot's out-of-band form puts the pickle's length first, as eight bytes.
bool starts_like_out_of_band_pickle(std::string_view text) {
  return text.size() > 8 && text.substr(5, 3) == std::string_view("\0\0\0", 3) && starts_like_pickle(text.substr(8));
}

bool starts_like_html(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  std::string lower(text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size())));
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower.starts_with("<!doctype html") || lower.starts_with("<html") || lower.starts_with("<head");
}

}  // namespace

std::optional<std::string> diagnose_wrong_file(std::span<const std::byte> start) {
  const std::string_view text(reinterpret_cast<const char*>(start.data()), std::min(start.size(), kFileKindBytes));
  if (text.empty()) return "the file is empty";
  if (text.starts_with("version https://git-lfs")) {
    return "this is a Git LFS pointer, not the file itself; run `git lfs pull`";
  }
  if (starts_like_html(text)) return "this is an HTML page; download the raw file instead";
  if (starts_like_pickle(text) || starts_like_out_of_band_pickle(text)) {
    return "this is a Python pickle, such as a compiled tinygrad model; compile the ONNX file that it was made from";
  }
  return std::nullopt;
}

}  // namespace modelc
