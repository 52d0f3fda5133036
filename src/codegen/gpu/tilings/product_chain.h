#pragma once

#include <vector>

#include "codegen/gpu/tilings/product.h"

namespace modelc::codegen::gpu {

// A block takes a few rows through every product, with all their weights in shared memory. If a cluster shares two
// products, each block has a part of the first one's columns, which are its part of the second one's terms.
struct ProductChainTiling {
  static constexpr const char* kName = "product chain";

  struct Layer {
    ProductTiling tiling;     // of one chunk
    int64_t left_offset = 0;  // bytes of shared memory, which starts with the partial sums
    int64_t right_offset = 0;
  };
  std::vector<Layer> layers;
  int64_t shared_bytes = 0;

  int64_t rows() const { return layers.back().tiling.rows; }
  int64_t splits() const { return layers.back().tiling.splits; }
  Shape grid() const { return {ceil_div(layers.back().tiling.product.rows, rows()), splits()}; }
  Footprint footprint() const { return {element_count(grid()), shared_bytes, splits()}; }
  std::string text() const;
};

// Whether they fit in a block, or in a cluster where that pays.
bool has_product_chain_tiling(const Machine& machine, const ProductChainPattern& pattern);

ProductChainTiling choose_tiling(const Site& site, const ProductChainPattern& pattern);

}  // namespace modelc::codegen::gpu
