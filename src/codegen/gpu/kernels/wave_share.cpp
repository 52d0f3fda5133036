#include "codegen/gpu/kernels/wave_share.h"

#include "base/error.h"
#include "codegen/print/text.h"

namespace modelc::codegen::gpu {
namespace {

constexpr std::string_view kWaveSteps = R"(
#pragma unroll $unrolled
for (idx term = 0; term < $terms; term += $step) tile.step<$left_pitch, $right_pitch>($lefts + ($left) + term, $rights + ($right) + term);
)";

}  // namespace

WaveShare WaveShare::of(const Machine& machine, const ProductTiling& tiling) {
  const Index wave = wave_index(machine);
  const Index down = (tiling.uses_wave_groups ? wave : wave / tiling.waves_across) % tiling.waves_down;
  const Index across = (tiling.uses_wave_groups ? wave / tiling.waves_down : wave) % tiling.waves_across;
  return {wave / (tiling.waves_down * tiling.waves_across), down * (tiling.left.lines / tiling.waves_down),
          across * (tiling.columns / tiling.waves_across)};
}

std::string wave_tile_type(const ProductTiling& tiling, bool finds_moments) {
  return fmt::format("{}Tile<{}, {}{}>", tiling.left.dtype == DType::F16 ? "Half" : "Float",
                     tiling.left.lines / tiling.waves_down, tiling.columns / tiling.waves_across,
                     finds_moments ? fmt::format(", {}", tiling.waves_across) : "");
}

std::string print_wave_steps(const Machine& machine, const ProductTiling& tiling, const std::string& left,
                             const std::string& right) {
  const WaveShare share = WaveShare::of(machine, tiling);
  // Beside two chunks, registers have room for the operands of only one step in float32.
  const bool is_cramped = machine.copies_through_registers && tiling.left.dtype != DType::F16;
  return fill(kWaveSteps, {{"unrolled", is_cramped ? 1 : 8},
                           {"terms", tiling.left.terms},
                           {"step", kTileTerms * tiling.slices},
                           {"left_pitch", tiling.left.pitch()},
                           {"right_pitch", tiling.right.pitch()},
                           {"lefts", left},
                           {"rights", right},
                           {"left", share.row * tiling.left.pitch() + share.slice * kTileTerms},
                           {"right", share.column * tiling.right.pitch() + share.slice * kTileTerms}});
}

}  // namespace modelc::codegen::gpu
