#include "codegen/gpu/tilings/product_cycles.h"

#include <algorithm>
#include <cmath>

namespace modelc::codegen::gpu {
namespace {

double real(int64_t count) { return static_cast<double>(count); }

// Two kinds of work that run side by side, where a share of the shorter still shows.
double overlapped(double a, double b, double unhidden) { return std::max(a, b) + unhidden * std::min(a, b); }

// From here on, each is for one block.
double loading_cycles(const Machine& machine, const ProductTiling& tiling) {
  const ProductCosts& costs = machine.costs.product;
  const double early =
      machine.overlaps_launches ? costs.preloaded_share * real(tiling.preloaded()) / real(tiling.chunks) : 0;
  const double readings = tiling.holds_rows ? 1 + costs.repeated_loading * real(tiling.waves_across - 1) : 1;
  const double term_bytes = real(tiling.left.lines) * size_of(tiling.left.dtype) * readings +
                            real(tiling.columns) * size_of(tiling.right.dtype) * (1 - early);
  return real(tiling.chunks * tiling.left.terms) * term_bytes / costs.loaded_bytes;
}

double computing_cycles(const Site& site, const ProductTiling& tiling) {
  const ProductCosts& costs = site.machine.costs.product;
  const bool has_halves = tiling.left.dtype == DType::F16;
  const double depth = real(tiling.chunks * tiling.left.terms);
  const double barriers = real(tiling.chunks) * costs.chunk;
  const double multiplying = real(std::max(tiling.rows, kTileRows) * tiling.columns) * depth /
                             (has_halves ? costs.half_products : costs.float_products);
  if (tiling.uses_wave_groups) {
    return costs.wave_group_time * multiplying + real(tiling.chunks) * costs.wave_group_chunk + barriers;
  }
  const double lines_read =
      real((tiling.holds_rows ? 0 : tiling.rows * tiling.waves_across) + tiling.columns * tiling.waves_down);
  const double reading = depth * lines_read * size_of(tiling.left.dtype) / costs.shared_bytes;
  const double stepping =
      overlapped(reading, multiplying, costs.unhidden_reading) + depth / real(kTileTerms * tiling.slices) * costs.step;
  if (!site.is_large(tiling.product)) return stepping + barriers;
  const bool has_rival = site.machine.has_wave_groups() && has_halves && tiling.product.rows >= WaveGroups::kRows;
  return (has_rival ? costs.stalls_beside_wave_groups : costs.stalls) * stepping + barriers;
}

double finishing_cycles(const ProductCosts& costs, const ProductTiling& tiling) {
  const double sums = real(tiling.left.lines * tiling.columns);
  const double partial_bytes = real(tiling.slices) * sums * 4;
  return partial_bytes / costs.partial_bytes + sums / real(tiling.splits) / costs.results +
         (tiling.splits > 1
              ? costs.cluster + real(tiling.splits) * costs.cluster_block + partial_bytes / costs.cluster_bytes
              : 0);
}

// Its next tile's first chunks arrive while it finishes one.
double ring_cycles(const Site& site, const ProductTiling& tiling, const ProductTiling::Ring& ring) {
  const ProductCosts& costs = site.machine.costs.product;
  const double loading =
      real(tiling.chunks * (tiling.left.bytes() + tiling.right.bytes() / ring.cluster)) / costs.loaded_bytes;
  const double tile = overlapped(loading, computing_cycles(site, tiling), costs.unhidden_loading) +
                      real(tiling.rows * tiling.columns) / costs.results;
  return real(ceil_div(element_count(tiling.ring_grid()), ring.clusters)) *
             (costs.ring_time * tile + costs.ring_round) +
         costs.ring_launch;
}

double crowding(const ProductCosts& costs, double load) {
  if (costs.counts_whole_blocks) return std::max(2.0, std::ceil(load));
  if (load < costs.sparse_load) return costs.sparse_crowding;
  return std::max(costs.least_dense_crowding, load + costs.uneven_load);
}

}  // namespace

double product_cycles(const Site& site, const ProductTiling& tiling) {
  if (tiling.ring) return ring_cycles(site, tiling, *tiling.ring);
  const ProductCosts& costs = site.machine.costs.product;
  const double unhidden =
      tiling.chunks > 2 || tiling.holds_rows ? costs.unhidden_loading : costs.unhidden_loading_of_two_chunks;
  const double block = overlapped(loading_cycles(site.machine, tiling), computing_cycles(site, tiling), unhidden) +
                       finishing_cycles(costs, tiling);
  const int64_t blocks = element_count(tiling.grid());
  const double load = real(blocks) / real(site.multiprocessors);
  const double rounds = std::ceil(site.machine.span(blocks, tiling.splits) / real(site.multiprocessors));
  if (tiling.is_sole()) return rounds * block + (costs.sole_launch + rounds * costs.sole_round);
  const bool is_apart = site.machine.keeps_blocks_apart() && rounds == 1;
  return (is_apart ? 1 : crowding(costs, load)) * block +
         real(ceil_div(blocks, 2 * site.multiprocessors)) * costs.round;
}

}  // namespace modelc::codegen::gpu
