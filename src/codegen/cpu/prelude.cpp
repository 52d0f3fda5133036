#include "codegen/cpu/prelude.h"

#include "base/error.h"
#include "codegen/cpu/vector_math.h"
#include "codegen/plan/stage_plan.h"
#include "codegen/print/device_code.h"
#include "codegen/print/scalar_functions.h"

namespace modelc::codegen::cpu {
namespace {

// Each with the bits of `flipped` flipped.
std::string print_lane_numbers(const Isa& isa, int64_t flipped) {
  std::string numbers = std::to_string(flipped);
  for (int64_t lane = 1; lane < isa.lanes; ++lane) numbers += ", " + std::to_string(lane ^ flipped);
  return numbers;
}

// One round for each bit of a lane's number, which changes places with that bit of the vector's number. `round` names
// the bit, and the new pair of vectors.
std::string print_rounds(const Isa& isa, std::string_view macro, std::string_view round) {
  std::string text = fmt::format("#define {}(x)", macro);
  for (int64_t bit = 1; bit < isa.lanes; bit *= 2) {
    std::string low = "SHUFFLE(a, b";
    std::string high = low;
    for (int64_t lane = 0; lane < isa.lanes; ++lane) {
      low += fmt::format(", {}", (lane & bit) != 0 ? isa.lanes + lane - bit : lane);
      high += fmt::format(", {}", (lane & bit) != 0 ? isa.lanes + lane : lane + bit);
    }
    text += " \\\n  " + fmt::format(fmt::runtime(round), bit, low + ")", high + ")");
  }
  return text + "\n";
}

std::string print_word_functions(const Isa& isa) {
  const char* instructions = isa.has("neon") ? "NEON" : "PORTABLE";
  if (isa.has("avx2")) instructions = isa.multiplies_bytes ? "VNNI" : "AVX";
  std::string text = fmt::format("#define ROW_STEPS {}\n#define LEAST_SQUARES {}\n#define WORDS_BY_{}\n{}",
                                 float_literal(ShortSums::kRowSteps), float_literal(ShortSums::kLeastSquares),
                                 instructions, device_code({"cpu/device/words.h"}));
  if (!isa.has_matrix_unit) return text;
  return text + (isa.has("avx512f") ? "#define WORDS_BY_AMX\n" : "") + device_code({"cpu/device/matrix_unit.h"});
}

}  // namespace

std::string print_prelude(const Isa& isa) {
  std::string folds;
  for (int64_t half = isa.lanes / 2; half > 0; half /= 2) {
    folds += fmt::format("x = combine(x, SHUFFLE(x, x, {})); ", print_lane_numbers(isa, half));
  }
  std::string text =
      fmt::format("#define LANES {}\n#define LANE_NUMBERS ((ivec){{{}}})\n#define FOLD_LANES(x, combine) {}\n",
                  isa.lanes, print_lane_numbers(isa, 0), folds);
  text += print_rounds(isa, "TRANSPOSE", "EACH_PAIR(x, {}, {}, {})") +
          print_rounds(isa, "ADD_ACROSS", "JOIN_PAIRS(x, {}, {} + {})");
  text += device_code({"cpu/device/scalars.h", "cpu/device/c_maths.h", "cpu/device/vectors.h"});
  if (isa.has("avx512f")) {
    text += device_code({"cpu/device/avx.h", "cpu/device/avx512.h"});
  } else if (isa.has("avx2")) {
    text += device_code({"cpu/device/avx.h", "cpu/device/avx2.h", "cpu/device/without_avx512.h"});
  } else {
    text +=
        device_code({isa.has("neon") ? "cpu/device/neon.h" : "cpu/device/portable.h", "cpu/device/without_avx512.h"});
  }
  return text + print_vector_math(isa) + print_word_functions(isa);
}

}  // namespace modelc::codegen::cpu
