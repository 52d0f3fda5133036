#pragma once

#include <string>

#include "artifact/reader.h"

namespace modelc::artifact {

// The JSON object of `modelc inspect --json` and modelc_describe(). docs/cli.md lists its keys.
std::string describe(const Reader& artifact);

// The JSON object that stands under "metadata" for one network.
std::string describe(const NetworkMetadata& network);

}  // namespace modelc::artifact
