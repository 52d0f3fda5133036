#include "codegen/gpu/kernels/product.h"

#include "base/error.h"
#include "codegen/gpu/kernels/operands.h"
#include "codegen/gpu/kernels/product_finish.h"
#include "codegen/gpu/kernels/ring_product.h"
#include "codegen/gpu/kernels/tile_order.h"
#include "codegen/gpu/kernels/wave_share.h"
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

constexpr std::string_view kPrepareRows = R"(
UNROLL for (idx chunk = 0; chunk < $chunks; ++chunk) {
  $type* const to = ($type*)shared + chunk * $elements;
  $prepare
}
)";

constexpr std::string_view kMultiply = R"(
#pragma unroll $unrolled
for (idx chunk = 0; chunk < $preloaded; ++chunk) {
  load_left(chunk);
  $preload_right
  end_copy_group();
}
$wait_for_weights
$tile tile;
#pragma unroll 1
for (idx chunk = 0; chunk < $chunks; ++chunk) {
  $wait_for_chunk_of_weights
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

// The weights reach registers while the rows are on their way.
constexpr std::string_view kMultiplyHeldRows = R"(
raw<16> rows[$steps][$octets];
UNROLL for (idx step = 0; step < $steps; ++step) {
  UNROLL for (idx octet = 0; octet < $octets; ++octet) {
    $read
    rows[step][octet] = $bits;
  }
}
wait_for_bulk_copies();
__syncthreads();
$tile tile;
UNROLL for (idx step = 0; step < $steps; ++step) tile.step_held<$pitch>(rows[step], rights + ($right));
)";

constexpr std::string_view kWritePartials = R"(
$leave_operands
f32* const partials = (f32*)(shared + $first);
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

// In the axes of grid().
Coordinates tile_of_block(const ProductTiling& tiling) {
  const Shape grid = tiling.grid();
  const bool columns_run_first = tiling.is_streamed && tiling.product.rows > tiling.product.columns;
  return tile_in_grid(block_index(element_count(grid)), grid, columns_run_first);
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
    BlockCode code = tiling_.holds_rows ? multiply_held_rows() : multiply_in_chunks();
    const std::string finish = print_product_finish(context_, tiling_, place_, norm_);
    code.body +=
        fill(kWritePartials, {{"leave_operands", tiling_.partial_offset == 0 ? "__syncthreads();" : ""},
                              {"first", tiling_.partial_offset},
                              {"partial_pitch", tiling_.partial_pitch()},
                              {"partial_offset", WaveShare::of(context_.machine, tiling_).partial_offset(tiling_)}}) +
        (tiling_.splits > 1 ? fill(kFinishInCluster, {{"finish", finish}}) : "__syncthreads();\n" + finish);
    return code;
  }

 private:
  BlockCode multiply_held_rows() const {
    const WaveShare share = WaveShare::of(context_.machine, tiling_);
    const int64_t steps = tiling_.left.terms / (ProductTiling::kHeldTerms * tiling_.slices);
    const int64_t octets = ceil_div(tiling_.left.lines / tiling_.waves_down, 8);
    const Index lane = thread_index() % context_.machine.wave_size;
    const Index term = (Index::variable("step", steps) * tiling_.slices + share.slice) * ProductTiling::kHeldTerms;
    const Index row = place_.first_row + share.row + Index::variable("octet", octets) * 8 + lane / 4;
    const HeldVector vector = print_held_vector(context_, left_before_norm(), row, term + lane % 4 * 8);
    return {fill(kMultiplyHeldRows, {{"steps", steps},
                                     {"octets", octets},
                                     {"read", vector.read},
                                     {"bits", vector.bits},
                                     {"tile", wave_tile_type(tiling_, norm_.has_value())},
                                     {"pitch", tiling_.right.pitch()},
                                     {"right", share.column * tiling_.right.pitch() + term}}),
            "f16* const rights = (f16*)shared;\n" + start_bulk_weights({context_, tiling_, norm_})};
  }

  std::string start_bulk_weights(const PackedWeights& weights) const {
    return "begin_bulk_copies();\n" + weights.print_bulk_load(first_chunk_of(weights), "rights");
  }

  BlockCode multiply_in_chunks() const {
    const Index first_term = (place_.split * tiling_.chunks + chunk_) * tiling_.left.terms;
    const TileLoad left =
        print_tile_load(context_, left_before_norm(), tiling_.left, "to", place_.first_row, first_term);
    std::optional<PackedWeights> weights;
    if (has_weights_) weights.emplace(context_, tiling_, norm_);
    const TileLoad right = weights ? load_chunk_of(*weights)
                                   : print_tile_load(context_, right_operand(scope_, place_.batch), tiling_.right, "to",
                                                     place_.first_column, first_term);
    BlockCode code{loader("left", tiling_.left, 0, left)};
    const std::string right_loader = loader("right", tiling_.right, tiling_.right_offset(), right);
    if (tiling_.right_copies == RightCopies::BulkPreload) {
      code.start = right_loader + start_bulk_weights(weights.value());
    } else if (preloads_weights()) {
      code.start = right_loader + for_chunk_copies("begin_chunk_copies<$slots>();\n") +
                   fill(kPreloadWeights, {{"preloaded", tiling_.preloaded()}});
    } else {
      code.body += right_loader;
    }
    const std::string fetch =
        std::string(left.copy ? "fetch_left(chunk, slot);\n" : "") + (right.copy ? "fetch_right(chunk, slot);" : "");
    const std::string preparation = prepare_rows(left);
    code.start += preparation;
    code.body += multiply(fetch, !preparation.empty());
    return code;
  }

  std::string prepare_rows(const TileLoad& left) const {
    const std::string prepare = print_preparation(context_, left);
    if (prepare.empty()) return "";
    return fill(kPrepareRows,
                {{"chunks", std::min(tiling_.preloaded(), kMostPreparedCopies / left.copy.value().passes)},
                 {"type", type_name(tiling_.left.dtype)},
                 {"elements", tiling_.left.elements()},
                 {"prepare", prepare}});
  }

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

  bool preloads_weights() const { return tiling_.right_copies != RightCopies::WithRows; }

  // Nothing, unless each chunk of weights has a bulk copy.
  std::string for_chunk_copies(std::string_view statement) const {
    return tiling_.right_copies == RightCopies::BulkChunks ? fill(statement, {{"slots", tiling_.preloaded()}}) : "";
  }

  TileLoad load_chunk_of(const PackedWeights& weights) const {
    const Index chunk = first_chunk_of(weights) + chunk_;
    return tiling_.right_copies == RightCopies::BulkChunks ? TileLoad{weights.print_chunk_copy(chunk)}
                                                           : weights.print_load(chunk);
  }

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

  Index first_chunk_of(const PackedWeights& weights) const {
    return weights.first_chunk(place_.batch, tile_[1], place_.split);
  }

  struct TileText {
    std::string type;
    std::string start_chunk;
    std::string finish_chunk;
  };

  TileText wave_tile() const {
    const auto chunk_of = [&](const char* tiles, const SharedTile& tile) {
      return fmt::format("{} + ({})", tiles, (chunk_ % tiling_.stages * tile.elements()).text());
    };
    return {wave_tile_type(tiling_, norm_.has_value()), "",
            print_wave_steps(context_.machine, tiling_, chunk_of("lefts", tiling_.left),
                             chunk_of("rights", tiling_.right))};
  }

  TileText wave_group_tile(const WaveShare& share) const {
    const int64_t terms = tiling_.left.terms / tiling_.slices;
    const auto first = [&](const SharedTile& tile, const Index& line) {
      return (chunk_ % tiling_.stages * tile.elements() + share.slice * terms * tile.lines + line * WaveGroups::kTerms)
          .text();
    };
    const std::string rows = first(tiling_.left, share.row / WaveGroups::kRows * WaveGroups::kRows);
    return {
        fmt::format("WarpgroupTile<{}{}>", tiling_.columns / tiling_.waves_across,
                    norm_ ? fmt::format(", {}", tiling_.waves_across) : ""),
        fmt::format("tile.start<{}, {}, {}>(lefts + ({}), rights + ({}));", terms, tiling_.rows, tiling_.columns, rows,
                    first(tiling_.right, share.column)),
        fmt::format("tile.finish<{}, {}, {}>(lefts + ({}));", terms, tiling_.rows, tiling_.unfinished_chunks(), rows)};
  }

  std::string multiply(const std::string& fetch, bool is_prepared) const {
    const WaveShare share = WaveShare::of(context_.machine, tiling_);
    const TileText tile = tiling_.uses_wave_groups ? wave_group_tile(share) : wave_tile();
    return fill(
        uses_registers() ? kMultiplyThroughRegisters : kMultiply,
        {{"fetch", fetch},
         {"unrolled", is_prepared ? tiling_.preloaded() : 1},
         {"preloaded", tiling_.preloaded()},
         {"preload_right", preloads_weights() ? "" : "load_right(chunk);"},
         {"wait_for_weights", tiling_.right_copies == RightCopies::BulkPreload ? "wait_for_bulk_copies();" : ""},
         {"wait_for_chunk_of_weights", for_chunk_copies("wait_for_chunk_copy<$slots>(chunk);")},
         {"tile", tile.type},
         {"chunks", tiling_.chunks},
         {"for_wave_groups", tiling_.uses_wave_groups ? "true" : "false"},
         {"start_chunk", tile.start_chunk},
         {"finish_last_chunk", tiling_.uses_wave_groups ? "tile.wait();" : ""},
         {"finish_chunk", tile.finish_chunk}});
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
  if (tiling.ring) return print_ring_product(context, pattern, tiling);
  return ProductPrinter(context, pattern, tiling).print();
}

}  // namespace modelc::codegen::gpu
