#include "codegen/gpu/kernels/product.h"

#include "base/error.h"
#include "codegen/gpu/kernels/operands.h"
#include "codegen/gpu/kernels/product_finish.h"
#include "codegen/print/scalar_functions.h"
#include "codegen/print/text.h"

namespace modelc::codegen::gpu {
namespace {

constexpr std::string_view kLoader = R"(
$type* const $tiles = ($type*)(shared + $offset);
const auto $loader = [&]($parameters) {
  __builtin_assume(chunk >= 0);
  $type* const to = $tiles + chunk % $stages * $elements;
  $load
};
)";

constexpr std::string_view kPreloadWeights = R"(
#pragma unroll 1
for (idx chunk = 0; chunk < $preloaded; ++chunk) load_right(chunk);
end_copy_group();
)";

constexpr std::string_view kMultiply = R"(
#pragma unroll 1
for (idx chunk = 0; chunk < $preloaded; ++chunk) {
  load_left(chunk);
  $preload_right
  end_copy_group();
}
$tile tile;
#pragma unroll 1
for (idx chunk = 0; chunk < $chunks; ++chunk) {
  wait_for_copies<$preloaded - 1, $for_wave_groups>();
  $start_chunk
  if ($preloaded < $chunks && chunk + $preloaded < $chunks) {
    load_left(chunk + $preloaded);
    load_right(chunk + $preloaded);
  }
  end_copy_group();
  $finish_chunk
}
$finish_last_chunk
)";

// Through registers, `load_left` and `load_right` only empty what `fetch_left` and `fetch_right` have filled.
constexpr std::string_view kFetcher = R"(
raw<$bytes> $held[2][$passes];
const auto $fetcher = [&](idx chunk, idx slot) {
  __builtin_assume(chunk >= 0);
  UNROLL for (idx pass = 0; pass < $passes; ++pass) $held[slot][pass] = fetch<$bytes>($from);
};
)";

constexpr std::string_view kEmptyRegisters = R"(
UNROLL for (idx pass = 0; pass < $passes; ++pass) RAW_AT($bytes, $to) = kept_if($wanted, $held[slot][pass]);
)";

// The next two chunks are in flight while one is multiplied, since one is too few bytes to cover the memory's delay.
// Past the end the last is fetched again: after a branch, the compiler could not tell which loads it must wait for.
constexpr std::string_view kMultiplyThroughRegisters = R"(
const auto fetch_chunk = [&](idx chunk, idx slot) {
  $fetch
};
UNROLL for (idx slot = 0; slot < 2; ++slot) {
  fetch_chunk(least(slot, $chunks - 1), slot);
  keep_order();
}
$tile tile;
#pragma unroll 1
for (idx pair = 0; pair < $chunks; pair += 2) {
  UNROLL for (idx slot = 0; slot < 2; ++slot) {
    const idx chunk = pair + slot;
    if ($chunks % 2 == 1 && chunk == $chunks) break;
    load_left(chunk, slot);
    load_right(chunk, slot);
    fetch_chunk(least(chunk + 2, $chunks - 1), slot);
    keep_order();
    __syncthreads();
    $finish_chunk
    keep_order();
  }
}
)";

constexpr std::string_view kWritePartials = R"(
__syncthreads();
f32* const partials = (f32*)shared;
tile.write<$partial_pitch>(partials + ($partial_offset));
)";

// No block may end while another reads its sums.
constexpr std::string_view kFinishInCluster = R"(
arrive_in_cluster();
wait_for_cluster();
$finish
arrive_in_cluster_unordered();
wait_for_cluster();
)";

constexpr std::string_view kWaveSteps = R"(
#pragma unroll $unrolled
for (idx term = 0; term < $terms; term += $step) tile.step<$left_pitch, $right_pitch>(lefts + ($left) + term, rights + ($right) + term);
)";

// In the axes of grid(). Blocks that run together should share the larger operand, so that it is read from memory once.
Coordinates tile_of_block(const ProductTiling& tiling) {
  Shape grid = tiling.grid();
  const bool columns_run_first = tiling.is_streamed && tiling.product.rows > tiling.product.columns;
  if (columns_run_first) std::swap(grid[1], grid[2]);
  Coordinates tile = block_coordinates(grid);
  if (columns_run_first) std::swap(tile[1], tile[2]);
  return tile;
}

class ProductPrinter {
 public:
  ProductPrinter(const Context& context, const ProductPattern& pattern, const ProductTiling& tiling)
      : context_(context),
        scope_(context.last()),
        product_(pattern.product),
        norm_(pattern.norm),
        has_weights_(pattern.has_weights),
        tiling_(tiling),
        tile_(tile_of_block(tiling)),
        place_{tile_[0], tile_[2] * tiling_.rows, tile_[1] * tiling_.columns, tile_[3]},
        chunk_(Index::variable("chunk", tiling_.chunks)) {}

  BlockCode print() const {
    const Index first_term = (place_.split * tiling_.chunks + chunk_) * tiling_.left.terms;
    const TileLoad left =
        print_tile_load(context_, left_before_norm(), tiling_.left, "to", place_.first_row, first_term);
    const TileLoad right = has_weights_ ? load_weights()
                                        : print_tile_load(context_, right_operand(scope_, place_.batch), tiling_.right,
                                                          "to", place_.first_column, first_term);
    BlockCode code{loader("left", tiling_.left, 0, left)};
    const std::string right_loader = loader("right", tiling_.right, tiling_.stages * tiling_.left.bytes(), right);
    if (preloads_weights()) {
      code.start = right_loader + fill(kPreloadWeights, {{"preloaded", tiling_.preloaded()}});
    } else {
      code.body += right_loader;
    }
    const std::string finish = print_product_finish(context_, tiling_, place_, norm_);
    const std::string fetch =
        std::string(left.copy ? "fetch_left(chunk, slot);\n" : "") + (right.copy ? "fetch_right(chunk, slot);" : "");
    code.body += multiply(fetch) +
                 (tiling_.splits > 1 ? fill(kFinishInCluster, {{"finish", finish}}) : "__syncthreads();\n" + finish);
    return code;
  }

 private:
  Operand left_before_norm() const {
    Operand operand = left_operand(scope_, place_.batch);
    if (!norm_) return operand;
    operand.kernel = context_.group.data();
    operand.value = norm_->input;
    operand.locate = [this](const Index& row, const Index& term, Bounds& /*bounds*/) {
      return unflatten(row * product_.depth + term, context_.graph()[norm_->input].type.shape);
    };
    return operand;
  }

  bool uses_registers() const { return context_.machine.copies_through_registers; }

  // A block that starts late has no wait to fill, and its first chunk would queue behind those weights.
  bool preloads_weights() const { return has_weights_ && !uses_registers() && !tiling_.is_streamed; }

  std::string loader(const std::string& side, const SharedTile& tile, int64_t offset, const TileLoad& load) const {
    const auto print_load = [&](const std::string& statements) {
      return fill(kLoader, {{"type", type_name(tile.dtype)},
                            {"tiles", side + "s"},
                            {"loader", "load_" + side},
                            {"parameters", uses_registers() ? "idx chunk, idx slot" : "idx chunk"},
                            {"offset", offset},
                            {"stages", tiling_.stages},
                            {"elements", tile.elements()},
                            {"load", statements}});
    };
    if (!uses_registers() || !load.copy) return print_load(load.text);
    const auto print_copy = [&, copy = *load.copy](std::string_view text) {
      return fill(text, {{"held", "held_" + side},
                         {"fetcher", "fetch_" + side},
                         {"passes", copy.passes},
                         {"bytes", copy.bytes},
                         {"to", copy.to},
                         {"from", copy.from},
                         {"wanted", copy.wanted}});
    };
    return print_copy(kFetcher) + print_load(print_copy(kEmptyRegisters));
  }

  TileLoad load_weights() const {
    const Shape& shape = scope_.operand_shape(1);
    Bounds unused;
    const Index matrix = product_.is_conv ? place_.batch
                                          : flatten(right_operand(scope_, place_.batch).locate(0, 0, unused), shape) /
                                                (product_.depth * product_.columns);
    const Index chunk =
        ((matrix * tiling_.grid()[1] + tile_[1]) * tiling_.splits + place_.split) * tiling_.chunks + chunk_;
    return print_weights_load(context_, tiling_, norm_, chunk);
  }

  struct TileText {
    std::string type;
    std::string start_chunk;
    std::string finish_chunk;
  };

  // The tile's argument that makes it find the moments for a folded norm.
  std::string sharers() const { return norm_ ? fmt::format(", {}", tiling_.waves_across) : ""; }

  TileText wave_tile(const Index& slice, const Index& row, const Index& column) const {
    const auto first = [&](const SharedTile& tile, const Index& line) {
      return chunk_ % tiling_.stages * tile.elements() + line * tile.pitch() + slice * kTileTerms;
    };
    const bool has_halves = tiling_.left.dtype == DType::F16;
    return {fmt::format("{}Tile<{}, {}{}>", has_halves ? "Half" : "Float", tiling_.left.lines / tiling_.waves_down,
                        tiling_.columns / tiling_.waves_across, sharers()),
            "",
            // Beside two chunks, registers have room for the operands of only one step in float32.
            fill(kWaveSteps, {{"unrolled", uses_registers() && !has_halves ? 1 : 8},
                              {"terms", tiling_.left.terms},
                              {"step", kTileTerms * tiling_.slices},
                              {"left_pitch", tiling_.left.pitch()},
                              {"right_pitch", tiling_.right.pitch()},
                              {"left", first(tiling_.left, row)},
                              {"right", first(tiling_.right, column)}})};
  }

  TileText wave_group_tile(const Index& row, const Index& column) const {
    const auto first = [&](const SharedTile& tile, const Index& line) {
      return (chunk_ % tiling_.stages * tile.elements() + line * WaveGroups::kTerms).text();
    };
    const std::string rows = first(tiling_.left, row / WaveGroups::kRows * WaveGroups::kRows);
    return {fmt::format("WarpgroupTile<{}{}>", tiling_.columns / tiling_.waves_across, sharers()),
            fmt::format("tile.start<{}, {}, {}>(lefts + ({}), rights + ({}));", tiling_.left.terms, tiling_.rows,
                        tiling_.columns, rows, first(tiling_.right, column)),
            fmt::format("tile.finish<{}, {}, {}>(lefts + ({}));", tiling_.left.terms, tiling_.rows,
                        tiling_.unfinished_chunks(), rows)};
  }

  // Neighbouring waves share their rows, unless they form a group.
  std::string multiply(const std::string& fetch) const {
    const Index wave = wave_index(context_.machine);
    const Index slice = wave / (tiling_.waves_down * tiling_.waves_across);
    const Index down = (tiling_.uses_wave_groups ? wave : wave / tiling_.waves_across) % tiling_.waves_down;
    const Index across = (tiling_.uses_wave_groups ? wave / tiling_.waves_down : wave) % tiling_.waves_across;
    const Index row = down * (tiling_.left.lines / tiling_.waves_down);
    const Index column = across * (tiling_.columns / tiling_.waves_across);
    const TileText tile = tiling_.uses_wave_groups ? wave_group_tile(row, column) : wave_tile(slice, row, column);
    return fill(uses_registers() ? kMultiplyThroughRegisters : kMultiply,
                {{"fetch", fetch},
                 {"preloaded", tiling_.preloaded()},
                 {"preload_right", preloads_weights() ? "" : "load_right(chunk);"},
                 {"tile", tile.type},
                 {"chunks", tiling_.chunks},
                 {"for_wave_groups", tiling_.uses_wave_groups ? "true" : "false"},
                 {"start_chunk", tile.start_chunk},
                 {"finish_last_chunk", tiling_.uses_wave_groups ? "tile.wait();" : ""},
                 {"finish_chunk", tile.finish_chunk}}) +
           fill(kWritePartials,
                {{"partial_pitch", tiling_.partial_pitch()},
                 {"partial_offset", (slice * tiling_.left.lines + row) * tiling_.partial_pitch() + column}});
  }

  const Context& context_;
  KernelScope scope_;
  const Product& product_;
  const std::optional<FoldedNorm>& norm_;
  bool has_weights_;
  const ProductTiling& tiling_;
  Coordinates tile_;
  TilePlace place_;
  Index chunk_;
};

}  // namespace

BlockCode print_blocks(const Context& context, const ProductPattern& pattern, const ProductTiling& tiling) {
  return ProductPrinter(context, pattern, tiling).print();
}

}  // namespace modelc::codegen::gpu
