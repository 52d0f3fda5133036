#include "codegen/gpu/kernels/attention.h"

#include "base/error.h"
#include "codegen/gpu/kernels/operands.h"
#include "codegen/gpu/kernels/product_finish.h"
#include "codegen/gpu/vector_expression.h"
#include "codegen/print/scalar_functions.h"
#include "codegen/print/text.h"

namespace modelc::codegen::gpu {
namespace {

// The weights replace the scores, row by row.
constexpr std::string_view kAttention = R"(
f32* const scores = (f32*)shared;
$type* const weights = ($type*)scores;
$type* const queries = ($type*)(shared + $queries_offset);
$type* const keys = ($type*)(shared + $keys_offset);
$type* const values = keys;
f32* const partials = (f32*)keys;
$load_queries
$load_keys
end_copy_group();
wait_for_copies<0>();
$score
__syncthreads();
$load_values
end_copy_group();
$softmax
wait_for_copies<0>();
$mix
__syncthreads();
$finish
)";

constexpr std::string_view kScore = R"(
for (idx key = thread / $wave_size * 16; key < $keys; key += $waves * 16) {
  $tile<$rows, 16> tile;
  UNROLL for (idx term = 0; term < $depth; term += 16) tile.step<$pitch, $pitch>(queries + term, keys + key * $pitch + term);
  tile.write<$score_pitch>(scores + key);
}
)";

constexpr std::string_view kSoftmaxOfScores = R"(
Row<$length, $threads, $width> row;
$read_scores
row.softmax();
__syncwarp();
$write_weights
)";

constexpr std::string_view kMix = R"(
$tile<$rows, $columns> tile;
for (idx term = $first_term; term < $keys; term += $term_step) {
  tile.step<$weight_pitch, $value_arrangement>(weights + term, values + ($value_offset));
}
__syncthreads();
tile.write<$partial_pitch>(partials + ($partial_offset));
)";

constexpr std::string_view kReadScores = R"(
{
  const vec<f32, $width> products = load<$width>(scores + ($offset));
  $epilogue
  row.part[$part] = $vector;
}
)";

constexpr std::string_view kWriteWeights = R"(
if ($in_tile) {
  $epilogue
  store(weights + ($offset), zero_unless($is_key, $vector));
}
)";

const char* tile_type(const AttentionTiling& tiling) {
  return tiling.keys.dtype == DType::F16 ? "HalfTile" : "FloatTile";
}

Operand values_of(const Context& context, const AttentionTiling& tiling, const Index& batch) {
  const Operand values = right_operand(context.last(), batch);
  return tiling.values_by_key ? transposed(values) : values;
}

std::string print_score(const Machine& machine, const AttentionTiling& tiling) {
  return fill(kScore, {{"wave_size", machine.wave_size},
                       {"waves", machine.waves()},
                       {"keys", tiling.keys.lines},
                       {"tile", tile_type(tiling)},
                       {"rows", tiling.mix.rows},
                       {"depth", tiling.keys.terms},
                       {"pitch", tiling.keys.pitch()},
                       {"score_pitch", tiling.scores.pitch()}});
}

// With the epilogues of the first two kernels.
std::string print_softmax(const Context& context, const AttentionTiling& tiling, const TilePlace& place) {
  const Product& scoring = tiling.scoring;
  const int64_t width = widest_vector(scoring.columns, 4);
  const int64_t threads = tiling.row_threads();
  const int64_t parts = ceil_div(scoring.columns / width, threads);
  const Index line = thread_index() / threads;
  const Index row = (place.first_row + line).clamped(scoring.rows);
  std::string reads;
  std::string writes;
  for (int64_t part = 0; part * threads * width < tiling.scores.terms; ++part) {
    const Index vector = thread_index() % threads + part * threads;
    Bounds is_key;
    const Index key = is_key.clamp(vector, scoring.columns / width) * width;
    const Index position = scoring.position(place.batch, row, key + element_index(width));
    if (part < parts) {
      VecPrinter scorer(context, context.group[0], width, "products");
      const std::string score = scorer.result(position);
      reads += fill(kReadScores, {{"width", width},
                                  {"offset", line * tiling.scores.pitch() + key},
                                  {"epilogue", scorer.statements()},
                                  {"part", part},
                                  {"vector", score}});
    }
    VecPrinter weigher(context, context.group[1], width, fmt::format("row.part[{}]", std::min(part, parts - 1)));
    const std::string weight = weigher.result(position);
    Bounds in_tile;
    in_tile.clamp(vector, tiling.scores.terms / width);
    writes += fill(kWriteWeights, {{"in_tile", in_tile.condition()},
                                   {"epilogue", weigher.statements()},
                                   {"offset", line * tiling.weight_pitch() + vector * width},
                                   {"is_key", is_key.condition()},
                                   {"vector", weight}});
  }
  return fill(kSoftmaxOfScores, {{"length", scoring.columns},
                                 {"threads", threads},
                                 {"width", width},
                                 {"read_scores", reads},
                                 {"write_weights", writes}});
}

std::string print_mix(const Machine& machine, const AttentionTiling& tiling) {
  const ProductTiling& mix = tiling.mix;
  const Coordinates wave = unflatten(wave_index(machine), {mix.slices, mix.waves_across});
  const int64_t columns = mix.columns / mix.waves_across;
  const Index column = wave[1] * columns;
  const Index term = Index::variable("term", tiling.keys.lines);
  const int64_t pitch = mix.right.pitch();
  return fill(kMix, {{"tile", tile_type(tiling)},
                     {"rows", mix.rows},
                     {"columns", columns},
                     {"first_term", wave[0] * kTileTerms},
                     {"keys", tiling.keys.lines},
                     {"term_step", mix.slices * kTileTerms},
                     {"weight_pitch", tiling.weight_pitch()},
                     {"value_arrangement", fmt::format("{}{}", pitch, tiling.values_by_key ? ", true" : "")},
                     {"value_offset", tiling.values_by_key ? term * pitch + column : column * pitch + term},
                     {"partial_pitch", mix.partial_pitch()},
                     {"partial_offset", wave[0] * mix.rows * mix.partial_pitch() + column}});
}

}  // namespace

BlockCode print_blocks(const Context& context, const AttentionPattern& /*pattern*/, const AttentionTiling& tiling) {
  const Coordinates tile = block_coordinates(tiling.grid());
  const TilePlace place{tile[0], tile[1] * tiling.mix.rows, 0};
  const Operand queries = left_operand(context.scope(0), place.batch);
  const Operand keys = right_operand(context.scope(0), place.batch);
  const Operand values = values_of(context, tiling, place.batch);
  return {fill(kAttention,
               {{"type", type_name(tiling.keys.dtype)},
                {"queries_offset", tiling.scores.bytes()},
                {"keys_offset", tiling.keys_offset()},
                {"softmax", print_softmax(context, tiling, place)},
                {"load_queries", print_tile_load(context, queries, tiling.queries, "queries", place.first_row, 0).text},
                {"load_keys", print_tile_load(context, keys, tiling.keys, "keys", 0, 0).text},
                {"load_values", print_tile_load(context, values, tiling.mix.right, "values", 0, 0).text},
                {"score", print_score(context.machine, tiling)},
                {"mix", print_mix(context.machine, tiling)},
                {"finish", print_product_finish(context, tiling.mix, place)}})};
}

}  // namespace modelc::codegen::gpu
