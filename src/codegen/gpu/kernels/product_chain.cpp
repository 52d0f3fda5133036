#include "codegen/gpu/kernels/product_chain.h"

#include "base/error.h"
#include "codegen/gpu/kernels/operands.h"
#include "codegen/gpu/kernels/product_finish.h"
#include "codegen/gpu/kernels/wave_share.h"
#include "codegen/print/text.h"

namespace modelc::codegen::gpu {
namespace {

// What the first layer does not write of the second one's left operand is padding, which must be zero.
constexpr std::string_view kPrepareChain = R"(
f16 *const left0 = (f16*)(shared + $left0), *const right0 = (f16*)(shared + $right0);
f16 *const left1 = (f16*)(shared + $left1), *const right1 = (f16*)(shared + $right1);
$load_weights
for (idx i = thread * 8; i < $cleared; i += $threads * 8) store(left1 + i, splat<8>(0.0f));
$prepare_rows
)";

// The sums replace the first layer's operands.
constexpr std::string_view kChain = R"(
f32* const partials = (f32*)shared;
$load_rows
end_copy_group();
$wait_for_weights
wait_for_copies<0>();
$first_layer
__syncthreads();
$second_layer
)";

constexpr std::string_view kLayer = R"(
{
  $tile tile;
  $steps
  $leave_operands
  tile.write<$partial_pitch>(partials + ($partial_offset));
}
__syncthreads();
$finish
)";

std::string print_layer(const Machine& machine, const ProductTiling& tiling, int layer, const std::string& finish) {
  return fill(kLayer, {{"tile", wave_tile_type(tiling)},
                       {"steps",
                        print_wave_steps(machine, tiling, fmt::format("left{}", layer), fmt::format("right{}", layer))},
                       {"leave_operands", layer == 0 ? "__syncthreads();" : ""},
                       {"partial_pitch", tiling.partial_pitch()},
                       {"partial_offset", WaveShare::of(machine, tiling).partial_offset(tiling)},
                       {"finish", finish}});
}

}  // namespace

BlockCode print_blocks(const Context& context, const ProductChainPattern& /*pattern*/,
                       const ProductChainTiling& tiling) {
  const auto& [first, second] = tiling.layers;
  const Group first_kernel{context.group.front()};
  const TilePlace place{0, block_index(tiling.footprint().blocks) * tiling.rows(), 0, 0};
  const TileLoad rows =
      print_tile_load(context, left_operand(context.scope(0), 0), first.tiling.left, "left0", place.first_row, 0);
  const WholeWeights weights =
      print_whole_weights(context, std::array{WeightsTile{&context.group.front(), &first.tiling, 0, "right0"},
                                              WeightsTile{&context.group.back(), &second.tiling, 0, "right1"}});
  const std::string hand_on =
      print_finish_in_tile(context.of(first_kernel), first.tiling, place, "left1", second.tiling.left);
  const std::string finish = print_product_finish(context, second.tiling, place);
  return {fill(kChain, {{"load_rows", rows.text},
                        {"wait_for_weights", weights.wait},
                        {"first_layer", print_layer(context.machine, first.tiling, 0, hand_on)},
                        {"second_layer", print_layer(context.machine, second.tiling, 1, finish)}}),
          fill(kPrepareChain, {{"left0", first.left_offset},
                               {"right0", first.right_offset},
                               {"left1", second.left_offset},
                               {"right1", second.right_offset},
                               {"load_weights", weights.start},
                               {"prepare_rows", print_preparation(context, rows)},
                               {"cleared", second.tiling.left.elements()},
                               {"threads", kThreads}})};
}

}  // namespace modelc::codegen::gpu
