#pragma once

#include "codegen/cpu/kernel.h"

namespace modelc::codegen::cpu {

// For an F32 MatMul. The left operand is read in place if its rows are evenly spaced, and else copied by blocks.
Tasks print_matmul(const Context& context);

}  // namespace modelc::codegen::cpu
