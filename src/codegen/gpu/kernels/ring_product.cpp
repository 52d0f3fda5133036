#include "codegen/gpu/kernels/ring_product.h"

#include "base/error.h"
#include "codegen/gpu/bounds.h"
#include "codegen/gpu/kernels/product_finish.h"
#include "codegen/gpu/kernels/product_weights.h"
#include "codegen/gpu/kernels/tile_order.h"
#include "codegen/gpu/vector_expression.h"
#include "codegen/print/scalar_functions.h"
#include "codegen/print/text.h"

namespace modelc::codegen::gpu {
namespace {

// A round is a tile for each of a cluster's blocks.
constexpr std::string_view kLoadOrMultiply = R"(
if (threadIdx.x > ring.kLoader) return;
if (threadIdx.x == ring.kLoader) {
  #pragma unroll 1
  for (idx round = block / $cluster; round < $rounds; round += $clusters) {
    #pragma unroll 1
    for (idx chunk = 0; chunk < $chunks; ++chunk) ring.load($first_row, $first_term, $weights);
  }
  return ring.stop_loading();
}
#pragma unroll 1
for (idx round = block / $cluster; round < $rounds; round += $clusters) {
  WarpgroupTile<$columns> tile;
  #pragma unroll 1
  for (idx chunk = 0; chunk < $chunks; ++chunk) {
    ring.multiply(tile);
    if (chunk > 0) ring.release(1);
  }
  tile.wait();
  ring.release(0);
  $finish
}
)";

// The order of the weights' columns gives a thread runs of neighbouring results, which need not pass through shared
// memory. No load is moved ahead of a store, so several results are computed before any is stored.
constexpr std::string_view kFinishInRegisters = R"(
UNROLL for (idx first = 0; first < $parts; first += $together) {
  vec<$type, $width> results[$together][2];
  UNROLL for (idx part = first; part < first + $together; ++part) {
    UNROLL for (idx lower = 0; lower < 2; ++lower) {
      vec<f32, $width> sums;
      EACH($width) sums[el] = tile.sums[0][(part * $width + el) / 2][lower * 2 + (part * $width + el) % 2];
      $epilogue
      results[part - first][lower] = $vector;
    }
  }
  UNROLL for (idx part = first; part < first + $together; ++part) {
    UNROLL for (idx lower = 0; lower < 2; ++lower) {
      if ($condition) {
        $store
      }
    }
  }
}
)";

TilePlace place_of_round(const ProductTiling& tiling) {
  const ProductTiling::Ring& ring = tiling.ring.value();
  const Shape grid = tiling.ring_grid();
  const Coordinates tile =
      tile_in_grid(Index::variable("round", element_count(grid)), grid, tiling.product.rows > tiling.product.columns);
  const Index rank = block_index(ring.blocks()) % ring.cluster;
  return {tile[0], (tile[2] * ring.cluster + rank) * tiling.rows, tile[1] * tiling.columns};
}

std::string print_finish_in_registers(const Context& context, const ProductTiling& tiling, const TilePlace& place) {
  constexpr int64_t kLanesInRow = ProductTiling::kLanesInRow;
  constexpr int64_t kColumnsTogether = 64;  // for whose loads a wide tile leaves registers
  const Product& product = tiling.product;
  const int64_t width = widest_vector(product.columns, tiling.widest_result);
  const int64_t parts = tiling.columns / kLanesInRow / width;
  const int64_t parts_in_run = tiling.widest_result / width;
  const Index lane = thread_index() % context.machine.wave_size;
  const Index part = Index::variable("part", parts);
  const Index line = wave_index(context.machine) * kTileRows + Index::variable("lower", 2) * 8 + lane / kLanesInRow;
  const Index in_line = (part / parts_in_run * kLanesInRow + lane % kLanesInRow) * parts_in_run + part % parts_in_run;

  Bounds bounds;
  const Index row = bounds.clamp(place.first_row + line, product.rows);
  const Index column =
      bounds.clamp(place.first_column / width + in_line, product.columns / width) * width + element_index(width);
  const Index position = product.position(place.batch, row, column);
  const KernelScope scope = context.last();
  VecPrinter printer(context, scope.kernel, width, "sums");
  const std::string vector = printer.result(position);
  return fill(kFinishInRegisters,
              {{"parts", parts},
               {"together", tiling.is_wide() ? parts / (tiling.columns / kColumnsTogether) : parts},
               {"type", type_name(scope.root().type.dtype)},
               {"vector", vector},
               {"width", width},
               {"epilogue", printer.statements()},
               {"condition", bounds.condition()},
               {"store", VecPrinter(context, scope.kernel, width).store(position, "results[part - first][lower]")}});
}

}  // namespace

BlockCode print_ring_product(const Context& context, const ProductPattern& pattern, const ProductTiling& tiling) {
  const ProductTiling::Ring& ring = tiling.ring.value();
  const TilePlace place = place_of_round(tiling);
  const Index chunk = Index::variable("chunk", tiling.chunks);
  const std::string rows = context.signature.map_of(pattern.stored_rows.value(), tiling.product.depth);
  const PackedWeights weights(context, tiling);
  const Index first_chunk = weights.first_chunk(place.batch, place.first_column / tiling.columns);
  return {fill(kLoadOrMultiply, {{"cluster", ring.cluster},
                                 {"clusters", ring.clusters},
                                 {"rounds", element_count(tiling.ring_grid())},
                                 {"chunks", tiling.chunks},
                                 {"columns", tiling.columns},
                                 {"first_row", place.batch * tiling.product.rows + place.first_row},
                                 {"first_term", chunk * tiling.left.terms},
                                 {"weights", weights.address_of(first_chunk + chunk)},
                                 {"finish", print_finish_in_registers(context, tiling, place)}}),
          fmt::format("ChunkRing<{}, {}, {}> ring({});\n", tiling.columns, tiling.stages, ring.cluster, rows)};
}

}  // namespace modelc::codegen::gpu
