#pragma once

#include <optional>

#include "codegen/cpu/kernel.h"

namespace modelc::codegen::cpu {

// For an F32 Conv with constant weights whose groups have too few outputs to fill a vector. Lanes run across groups.
std::optional<Tasks> print_depthwise(const Context& context);

}  // namespace modelc::codegen::cpu
