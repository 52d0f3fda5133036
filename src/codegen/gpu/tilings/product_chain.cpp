#include "codegen/gpu/tilings/product_chain.h"

#include <algorithm>

#include "base/error.h"

namespace modelc::codegen::gpu {
namespace {

// The steps of one wave, with the trip of the slices' sums through shared memory counted as steps too.
int64_t wave_steps(const ProductTiling& tiling) {
  const int64_t down = tiling.rows / tiling.waves_down / kTileRows;
  const int64_t across = ceil_div(tiling.columns / tiling.waves_across, 16);
  return tiling.left.terms / (kTileTerms * tiling.slices) * (down + across) + tiling.slices * down * across;
}

// With the least padding, and then the fewest steps.
std::optional<ProductTiling> arrange_waves(const Machine& machine, const Product& product, int64_t rows) {
  const auto cost = [](const ProductTiling& each) { return std::pair(each.right.bytes(), wave_steps(each)); };
  std::optional<ProductTiling> best;
  for (ProductTiling tiling : wave_arrangements(machine, {.product = product, .rows = rows})) {
    tiling.columns = round_up(product.columns, machine.matrix.columns * tiling.waves_across);
    tiling.left = {DType::F16, machine.matrix.lines_for(product.rows, rows),
                   round_up(product.depth, kTileTerms * tiling.slices)};
    tiling.right = {DType::F16, tiling.columns, tiling.left.terms};
    if (tiling.fits_in_registers() && (!best || cost(tiling) < cost(*best))) best = tiling;
  }
  return best;
}

std::optional<ProductChainTiling> chain_tiling(const Machine& machine, const ProductChainPattern& pattern,
                                               int64_t rows) {
  const std::optional<ProductTiling> first = arrange_waves(machine, pattern.products[0], rows);
  const std::optional<ProductTiling> second = arrange_waves(machine, pattern.products[1], rows);
  if (!first || !second) return std::nullopt;
  ProductChainTiling chain{{{{*first}, {*second}}}};
  const int64_t partial_bytes = std::max(first->partial_bytes(), second->partial_bytes());
  // The first operands are done with before any sum is written over them.
  for (ProductChainTiling::Layer& layer : chain.layers) {
    layer.left_offset = chain.shared_bytes;
    layer.right_offset = layer.left_offset + layer.tiling.left.bytes();
    chain.shared_bytes = std::max(layer.right_offset + layer.tiling.right.bytes(), partial_bytes);
  }
  return chain.shared_bytes <= machine.paired_shared_bytes ? std::optional(chain) : std::nullopt;
}

// The fewest rows first.
std::vector<ProductChainTiling> chain_tilings(const Machine& machine, const ProductChainPattern& pattern) {
  std::vector<ProductChainTiling> tilings;
  for (const int64_t rows : {16, 32, 64}) {
    const std::optional<ProductChainTiling> tiling = chain_tiling(machine, pattern, rows);
    if (tiling && rows < pattern.products[0].rows + kTileRows) tilings.push_back(*tiling);
  }
  return tilings;
}

}  // namespace

std::string ProductChainTiling::text() const { return fmt::format("{} rows", rows()); }

bool has_product_chain_tiling(const Machine& machine, const ProductChainPattern& pattern) {
  return !chain_tilings(machine, pattern).empty();
}

// Each block reads all the weights, so there should be no more blocks than run at once.
ProductChainTiling choose_tiling(const Site& site, const ProductChainPattern& pattern) {
  const auto& [first, second] = pattern.products;
  return site.choose_cheapest(
      fmt::format("products {}x{}x{}x{}", first.rows, first.depth, first.columns, second.columns),
      chain_tilings(site.machine, pattern),
      [&](const ProductChainTiling& tiling) { return std::max(tiling.footprint().blocks, 2 * site.multiprocessors); });
}

}  // namespace modelc::codegen::gpu
