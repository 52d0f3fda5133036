#pragma once

#include "codegen/gpu/kernel.h"
#include "codegen/gpu/tilings/product_chain.h"

namespace modelc::codegen::gpu {

BlockCode print_blocks(const Context& context, const ProductChainPattern& pattern, const ProductChainTiling& tiling);

}  // namespace modelc::codegen::gpu
