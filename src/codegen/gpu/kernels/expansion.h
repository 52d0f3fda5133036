#pragma once

#include "codegen/gpu/kernel.h"
#include "codegen/gpu/tilings/expansion.h"

namespace modelc::codegen::gpu {

BlockCode print_blocks(const Context& context, const ExpansionPattern& pattern, const ExpansionTiling& tiling);

}  // namespace modelc::codegen::gpu
