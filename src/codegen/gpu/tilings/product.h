#pragma once

#include "codegen/gpu/patterns.h"
#include "codegen/gpu/tilings/shared_tile.h"

namespace modelc::codegen::gpu {

// How a product is dealt to blocks and waves. The terms are split among the blocks of a cluster, then into chunks that
// pass through shared memory, and then among slices of a block's waves.
struct ProductTiling {
  static constexpr const char* kName = "product";
  static constexpr int64_t kMostPairedColumns = 128;

  Product product;
  int64_t rows = 0;  // of a block
  int64_t columns = 0;
  int64_t waves_down = 1;
  int64_t waves_across = 1;
  int64_t slices = 1;
  int64_t splits = 1;
  int64_t chunks = 1;  // of each split
  int64_t stages = 1;  // chunks that shared memory holds
  SharedTile left{};   // one chunk; it has fewer lines than `rows` only in a product with under kTileRows
  SharedTile right{};
  int64_t sole_bytes = 0;  // if not 0, a block takes at least so much shared memory, to keep a multiprocessor to itself
  bool uses_wave_groups = false;
  bool is_streamed = false;  // wave groups, in more blocks than run at once

  bool is_sole() const { return sole_bytes > 0; }
  // Its sums need the registers of two blocks.
  bool is_wide() const { return uses_wave_groups && columns > kMostPairedColumns; }
  // With stages to spare, wave groups start on a chunk before they have finished the one before it.
  int64_t unfinished_chunks() const {
    return uses_wave_groups && (chunks <= stages || stages >= (is_wide() ? 4 : 5)) ? 1 : 0;
  }
  int64_t preloaded() const { return chunks <= stages ? chunks : stages - 1 - unfinished_chunks(); }

  // Each slice leaves its sums in shared memory, over the operands.
  int64_t partial_pitch() const { return columns + 8; }
  int64_t partial_bytes() const { return slices * left.lines * partial_pitch() * 4; }

  // The elements of a tile's row that one thread finishes at a time.
  int64_t finishing_width() const;

  bool fits_in_registers() const;

  // Batches, tiles of columns, tiles of rows, and splits.
  Shape grid() const;
  Footprint footprint() const;
  std::string text() const;
};

ProductTiling choose_tiling(const Site& site, const ProductPattern& pattern);

}  // namespace modelc::codegen::gpu
