#pragma once

#include <string_view>

#include "artifact/manifest.h"

namespace modelc::codegen::opencl {

// Counts the places where printed statements read an image. A read is gated if it stands in a branch, or after a
// `continue` that its loop may take. A work-item that returns or breaks has no more to do, so those gate nothing.
artifact::ImageReads count_image_reads(std::string_view statements);

}  // namespace modelc::codegen::opencl
