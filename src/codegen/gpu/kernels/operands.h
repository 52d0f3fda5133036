// Brings the operands of a product into shared memory.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "codegen/gpu/bounds.h"
#include "codegen/gpu/tilings/shared_tile.h"

namespace modelc::codegen::gpu {

// One side of a product, as a line of terms for each row or column of the result.
struct Operand {
  const Kernel* kernel = nullptr;  // that reads it
  ir::Value value = 0;
  int64_t lines = 0;
  int64_t terms = 0;
  int64_t run = 0;  // terms that are neighbours on one axis; it divides `terms`
  // A term outside the Bounds is zero.
  std::function<Coordinates(const Index& line, const Index& term, Bounds& bounds)> locate;
  bool has_bounded_lines = false;  // each is a pixel that may lie in padding, so no vector spans several
};

// Of one batch of the kernel's anchor.
Operand left_operand(const KernelScope& scope, const Index& batch);
Operand right_operand(const KernelScope& scope, const Index& batch);

// Of a matrix product, with its terms as lines.
Operand transposed(const Operand& operand);

// An expression for an element's place in a tile.
std::string offset_in(const SharedTile& tile, const Index& line, const Index& term);

// A vector that a thread moves unchanged from global to shared memory, in each of its passes. The texts may name
// `pass`.
struct TileCopy {
  int64_t passes = 0;
  int64_t bytes = 0;
  std::string to;
  std::string from;
  std::string wanted;  // otherwise it is zeros
};

struct TileLoad {
  std::string text;
  std::optional<TileCopy> copy{};  // if that is all it does; a thread without a vector then names the last one
};

// Fills the tile at the pointer `destination`, by copies if the operand is stored as the tile is. Lines past the end
// are zero or repeat the last, and terms past the end are zero.
TileLoad print_tile_load(const Context& context, const Operand& operand, const SharedTile& tile,
                         const std::string& destination, const Index& first_line, const Index& first_term);

// Each holds up to four registers until it starts.
constexpr int64_t kMostPreparedCopies = 16;

// What a block may do for `load` before its inputs are ready, as early_addresses.h describes. It may be nothing.
std::string print_preparation(const Context& context, const TileLoad& load);

// Statements, and then an expression for the raw<16> of eight halves. They are zero past the last term.
struct HeldVector {
  std::string read;
  std::string bits;
};

HeldVector print_held_vector(const Context& context, const Operand& operand, const Index& line,
                             const Index& first_term);

}  // namespace modelc::codegen::gpu
