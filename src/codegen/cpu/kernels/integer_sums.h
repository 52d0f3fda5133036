// Products that are summed in 32-bit integers. Neighbouring terms share a word, which takes a float's place in the
// copies, panels and tiles, so one instruction does the work of two or four. Arm has no such instruction for shorts,
// and takes the same numbers as halves.
#pragma once

#include <optional>
#include <vector>

#include "codegen/cpu/kernels/register_tile.h"
#include "codegen/plan/grid.h"

namespace modelc::codegen::cpu {

// weights[tap][channel][column] = a whole number * column_steps[column] * gains[channel]
struct IntegerSums {
  Terms terms = Terms::Shorts;

  // A quantised model's operands are whole numbers already, and their sums are exact. Without a grid both operands are
  // rounded, as ShortSums in stage_plan.h says.
  std::optional<Grid> grid{};
  std::optional<Grid> right_grid{};  // for a right operand that is computed, which then has no column_steps

  std::vector<float> column_steps{};
  std::vector<float> gains{};  // these two are empty with a grid
  std::vector<float> column_totals{};

  // If not 0, the matrix unit does the sums, and takes so many channels at once. Channels are padded to whole chunks,
  // and a chunk of shorts is stored as all their low bytes and then all their high ones.
  int64_t chunk = 0;

  int64_t per_word() const { return terms_per_word(terms); }
  int64_t words(int64_t channels) const {
    return ceil_div(chunk > 0 ? round_up(channels, chunk) : channels, per_word());
  }
  bool is_split() const { return chunk > 0 && terms == Terms::Shorts; }
  std::string text() const;

  // Tells apart the arrays that are made of the same weights.
  std::string layout(const Site& site) const;
};

// For a MatMul or a dense Conv. Nothing unless its operands are on grids, or the precision allows rounding them and
// that pays.
std::optional<IntegerSums> plan_integer_sums(const Site& site);

// The anchor's weights as words, I32 [tap][word of channels][column].
Tensor weight_words(const ir::Graph& graph, ir::Value anchor, const IntegerSums& sums);

// Bytes are multiplied without a sign, so each has this added: an `i32` expression, which is valid after `statements`.
std::string print_byte_offset(const Site& site, const IntegerSums& sums, std::string& statements);

// Statements that turn the `vec sum` of the results from `column` on into the anchor's elements, as `result`. Rounded
// rows have the step `row_step`.
std::string print_integer_result(const Context& context, const IntegerSums& sums, const Index& column,
                                 const std::string& row_step);

}  // namespace modelc::codegen::cpu
