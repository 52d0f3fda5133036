#pragma once

#include "codegen/gpu/kernel.h"
#include "codegen/gpu/tilings/product.h"

namespace modelc::codegen::gpu {

// For a tiling with a Ring.
BlockCode print_ring_product(const Context& context, const ProductPattern& pattern, const ProductTiling& tiling);

}  // namespace modelc::codegen::gpu
