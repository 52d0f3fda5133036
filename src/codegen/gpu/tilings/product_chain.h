#pragma once

#include <array>

#include "codegen/gpu/tilings/product.h"

namespace modelc::codegen::gpu {

// A block takes a few rows through both products, with all their weights in shared memory.
struct ProductChainTiling {
  static constexpr const char* kName = "product chain";

  struct Layer {
    ProductTiling tiling;     // of one chunk
    int64_t left_offset = 0;  // bytes of shared memory, which starts with the partial sums
    int64_t right_offset = 0;
  };
  std::array<Layer, 2> layers;
  int64_t shared_bytes = 0;

  int64_t rows() const { return layers[0].tiling.rows; }
  Footprint footprint() const { return {ceil_div(layers[0].tiling.product.rows, rows()), shared_bytes}; }
  std::string text() const;
};

// Whether they fit in a block.
bool has_product_chain_tiling(const Machine& machine, const ProductChainPattern& pattern);

ProductChainTiling choose_tiling(const Site& site, const ProductChainPattern& pattern);

}  // namespace modelc::codegen::gpu
