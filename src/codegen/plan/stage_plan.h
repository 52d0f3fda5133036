// What a target decided for one stage, in terms that all targets share. `--dump` prints it.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "codegen/plan/schedule.h"

namespace modelc::codegen {

// A product whose operands are rounded to 16-bit integers, and summed exactly in 32 bits. Each channel of the left
// operand is first multiplied by its gain, and its weights are divided by it. A row is then counted in steps of which
// its length has kRowSteps, and a column likewise. No sum can be longer than the product of the two, so none overflows.
// The rows of a convolution share steps, each that of the longest row among some in the same image and group.
// With Arithmetic::half_additions, the numbers of steps are rounded to halves instead.
struct ShortSums {
  // These leave room for the half step by which each of kMostDepth elements may grow.
  static constexpr int64_t kMostDepth = 16384;
  static constexpr float kRowSteps = 32690;
  static constexpr float kColumnSteps = 65400;
  // Added to a row's sum of squares, which may have lost so much by underflow.
  static constexpr float kLeastSquares = 0x1p-110F;

  // `peak` is the column's largest magnitude, which must fit too.
  static float column_step(float length, float peak) { return std::max(length / kColumnSteps, peak / kRowSteps); }

  std::vector<float> gains;
  std::vector<float> column_steps;
  std::vector<float> column_totals;  // the sum of each column, after the gains
};

// The ways in which a group's arithmetic departs from the plain formula in float32.
struct Arithmetic {
  bool rounds_operands = false;  // a product's operands become halves on their way to the matrix units
  bool hands_on_half = false;    // the first kernel's root is rounded to a half, though it never reaches memory
  bool folds_norm = false;       // a layer norm is applied to a product's sums, with its variance from one pass
  bool mixes_rows = false;       // minimal filtering, whose rounding reaches four rows of the result
  bool pairs_sums = false;       // paired sums, whose rounding is relative to a row's typical result
  std::optional<ShortSums> short_sums{};
  int64_t half_additions = 0;  // if not 0, a product multiplies halves, and each term meets so many sums in halves
};

struct GroupPlan {
  Group group;
  std::string pattern;  // "product"
  std::string tiling;   // in the target's own words
  int64_t tasks = 0;
  int64_t shared_bytes = 0;  // of each block, on a GPU
  Arithmetic arithmetic{};
};

struct StagePlan {
  Fusion fusion;
  Schedule schedule;
  std::vector<std::vector<GroupPlan>> launches;  // one for each of the stage's launches
};

}  // namespace modelc::codegen
