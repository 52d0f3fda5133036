#pragma once

#include <string>
#include <vector>

#include "artifact/manifest.h"

namespace modelc::cli {

// A table of what this machine can run artifacts on, with the numbers that --device takes.
std::string devices_text();

// The GPUs that an open model's stages run on, each once, with their drivers.
std::vector<std::string> devices_in_use(const artifact::Manifest& manifest);

}  // namespace modelc::cli
