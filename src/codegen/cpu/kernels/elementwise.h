#pragma once

#include <optional>

#include "codegen/cpu/kernel.h"

namespace modelc::codegen::cpu {

// For a kernel without an anchor that moves long runs of any type unchanged.
std::optional<Tasks> print_copy(const Context& context);

// For an F32 kernel without an anchor.
Tasks print_elementwise(const Context& context);

}  // namespace modelc::codegen::cpu
