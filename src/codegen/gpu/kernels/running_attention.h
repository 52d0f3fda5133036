#pragma once

#include "codegen/gpu/kernel.h"
#include "codegen/gpu/tilings/running_attention.h"

namespace modelc::codegen::gpu {

BlockCode print_blocks(const Context& context, const RunningAttentionPattern& pattern,
                       const RunningAttentionTiling& tiling);

}  // namespace modelc::codegen::gpu
