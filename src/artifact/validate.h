#pragma once

#include <cstdint>

#include "artifact/manifest.h"

namespace modelc::artifact {

constexpr int64_t kMostMemoryBytes = int64_t{1} << 38;  // of all buffers together, an arena, or a scratch area
constexpr int kMostSelfTestSteps = 1000;

// Throws Error unless every name resolves, every offset is in range, and the sections fill the file from its header to
// `sections_end`. The runtime relies on all of it.
void validate(const Manifest& manifest, int64_t sections_end);

}  // namespace modelc::artifact
