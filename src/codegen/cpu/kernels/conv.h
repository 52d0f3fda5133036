#pragma once

#include "codegen/cpu/kernel.h"

namespace modelc::codegen::cpu {

// For an F32 Conv, as a matrix product for each group that reads its patches from a padded copy of a few image rows.
Tasks print_conv(const Context& context);

}  // namespace modelc::codegen::cpu
