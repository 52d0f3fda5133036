#pragma once

#include <unistd.h>

#include <string>

namespace modelc {

inline bool path_exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

// "." for a bare name.
inline std::string directory_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string::npos) return ".";
  return slash == 0 ? "/" : path.substr(0, slash);
}

inline std::string file_name_of(const std::string& path) { return path.substr(path.rfind('/') + 1); }

}  // namespace modelc
