#pragma once

#include "codegen/cpu/kernel.h"

namespace modelc::codegen::cpu {

// The tuned template that fits the kernel, or else the generic one.
Tasks print_kernel(const Context& context);

}  // namespace modelc::codegen::cpu
