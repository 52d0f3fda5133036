// The innermost function of every matrix product: a few rows times one panel of columns, summed in registers.
#pragma once

#include <optional>
#include <vector>

#include "codegen/cpu/kernel.h"

namespace modelc::codegen::cpu {

// What each 32-bit lane of a product's operands holds.
enum class Terms : uint8_t { Float, Shorts, Bytes, Halves };
constexpr int64_t terms_per_word(Terms terms) { return terms == Terms::Float ? 1 : (terms == Terms::Bytes ? 4 : 2); }

// A tile of halves adds at most so many steps as halves, before it adds those sums to floats. Widening them takes as
// long as five steps, but with runs of 32 the driving model's error passed 5e-3.
constexpr int64_t kHalfRun = 16;

struct TileShape {
  int64_t rows = 1;
  int64_t vectors = 1;
};

// The heights of the tiles that cover `rows` rows, in order, with how many there are of each. A leftover of one or two
// rows would leave the multiply-add units waiting, so tiles are one row short until the rest divides evenly.
struct TileRun {
  int64_t height = 0;
  int64_t count = 0;
};
std::vector<TileRun> cover_rows(int64_t rows, int64_t tile_rows);

// The shape that multiplies `rows` rows by `vectors` vectors of columns in the fewest cycles, ragged edges included.
TileShape choose_tile(const Isa& isa, int64_t rows, int64_t vectors, int64_t depth, int64_t row_stride,
                      Terms terms = Terms::Float);

// The same for paired sums, if they save more cycles than scaling the rows and their results takes.
std::optional<TileShape> choose_paired_tile(const Isa& isa, int64_t rows, int64_t vectors, int64_t depth);

// One of up to three nested loops that walk the summed axis.
struct DepthLoop {
  int64_t count = 1;
  int64_t left_stride = 0;   // in the memory that the tile reads
  int64_t right_stride = 0;  // in the right operand's row-major order
};

// A panel holds `vectors` vectors for each step of the depth loops, in their order.
enum class PanelFormat : uint8_t {
  Float,
  Half,
  HalfKept,  // as Half, and the widened panel is also stored for the tiles that follow
};

struct RegisterTile {
  TileShape shape;
  int64_t row_stride = 0;
  std::vector<DepthLoop> depth;  // outermost first
  PanelFormat format = PanelFormat::Float;
  int64_t prefetch_bytes = 0;  // how far `ahead` moves for each step
  bool is_paired = false;      // sums as pairing.h says, along one loop of neighbouring elements
  bool continues = false;      // starts from `sums`, not from zero
  bool streams = false;  // nothing else uses the panel, so the tile runs at the speed of memory; `ahead` is unused
  Terms terms = Terms::Float;
  int64_t chunk = 0;       // as in IntegerSums
  bool is_inline = false;  // so that its caller can take the sums from registers
};

// Returns the name of
//   void (const f32* left, const void* panel, vec* kept, const char* ahead, vec* sums)
// which stores sums[row * vectors + vector], and meanwhile prefetches from `ahead`.
std::string print_register_tile(const Context& context, const RegisterTile& tile);

}  // namespace modelc::codegen::cpu
