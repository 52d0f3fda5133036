#pragma once

#include "codegen/gpu/patterns.h"
#include "codegen/gpu/tilings/shared_tile.h"

namespace modelc::codegen::gpu {

// How a product's right operand reaches shared memory. All but the first start before the inputs are ready.
enum class RightCopies : uint8_t {
  WithRows,
  ByThreads,
  BulkPreload,  // one bulk copy for the chunks that are preloaded, and any others by threads
  BulkChunks,   // a bulk copy for each chunk
};

// How a product is dealt to blocks and waves. The terms are split among the blocks of a cluster, then into chunks that
// pass through shared memory, and then among slices of a block's waves.
struct ProductTiling {
  static constexpr const char* kName = "product";
  static constexpr int64_t kHeldTerms = 32;  // of one step on rows in registers
  static constexpr int64_t kMostPairedColumns = 128;

  static constexpr int64_t kLanesInRow = 4;  // that hold the sums of one row

  // Blocks that take tile after tile. A further wave has the copy engine load, and is well into the next tile
  // when the wave groups finish theirs.
  struct Ring {
    static constexpr int64_t kLoadingThreads = 32;
    static constexpr int64_t kMostStages = 8;
    static constexpr int64_t kBarrierBytes = 2048;  // as the simulator needs for so many

    int64_t cluster = 1;  // blocks that have the same columns, and read their weights once for all
    int64_t clusters = 0;

    int64_t blocks() const { return clusters * cluster; }
  };

  Product product;
  int64_t rows = 0;  // of a block: a multiple of kTileRows, or half of that if they are held
  int64_t columns = 0;
  int64_t waves_down = 1;
  int64_t waves_across = 1;
  int64_t slices = 1;
  int64_t splits = 1;
  int64_t chunks = 1;  // of each split
  int64_t stages = 1;  // chunks that shared memory holds
  SharedTile left{};   // one chunk; it has fewer lines than `rows` only in a product with under kTileRows
  SharedTile right{};
  int64_t partial_offset = 0;  // bytes of shared memory before the partial sums
  int64_t sole_bytes = 0;  // if not 0, a block takes at least so much shared memory, to keep a multiprocessor to itself
  int64_t widest_result = 8;  // elements in a vector of 16 bytes, or fewer
  bool holds_rows = false;    // the left operand goes straight to registers, and `left` takes no shared memory
  bool uses_wave_groups = false;
  bool is_streamed = false;  // wave groups, in more blocks than run at once
  RightCopies right_copies = RightCopies::WithRows;
  std::optional<Ring> ring{};

  bool is_sole() const { return sole_bytes > 0; }
  // Its sums need the registers of two blocks.
  bool is_wide() const { return uses_wave_groups && columns > kMostPairedColumns; }
  // With stages to spare, wave groups start on a chunk before they have finished the one before it. Two stages
  // are then in use, and the others must hold enough loads to cover the memory's delay.
  int64_t unfinished_chunks() const {
    const int64_t loads_needed = is_wide() ? 2 : 3;
    return uses_wave_groups && (chunks <= stages || stages - 2 >= loads_needed) ? 1 : 0;
  }
  int64_t preloaded() const { return chunks <= stages ? chunks : stages - 1 - unfinished_chunks(); }
  int64_t right_offset() const { return holds_rows ? 0 : stages * left.bytes(); }
  int64_t operand_bytes() const { return right_offset() + stages * right.bytes(); }

  // Each slice leaves its sums in shared memory, after the operands, or else over them.
  int64_t partial_pitch() const { return columns + 8; }
  int64_t partial_bytes() const { return slices * left.lines * partial_pitch() * 4; }

  // The elements of a tile's row that one thread finishes at a time.
  int64_t finishing_width() const;

  // A matrix unit deals a row's sums to its lanes in pairs. For a ring, the weights' columns are so ordered that each
  // lane gets runs of a whole vector.
  int64_t column_run() const { return ring ? widest_result : 2; }
  int64_t line_of_column(int64_t column) const;

  int64_t sums_in_thread() const { return rows * columns * slices / kThreads; }
  bool fits_in_registers() const;

  // Batches, tiles of columns, tiles of rows, and splits.
  Shape grid() const;
  // Batches, tiles of columns, and a cluster's tiles of rows.
  Shape ring_grid() const;
  Footprint footprint() const;
  std::string text() const;
};

// Each way to lay single waves over the tile, whether or not they divide its columns.
std::vector<ProductTiling> wave_arrangements(const Machine& machine, ProductTiling tiling);

ProductTiling choose_tiling(const Site& site, const ProductPattern& pattern);

}  // namespace modelc::codegen::gpu
