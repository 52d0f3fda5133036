#pragma once

#include <string_view>

#include "codegen/opencl/kernel.h"

namespace modelc::codegen::opencl {

// Defines source_pixel(), for the prelude. It leaves contraction off for the rest of the program.
std::string_view exact_projection();

Template warp_template();

}  // namespace modelc::codegen::opencl
