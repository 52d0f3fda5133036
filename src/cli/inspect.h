#pragma once

#include <string>

namespace modelc::cli {

// What `modelc inspect` prints for an artifact or an ONNX file. Checks all of an artifact, and runs none of it.
std::string inspect(const std::string& path, bool as_json);

}  // namespace modelc::cli
