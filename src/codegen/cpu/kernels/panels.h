// The part that MatMul and Conv share: one block of rows times a range of panels, with the epilogue.
#pragma once

#include <functional>
#include <set>

#include "codegen/cpu/kernels/register_tile.h"
#include "codegen/index.h"

namespace modelc::codegen::cpu {

// Weights of up to this many elements stay in the second-level cache beside a block.
constexpr int64_t kCachedWeights = int64_t{64} * 1024;

// The surrounding code defines `left`, the block's first element, and `lines` and `rows`: the block is that many
// lines of that many evenly spaced rows. A MatMul's block is one line; a Conv's lines are rows of the image.
struct BlockProduct {
  TileShape tile;
  std::set<int64_t> row_counts;  // every value that `rows` takes
  int64_t max_lines = 1;
  int64_t line_stride = 0;
  int64_t row_stride = 0;
  std::vector<DepthLoop> depth;

  // The right operand is the anchor's second. Its element for (matrix, depth, column) is at row-major position
  // matrix * matrix_stride + the depth loops' right strides + column.
  int64_t matrices = 1;
  int64_t matrix_stride = 0;
  int64_t columns = 0;
  Index matrix;
  int64_t uses_of_weights = 1;  // how many blocks multiply by each matrix

  // The memory that the next block reads, if it is one range. It is prefetched when the weights need no prefetching.
  std::string next_block = "0";
  int64_t next_block_bytes = 0;

  // Statements that define the variables of `position` from `line` and `row`, both counted from the block's start.
  std::string locate_row;
  Index position;  // of the row's first result in the anchor
};

int64_t panel_count(const Context& context, const BlockProduct& product);

// How many panels a task takes, when there are `blocks` blocks of `rows` rows. A block that is copied first needs
// more work to pay for that.
int64_t panels_per_task(const Context& context, const BlockProduct& product, int64_t blocks, bool copies_block);

// Statements for panels [first_panel, first_panel + panels).
std::string print_panels(const Context& context, const BlockProduct& product, const Index& first_panel, int64_t panels);

}  // namespace modelc::codegen::cpu
