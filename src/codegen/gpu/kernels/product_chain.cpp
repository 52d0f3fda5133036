#include "codegen/gpu/kernels/product_chain.h"

#include "base/error.h"
#include "codegen/gpu/kernels/operands.h"
#include "codegen/gpu/kernels/product_finish.h"
#include "codegen/print/text.h"

namespace modelc::codegen::gpu {
namespace {

// What the first layer does not write of the second one's left operand is padding, which must be zero.
constexpr std::string_view kPrepareLayer = R"(
f16 *const left$layer = (f16*)(shared + $left_offset), *const right$layer = (f16*)(shared + $right_offset);
{
  f16* const to = right$layer;
  $load_weights
}
for (idx i = thread * 8; i < $cleared; i += $threads * 8) store(left$layer + i, splat<8>(0.0f));
)";

constexpr std::string_view kLoadRows = R"(
f32* const partials = (f32*)shared;
$load_rows
end_copy_group();
wait_for_copies<0>();
)";

constexpr std::string_view kLayer = R"(
{
  HalfTile<$rows, $columns> tile;
  #pragma unroll 8
  for (idx term = 0; term < $terms; term += $step) tile.step<$pitch, $pitch>(left$layer + ($left) + term, right$layer + ($right) + term);
  if ($layer == 0) __syncthreads();
  tile.write<$partial_pitch>(partials + ($partial_offset));
}
__syncthreads();
$finish
if ($layer == 0) __syncthreads();
)";

std::string print_layer(const Machine& machine, const ProductTiling& tiling, size_t layer, const std::string& finish) {
  const Coordinates wave = unflatten(wave_index(machine), {tiling.slices, tiling.waves_down, tiling.waves_across});
  const int64_t rows = tiling.left.lines / tiling.waves_down;
  const int64_t columns = tiling.columns / tiling.waves_across;
  const int64_t pitch = tiling.left.pitch();
  return fill(kLayer, {{"layer", layer},
                       {"rows", rows},
                       {"columns", columns},
                       {"terms", tiling.left.terms},
                       {"step", kTileTerms * tiling.slices},
                       {"pitch", pitch},
                       {"left", wave[1] * rows * pitch + wave[0] * kTileTerms},
                       {"right", wave[2] * columns * pitch + wave[0] * kTileTerms},
                       {"partial_pitch", tiling.partial_pitch()},
                       {"partial_offset",
                        (wave[0] * tiling.left.lines + wave[1] * rows) * tiling.partial_pitch() + wave[2] * columns},
                       {"finish", finish}});
}

}  // namespace

BlockCode print_blocks(const Context& context, const ProductChainPattern& /*pattern*/,
                       const ProductChainTiling& tiling) {
  const TilePlace place{0, block_index(tiling.footprint().blocks) * tiling.rows(), 0, 0};
  const TileLoad rows = print_tile_load(context, left_operand(context.scope(0), 0), tiling.layers[0].tiling.left,
                                        "left0", place.first_row, 0);
  BlockCode code{fill(kLoadRows, {{"load_rows", rows.text}})};
  for (size_t i = 0; i < tiling.layers.size(); ++i) {
    const auto& [layer, left_offset, right_offset] = tiling.layers.at(i);
    const Group alone{context.group[i]};
    const Context own{context.machine, context.precision, context.signature, alone, context.early};
    code.start += fill(kPrepareLayer, {{"layer", i},
                                       {"left_offset", left_offset},
                                       {"right_offset", right_offset},
                                       {"load_weights", print_weights_load(own, layer, std::nullopt, 0).text},
                                       {"cleared", i == 0 ? 0 : layer.left.elements()},
                                       {"threads", kThreads}});
    const std::string finish = i == 0 ? print_finish_in_tile(own, layer, place, "left1", tiling.layers[1].tiling.left)
                                      : print_product_finish(own, layer, place);
    code.body += print_layer(context.machine, layer, i, finish);
  }
  return code;
}

}  // namespace modelc::codegen::gpu
