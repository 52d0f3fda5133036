// The part that MatMul and Conv share: one block of rows times a range of panels, with the epilogue.
#pragma once

#include "codegen/cpu/kernels/block_product.h"
#include "codegen/cpu/kernels/integer_sums.h"
#include "codegen/cpu/kernels/pairing.h"
#include "codegen/print/index.h"

namespace modelc::codegen::cpu {

// Whether a constant matrix of so many elements stays in the second-level cache beside a block.
constexpr bool fits_in_cache(int64_t weights) { return weights <= int64_t{64} * 1024; }

// A product whose right operand is the anchor's second, and whose results are the anchor's.
struct PanelProduct : BlockProduct {
  std::optional<Pairing> pairing;
  std::optional<IntegerSums> integers;  // the depth and the left operand's strides are then in words

  // plan_panels() decides these.
  bool is_packed = false;  // the right operand is a constant; otherwise each task computes its panels
  bool is_cached = false;  // so many blocks use each matrix that it stays in the cache, and needs no prefetching
  DType storage = DType::F32;
  int64_t slices = 1;                  // of the summed axis
  int64_t panels = 1;                  // of each task
  bool finishes_in_registers = false;  // its whole tiles do

  Terms terms() const { return integers ? integers->terms : Terms::Float; }
  int64_t chunk() const { return integers ? integers->chunk : 0; }
  int64_t spare_floats() const;  // that tiles may read after a block
  std::string text() const;
};

// For lines of `rows` rows, once the product has its columns and its kind of sums.
TileShape choose_unpaired_tile(const Site& site, const PanelProduct& product, int64_t rows, int64_t depth,
                               int64_t row_stride);

// There are `blocks` blocks in all, and `uses_of_weights` of them multiply by each matrix. Gives how many tasks share a
// block.
int64_t plan_panels(const Site& site, int64_t blocks, int64_t uses_of_weights, PanelProduct& product);

// The constant right operand as the product uses it: F32, but rounded if the options ask for halves.
Tensor weights_in_use(const Site& site);

// A pointer to these numbers, which belong to the right operand and are the only ones of that name.
std::string place_numbers(const Context& context, const std::string& name, const std::vector<float>& numbers);

// Where a row's first result is in the anchor, after the statements.
struct RowPlace {
  std::string statements;
  Index position;
};

// What the template around the panels knows of a task's block, in its own variables.
struct Block {
  std::string left;  // its first element
  std::string lines;
  std::string rows;  // of each line
  Index matrix;
  Index part;  // which of the tasks that share the block this is

  // Given the variables of a line and a row, both counted from the block's start.
  std::function<RowPlace(const std::string& line, const std::string& row)> locate_row;

  // The memory that the next block reads, if it is one range. It is prefetched when the weights need no prefetching.
  std::string next = "0";
  int64_t next_bytes = 0;

  // For integer sums of rounded rows: the step of `row`.
  std::string row_step{};
};

std::string print_panels(const Context& context, const PanelProduct& product, const Block& block);

}  // namespace modelc::codegen::cpu
