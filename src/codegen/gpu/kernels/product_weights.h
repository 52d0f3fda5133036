#pragma once

#include <optional>
#include <span>

#include "codegen/gpu/kernels/operands.h"
#include "codegen/gpu/tilings/product.h"

namespace modelc::codegen::gpu {

// The constant right operand, in chunks that are numbered as [batch][tile of columns][split][chunk]. Each is packed as
// [column][term] and padded with zeros. Where launches overlap, it lies just as in shared memory.
class PackedWeights {
 public:
  PackedWeights(const Context& context, const ProductTiling& tiling,
                const std::optional<FoldedNorm>& norm = std::nullopt);

  // The number of the first chunk that a block needs.
  Index first_chunk(const Index& batch, const Index& tile_of_columns, const Index& split = 0) const;

  std::string address_of(const Index& chunk) const;

  // Copies one chunk to the pointer `to`.
  TileLoad print_load(const Index& chunk) const;

  // The same with a bulk copy. The variable `chunk` counts the block's own.
  std::string print_chunk_copy(const Index& chunk) const;

  // Starts one bulk copy of all the chunks that are preloaded.
  std::string print_bulk_load(const Index& first_chunk, const std::string& to) const;

 private:
  KernelScope scope_;
  const ProductTiling& tiling_;
  bool is_as_in_tile_;
  Pointer pointer_;
};

// The weights of a product in halves that has one chunk.
struct WeightsTile {
  const Kernel* kernel = nullptr;
  const ProductTiling* tiling = nullptr;
  Index number;         // among the tiles of columns
  std::string pointer;  // in shared memory
};

struct WholeWeights {
  std::string start;
  std::string wait;  // before the block's first wait_for_copies()
};

WholeWeights print_whole_weights(const Context& context, std::span<const WeightsTile> tiles);

// sum(V) for each column, shift W for each, and the gain: the scale's largest magnitude, which is divided out of V so
// that V has the range of W.
Pointer packed_norm_sums(const Context& context, const FoldedNorm& norm);

}  // namespace modelc::codegen::gpu
