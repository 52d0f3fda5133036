#include "codegen/gpu/kernels/running_attention.h"

#include "base/error.h"
#include "codegen/gpu/kernels/operands.h"
#include "codegen/gpu/kernels/product_finish.h"
#include "codegen/gpu/kernels/wave_share.h"
#include "codegen/gpu/vector_expression.h"
#include "codegen/print/text.h"

namespace modelc::codegen::gpu {
namespace {

constexpr std::string_view kRunningAttention = R"(
f16* const keys = (f16*)shared;
f16* const values = (f16*)(shared + $values_offset);
f16* const queries = (f16*)(shared + $queries_offset);
f32* const partials = (f32*)shared;
$load_queries
$load_keys
end_copy_group();
$load_values
end_copy_group();
wait_for_copies<1>();
$attend
__syncthreads();
$finish
)";

constexpr std::string_view kAttend = R"(
RunningSoftmax<$columns> mixed;
#pragma unroll 3
for (idx step = 0; step < $steps; ++step) {
  const idx first_key = $first_key;
  HalfTile<16, $step_keys> scores;
  UNROLL for (idx term = 0; term < $depth; term += 16) scores.step<$pitch, $pitch>(queries + ($row) * $pitch + term, keys + first_key * $pitch + term);
  $scale_and_mask
  if (step == 0) wait_for_copies<0>();
  mixed.add<$value_pitch>(scores, values + first_key * $value_pitch);
}
mixed.normalize<$slices>((f32*)(shared + $tallies_offset) + ($row) * $slices * 2, $slice);
mixed.write<$partial_pitch>(partials + ($partial_offset));
)";

// A thread has four scores of every eight keys, in the layout of Sums.
constexpr std::string_view kScaleAndMask = R"(
UNROLL for (idx octet = 0; octet < $octets; ++octet) {
  UNROLL for (idx part = 0; part < 4 / $width; ++part) {
    vec<f32, $width> products;
    EACH($width) products[el] = scores.sums[0][octet][part * $width + el];
    $epilogue
    EACH($width) scores.sums[0][octet][part * $width + el] = $is_key ? $vector[el] : -INFINITY;
  }
}
)";

std::string print_scale_and_mask(const Context& context, const RunningAttentionTiling& tiling, const TilePlace& wave) {
  const Product& scoring = tiling.scoring;
  const int64_t width = widest_vector(scoring.columns, 2);
  const int64_t octets = tiling.step_keys / 8;
  const Index lane = thread_index() % context.machine.wave_size;
  const Index held = Index::variable("part", 4 / width) * width;
  const Index row = (wave.first_row + held / 2 * 8 + lane / 4).clamped(scoring.rows);
  const Index first = wave.first_column + Index::variable("octet", octets) * 8 + lane % 4 * 2 + held % 2;
  Bounds is_key;
  const Index key = is_key.clamp(first / width, scoring.columns / width) * width + element_index(width);
  const KernelScope scope = context.scope(0);
  VecPrinter printer(context, scope.kernel, width, "products");
  const std::string vector = printer.result(scoring.position(wave.batch, row, key));
  return fill(kScaleAndMask, {{"octets", octets},
                              {"width", width},
                              {"epilogue", printer.statements()},
                              {"is_key", is_key.condition()},
                              {"vector", vector}});
}

std::string print_attend(const Context& context, const RunningAttentionTiling& tiling, const TilePlace& place) {
  const ProductTiling& mix = tiling.mix;
  const WaveShare share = WaveShare::of(context.machine, mix);
  const Index first_key = (Index::variable("step", tiling.steps()) * mix.slices + share.slice) * tiling.step_keys;
  const TilePlace wave{place.batch, place.first_row + share.row, first_key};
  return fill(kAttend, {{"columns", mix.columns},
                        {"steps", tiling.steps()},
                        {"first_key", first_key},
                        {"step_keys", tiling.step_keys},
                        {"depth", tiling.keys.terms},
                        {"pitch", tiling.keys.pitch()},
                        {"row", share.row},
                        {"scale_and_mask", print_scale_and_mask(context, tiling, wave)},
                        {"value_pitch", mix.right.pitch()},
                        {"slices", mix.slices},
                        {"slice", share.slice},
                        {"tallies_offset", tiling.tallies_offset()},
                        {"partial_pitch", mix.partial_pitch()},
                        {"partial_offset", share.partial_offset(mix)}});
}

}  // namespace

BlockCode print_blocks(const Context& context, const RunningAttentionPattern& /*pattern*/,
                       const RunningAttentionTiling& tiling) {
  const Coordinates tile = block_coordinates(tiling.grid());
  const TilePlace place{tile[0], tile[1] * tiling.mix.rows, 0};
  const Operand queries = left_operand(context.scope(0), place.batch);
  const Operand keys = right_operand(context.scope(0), place.batch);
  const Operand values = transposed(right_operand(context.last(), place.batch));
  return {fill(kRunningAttention,
               {{"values_offset", tiling.keys.bytes()},
                {"queries_offset", tiling.queries_offset()},
                {"load_queries", print_tile_load(context, queries, tiling.queries, "queries", place.first_row, 0).text},
                {"load_keys", print_tile_load(context, keys, tiling.keys, "keys", 0, 0).text},
                {"load_values", print_tile_load(context, values, tiling.mix.right, "values", 0, 0).text},
                {"attend", print_attend(context, tiling, place)},
                {"finish", print_product_finish(context, tiling.mix, place)}})};
}

}  // namespace modelc::codegen::gpu
