// The part of a block's product that one wave multiplies.
#pragma once

#include <string>

#include "codegen/gpu/kernel.h"
#include "codegen/gpu/tilings/product.h"

namespace modelc::codegen::gpu {

struct WaveShare {
  Index slice;
  Index row;  // its first, in the block's tile
  Index column;

  // Neighbouring waves share their rows, unless they form a group.
  static WaveShare of(const Machine& machine, const ProductTiling& tiling);

  // Where its sums go among the block's partial ones.
  Index partial_offset(const ProductTiling& tiling) const {
    return (slice * tiling.left.lines + row) * tiling.partial_pitch() + column;
  }
};

// Of a single wave. With `finds_moments` it does so for a folded norm.
std::string wave_tile_type(const ProductTiling& tiling, bool finds_moments = false);

// Adds one chunk to the wave's `tile`. `left` and `right` point at the chunk.
std::string print_wave_steps(const Machine& machine, const ProductTiling& tiling, const std::string& left,
                             const std::string& right);

}  // namespace modelc::codegen::gpu
