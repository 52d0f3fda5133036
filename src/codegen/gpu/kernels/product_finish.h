#pragma once

#include <optional>
#include <string>

#include "codegen/gpu/kernel.h"
#include "codegen/gpu/kernels/product_weights.h"

namespace modelc::codegen::gpu {

// The tile of a product that a block holds.
struct TilePlace {
  Index batch;
  Index first_row;
  Index first_column;
  Index split{};
};

// Adds up the partial sums at `partials`, laid out as `tiling` says, and runs the epilogue of the group's last kernel.
std::string print_product_finish(const Context& context, const ProductTiling& tiling, const TilePlace& place,
                                 const std::optional<FoldedNorm>& norm = std::nullopt);

// The same, but the results go to the pointer `to`, which is laid out as `tile`.
std::string print_finish_in_tile(const Context& context, const ProductTiling& tiling, const TilePlace& place,
                                 const std::string& to, const SharedTile& tile);

}  // namespace modelc::codegen::gpu
