#pragma once

#include <utility>

#include "codegen/print/index.h"

namespace modelc::codegen::gpu {

// The tile of that number in a product's grid, whose axes 1 and 2 are tiles of columns and of rows. Blocks that run
// together should share the larger operand, so that it is read from memory once.
inline Coordinates tile_in_grid(const Index& number, Shape grid, bool columns_run_first) {
  if (columns_run_first) std::swap(grid[1], grid[2]);
  Coordinates tile = unflatten(number, grid);
  if (columns_run_first) std::swap(tile[1], tile[2]);
  return tile;
}

}  // namespace modelc::codegen::gpu
