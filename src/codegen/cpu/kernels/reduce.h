#pragma once

#include <optional>

#include "codegen/cpu/kernel.h"

namespace modelc::codegen::cpu {

// For an F32 Reduce, unless its innermost axis is too short for vectors.
std::optional<Tasks> print_reduce(const Context& context);

}  // namespace modelc::codegen::cpu
